"""Accuracy on simulated data, for docs/accuracy.md.

python benchmarks/simulated.py {many,nulls,mixture_paper}
"""

import sys
from itertools import product

import anndata
import numpy as np
import scanpy as sc
from scoring import labels_of, scores, show, show_pairs
from sklearn.metrics import adjusted_rand_score

from cesme import MDGMM, benchmark
from cesme.datasets import simulate_mdgmm


def related_types(n_types: int, n_cells: int = 6000, n_genes: int = 2000) -> anndata.AnnData:
    """Simulate counts of types in five families. A family alters 10% of the genes, and a type 4%."""
    rng = np.random.default_rng(0)

    def effects(count: int, share: float) -> np.ndarray:
        return rng.lognormal(0, 1.5, (count, n_genes)) ** (rng.random((count, n_genes)) < share)

    rates = (
        rng.lognormal(-1.5, 1.3, n_genes) * effects(5, 0.1)[np.arange(n_types) % 5] * effects(n_types, 0.04)
    )
    truth = rng.choice(n_types, n_cells, p=rng.dirichlet(np.full(n_types, 3)))
    adata = anndata.AnnData(
        rng.poisson(rates[truth] * rng.lognormal(0, 0.3, (n_cells, 1))).astype(np.float32)
    )
    adata.obs["label"] = truth
    return benchmark.prepare(adata)


def many() -> None:
    """Score dozens of related types."""
    rows = []
    for count in (20, 40, 70):
        adata = related_types(count)
        labels = {"cesme": labels_of(adata.X), "recipe": benchmark.scanpy_recipe(adata)}
        rows += [
            {"types": count, "method": k, **scores("", adata.obs["label"], v)} for k, v in labels.items()
        ]
    show_pairs(rows, "types", "method")


def clouds(n_cells: int, seed: int) -> dict[str, np.ndarray]:
    """Simulate data of several kinds that hold no clusters."""
    rng, shape = np.random.default_rng(seed), (n_cells, 1000)
    rates = rng.lognormal(-1, 1.5, shape[1])
    return {
        "Gaussian": rng.normal(size=shape),
        "Gaussian, 2 features": rng.normal(size=(n_cells, 2)) * [1, 3],
        "Gaussian, 50 features": rng.normal(size=(n_cells, 50)),
        "log-normal": rng.lognormal(size=shape),
        "Poisson": rng.poisson(rates, shape),
        "two depths": rng.poisson(rates * rng.choice([1, 4], (n_cells, 1))),
        "uneven depths": rng.poisson(rates * rng.lognormal(0, 0.7, (n_cells, 1))),
    }


def nulls() -> None:
    """Cluster data with no clusters, down to the fine level, and one cloud with a rare type."""
    rows = [
        {
            "cells": n_cells,
            **{name: not labels_of(X, column="k_fine").any() for name, X in clouds(n_cells, seed).items()},
        }
        for n_cells, seed in product((50, 200, 5000), range(20))
    ]
    show(rows, ["cells"])
    rows = []
    for n_cells, seed in product((5000, 25_000), range(5)):
        rng = np.random.default_rng(seed)
        counts = rng.poisson(rng.lognormal(-1, 1.5, 1000), (n_cells, 1000))
        counts[:50, :20] += rng.poisson(5, (50, 20))
        found = adjusted_rand_score(np.arange(n_cells) < 50, labels_of(counts))
        rows.append({"rare type": f"{50 / n_cells:.1%}", "ARI": found})
    show(rows, ["rare type"])


def mixture_paper() -> None:
    """Score the mixture paper's simulation."""
    rows = []
    for adata in (simulate_mdgmm(random_state=seed) for seed in range(30)):
        found = {"default": MDGMM(4).fit(adata.X).labels_, "Bayes": adata.obs["bayes"]}
        rows.append(
            {"seeds": 30, **{k: adjusted_rand_score(adata.obs["label"], v) for k, v in found.items()}}
        )
    show(rows, ["seeds"])


if __name__ == "__main__":
    sc.settings.verbosity = 0
    {part.__name__: part for part in (many, nulls, mixture_paper)}[sys.argv[1]]()

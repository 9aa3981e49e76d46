"""The fine level, the tree and confidence, for docs/accuracy.md.

python benchmarks/levels.py {tree,leiden,bars,strangers,figure} DATA
python benchmarks/levels.py {forced,calibration}
"""

import sys
from itertools import product
from pathlib import Path
from unittest import mock

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from scoring import best_f1s, calibration_error, is_right, node_f1s, scores, show
from simulated import clouds
from suites import labelled

import cesme
from cesme._core.tree import subtypes
from cesme.benchmark._protocol import RESOLUTIONS

# Classes under this size are denied a cluster, to see what confidence their cells get.
LEAST_CELLS = 50
TRANSFORMS = ("exp", "t", "cube", "identity", "combination")
SWEEP = (*RESOLUTIONS, 2, 3)


def tree_scores(adata: anndata.AnnData) -> dict[str, float]:
    """Fit the bare matrix, and score its two levels and its tree."""
    truth, fitted = adata.obs["label"], cesme.tl.cluster(anndata.AnnData(adata.X), latent=False, copy=True)
    fine = scores("", truth, fitted.obs["cesme_fine"].cat.codes.to_numpy())
    return {
        "classes": truth.nunique(),
        "types": fitted.obs["cesme"].nunique(),
        "subtypes": fine["K"],
        "named F1": fine["named F1"],
        "tree F1": node_f1s(fitted, truth).mean(),
    }


def tree(data: Path) -> None:
    """Score every suite."""
    suites = ("tissues", "atlas", "features", "panel", "paper")
    rows = [
        {"suite": suite, "set": name, **tree_scores(adata)} for suite, name, adata in labelled(data, *suites)
    ]
    show([row for row in rows if row["suite"] == "tissues"], ["set"])
    show(rows, ["suite"])


def leiden(data: Path) -> None:
    """Score each class's best cluster at any resolution, and one fine resolution, on the tissues."""
    rows = []
    for suite, _, adata in labelled(data, "tissues"):
        truth, sweep = adata.obs["label"], cesme.benchmark.leiden_sweep(adata, SWEEP)
        clusters = np.concatenate([np.unique(labels)[:, None] == labels for labels in sweep])
        fine = scores(suite, truth, sweep[SWEEP.index(2)])
        rows.append(
            {
                "suite": suite,
                "best cluster's F1": best_f1s(clusters, truth).mean(),
                "clusters at resolution 2": fine["K"],
                "named F1 at resolution 2": fine["named F1"],
            }
        )
    show(rows, ["suite"])


def bars(data: Path) -> None:
    """Score other bars for a subtype, and each tissue at the bar that the other nine would choose."""
    rows = []
    for (_, name, adata), bar in product(labelled(data, "tissues"), np.arange(0.54, 0.8, 0.04).round(2)):
        with mock.patch.object(subtypes, "BAR", bar):
            rows.append({"set": name, "bar": bar, **tree_scores(adata)})
    show(rows, ["bar"])
    table, left_out = pd.DataFrame(rows), []
    for name in table["set"].unique():
        counts = table[table["set"] != name].groupby("bar")["subtypes"].mean()
        own = table[(table["set"] == name) & (table["bar"] == counts.index[counts <= 35].min())]
        left_out.append({**own.iloc[0], "set": "left out"})
    show(left_out, ["set"])


def forced() -> None:
    """Force two clusters on data that hold none, and give their mean confidence."""
    rows = []
    for tool, n_cells, seed in product(("cluster", "mdgmm"), (100, 400, 3000), range(3)):
        found = {
            name: getattr(cesme.tl, tool)(anndata.AnnData(X), 2, key_added="k", copy=True)
            .obs["k_confidence"]
            .mean()
            for name, X in clouds(n_cells, seed).items()
        }
        rows.append({"tool": tool, "cells": n_cells, **found})
    show(rows, ["tool", "cells"])


def overlapping_subtypes(
    seed: int, spread: float, n_cells: int = 4000, n_genes: int = 1500
) -> anndata.AnnData:
    """Simulate counts of four types, each with two subtypes that alter 2% of the genes by a log `spread`."""
    rng = np.random.default_rng(seed)
    effects = [
        rng.lognormal(0, size, (count, n_genes)) ** (rng.random((count, n_genes)) < share)
        for count, size, share in ((4, 1.5, 0.1), (8, spread, 0.02))
    ]
    truth = rng.integers(8, size=n_cells)
    rates = rng.lognormal(-1.5, 1.3, n_genes) * effects[0][truth // 2] * effects[1][truth]
    counts = rng.poisson(rates * rng.lognormal(0, 0.4, (n_cells, 1)) * rng.gamma(4, 1 / 4, rates.shape))
    return anndata.AnnData(counts.astype(np.float32), obs={"label": truth})


def calibration() -> None:
    """Give the calibration error at both levels, over the cells of all seeds."""
    simulate, cells = cesme.datasets.simulate_cesme, []
    settings = {
        f"CESME, {scale}, {covariance}": [
            (simulate(scale=scale, covariance=covariance, transform=transform, random_state=seed), 4)
            for transform, seed in product(TRANSFORMS, range(3))
        ]
        for scale, covariance in product(("printed", "calibrated"), ("aqd", "inverse_ar1"))
    }
    settings["mixture"] = [(cesme.datasets.simulate_mdgmm(random_state=seed), 4) for seed in range(10)]
    for (name, cases), given in product(settings.items(), (True, False)):
        for adata, count in cases:
            obs = cesme.tl.cluster(adata, count if given else None, copy=True).obs
            cells.append(_judged(obs, f"{name}, K {'given' if given else 'chosen'}"))
    for spread, seed in product((1.1, 1.4), range(3)):
        cells.append(
            _judged(cesme.tl.cluster(overlapping_subtypes(seed, spread), copy=True).obs, f"counts, {spread}")
        )
    rows = [
        {
            "setting": name,
            "level": level,
            "accuracy": own["right"].mean(),
            "confidence": own["confidence"].mean(),
            "error": calibration_error(own["confidence"], own["right"]),
        }
        for (name, level), own in pd.concat(cells).groupby(["setting", "level"], sort=False)
    ]
    show(rows, ["setting", "level"])


def _judged(obs: pd.DataFrame, setting: str) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {
                "setting": setting,
                "level": level,
                "confidence": obs[f"{key}_confidence"],
                "right": is_right(obs["label"], obs[key]),
            }
        )
        for level, key in (("type", "cesme"), ("fine", "cesme_fine"))
    )


def strangers(data: Path) -> None:
    """Compare the confidence of ordinary cells with that of small classes that were denied a cluster."""
    rows = []
    for _, name, adata in labelled(data, "tissues", "panel"):
        if name in ("baron_human", "baron_mouse1", "pbmc3k"):
            obs = cesme.tl.cluster(adata, min_cluster_size=LEAST_CELLS, latent=False, copy=True).obs
            lost = obs.groupby("label", observed=True)["label"].transform("size") < LEAST_CELLS
            for kind, own in obs.groupby(obs["label"].astype(str).where(lost, "classes with a cluster")):
                rows.append(
                    {
                        "set": name,
                        "class": kind,
                        "cells": len(own),
                        "confidence": own["cesme_confidence"].mean(),
                    }
                )
    show(rows, ["set", "class"])


def figure(data: Path) -> None:
    """Draw the tree for docs/tree.md."""
    adata = cesme.tl.cluster(anndata.read_h5ad(data / "tissues" / "pbmc3k.h5ad"), copy=True)
    cesme.pl.tree(adata, show=False).figure.savefig("docs/figures/tree.png", dpi=130)


if __name__ == "__main__":
    sc.settings.verbosity = 0
    parts = {part.__name__: part for part in (tree, leiden, bars, forced, calibration, strangers, figure)}
    parts[sys.argv[1]](*map(Path, sys.argv[2:]))

"""Batches, beside Harmony, for docs/accuracy.md and docs/speed.md, with the `benchmarks` extra.

python benchmarks/batches.py DATA {suite,no_effect,speed}
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from scipy.special import entr
from scoring import scores, show, show_pairs
from sklearn.metrics import f1_score
from sklearn.neighbors import kneighbors_graph
from suites import with_batches
from timing import header, measure, report

import cesme
from cesme.benchmark import _protocol


def harmony(adata: anndata.AnnData, *, scale: bool = True) -> anndata.AnnData:
    """Return the recipe's components after harmonypy."""
    import harmonypy

    scratch = _protocol._components(adata, scale=scale)
    result = harmonypy.run_harmony(scratch.obsm["X_pca"].astype(float), adata.obs, "batch", verbose=False)
    scratch.obsm["X_pca"] = np.asarray(result.Z_corr, np.float32)
    return scratch


def leiden(components: anndata.AnnData) -> np.ndarray:
    """Finish the recipe."""
    return _protocol._leiden(_protocol._graph(components), 1.0)


def embedding_scores(points: np.ndarray, obs: pd.DataFrame) -> dict[str, float]:
    """Return a 10-neighbour classifier's macro F1, and the entropy of the batches among 30 neighbours."""
    classes, batches = (pd.get_dummies(obs[name], dtype=float).to_numpy() for name in ("label", "batch"))
    votes, shares = kneighbors_graph(points, 10) @ classes, kneighbors_graph(points, 30) @ batches / 30
    scored = np.flatnonzero(classes.sum(axis=0) >= cesme.metrics.MIN_CLASS_SIZE)
    return {
        "classifier F1": f1_score(
            classes.argmax(axis=1), votes.argmax(axis=1), labels=scored, average="macro"
        ),
        "mixing": entr(shares).sum(axis=1).mean() / entr(batches.mean(axis=0)).sum(),
    }


def fitted(adata: anndata.AnnData, **options: str) -> anndata.AnnData:
    """Fit the values and the batches, which are all that the tool is shown."""
    return cesme.tl.cluster(
        anndata.AnnData(adata.X, obs=adata.obs[["batch"]]), latent=False, copy=True, **options
    )


def suite(data: Path) -> None:
    """Score the clusters and the embedding, and how far any split follows the batches."""
    rows, embeddings = [], []
    for name, adata in with_batches(data):
        ours, theirs = fitted(adata, batch_key="batch"), harmony(adata)
        for method, points in (("cesme", ours.obsm["X_cesme"]), ("Harmony", theirs.obsm["X_pca"])):
            embeddings.append({"set": name, "method": method, **embedding_scores(points, adata.obs)})
        embeddings[-2]["most batch in a split"] = cesme.get.splits(ours)["batch"].max()
        labels = {
            "cesme, batch_key": ours.obs["cesme"],
            "cesme, without": fitted(adata).obs["cesme"],
            "Harmony and the recipe": leiden(theirs),
        }
        rows += [
            {"set": name, "method": k, **scores("", adata.obs["label"], np.asarray(v))}
            for k, v in labels.items()
        ]
    show_pairs(rows + [{**row, "set": "mean"} for row in rows], "set", "method")
    show(embeddings + [{**row, "set": "mean"} for row in embeddings], ["set", "method"])


def no_effect(data: Path) -> None:
    """Give the change in type F1 from random batches, in which one class has 95% of its cells in one."""
    rows = []
    for name in ("panel/pbmc4k", "tissues/pbmc3k", "tissues/baron_human", "tissues/cite_pbmc3762"):
        adata = cesme.benchmark.prepare(anndata.read_h5ad(data / f"{name}.h5ad"))
        truth, rng = adata.obs["label"], np.random.default_rng(0)
        plain = scores("", truth, cesme.tl.cluster(adata, copy=True).obs["cesme"])["type F1"]
        changes = []
        for count, label in product((2, 8), truth.value_counts().index[[0, 1, 2, 4]]):
            others = rng.integers(1, count, size=adata.n_obs)
            adata.obs["batch"] = np.where(
                rng.random(adata.n_obs) < np.where(truth == label, 0.95, 0.5 / count), 0, others
            )
            changes.append(
                scores("", truth, fitted(adata, batch_key="batch").obs["cesme"])["type F1"] - plain
            )
        rows.append(
            {
                "set": Path(name).name,
                "type F1 without": plain,
                "worst change": min(changes),
                "best change": max(changes),
            }
        )
    show(rows, ["set"])


def speed(data: Path) -> None:
    """Time the whole call against the recipe with harmonypy."""
    header()
    for name, adata in with_batches(data):
        peer = measure(lambda adata=adata: leiden(harmony(adata, scale=False))).warm
        report(
            f"`tl.cluster`, {name}",
            measure(partial(cesme.tl.cluster, adata, batch_key="batch")),
            "recipe with harmonypy",
            peer,
        )


if __name__ == "__main__":
    sc.settings.verbosity = 0
    {part.__name__: part for part in (suite, no_effect, speed)}[sys.argv[2]](Path(sys.argv[1]))

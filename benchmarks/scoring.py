"""Running a tool on bare values, and the tables of the accuracy benchmarks."""

from collections.abc import Callable
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cesme


def labels_of(
    X: Any, *args: int, tool: Callable = cesme.tl.cluster, column: str = "k", **options: Any
) -> np.ndarray:
    """Return a tool's clusters of a matrix, which is all that it is shown."""
    adata = anndata.AnnData(X)
    tool(adata, *args, key_added="k", **options)
    return adata.obs[column].cat.codes.to_numpy()


def scores(suite: str, truth: pd.Series, labels: np.ndarray) -> dict[str, float]:
    """Return the number of clusters, ARI (accuracy for the CESME paper's sets) and the F1 scores."""
    found = cesme.metrics.score(np.asarray(truth), labels)
    return {
        "K": len(np.unique(labels)),
        "ARI": found["accuracy" if suite == "paper" else "ari"],
        "type F1": found["type_f1"],
        "named F1": found["named_f1"],
    }


def best_f1s(groups: np.ndarray, truth: pd.Series) -> pd.Series:
    """Return the best F1 of each class of ten cells or more with any group, which is a row of flags."""
    classes = pd.get_dummies(np.asarray(truth), dtype=float)
    sizes = classes.sum()
    best = (2 * groups @ classes.to_numpy() / (groups.sum(axis=1)[:, None] + sizes.to_numpy())).max(axis=0)
    return pd.Series(best, sizes.index)[sizes >= cesme.metrics.MIN_CLASS_SIZE]


def node_f1s(adata: anndata.AnnData, truth: pd.Series, key: str = "cesme") -> pd.Series:
    """Return `best_f1s` over the nodes of a stored tree."""
    splits = cesme.get.splits(adata, key)
    columns = splits["level"].map({"type": key, "subtype": f"{key}_fine"})
    sides = [
        adata.obs[c].isin(own)
        for side in ("left", "right")
        for c, own in zip(columns, splits[side], strict=True)
    ]
    return best_f1s(np.array([np.ones(adata.n_obs), *sides]), truth)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Return the expected calibration error over ten equal bins."""
    bins = np.minimum(np.asarray(confidence) * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, np.subtract(confidence, right))).sum() / len(bins))


def is_right(truth: pd.Series, labels: pd.Series) -> np.ndarray:
    """Tell whether each cell is in the cluster that holds most of its class."""
    clusters = pd.Series(pd.factorize(np.asarray(labels))[0])
    return (clusters.groupby(np.asarray(truth)).transform(lambda own: own.mode()[0]) == clusters).to_numpy()


def show(rows: list[dict], index: list[str]) -> pd.DataFrame:
    """Print and return the mean of each column by `index`."""
    table = pd.DataFrame(rows).groupby(index, sort=False).mean(numeric_only=True)
    print(table.round(3).to_markdown(), end="\n\n", flush=True)
    return table


def show_pairs(rows: list[dict], index: str | list[str], columns: str) -> None:
    """Print the mean "ARI / type F1 (K)" by `index` and `columns`."""
    keys = [*np.atleast_1d(index).tolist(), columns]
    means = pd.DataFrame(rows).groupby(keys, sort=False).mean(numeric_only=True)
    cells = means.apply(lambda row: f"{row['ARI']:.3f} / {row['type F1']:.3f} ({row['K']:.0f})", axis=1)
    table = cells.rename("cell").reset_index().pivot_table("cell", index, columns, "first", sort=False)
    print(table.fillna("").reset_index().to_markdown(index=False), end="\n\n", flush=True)

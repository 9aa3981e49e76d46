"""Running a tool on bare values, and the tables of the accuracy benchmarks."""

from collections.abc import Callable
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cesme


def labels_of(X: Any, *args: int, tool: Callable = cesme.tl.cluster, **options: Any) -> np.ndarray:
    """Return a tool's clusters of a matrix, which is all that it is shown."""
    adata = anndata.AnnData(X)
    tool(adata, *args, key_added="k", **options)
    return adata.obs["k"].cat.codes.to_numpy()


def scores(suite: str, truth: pd.Series, labels: np.ndarray) -> dict[str, float]:
    """Return the number of clusters, ARI (accuracy for the CESME paper's sets) and the F1 scores."""
    found = cesme.metrics.score(np.asarray(truth), labels)
    return {
        "K": len(np.unique(labels)),
        "ARI": found["accuracy" if suite == "paper" else "ari"],
        "type F1": found["type_f1"],
        "named F1": found["named_f1"],
    }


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

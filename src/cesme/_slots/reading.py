"""How columns, labels and batches are read from an AnnData."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._errors import name_a_few


def require_anndata(adata: Any) -> None:
    """Refuse a bare matrix or table, or an AnnData's `raw`."""
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"An AnnData is needed, not {type(adata).__name__}. Wrap a matrix or table of cells by genes in "
            "anndata.AnnData(...), or turn adata.raw into one with to_adata()."
        )


def lookup(adata: AnnData, slot: str, name: str) -> Any:
    """Return `adata.<slot>[name]`, or raise a KeyError that lists what there is."""
    names = [key for key in getattr(adata, slot) if key is not None]
    if name not in names:
        raise KeyError(f"adata.{slot} has no {name!r}; it has: {name_a_few(names) or 'nothing'}.")
    return getattr(adata, slot)[name]


def read_column(adata: AnnData, slot: str, name: str) -> pd.Series:
    """Return a column of `obs` or `var` in memory, even from a lazily read file."""
    column = lookup(adata, slot, name)
    return column if isinstance(column, pd.Series) else column.to_series()


def read_labels(adata: AnnData, key: str) -> pd.Categorical:
    """Return a column of `obs` as a categorical of the values that occur in it."""
    require_anndata(adata)
    if key not in list(adata.obs):
        raise KeyError(
            f"adata.obs has no column {key!r}. Run the tool that writes it, such as cesme.tl.cluster, or "
            f"choose among: {name_a_few(list(adata.obs)) or 'none'}."
        )
    column = read_column(adata, "obs", key)
    if column.isna().all():
        raise ValueError(f"adata.obs[{key!r}] holds no label; at least one cell needs one.")
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        raise TypeError(f"adata.obs[{key!r}] holds measurements, not labels. Draw it with sc.pl.umap.")
    return pd.Categorical(column).remove_unused_categories()


def batch_columns(batch_key: str | Sequence[str] | None) -> list[str]:
    """Return the names of the columns that make the batches."""
    return [] if batch_key is None else list(dict.fromkeys(np.atleast_1d(np.array(batch_key, dtype=object))))


def stored_batch_key(adata: AnnData, params: Mapping[str, Any]) -> list[str] | None:
    """Return the batch columns of a stored fit, if `adata` has them all."""
    columns = batch_columns(params.get("batch_key"))
    return columns if columns and set(columns) <= set(adata.obs) else None


def read_batches(
    adata: AnnData, batch_key: str | Sequence[str] | None, keep: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the batch number of each kept cell, and the batches' names; a JSON list for several columns."""
    codes = np.zeros(adata.n_obs if keep is None else keep.sum(), dtype=int)
    names: list[list[str]] = [[]]
    for key in batch_columns(batch_key):
        column = read_column(adata, "obs", key)
        column = column if keep is None else column[keep]
        if column.isna().any():
            cells = name_a_few(column.index[column.isna()])
            raise ValueError(f"obs[{key!r}] is missing for cells {cells}. Give every cell a batch.")
        own = pd.Categorical(column)
        values = list(own.categories.astype(str))
        pairs, codes = np.unique(codes * len(values) + own.codes, return_inverse=True)
        names = [[*names[pair // len(values)], values[pair % len(values)]] for pair in pairs]
    joined = [json.dumps(own, ensure_ascii=False) if len(own) > 1 else "".join(own) for own in names]
    return codes, np.array(joined, dtype=object)

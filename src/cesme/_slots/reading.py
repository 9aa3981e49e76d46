"""How a matrix, a mask, batches and a restriction are read from an AnnData."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.data import depth
from .._core.data.refusals import EmptyCellsError, NonFiniteError, refuse_non_finite
from .._core.data.rows import Rows
from .._errors import name_a_few, refuse_empty_cells, require_choice

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix | sparse.csr_array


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


@dataclass(frozen=True)
class Input:
    """A matrix of an AnnData, with the names of its rows and columns."""

    rows: Rows
    cells: pd.Index
    features: pd.Index
    #: The total that `pp.log_normalize` recorded for this matrix, or NaN.
    target_sum: float

    @classmethod
    def read(cls, adata: AnnData, layer: str | None, use_rep: str | None) -> "Input":
        """Wrap `X`, a layer or an `obsm` entry, without reading its values."""
        if use_rep is not None and layer is not None:
            raise ValueError("Pass layer or use_rep, not both.")
        if use_rep is None:
            matrix: Any = adata.X if layer is None else lookup(adata, "layers", layer)
        else:
            matrix = lookup(adata, "obsm", use_rep)
            matrix = matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix
        if matrix is None or matrix.dtype.kind not in "biuf" or len(matrix.shape) != 2:
            raise TypeError(
                "A matrix of real numbers is needed. Put it in X, or name it with layer or use_rep."
            )
        if 0 in matrix.shape:
            raise ValueError(f"The matrix has shape {matrix.shape}; a fit needs at least 2 cells and 1 gene.")
        features = adata.var_names if use_rep is None else pd.RangeIndex(matrix.shape[1]).astype(str)
        record = adata.uns.get("log_normalize", {}) if layer is None and use_rep is None else {}
        return cls(Rows.of(matrix), adata.obs_names, features, float(record.get("target_sum", np.nan)))

    def normalized(
        self, normalize: bool | str, keep: np.ndarray | None, target: float = np.nan
    ) -> tuple[Rows, float]:
        """Return the kept rows, and the total that they were brought to (`target` or the median), or NaN."""
        require_choice("normalize", normalize, ("auto", True, False))
        rows = replace(self.rows, keep=keep)
        if not (self.rows.total(depth.Extent.of).needs_normalizing if normalize == "auto" else normalize):
            return rows, np.nan
        totals = depth.cell_totals(self.rows)
        if totals is None:
            raise ValueError("Negative values cannot be normalised by depth. Pass normalize=False.")
        if np.isnan(target):
            target = float(np.median(totals[totals > 0])) if totals.any() else 1.0
        return depth.normalized(rows, totals, target), target

    @contextmanager
    def naming_errors(self, keep: np.ndarray | None = None) -> Iterator[None]:
        """Turn the positions in the engine's errors into names; `keep` masks the cells that it was given."""
        try:
            yield
        except NonFiniteError as error:
            cells = self.cells if keep is None else self.cells[keep]
            raise ValueError(
                str(NonFiniteError(str(cells[error.cell]), str(self.features[error.gene])))
            ) from None
        except EmptyCellsError as error:
            refuse_empty_cells(self.cells[error.args[0]])


def read_matrix(adata: AnnData, layer: str | None = None) -> Any:
    """Return `X` or a layer as a finite dense or canonical CSR matrix, which the caller must not alter."""
    require_anndata(adata)
    if 0 in adata.shape:
        raise ValueError(f"At least one cell and one gene are needed, but adata has shape {adata.shape}.")
    matrix: Any = adata.X if layer is None else lookup(adata, "layers", layer)
    if adata.isbacked or not (isinstance(matrix, np.ndarray) or sparse.issparse(matrix)):
        raise TypeError(
            f"This function needs a dense or sparse matrix in memory, not {type(matrix).__name__}. Call "
            "adata.to_memory() first, or use cesme.tl.cluster, which reads and normalises counts in blocks."
        )
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    elif matrix.format != "csr" or not matrix.has_canonical_format:
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
    source = Input(Rows(matrix), adata.obs_names, adata.var_names, np.nan)
    with source.naming_errors():
        refuse_non_finite(matrix, np.arange(adata.n_obs))
    return matrix


def read_mask(adata: AnnData, mask_var: Any, n_features: int) -> np.ndarray:
    """Return the mask of the genes to fit."""
    if mask_var is None:
        return np.ones(n_features, dtype=bool)
    mask = np.asarray(read_column(adata, "var", mask_var) if isinstance(mask_var, str) else mask_var)
    if mask.dtype != bool or mask.shape != (n_features,):
        raise ValueError(f"mask_var must be, or name a column of var that is, {n_features} booleans.")
    if not mask.any():
        raise ValueError("mask_var must keep at least 1 gene, but it keeps none.")
    return mask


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

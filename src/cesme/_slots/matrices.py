"""How a matrix is read from an AnnData, with what the AnnData records about it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from scipy import sparse

from .._core.data.blocks import with_signed_indices
from .._core.data.depth import Prepared
from .._core.data.refusals import EmptyCellsError, NonFiniteError, refuse_non_finite
from .._core.data.rows import Rows
from .._core.data.values import Values
from .._errors import refuse_empty_cells, require_normalize
from .reading import lookup, read_column, require_anndata

type Matrix = np.ndarray | sparse.csr_matrix | sparse.csr_array

#: Cell Ranger's column of feature types, and its name for genes.
FEATURE_TYPES, GENES = "feature_types", "Gene Expression"


def _record(adata: AnnData, name: str) -> Mapping[str, Any] | None:
    return adata.uns[name] if isinstance(adata.uns.get(name), Mapping) else None


@dataclass(frozen=True)
class Input:
    """A matrix of an AnnData, with the names of its rows and columns."""

    rows: Rows
    cells: pd.Index
    features: pd.Index
    #: Each feature's type, such as gene or antibody.
    types: np.ndarray
    #: The total that `pp.log_normalize` recorded, and the log of the base that `log1p` did; or NaN.
    target_sum: float = np.nan
    log_scale: float = np.nan

    @classmethod
    def read(cls, adata: AnnData, layer: str | None = None, use_rep: str | None = None) -> Input:
        """Wrap `X`, a layer or an `obsm` entry, without reading its values."""
        if use_rep is not None and layer is not None:
            raise ValueError("Pass layer or use_rep, not both.")
        if use_rep is not None:
            matrix: Any = lookup(adata, "obsm", use_rep)
            matrix = matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix
        elif layer is not None:
            matrix = lookup(adata, "layers", layer)
        else:
            matrix = adata.X if has_x(adata) else None
        if matrix is None or matrix.dtype.kind not in "biuf" or len(matrix.shape) != 2:
            raise TypeError(
                "A matrix of real numbers is needed. Put it in X, or name it with layer or use_rep."
            )
        if 0 in matrix.shape:
            raise ValueError(f"The matrix has shape {matrix.shape}; a fit needs at least 2 cells and 1 gene.")
        features = adata.var_names if use_rep is None else pd.RangeIndex(matrix.shape[1]).astype(str)
        types = np.full(len(features), GENES)
        if use_rep is None and FEATURE_TYPES in list(adata.var):
            # Joining studies leaves the genes that one of them lacks with no type.
            types = read_column(adata, "var", FEATURE_TYPES).astype(object).fillna(GENES).to_numpy(dtype=str)
        source = Rows.of(matrix), adata.obs_names, features, types
        if layer is not None or use_rep is not None or (logarithm := _record(adata, "log1p")) is None:
            return cls(*source)
        target_sum = float((_record(adata, "log_normalize") or {}).get("target_sum", np.nan))
        return cls(*source, target_sum, float(np.log(logarithm.get("base") or np.e)))

    def of_main_type(self, mask: np.ndarray | None = None) -> np.ndarray:
        """Return the mask of the features of one type: genes if any are in `mask`, or else its commonest."""
        names, counts = np.unique(self.types if mask is None else self.types[mask], return_counts=True)
        return self.types == (GENES if GENES in names else names[counts.argmax()])

    def values(self, mask: np.ndarray | None = None, keep: np.ndarray | None = None) -> Values:
        """Judge the features of the main type in `mask`. The cells in `keep` must be finite."""
        with self.naming_errors():
            return Values.of(self.rows, np.flatnonzero(self.of_main_type(mask)), self.log_scale, keep)

    def prepared(
        self, values: Values, normalize: bool | str, keep: np.ndarray | None, target: float = np.nan
    ) -> Prepared:
        """Bring the kept cells to the form that is fitted, and log what was decided."""
        require_normalize(normalize)
        with self.naming_errors():
            prepared = Prepared.of(values, normalize, keep, target)
        if not np.isnan(prepared.target):
            done = f"normalised to {prepared.target:,.6g} a cell, and logged"
        else:
            done = "used as they are" if prepared.divisor == 1 else "brought to the cells' median depth"
        found = f"{values.kind.value}, since {values.verdict.reason}" if normalize == "auto" else "the values"
        sc.logging.info(f"    read {found}; {done}")
        return prepared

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


def has_x(adata: AnnData) -> bool:
    """Tell whether there is an `X`; asking a backed file for one that it lacks raises."""
    return "X" in adata.file if adata.isbacked else adata.X is not None


def read_matrix(adata: AnnData, layer: str | None = None) -> Any:
    """Return `X` or a layer as a finite dense or canonical CSR matrix, which the caller must not alter."""
    require_anndata(adata)
    if 0 in adata.shape:
        raise ValueError(f"At least one cell and one gene are needed, but adata has shape {adata.shape}.")
    matrix: Any = None if adata.isbacked else adata.X if layer is None else lookup(adata, "layers", layer)
    if not (isinstance(matrix, np.ndarray) or sparse.issparse(matrix)):
        raise TypeError(
            "This function needs a dense or sparse matrix in memory. Call adata.to_memory() first, or use "
            "cesme.tl.cluster, which reads and normalises counts in blocks."
        )
    matrix = with_signed_indices(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    if sparse.issparse(matrix) and (matrix.format != "csr" or not matrix.has_canonical_format):
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
    with Input(Rows(matrix), adata.obs_names, adata.var_names, np.zeros(0)).naming_errors():
        refuse_non_finite(matrix, np.arange(adata.n_obs))
    return matrix


def read_mask(adata: AnnData, mask_var: Any, source: Input) -> np.ndarray:
    """Return the mask of the features to fit; with none given, those of the main type."""
    if mask_var is None:
        return source.of_main_type()
    mask = np.asarray(read_column(adata, "var", mask_var) if isinstance(mask_var, str) else mask_var)
    if mask.dtype != bool or mask.shape != source.features.shape:
        raise ValueError(
            f"mask_var must be, or name a column of var that is, {len(source.features)} booleans."
        )
    if not mask.any():
        raise ValueError("mask_var must keep at least 1 gene, but it keeps none.")
    return mask

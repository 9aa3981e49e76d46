"""Each cell's leaf and probabilities as slots, and the columns of any level that they give."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._core.data.rows import is_dask
from .._core.fit.hierarchy import Assignment
from .names import cell_leaves


def for_all_cells(values: np.ndarray, keep: np.ndarray | None, fill: float = np.nan) -> np.ndarray:
    """Spread the values of the cells in a mask over all cells."""
    if keep is None:
        return values
    result = np.full((len(keep), *values.shape[1:]), fill, values.dtype)
    result[keep] = values
    return result


def level_columns(
    name: str, assignment: Assignment, names: np.ndarray, keep: np.ndarray | None = None
) -> dict[str, Any]:
    """Return the labels and the confidence of the level at which the leaves have these names."""
    groups, categories = pd.factorize(names)
    return {
        name: pd.Categorical.from_codes(for_all_cells(groups[assignment.leaves], keep, -1), list(categories)),
        f"{name}_confidence": for_all_cells(assignment.confidence(groups), keep),
    }


def assignment_slots(assignment: Assignment, keep: np.ndarray | None) -> dict[str, Any]:
    """Return the entries of `obsm` from which any level can be cut."""
    table = assignment.probabilities
    pointers = np.r_[0, for_all_cells(np.diff(table.indptr), keep, 0).cumsum()]
    return {
        "{}_leaf": for_all_cells(assignment.leaves, keep, -1)[:, None],
        "{}_leaf_proba": sparse.csr_matrix(
            (table.data, table.indices, pointers), (len(pointers) - 1, table.shape[1])
        ),
    }


def read_assignment(adata: AnnData, key: str) -> tuple[Assignment, np.ndarray | None]:
    """Return what a fit stored of its cells, and the mask of those cells; None for all."""
    if (leaves := cell_leaves(adata, key)) is None or f"{key}_leaf_proba" not in adata.obsm:
        raise KeyError(
            f"obsm['{key}_leaf'] and obsm['{key}_leaf_proba'] are needed, and one is gone. Fit again."
        )
    stored: Any = adata.obsm[f"{key}_leaf_proba"]
    table, keep = sparse.csr_array(stored.compute() if is_dask(stored) else stored), leaves >= 0
    return (Assignment(leaves, table), None) if keep.all() else (Assignment(leaves[keep], table[keep]), keep)

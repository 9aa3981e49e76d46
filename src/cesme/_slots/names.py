"""Which stored fit a column of labels comes from, and what that fit's clusters are called now."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.numeric.partitions import cross_table
from .._saved.model import SavedModel
from .owning import has_record, read_model
from .reading import read_column

#: The endings of the columns that a fit and its default cut write.
OWN_COLUMNS = ("", "_fine", "_cut")


def _likeliest(adata: AnnData, key: str) -> np.ndarray | None:
    """Return each cell's most probable type, -1 for none; or None if the posterior is gone."""
    if f"{key}_proba" not in adata.obsm:
        return None
    posterior = np.asarray(adata.obsm[f"{key}_proba"])
    return np.where(np.isnan(posterior[:, 0]), -1, posterior.argmax(axis=1))


def cell_leaves(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the leaf that a fit gave each cell, -1 for none; or None if `adata` no longer says."""
    if f"{key}_leaf" in adata.obsm:
        return np.nan_to_num(np.asarray(adata.obsm[f"{key}_leaf"])[:, 0], nan=-1).astype(int)
    return _likeliest(adata, key) if adata.uns[key]["model"]["format_version"] == 1 else None


def _current(adata: AnnData, column: str, names: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """Return what each cluster is called in a column, after any renaming, merging or reordering."""
    if column not in list(adata.obs):
        return names
    current = pd.Categorical(read_column(adata, "obs", column))
    if clusters is None:
        in_place = len(current.categories) == len(names) and set(current.categories) != set(names)
        return current.categories.to_numpy(dtype=object) if in_place else names
    table, names = cross_table(clusters, current.codes), names.copy()
    for cluster in np.flatnonzero(table.any(axis=1)):
        names[cluster] = current.categories[table[cluster].argmax()]
    return names


def type_names(adata: AnnData, key: str, saved: SavedModel) -> np.ndarray:
    """Return the present name of each of a fit's types."""
    leaves = cell_leaves(adata, key)
    types = _likeliest(adata, key) if leaves is None else np.r_[saved.hierarchy.types, -1][leaves]
    return _current(adata, key, saved.type_names, types)


def leaf_names(adata: AnnData, key: str, saved: SavedModel) -> np.ndarray:
    """Return the present name of each of a fit's leaves."""
    if not saved.has_fine_level:
        return type_names(adata, key, saved)[saved.hierarchy.types]
    if has_record(adata, f"{key}_fine", "model"):
        return saved.leaf_names
    return _current(adata, f"{key}_fine", saved.leaf_names, cell_leaves(adata, key))


def renaming(leaves: np.ndarray, codes: np.ndarray, n_leaves: int) -> np.ndarray | None:
    """Return each leaf's label if every leaf has cells, and they all have that one label."""
    table = cross_table(leaves, codes)
    if (
        not np.array_equal(leaves < 0, codes < 0)
        or len(table) != n_leaves
        or (table.astype(bool).sum(axis=1) != 1).any()
    ):
        return None
    return table.argmax(axis=1)


@dataclass(frozen=True)
class Source:
    """A stored fit whose leaves a column provably renames or merges."""

    key: str
    saved: SavedModel
    #: Each cell's leaf, and each leaf's code in the column.
    leaves: np.ndarray
    groups: np.ndarray


def restricted_from(adata: AnnData, key: str) -> str | None:
    """Return the column that a stored fit was restricted from, if any."""
    return (
        adata.uns[key]["params"].get("restrict_to", {}).get("key")
        if has_record(adata, key, "params")
        else None
    )


def writer(adata: AnnData, column: str) -> str | None:
    """Return the key of the stored fit that a column is named after."""
    keys = (column.removesuffix(ending) for ending in OWN_COLUMNS)
    return next((key for key in keys if has_record(adata, key, "model")), None)


def ancestors(adata: AnnData, column: str) -> list[str]:
    """Return the key of the fit that a column is named after, and those that it was restricted from."""
    fits: list[str] = []
    while (fit := writer(adata, column)) is not None and fit not in fits:
        fits.append(fit)
        column = restricted_from(adata, fit) or ""
    return fits


def find_source(adata: AnnData, column: str, labels: pd.Categorical) -> Source | None:
    """Return the first fit that a column provably comes from, trying the one that it is named after first."""
    own = writer(adata, column)
    fits = [
        key for key in adata.uns if has_record(adata, key, "model") and restricted_from(adata, key) != column
    ]
    for key in sorted(fits, key=lambda key: key != own):
        if (leaves := cell_leaves(adata, key)) is not None:
            saved = read_model(adata, key)
            if (groups := renaming(leaves, labels.codes, len(saved.hierarchy.types))) is not None:
                return Source(key, saved, leaves, groups)
    return None

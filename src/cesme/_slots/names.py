"""Which stored fit a column of labels comes from, and what that fit's clusters are called now."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._saved.model import SavedModel
from .owning import has_model, has_record, read_model
from .reading import read_column

#: The endings of the columns that a fit and its default cut write.
OWN_COLUMNS = ("", "_fine", "_cut")
ABSENT, DIVIDED = -1, -2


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


def _own_labels(clusters: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Return the one label that each cluster's labelled cells have: `ABSENT` if none does, or `DIVIDED`."""
    both = (clusters >= 0) & (codes >= 0)
    lowest, highest = np.full(count, len(codes)), np.full(count, ABSENT)
    np.minimum.at(lowest, clusters[both], codes[both])
    np.maximum.at(highest, clusters[both], codes[both])
    return np.where(lowest < highest, DIVIDED, highest)


def _current(adata: AnnData, column: str, names: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """Return the name that all of each cluster's cells have in a column.

    A cluster with no one name keeps the fit's, marked if the column has given that to other cells only.
    """
    if column not in list(adata.obs):
        return names
    current = pd.Categorical(read_column(adata, "obs", column)).remove_unused_categories()
    clusters = np.full(len(current), -1) if clusters is None else clusters
    own, places = (
        _own_labels(clusters, current.codes, len(names)),
        current.categories.astype(str).get_indexer(names),
    )
    still_theirs = np.isin(
        np.arange(len(names)), clusters[(clusters >= 0) & (places[clusters] == current.codes)]
    )
    stored = np.where((places < 0) | still_theirs, names, [f"{name} (as fitted)" for name in names])
    return np.where(
        own >= 0, np.r_[current.categories.to_numpy(dtype=object), None][np.maximum(own, -1)], stored
    )


def type_names(adata: AnnData, key: str, saved: SavedModel) -> np.ndarray:
    """Return the present name of each of a fit's types."""
    leaves = cell_leaves(adata, key)
    types = _likeliest(adata, key) if leaves is None else np.r_[saved.hierarchy.types, -1][leaves]
    return _current(adata, key, saved.type_names, types)


def leaf_names(adata: AnnData, key: str, saved: SavedModel) -> np.ndarray:
    """Return the present name of each of a fit's leaves."""
    if not saved.has_fine_level:
        return type_names(adata, key, saved)[saved.hierarchy.types]
    if has_model(adata, f"{key}_fine"):
        return saved.leaf_names
    return _current(adata, f"{key}_fine", saved.leaf_names, cell_leaves(adata, key))


def renaming(leaves: np.ndarray, codes: np.ndarray, types: np.ndarray) -> np.ndarray | None:
    """Return each leaf's label if its cells, or for a leaf with none its type's cells, all have that one."""
    if not np.array_equal(leaves < 0, codes < 0) or leaves.max(initial=-1) >= len(types):
        return None
    of_leaves, of_types = (_own_labels(own, codes, len(types)) for own in (leaves, np.r_[types, -1][leaves]))
    groups = np.where(of_leaves == ABSENT, of_types[types], of_leaves)
    return groups if (groups >= 0).all() else None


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
    return next((key for key in keys if has_model(adata, key)), None)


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
    fits = [key for key in adata.uns if has_model(adata, key) and restricted_from(adata, key) != column]
    for key in sorted(fits, key=lambda key: key != own):
        if (leaves := cell_leaves(adata, key)) is not None:
            saved = read_model(adata, key)
            if (groups := renaming(leaves, labels.codes, saved.hierarchy.types)) is not None:
                return Source(key, saved, leaves, groups)
    return None


def proven_names(
    adata: AnnData, column: str, leaves: np.ndarray | None, types: np.ndarray, stored: np.ndarray
) -> np.ndarray | None:
    """Return a column's name for each leaf of a fit, or None unless it provably renames or merges them.

    The `stored` names stand if the column is gone, or if every cell that is left still has its own.
    """
    if column not in list(adata.obs):
        return stored
    labels = pd.Categorical(read_column(adata, "obs", column))
    if leaves is None or not (leaves >= 0).any():
        return None
    if (groups := renaming(leaves, labels.codes, types)) is not None:
        return labels.categories.to_numpy(dtype=object)[groups]
    codes = labels.categories.get_indexer(stored)
    is_unchanged = (
        leaves.max() < len(stored)
        and (labels.codes >= 0).any()
        and np.array_equal(np.r_[codes, -1][leaves], labels.codes)
    )
    return stored if is_unchanged else None

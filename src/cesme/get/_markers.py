"""Marker genes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.fit.markers import Contrasts, related
from .._errors import name_a_few
from .._labels import as_names
from .._slots.profiles import Column


def _siblings(column: Column) -> np.ndarray:
    """Mark a subtype's fellows, and for any other label those on the other side of the split above it."""
    source = column.source
    if (
        source is None
        or (lineage := source.saved.hierarchy.lineage) is None
        or not lineage.is_cut(source.groups)
    ):
        return related(column.groups.profile).siblings
    leaves, types = np.unique(source.groups, return_index=True)[1], source.saved.hierarchy.types
    fellows = (types[leaves, None] == types[leaves]) & ~np.eye(len(leaves), dtype=bool)
    return np.where(fellows.any(axis=1, keepdims=True), fellows, lineage.of_leaves(leaves).nodes.siblings)


def _rivals(column: Column, against: str | Sequence[str]) -> np.ndarray:
    """Return the table that marks, in each label's row, the labels that it is compared with."""
    others = 1 - np.eye(len(column.names))
    if isinstance(against, str) and against in ("rest", "siblings"):
        return others if against == "rest" or len(others) == 1 else _siblings(column).astype(float)
    named = as_names(against)
    if not named or not set(named) <= set(column.names):
        raise ValueError(
            f"against must be 'rest', 'siblings' or a list of labels ({name_a_few(column.names)}), "
            f"not {against!r}."
        )
    return others * np.isin(column.names, named)


def markers(
    adata: AnnData, key: str = "cesme", *, against: str | Sequence[str] = "rest", layer: str | None = None
) -> pd.DataFrame:
    """Return the genes of each label of a column, the most specific first.

    There are no p-values: the clusters came from these same data, so any test would be far too eager.

    Parameters
    ----------
    adata
        Cells by genes. Nothing is written.
    key
        Any column of labels; cells without one are left out. If it renames or merges the clusters of a
        stored fit, that fit's summaries are used. Otherwise the matrix is read once, and counts are
        normalised as :func:`cesme.tl.cluster` does.
    against
        `"rest"`; a list of labels; or `"siblings"`: the other subtypes of a subtype's type, and for a type
        the other side of the split above it. Labels with no stored tree are related by their genes.
    layer
        A layer to read in place of `X` or the stored summaries.

    Returns
    -------
    pandas.DataFrame
        One row per label and gene that varies, and none for a label with nothing to be compared with:

        - `cluster` and `gene`
        - `score`: from 1, for a gene that all of these cells have and no others, through 0, for one that all
          labels have alike, to below 0 for one that they lack
        - `effect_size`: Cohen's d
        - `mean_in`: the mean value
        - `fraction_in` and `fraction_out`: the shares of cells that express the gene; NaN for scaled data
        - `selected`: whether the stored fit's rule for types uses the gene; false if the matrix was read

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> cesme.get.markers(adata).groupby("cluster", observed=True).head(2).shape
    (8, 8)
    """
    column = Column.read(adata, key, layer)
    groups, rivals = column.groups, _rivals(column, against)
    contrasts, compared = Contrasts.of(groups.profile, rivals), np.flatnonzero(rivals.any(axis=1))
    genes = np.argsort(-contrasts.score[compared], axis=1, kind="stable").ravel()
    clusters = np.repeat(compared, len(groups.genes))
    return pd.DataFrame(
        {
            "cluster": pd.Categorical.from_codes(clusters, list(column.names)).remove_unused_categories(),
            "gene": pd.Index(groups.genes).take(genes),
            **{name: table[clusters, genes] for name, table in vars(contrasts).items()},
            "selected": groups.selected[genes],
        }
    )

"""The evidence for each split of a stored tree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.fit.markers import specificity, top_markers
from .._core.numeric.partitions import cross_table
from .._core.tree.confounding import by_kind, by_order
from .._core.tree.nodes import Nodes
from .._slots.names import cell_leaves, leaf_names, type_names
from .._slots.owning import read_tree
from .._slots.profiles import Groups, leaf_groups
from .._slots.reading import read_column, stored_batch_key

# As many as people name a type by.
N_MARKERS = 5
# Quantiles of a numeric covariate, which give its AUC to within their inverse.
N_BINS = 1000


def _told_apart(adata: AnnData, key: str, nodes: Nodes, column: pd.Series) -> np.ndarray:
    """Return how well a value of each cell alone tells the sides of each split apart."""
    if (leaves := cell_leaves(adata, key)) is None:
        raise KeyError(f"A covariate needs obsm['{key}_leaf'], which has been removed. Fit again.")
    if is_number := pd.api.types.is_numeric_dtype(column):
        codes = (column.rank(pct=True) * N_BINS).fillna(-1).to_numpy().astype(int)
    else:
        codes = pd.factorize(column)[0]
    table = cross_table(leaves, codes)
    table = np.pad(table, ((0, nodes.n_leaves - len(table)), (0, 0)))
    return (by_order if is_number else by_kind)(nodes, table)


def _by_batches(adata: AnnData, key: str, nodes: Nodes) -> np.ndarray:
    """Return the most that one of a fit's batch columns tells; NaN if there is none."""
    names = stored_batch_key(adata, adata.uns[key]["params"]) if f"{key}_leaf" in adata.obsm else None
    columns = [read_column(adata, "obs", name).astype("category") for name in names or ()]
    values = [_told_apart(adata, key, nodes, column) for column in columns]
    return np.max(values, axis=0) if values else np.full(len(nodes.children), np.nan)


def _markers(groups: Groups, sides: np.ndarray) -> list[tuple[str, ...]]:
    """Return the best genes of the two sides of one split, given as masks of leaves."""
    scores = specificity(groups.profile.pooled(sides), 1 - np.eye(2))
    return [tuple(groups.genes[best]) for best in top_markers(scores, N_MARKERS)]


def splits(adata: AnnData, key: str = "cesme", *, covariates: str | Sequence[str] = ()) -> pd.DataFrame:
    """Return the evidence for each split of the tree, from the root down.

    A real split has a high `support`, markers on both sides, and low values for `depth`, `batch` and every
    technical covariate.

    Parameters
    ----------
    adata
        The result of :func:`cesme.tl.cluster` or :func:`cesme.tl.mdgmm`. Nothing is written.
    key
        The key that the tool wrote to.
    covariates
        Columns of `obs`, numeric or not, such as the ribosomal share or the donor.

    Returns
    -------
    pandas.DataFrame
        Indexed by the `n_clusters` at which :func:`cesme.tl.cut` first makes the split:

        - `left` and `right`: tuples of the labels on each side, in `obs[key]` or, for subtypes, in
          `obs[f"{key}_fine"]`; `n_left` and `n_right`: their cells
        - `level`: `"type"` or `"subtype"`
        - `support`: from 0 to 1, how well held-out genes or cells bear the split out; noise stays under 0.3
        - `vote`: from -1 to 1, for calling the sides different types. Near 0, the level was a close choice
        - `left_markers` and `right_markers`: up to five genes of each side, against the other
        - `depth`, `batch` and a column per covariate: how well that alone tells the sides apart, from 0 (not
          at all) to 1. `depth` is the number of detected genes, and NaN for scaled data. `batch` is NaN
          without `batch_key`. A covariate named like one of these columns gets the ending "_obs"

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> list(cesme.get.splits(adata)["level"])
    ['type', 'type', 'type']
    """
    saved, lineage = read_tree(adata, key)
    nodes, types, groups = lineage.nodes, saved.hierarchy.types, leaf_groups(adata, key, saved)
    names = {"type": type_names(adata, key, saved)[types], "subtype": leaf_names(adata, key, saved)}
    sides = nodes.members[nodes.children]
    sizes = (sides @ saved.profile.sizes).astype(int)
    levels = ["type" if len(set(types[both.any(axis=0)])) > 1 else "subtype" for both in sides]
    labels = [
        [tuple(pd.unique(names[level][own > 0])) for own in both]
        for level, both in zip(levels, sides, strict=True)
    ]
    genes = [_markers(groups, both) for both in sides]
    columns = {
        "left": [own[0] for own in labels],
        "right": [own[1] for own in labels],
        "n_left": sizes[:, 0],
        "n_right": sizes[:, 1],
        "level": levels,
        "support": lineage.splits.support,
        "vote": lineage.splits.vote,
        "left_markers": [own[0] for own in genes],
        "right_markers": [own[1] for own in genes],
        "depth": by_order(nodes, groups.profile.depths),
        "batch": _by_batches(adata, key, nodes),
    }
    for name in dict.fromkeys([covariates] if isinstance(covariates, str) else covariates):
        place = f"{name}_obs" if name in columns and name != "batch" else name
        columns[place] = _told_apart(adata, key, nodes, read_column(adata, "obs", name))
    return pd.DataFrame(columns, index=pd.RangeIndex(nodes.n_leaves, 1, -1, name="n_clusters")).iloc[::-1]

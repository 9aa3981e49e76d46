"""Another level of a stored tree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from .._errors import name_a_few, require_count
from .._labels import as_names
from .._saved.model import subtype_names
from .._slots.levels import level_columns, read_assignment
from .._slots.names import type_names
from .._slots.owning import LEVEL, read_tree, require_no_fit, require_writable, write

# A union of more clusters is named after its first few, or it would not fit in a legend.
MAX_JOINED_NAMES = 4


def _join(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return "+".join(names if len(names) <= MAX_JOINED_NAMES else [*names[: MAX_JOINED_NAMES - 1], "..."])


def _name_leaves(groups: np.ndarray, types: np.ndarray, of_types: np.ndarray) -> np.ndarray:
    """Name each leaf's group after the whole types, or else the subtypes, that it holds."""
    # Types that were merged under one name number their subtypes together.
    codes, merged = pd.factorize(of_types[types])
    order = np.argsort(codes, kind="stable")
    fine = subtype_names(merged, codes[order])[np.argsort(order)]
    is_undivided = pd.Series(groups).groupby(codes).transform("nunique").to_numpy() == 1
    parts = pd.Series(np.where(is_undivided, merged[codes], fine)).astype(str)
    return parts.groupby(groups).transform(lambda own: _join(list(own))).to_numpy(dtype=object)


def cut(
    adata: AnnData,
    n_clusters: int | None = None,
    *,
    split: str | Sequence[str] = (),
    key: str = "cesme",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cut the stored tree at another level, with no refit and without reading the matrix.

    Parameters
    ----------
    adata
        The result of :func:`cluster` or :func:`mdgmm`.
    n_clusters
        From 1 to the number of leaves. Fewer than the types merges the most alike; more takes the
        best-supported subtypes first. None keeps the types.
    split
        Types to replace by their subtypes, by their present names in `obs[key]`.
    key
        The key that the tool wrote to.
    key_added
        The key `c` of the result; by default `f"{key}_cut"`.
    copy
        Return a changed copy and leave `adata` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. `obs[c]` holds the labels and `obs[f"{c}_confidence"]` their
        calibrated probability. Types and subtypes keep their names, and a union is named as "0+4".

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> cesme.tl.cut(adata, 2)
    >>> adata.obs["cesme_cut"].nunique()
    2
    """
    key_added = f"{key}_cut" if key_added is None else key_added
    require_writable(adata, key_added, LEVEL)
    require_no_fit(adata, key_added)
    saved, lineage = read_tree(adata, key)
    types, names = saved.hierarchy.types, type_names(adata, key, saved)
    assignment, keep = read_assignment(adata, key)

    groups = pd.factorize(names[types])[0]
    if n_clusters is not None:
        require_count("n_clusters", n_clusters, 1)
        if n_clusters > len(types):
            raise ValueError(
                f"The tree has {len(types)} leaves, so it cannot be cut into {n_clusters} clusters. To force "
                "more, fit with n_clusters or restrict_to."
            )
        groups = lineage.nodes.cut(n_clusters)
    wanted, present = as_names(split), as_names(names)
    if unknown := [name for name in wanted if name not in present]:
        raise ValueError(
            f"split must name types of obs[{key!r}] ({name_a_few(present)}), not {name_a_few(unknown)}."
        )
    groups = np.where(np.isin(present, wanted)[types], len(types) + np.arange(len(types)), groups)

    obs = level_columns("{}", assignment, _name_leaves(groups, types, names), keep)
    result = write(adata, key_added, {"obs": obs, "uns": {"{}": {"params": {"key": key}}}}, copy=copy)
    sc.logging.info(f"added {len(np.unique(groups))} clusters in obs[{key_added!r}]")
    return result

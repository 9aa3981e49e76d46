"""What groups of cells look like in every gene, from a stored fit or from the matrix."""

from dataclasses import dataclass, replace

import numpy as np
from anndata import AnnData

from .._core.fit.profile import Profile
from .._core.runtime.parallel import working
from .._saved.model import SavedModel
from .matrices import Input, has_x
from .names import Source, cell_leaves, find_source, writer
from .owning import has_model, read_model
from .reading import read_labels, require_anndata


@dataclass(frozen=True)
class Groups:
    """Groups of cells, described over some named genes."""

    profile: Profile
    genes: np.ndarray
    #: Whether the rule of a stored fit uses each gene.
    selected: np.ndarray

    @classmethod
    def stored(cls, saved: SavedModel) -> Groups:
        """Take a fit's leaves."""
        return cls(
            saved.profile.of_genes(saved.fitted),
            saved.features[saved.fitted],
            np.isin(saved.fitted, saved.selected),
        )

    @classmethod
    def read(
        cls, adata: AnnData, codes: np.ndarray, count: int, layer: str | None, fit: str | None
    ) -> Groups:
        """Read the matrix once: the `layer`, or else the genes as the stored `fit` read them."""
        params = {} if fit is None or layer is not None else adata.uns[fit]["params"]
        if params.get("layer", "") in adata.layers:
            layer = params["layer"]
        source, keep = Input.read(adata, layer, None), None if (codes >= 0).all() else codes >= 0
        normalize = "auto" if "use_rep" in params else params.get("normalize", "auto")
        rows = source.prepared(source.values(keep=keep), normalize, keep).rows
        with source.naming_errors(keep):
            profile = Profile.read(rows, codes[codes >= 0], count)
        varying = np.flatnonzero(profile.varying)
        return cls(
            profile.of_genes(varying), source.features.to_numpy()[varying], np.zeros(len(varying), dtype=bool)
        )


def _read_genes(adata: AnnData, key: str) -> bool:
    """Tell whether a fit's profile is of genes, or there are none to read in its place."""
    return "use_rep" not in adata.uns[key]["params"] or not has_x(adata) or not adata.n_vars


def leaf_groups(adata: AnnData, key: str, saved: SavedModel) -> Groups:
    """Describe a fit's leaves by genes, also after `use_rep`."""
    if _read_genes(adata, key) or (leaves := cell_leaves(adata, key)) is None:
        return Groups.stored(saved)
    return Groups.read(adata, leaves, len(saved.hierarchy.types), None, key)


@dataclass(frozen=True)
class Column:
    """The labels of a column, described by genes."""

    names: np.ndarray
    groups: Groups
    source: Source | None

    @classmethod
    def read(cls, adata: AnnData, key: str, layer: str | None) -> Column:
        """Use a stored fit only if the column renames or merges all of its cells' leaves."""
        require_anndata(adata)
        if key not in list(adata.obs) and has_model(adata, key):
            saved = read_model(adata, key)
            return cls._stored(saved.type_names, Source(key, saved, np.zeros(0, int), saved.hierarchy.types))
        labels = read_labels(adata, key)
        names, source = labels.categories.astype(str).to_numpy(dtype=object), find_source(adata, key, labels)
        if source is not None and layer is None and _read_genes(adata, source.key):
            sizes = np.bincount(source.leaves[source.leaves >= 0])
            if np.array_equal(sizes, source.saved.profile.sizes):
                return cls._stored(names, source)
        fit = writer(adata, key) if source is None else source.key
        return cls(names, Groups.read(adata, labels.codes, len(names), layer, fit), source)

    @classmethod
    def _stored(cls, names: np.ndarray, source: Source) -> Column:
        groups = Groups.stored(source.saved)
        with working("Reading genes"):
            return cls(names, replace(groups, profile=groups.profile.merged(source.groups)), source)

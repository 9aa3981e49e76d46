"""`restrict_to`: the cells to refit, what they inherit, and the model that they are grafted onto."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.data.scale import Scale
from .._core.fit.fitting import Plan, train
from .._core.fit.hierarchy import Hierarchy
from .._core.fit.refining import refine
from .._core.numeric.partitions import compact
from .._errors import name_a_few
from .._slots.names import Source, ancestors, find_source, restricted_from, writer
from .._slots.owning import has_model
from .._slots.reading import read_column
from ._cells import Cells
from ._options import Options


@dataclass(frozen=True)
class Parent:
    """A hierarchy whose types are the labels of a column, with the restricted ones as one."""

    hierarchy: Hierarchy
    #: Each cell's label, to overrule a model that was trained on the column; empty for a stored model.
    first: tuple[np.ndarray, ...]
    #: The scale and the variable genes of all the cells.
    scale: Scale
    variable: np.ndarray


@dataclass(frozen=True)
class Restriction:
    """The cells to refit, and the labelling that they are taken from."""

    column: str
    labels: pd.Categorical
    wanted: list[str]
    source: Source | None

    @classmethod
    def read(cls, adata: AnnData, restrict_to: tuple[str, Sequence[str]]) -> Restriction:
        """Read scanpy's `(key, categories)` argument."""
        if isinstance(restrict_to, str) or len(restrict_to) != 2:
            raise TypeError(
                "restrict_to must be a column of obs and a list of its values, as in ('cesme', ['0'])."
            )
        key, wanted = restrict_to
        wanted = [str(name) for name in ([wanted] if np.isscalar(wanted) else wanted)]
        labels = (
            pd.Categorical(read_column(adata, "obs", key)).remove_unused_categories().rename_categories(str)
        )
        if not wanted or not set(wanted) <= set(labels.categories):
            raise ValueError(
                f"restrict_to must name values of obs[{key!r}] ({name_a_few(labels.categories)}), "
                f"not {wanted}."
            )
        return cls(key, labels, wanted, find_source(adata, key, labels))

    @property
    def keep(self) -> np.ndarray:
        """The mask of the cells to refit."""
        return self.labels.isin(self.wanted)

    def cells(self, adata: AnnData, options: Options) -> Cells:
        """Read the cells that have a label, at the depth of the fit that they come from."""
        unlabelled, source = self.labels.isna(), self.source
        was_normalized = source is not None and adata.uns[source.key]["params"]["normalized"]
        target = source.saved.scale.target if source and was_normalized else np.nan
        return Cells.read(adata, options, ~unlabelled if unlabelled.any() else None, target)

    @property
    def merged(self) -> int:
        """The place of the restricted labels, as one, among the others."""
        return int(self.labels.categories.isin(self.wanted).argmax())

    @property
    def _types(self) -> np.ndarray:
        """The parent's type of each category."""
        categories = self.labels.categories
        return compact(np.where(categories.isin(self.wanted), self.merged, np.arange(len(categories))))

    def names(self, count: int) -> np.ndarray:
        """Return the parent's labels, with `count` new ones in the place of those that they came from."""
        outer = [name for name in self.labels.categories if name not in self.wanted]
        inner = [f"{'-'.join(self.wanted)},{place}" for place in range(count)]
        if taken := [name for name in inner if name in outer]:
            raise ValueError(
                f"obs[{self.column!r}] already has labels {name_a_few(taken)}. Rename them first."
            )
        return np.array([*outer[: self.merged], *inner, *outer[self.merged :]], dtype=object)

    def key(self, adata: AnnData, key_added: str, default: str) -> str:
        """Return a key that overwrites neither the column nor any fit that it descends from."""
        is_parent = key_added in (
            self.column,
            self.column.removesuffix("_fine"),
            *ancestors(adata, self.column),
        )
        holds_other = has_model(adata, default) and restricted_from(adata, default) != self.column
        if key_added == default and (is_parent or holds_other):
            return f"{self.column}_R"
        if is_parent:
            raise ValueError(
                f"key_added={key_added!r} would overwrite what restrict_to starts from. Choose another."
            )
        return key_added

    def inherit(self, adata: AnnData, options: Options) -> Options:
        """Fill the options that were left out with those of the fit that the column comes from."""
        fit = writer(adata, self.column) if self.source is None else self.source.key
        params: dict[str, Any] = {} if fit is None else adata.uns[fit]["params"]
        if options.batch_key is None:
            options = replace(options, batch_key=params.get("batch_key"))
        if options.layer is not None or options.use_rep is not None:
            return options
        options = replace(options, layer=params.get("layer"))
        if options.normalize == "auto":
            options = replace(options, normalize=params.get("normalize", "auto"))
        if options.mask_var is not None:
            return options
        mask: Any = params.get("mask_var")
        still_fits = mask in list(adata.var) if isinstance(mask, str) else np.shape(mask) == (adata.n_vars,)
        return replace(options, use_rep=params.get("use_rep"), mask_var=mask if still_fits else None)

    def _stored(self, cells: Cells) -> Parent | None:
        """Return the stored model, if the column is a cut of its tree and it labels the cells as it did."""
        if self.source is None:
            return None
        saved, groups = self.source.saved, self.source.groups
        hierarchy = saved.hierarchy
        if (
            hierarchy.lineage is None
            or not hierarchy.lineage.is_cut(groups)
            or not np.array_equal(saved.features, cells.source.features)
            or not np.array_equal(saved.batches, cells.batch_names)
        ):
            return None
        leaves = hierarchy.assign(cells.rows, cells.batches)[0].leaves
        if not np.array_equal(leaves, self.source.leaves[self.source.leaves >= 0]):
            return None
        return Parent(replace(hierarchy, types=self._types[groups]), (), saved.scale, saved.variable)

    def parent(self, cells: Cells, plan: Plan) -> Parent:
        """Return the model of the labelled cells: the stored one if it serves, or else one trained now."""
        if (stored := self._stored(cells)) is not None:
            return stored
        labels = self._types[self.labels.dropna().codes]
        fit = train(cells.rows, plan, cells.mask, cells.batches, labels)
        hierarchy = refine(fit, cells.rows, cells.batches, given=True)
        return Parent(hierarchy, (labels,), cells.scale(fit.sketch), fit.sketch.variable_genes)

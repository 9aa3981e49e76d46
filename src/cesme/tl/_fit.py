"""What `cluster` and `mdgmm` both do: validate, read, fit, write and log."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scanpy as sc
from anndata import AnnData

from .. import metrics
from .._core.data.rows import Rows
from .._core.data.scale import Scale
from .._core.fit.fitting import Fit, train
from .._core.fit.outputs import Labelling, LatentValues, latent_values, require_room
from .._core.fit.profile import Profile
from .._core.fit.refining import refine
from .._core.runtime.parallel import serial_blas
from .._errors import require_choice
from .._estimators import CESME, MDGMM
from .._plans import fit_rows
from .._saved.model import SavedModel
from .._saved.schema import to_plain
from .._slots.levels import assignment_slots, for_all_cells, level_columns
from .._slots.owning import require_writable, write
from .._slots.reading import Input, read_batches, read_mask, require_anndata
from ._options import Options, recorded_params
from ._restriction import Restriction


@dataclass(frozen=True)
class _Cells:
    """The cells that get a label, as they are read."""

    source: Input
    rows: Rows
    #: The total that they were normalised to here, or NaN.
    target: float
    mask: np.ndarray
    batches: np.ndarray
    batch_names: np.ndarray

    @classmethod
    def read(cls, adata: AnnData, options: Options, restriction: Restriction | None) -> "_Cells":
        require_choice("latent", options.latent, (True, False))
        if options.use_rep is not None and options.mask_var is not None:
            raise ValueError("mask_var selects genes, so it cannot be combined with use_rep.")
        source = Input.read(adata, options.layer, options.use_rep)
        mask = read_mask(adata, options.mask_var, len(source.features))
        keep, target = None, np.nan
        if restriction is not None:
            keep = ~restriction.labels.isna() if restriction.labels.isna().any() else None
            if restriction.source is not None and adata.uns[restriction.source.key]["params"]["normalized"]:
                target = restriction.source.saved.scale.target
        batches, batch_names = read_batches(adata, options.batch_key, keep)
        require_room(source.rows, latent=options.latent)
        normalize = (
            False if options.use_rep is not None and options.normalize == "auto" else options.normalize
        )
        with source.naming_errors():
            rows, target = source.normalized(normalize, keep, target)
        return cls(source, rows, target, mask, batches, batch_names)


@dataclass(frozen=True)
class _Result:
    """A fit, and the labelling that it is the whole of or, after `restrict_to`, a branch of."""

    fit: Fit
    #: The mask of the fitted cells among all; None for all.
    keep: np.ndarray | None
    latent: LatentValues
    labelling: Labelling
    type_names: np.ndarray


def _fit(
    cells: _Cells, estimator: CESME | MDGMM, options: Options, restriction: Restriction | None
) -> _Result:
    rows, batches = cells.rows, cells.batches
    if restriction is not None:
        inside = restriction.keep[~restriction.labels.isna()]
        rows, batches = rows.of_cells(inside), batches[inside]
    known, batches = np.unique(batches, return_inverse=True)
    with cells.source.naming_errors(rows.keep):
        fit = fit_rows(estimator.method, estimator.get_params(), rows, cells.mask, batches)
    latent = latent_values(rows, fit.model, batches, with_layer=options.latent)
    hierarchy, count = refine(fit, rows, batches), len(fit.model.means)
    if restriction is None:
        names = np.arange(count).astype(str).astype(object)
        return _Result(fit, None, latent, Labelling.of(hierarchy, rows, batches), names)

    renumbered = hierarchy.classifier.changed(lambda model: model.with_batches(known, len(cells.batch_names)))
    trainer = partial(train, cells.rows, fit.plan, cells.mask, cells.batches)
    with cells.source.naming_errors(cells.rows.keep):
        parent = restriction.parent(
            cells.rows, cells.batches, cells.source.features, cells.batch_names, trainer
        )
        whole = parent.hierarchy.grafted(restriction.merged, replace(hierarchy, classifier=renumbered))
        labelling = Labelling.of(whole, cells.rows, cells.batches, *parent.first)
    return _Result(fit, restriction.keep, latent, labelling, restriction.names(count))


def _diagnostics(types: Profile, labels: np.ndarray, batches: np.ndarray) -> dict[str, float]:
    """Return how far the clusters follow depth and batch, each from 0 to 1."""
    return {
        "depth_r2": types.depth_explained,
        "batch_nmi": float(metrics.score(batches, labels)["nmi"]) if batches.any() else 0.0,
    }


def _saved(cells: _Cells, result: _Result) -> SavedModel:
    fit, labelling = result.fit, result.labelling
    hierarchy, profile, sketch = labelling.hierarchy, labelling.profile, fit.sketch
    scale = Scale.of(sketch, cells.source.target_sum if np.isnan(cells.target) else cells.target)
    fitted, variable = np.sort(sketch.genes), np.sort(sketch.variable_genes)
    if result.keep is not None:  # the sketch holds only the refitted cells
        fitted = np.flatnonzero(cells.mask & profile.varying)
    return SavedModel(
        hierarchy, profile, scale, cells.source.features.astype(str).to_numpy(dtype=object), result.type_names,
        cells.batch_names, fitted, variable, np.flatnonzero(fit.selected),
        fit.plan.nested is not None or len(hierarchy.types) > len(result.type_names),
    )  # fmt: skip


def _slots(cells: _Cells, result: _Result, params: dict[str, Any]) -> dict[str, dict[str, Any]]:
    fit, labelling, latent, keep = result.fit, result.labelling, result.latent, cells.rows.keep
    saved, assignment = _saved(cells, result), labelling.assignment
    types, selection = saved.hierarchy.types, fit.selection
    record = {
        "params": params,
        "n_clusters": len(fit.model.means),
        "selection": {
            "criterion": selection.criterion,
            "n_clusters": selection.n_clusters,
            "score": selection.scores,
        },
        "converged": fit.convergence.converged,
        "n_iter": fit.convergence.n_iter,
        "diagnostics": _diagnostics(saved.profile.merged(types), types[assignment.leaves], cells.batches),
        "model": to_plain(saved),
    }
    slots: dict[str, dict[str, Any]] = {
        "obs": level_columns("{}", assignment, saved.type_names[types], keep),
        "obsm": {
            "{}_proba": for_all_cells(labelling.posterior, keep),
            "X_{}": for_all_cells(latent.coordinates, result.keep),
            **assignment_slots(assignment, keep),
        },
        "uns": {"{}": record},
    }
    if saved.has_fine_level:
        slots["obs"] |= level_columns("{}_fine", assignment, saved.leaf_names, keep)
    if "use_rep" not in params:
        slots["var"] = {"{}_selected": fit.selected}
        if latent.layer is not None:
            slots |= {"layers": {"{}_latent": latent.layer}, "varm": {"{}_latent_mean": latent.means}}
    elif latent.layer is not None:
        slots["obsm"]["{}_latent"] = latent.layer
    return slots


def fit_and_write(
    adata: AnnData, estimator: CESME | MDGMM, options: Options, key: str, *, copy: bool
) -> AnnData | None:
    """Fit an estimator to an AnnData, which is not touched until every result is at hand."""
    require_anndata(adata)
    restriction = None if options.restrict_to is None else Restriction.read(adata, options.restrict_to)
    if restriction is not None:
        key, options = (
            restriction.key(adata, key, estimator.method.lower()),
            restriction.inherit(adata, options),
        )
    has_subtypes = isinstance(estimator, CESME) and estimator.preset == "default"
    require_writable(adata, key, fine=has_subtypes or restriction is not None)
    cells = _Cells.read(adata, options, restriction)

    start = sc.logging.info(f"running {estimator.method}")
    with serial_blas():
        result = _fit(cells, estimator, options, restriction)
        slots = _slots(
            cells, result, recorded_params(estimator, options) | {"normalized": not np.isnan(cells.target)}
        )
    written = write(adata, key, slots, copy=copy)
    n_types, n_leaves = len(result.type_names), len(result.labelling.hierarchy.types)
    fine = f", and {n_leaves} in obs['{key}_fine']" if "{}_fine" in slots["obs"] else ""
    sc.logging.info(f"    added {n_types} clusters in obs[{key!r}]{fine}", time=start)
    return written

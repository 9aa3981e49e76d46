"""What `cluster` and `mdgmm` both do: validate, read, fit, write and log."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scanpy as sc
from anndata import AnnData

from .. import metrics
from .._core.data.scale import Scale
from .._core.fit.fitting import Fit
from .._core.fit.outputs import Labelling, LatentValues, latent_values
from .._core.fit.profile import Profile
from .._core.fit.refining import refine
from .._core.runtime.parallel import side_by_side, working
from .._estimators import CESME, MDGMM
from .._plans import fit_rows
from .._saved.model import SavedModel
from .._saved.schema import to_plain
from .._slots.levels import assignment_slots, for_all_cells, level_columns
from .._slots.owning import FINE_LEVEL, FIT, require_writable, write
from .._slots.reading import require_anndata
from ._cells import Cells
from ._options import Options, recorded_params
from ._restriction import Restriction


@dataclass(frozen=True)
class _Result:
    """A fit, and the labelling that it is the whole of or, after `restrict_to`, a branch of."""

    fit: Fit
    #: The mask of the fitted cells among all; None for all.
    keep: np.ndarray | None
    embedding: np.ndarray
    latent: LatentValues
    labelling: Labelling
    type_names: np.ndarray
    scale: Scale
    variable_genes: np.ndarray


def _fit(
    cells: Cells, estimator: CESME | MDGMM, options: Options, restriction: Restriction | None
) -> _Result:
    rows, batches = cells.rows, cells.batches
    if restriction is not None:
        inside = restriction.keep[~restriction.labels.isna()]
        rows, batches = rows.of_cells(inside), batches[inside]
    known, batches = np.unique(batches, return_inverse=True)
    with cells.source.naming_errors(rows.keep):
        fit = fit_rows(estimator.method, estimator.get_params(), rows, cells.mask, batches)
    # The passes are free of the interpreter's lock, which the subtypes mostly hold.
    hierarchy, latent, embedding = side_by_side(
        partial(refine, fit, rows, batches),
        partial(latent_values, rows, fit.model, batches, with_layer=options.latent),
        partial(rows.stack, fit.blind_choice.projection, batches),
    )
    count = len(fit.model.means)
    if restriction is None:
        names = np.arange(count).astype(str).astype(object)
        labelling, scale = side_by_side(
            partial(Labelling.of, hierarchy, rows, batches), partial(cells.scale, fit.sketch)
        )
        return _Result(fit, None, embedding, latent, labelling, names, scale, fit.sketch.variable_genes)

    renumbered = hierarchy.classifier.changed(lambda model: model.with_batches(known, len(cells.batch_names)))
    with cells.source.naming_errors(cells.rows.keep):
        parent = restriction.parent(cells, fit.plan)
        grafted = parent.hierarchy.grafted(restriction.merged, replace(hierarchy, classifier=renumbered))
        labelling = Labelling.of(grafted, cells.rows, cells.batches, *parent.first)
    return _Result(
        fit,
        restriction.keep,
        embedding,
        latent,
        labelling,
        restriction.names(count),
        parent.scale,
        parent.variable,
    )


def _diagnostics(types: Profile, labels: np.ndarray, batches: np.ndarray) -> dict[str, float]:
    """Return how far the clusters follow depth and batch, each from 0 to 1."""
    return {
        "depth_r2": types.depth_explained,
        "batch_nmi": float(metrics.score(batches, labels)["nmi"]) if batches.any() else 0.0,
    }


def _saved(cells: Cells, result: _Result) -> SavedModel:
    fit, hierarchy, profile = result.fit, result.labelling.hierarchy, result.labelling.profile
    return SavedModel(
        hierarchy=hierarchy,
        profile=profile,
        scale=result.scale,
        features=cells.source.features.astype(str).to_numpy(dtype=object),
        type_names=result.type_names,
        batches=cells.batch_names,
        fitted=np.flatnonzero(cells.mask & profile.varying),
        variable=np.sort(result.variable_genes),
        selected=np.flatnonzero(fit.selected),
        has_fine_level=fit.plan.nested is not None or len(hierarchy.types) > len(result.type_names),
    )


def _slots(cells: Cells, result: _Result, params: dict[str, Any]) -> dict[str, dict[str, Any]]:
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
            "X_{}": for_all_cells(result.embedding, result.keep),
            "{}_discriminant": for_all_cells(latent.coordinates, result.keep),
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
    require_writable(adata, key, FIT + FINE_LEVEL * (has_subtypes or restriction is not None), options.reads)

    start = sc.logging.info(f"running {estimator.method}")
    with working(estimator.method):
        cells = Cells.read(adata, options) if restriction is None else restriction.cells(adata, options)
        result = _fit(cells, estimator, options, restriction)
        slots = _slots(
            cells,
            result,
            recorded_params(estimator, options) | {"normalized": not np.isnan(cells.prepared.target)},
        )
    written = write(adata, key, slots, copy=copy)
    n_types, n_leaves = len(result.type_names), len(result.labelling.hierarchy.types)
    fine = f", and {n_leaves} in obs['{key}_fine']" if "{}_fine" in slots["obs"] else ""
    sc.logging.info(f"    added {n_types} clusters in obs[{key!r}]{fine}", time=start)
    return written

"""What `cluster` and `mdgmm` both do: validate, read, fit, write and log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from .. import metrics
from .._core.data import depth
from .._core.data.rows import Rows
from .._core.data.scale import Scale
from .._core.fit.fitting import Fit
from .._core.fit.outputs import Outputs, collect, require_room
from .._core.runtime.parallel import serial_blas
from .._errors import require_choice
from .._estimators import CESME, MDGMM
from .._labels import as_categorical, by_falling_size
from .._plans import fit_rows
from .._saved import SavedModel
from .._slots.owning import require_writable, write
from .._slots.reading import Input, Restriction, read_batches, read_mask

E = TypeVar("E", CESME, MDGMM)
#: What to do in place of the options of scanpy's tools that have no counterpart here.
SCANPY_HABITS = {
    "resolution": "It chooses the number of clusters; ask for more or fewer with n_clusters.",
    "use_raw": "Run it on adata.raw.to_adata().",
}


@dataclass(frozen=True)
class Options:
    """The keywords that say which values a tool reads."""

    layer: str | None
    use_rep: str | None
    mask_var: Any
    batch_key: str | None
    restrict_to: tuple[str, Sequence[str]] | None
    normalize: bool | str


def make_estimator(kind: type[E], options: Mapping[str, Any], **arguments: Any) -> E:
    """Build a tool's estimator, saying what to use in place of an option that it lacks."""
    known = [name for name in kind().get_params() if name not in arguments]
    for name in options:
        if name not in known:
            advice = SCANPY_HABITS.get(name, f"Besides its named arguments it takes {', '.join(known)}.")
            raise TypeError(f"This tool has no option {name!r}. {advice}")
    return kind(**arguments, **options)


def _normalize(source: Input, keep: np.ndarray | None, options: Options) -> tuple[Rows, float]:
    """Return the rows to fit, and the total that they were normalised to here, or NaN."""
    require_choice("normalize", options.normalize, ("auto", True, False))
    rows, wanted = replace(source.rows, keep=keep), options.normalize
    if wanted == "auto":
        wanted = options.use_rep is None and source.rows.total(depth.Extent.of).needs_normalizing
    if not wanted:
        return rows, np.nan
    totals = depth.cell_totals(source.rows)
    if totals is None:
        raise ValueError("Negative values cannot be normalised by depth. Pass normalize=False.")
    target = float(np.median(totals[totals > 0])) if totals.any() else 1.0
    return depth.normalized(rows, totals, target), target


def _diagnostics(labels: np.ndarray, detected: np.ndarray, batches: np.ndarray) -> dict[str, float]:
    """Return how far the clusters follow depth and batch, each from 0 to 1."""
    depths = np.log1p(detected, dtype=np.float64)
    explained = (np.bincount(labels, depths) / np.bincount(labels))[labels].var()
    return {
        "depth_r2": float(explained / depths.var()) if np.ptp(depths) else 0.0,
        "batch_nmi": float(metrics.score(batches, labels)["nmi"]) if batches.any() else 0.0,
    }


def _params(estimator: CESME | MDGMM, options: Options) -> dict[str, Any]:
    """Return the arguments that were not None, in types that files can hold."""
    params = {"method": type(estimator).__name__, **estimator.get_params(), **vars(options)}
    if not isinstance(estimator.init, str):
        params["init"] = "labels"
    if options.restrict_to is not None:
        column, values = options.restrict_to
        params["restrict_to"] = {
            "key": column,
            "categories": np.atleast_1d(values).astype(str).astype(object),
        }
    for name in ("n_clusters", "mask_var"):
        if np.ndim(params[name]):
            params[name] = np.array(params[name])
    return {name: value for name, value in params.items() if value is not None}


def _for_all_cells(values: np.ndarray, keep: np.ndarray | None) -> np.ndarray:
    if keep is None:
        return values
    result = np.full((len(keep), *values.shape[1:]), np.nan, values.dtype)
    result[keep] = values
    return result


def _candidates(fit: Fit, cells: pd.Index, keep: np.ndarray | None) -> pd.DataFrame:
    """Return the runner-up partitions, with missing values for cells outside the sketch."""
    positions = fit.selection.cells if keep is None else np.flatnonzero(keep)[fit.selection.cells]
    columns = {}
    for n_clusters, labels in fit.selection.partitions.items():
        codes = np.full(len(cells), -1, np.int16)
        codes[positions] = by_falling_size(labels)
        columns[str(n_clusters)] = as_categorical(codes)
    return pd.DataFrame(columns, index=cells)


def _record(fit: Fit, outputs: Outputs, batches: np.ndarray) -> dict[str, Any]:
    selection = fit.selection
    return {
        "n_clusters": len(fit.model.means),
        "selection": {
            "criterion": selection.criterion,
            "n_clusters": selection.n_clusters,
            "score": selection.scores,
        },
        "converged": fit.convergence.converged,
        "n_iter": fit.convergence.n_iter,
        "diagnostics": _diagnostics(fit.labels, outputs.cells.detected, batches),
    }


def fit_and_write(
    adata: AnnData, estimator: CESME | MDGMM, options: Options, key: str, *, copy: bool
) -> AnnData | None:
    """Fit an estimator to an AnnData, which is not touched until every result is at hand."""
    require_writable(adata, key)
    if options.use_rep is not None and options.mask_var is not None:
        raise ValueError("mask_var selects genes, so it cannot be combined with use_rep.")
    source = Input.read(adata, options.layer, options.use_rep)
    mask = read_mask(adata, options.mask_var, len(source.features))
    restriction = None if options.restrict_to is None else Restriction.read(adata, options.restrict_to)
    keep = None if restriction is None else restriction.keep
    batches, batch_names = read_batches(adata, options.batch_key, keep)
    require_room(source.rows)

    start = sc.logging.info(f"running {type(estimator).__name__}")
    with source.naming_errors():
        rows, target = _normalize(source, keep, options)
    with source.naming_errors(keep), serial_blas():
        fit = fit_rows(estimator.method, estimator.get_params(), rows, mask, batches)
        outputs = collect(rows, fit, batches)

    labels = as_categorical(fit.labels)
    names = list(labels.categories)
    if restriction is not None:
        names = [restriction.prefix + name for name in names]
        labels = restriction.labels(fit.labels, names)
    scale = Scale.of(fit.sketch, source.target_sum if np.isnan(target) else target)
    saved = SavedModel(
        fit.model, outputs.profile, scale, source.features.to_numpy(), np.array(names), batch_names
    )
    params = {**_params(estimator, options), "normalized": not np.isnan(target)}
    slots: dict[str, dict[str, Any]] = {
        "obs": {"{}": labels, "{}_confidence": _for_all_cells(outputs.cells.confidence, keep)},
        "obsm": {
            "{}_proba": _for_all_cells(outputs.cells.posterior, keep),
            "X_{}": _for_all_cells(outputs.cells.coordinates, keep),
        },
        "uns": {"{}": {"params": params, **_record(fit, outputs, batches), "model": saved.to_plain()}},
    }
    if fit.selection.partitions:
        slots["obsm"]["{}_candidates"] = _candidates(fit, source.cells, keep)
    if options.use_rep is None:
        slots["layers"] = {"{}_latent": outputs.latent}
        slots["var"] = {"{}_selected": fit.selected}
        slots["varm"] = {"{}_latent_mean": outputs.latent_means}
    else:
        slots["obsm"]["{}_latent"] = outputs.latent
    result = write(adata, key, slots, copy=copy)
    sc.logging.info(f"    found {len(names)} clusters and added obs[{key!r}]", time=start)
    return result

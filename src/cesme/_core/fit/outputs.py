"""The last pass over the cells, which yields everything that a tool reports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.blocks import Block, detected, per_entry, stored, with_values
from ..data.moments import Moments
from ..data.rows import Rows, is_dask
from ..models.calibration import confidence
from ..models.model import Model
from ..numeric.partitions import one_hot
from ..numeric.softmax import softmax
from ..runtime.memory import require_memory
from .fitting import Fit
from .profile import Profile

# Bytes per cell, and per cell and cluster, of the results and of the mixture's refit over all cells.
CELL_BYTES = 100
CLUSTER_BYTES = 48
# Clusters assumed by the estimate that is made before their number is known.
USUAL_CLUSTERS = 15


def require_room(rows: Rows) -> None:
    """Refuse, before any pass, a job whose results cannot fit in memory."""
    needed = rows.source.shape[0] * (CELL_BYTES + CLUSTER_BYTES * USUAL_CLUSTERS)
    if not is_dask(rows.source):
        needed += rows.n_stored * (8 if rows.is_sparse else 4)
    way_out = (
        "Open the data with anndata.experimental.read_lazy, which leaves the latent layer lazy, or subset it."
    )
    require_memory(needed, "The result", way_out)


class PerCell(NamedTuple):
    """Float32 results, a row for each cell that took part."""

    confidence: np.ndarray
    posterior: np.ndarray
    coordinates: np.ndarray
    #: The number of genes above zero.
    detected: np.ndarray


@dataclass(frozen=True)
class Outputs:
    """Everything that the last pass yields. The latent layer covers all cells, and is lazy for Dask input."""

    cells: PerCell
    latent: Any
    #: Genes by batches.
    latent_means: np.ndarray
    profile: Profile


def _layer(latent: Block, keep: np.ndarray) -> Block:
    """Return latent values as float32, with NaN in the rows that took no part."""
    latent = latent.astype(np.float32, copy=False)
    if keep.all():
        return latent
    return with_values(latent, np.where(per_entry(latent, keep), stored(latent), np.float32("nan")))


@dataclass(frozen=True)
class _Sums:
    """Moments by cluster of the latent, observed and detected values, and by batch. Blocks add up."""

    latent: Moments
    observed: Moments
    detected: Moments
    by_batch: Moments
    negative: bool

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.latent + other.latent,
            self.observed + other.observed,
            self.detected + other.detected,
            self.by_batch + other.by_batch,
            self.negative or other.negative,
        )


def _summarize(
    model: Model, with_layer: bool, block: Block, keep: np.ndarray, labels: np.ndarray, batches: np.ndarray
) -> tuple[Block | None, PerCell, _Sums]:
    """Return a block's latent values, its per-cell results, and its sums."""
    latent = model.transform(block)
    layer = _layer(latent, keep) if with_layer else None
    if not keep.all():
        block, latent, labels, batches = block[keep], latent[keep], labels[keep], batches[keep]
    logits, coordinates = model.evaluate(block, latent, batches)
    above_zero = detected(block)
    per_cell = (
        confidence(logits, model.temperature),
        softmax(logits)[0],
        coordinates,
        above_zero.sum(axis=1),
    )
    members, origin = one_hot(labels, len(model.means)), np.zeros(block.shape[1])
    by_cluster = partial(Moments.of, posterior=members, origin=origin)
    of_latent, n_batches = by_cluster(latent), len(model.centers)
    by_batch = (
        Moments.of(latent, one_hot(batches, n_batches), origin) if n_batches > 1 else of_latent.pooled()
    )
    sums = _Sums(
        of_latent, by_cluster(block), by_cluster(above_zero), by_batch, stored(block).min(initial=0) < 0
    )
    return layer, PerCell(*(part.astype(np.float32) for part in per_cell)), sums


def _lazy_block(model: Model, block: Block, keep: np.ndarray) -> Any:
    layer = _layer(model.transform(block), keep)
    return layer if isinstance(layer, np.ndarray) else sparse.csr_matrix(layer)


def _lazy_layer(model: Model, rows: Rows, keep: np.ndarray) -> Any:
    import dask.array as da

    meta = (sparse.csr_matrix if rows.is_sparse else np.empty)((0, 0), dtype=np.float32)
    tasks = zip(rows.delayed(partial(_lazy_block, model), keep), rows.slices, strict=True)
    return da.concatenate(
        [da.from_delayed(task, (part.stop - part.start, rows.shape[1]), meta=meta) for task, part in tasks]
    )


def collect(rows: Rows, fit: Fit, batches: np.ndarray) -> Outputs:
    """Apply a fitted model to its own cells."""
    everyone, lazy = replace(rows, keep=None), is_dask(rows.source)
    keep = np.ones(everyone.shape[0], dtype=bool) if rows.keep is None else rows.keep
    spread = np.zeros((2, len(keep)), dtype=int)
    spread[:, keep] = fit.labels, batches
    parts: list[PerCell] = []
    total: _Sums | None = None

    def layers() -> Iterator[Any]:
        nonlocal total
        for layer, cells, sums in everyone.map(partial(_summarize, fit.model, not lazy), keep, *spread):
            parts.append(cells)
            total = sums if total is None else total + sums
            yield layer

    if lazy:
        list(layers())
    layer = _lazy_layer(fit.model, everyone, keep) if lazy else everyone.assemble(layers())
    assert total is not None
    fractions = total.detected.means * (np.nan if total.negative else 1)
    profile = Profile.of(total.latent, total.observed, fractions, fit.sketch.genes, fit.sketch.variable_genes)
    per_cell = PerCell(*map(np.concatenate, zip(*parts, strict=True)))
    return Outputs(per_cell, layer, total.by_batch.means.T, profile)

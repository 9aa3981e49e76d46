"""The passes over all cells that yield what a tool reports."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..data.blocks import Block, per_entry, stored, take_columns, with_values
from ..data.moments import Moments
from ..data.rows import Rows, is_dask
from ..models.model import Model
from ..numeric.partitions import indicator, one_hot
from ..runtime.memory import require_memory
from .hierarchy import Assignment, Hierarchy
from .profile import Profile

# Bytes per cell, and per cell and cluster, of the results and of the mixture's refit over all cells.
CELL_BYTES = 400
CLUSTER_BYTES = 48
# Clusters assumed by the estimate that is made before their number is known.
USUAL_CLUSTERS = 15
# Entries of the table of latent means by batch: 300 batches of 30,000 genes, or 80 MB.
MAX_DENSE_MEANS = 10_000_000


def require_room(rows: Rows, *, latent: bool) -> None:
    """Refuse, before any pass, a job whose results cannot fit in memory."""
    needed = rows.source.shape[0] * (CELL_BYTES + CLUSTER_BYTES * USUAL_CLUSTERS)
    if latent and not is_dask(rows.source):
        needed += rows.n_stored * (8 if rows.is_sparse else 4)
    way_out = (
        "Pass latent=False, open the data with anndata.experimental.read_lazy, which leaves the latent "
        "layer lazy, or subset it."
    )
    require_memory(needed, "The result", way_out)


@dataclass(frozen=True)
class Labelling:
    """A hierarchy whose subtypes stand by falling size, and what it makes of its own cells."""

    hierarchy: Hierarchy
    assignment: Assignment
    #: Cells by types.
    posterior: np.ndarray
    #: Of the leaves.
    profile: Profile

    @classmethod
    def of(cls, hierarchy: Hierarchy, rows: Rows, batches: np.ndarray, *first: np.ndarray) -> Labelling:
        """Label and summarise the cells. See `Classifier.classify`."""
        (leaves, probabilities), posterior = hierarchy.assign(rows, batches, *first)
        order = np.lexsort([-np.bincount(leaves, minlength=len(hierarchy.types)), hierarchy.types])
        assignment = Assignment(np.argsort(order).astype(np.int32)[leaves], probabilities[:, order])
        profile = Profile.read(rows, assignment.leaves, len(order))
        return cls(hierarchy.reordered(order), assignment, posterior, profile)


@dataclass(frozen=True)
class LatentValues:
    """A model's view of its cells."""

    #: Float32, a row for each cell that took part.
    coordinates: np.ndarray
    #: A row for every cell; lazy for Dask input.
    layer: Any = None
    #: Genes by batches; sparse past `MAX_DENSE_MEANS`, if the matrix is.
    means: Any = None


def _layer(latent: Block, keep: np.ndarray) -> Block:
    """Return latent values as float32, with NaN in the rows that took no part."""
    latent = latent.astype(np.float32, copy=False)
    if keep.all():
        return latent
    return with_values(latent, np.where(per_entry(latent, keep), stored(latent), np.float32("nan")))


def _transform(
    model: Model, with_layer: bool, block: Block, keep: np.ndarray, batches: np.ndarray
) -> tuple[Block | None, np.ndarray, Any]:
    """Return a block's latent values, its coordinates, and its sums by batch."""
    latent = model.transform(block)
    layer = _layer(latent, keep) if with_layer else None
    if not keep.all():
        latent, batches = latent[keep], batches[keep]
    coordinates = model.project(take_columns(latent, model.genes), batches, model.axes)
    if len(model.centers) * block.shape[1] > MAX_DENSE_MEANS and not isinstance(latent, np.ndarray):
        sums = indicator(batches, len(model.centers)).astype(np.float64) @ latent
    else:
        sums = Moments.of(latent, one_hot(batches, len(model.centers)), np.zeros(block.shape[1])).sums
    return layer, coordinates.astype(np.float32), sums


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


def latent_values(rows: Rows, model: Model, batches: np.ndarray, *, with_layer: bool) -> LatentValues:
    """Apply a model's transform to its own cells."""
    if not with_layer:
        return LatentValues(rows.stack(model.coordinates, batches).astype(np.float32))
    everyone, lazy = replace(rows, keep=None), is_dask(rows.source)
    keep = np.ones(everyone.shape[0], dtype=bool) if rows.keep is None else rows.keep
    spread = np.zeros(len(keep), dtype=int)
    spread[keep] = batches
    parts: list[np.ndarray] = []
    total: Any = 0

    def layers() -> Iterator[Any]:
        nonlocal total
        for layer, coordinates, sums in everyone.map(partial(_transform, model, not lazy), keep, spread):
            parts.append(coordinates)
            total = total + sums
            yield layer

    if lazy:
        list(layers())
    layer = _lazy_layer(model, everyone, keep) if lazy else everyone.assemble(layers())
    means = total / np.bincount(batches)[:, None]
    return LatentValues(
        np.concatenate(parts), layer, means.T if isinstance(means, np.ndarray) else sparse.csr_matrix(means.T)
    )

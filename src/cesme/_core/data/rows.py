"""A matrix as a stream of row blocks: from memory, a backed file or Dask."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add, call
from typing import Any

import numpy as np
from scipy import sparse

from ..runtime.memory import available_memory
from ..runtime.parallel import spans, thread_map
from ..runtime.progress import progress
from .blocks import (
    Block,
    canonical,
    csr_of,
    float_type,
    stored,
    take_columns,
    with_signed_indices,
    with_values,
)
from .logs import converted

# Stored values in a block: its temporaries stay in the processor's cache.
BLOCK_ENTRIES = 1_000_000
# A block's cells-by-clusters results stay small however sparse it is.
MAX_BLOCK_ROWS = 16_384
# With many genes blocks are larger, so that reading them outweighs adding up their per-gene sums.
ENTRIES_PER_GENE = 100
# A matrix in memory with up to this many values is converted once, not in every pass: 160 MB more.
HELD_ENTRIES = 20_000_000
# With this many free bytes per value, an unsorted matrix is sorted once into a copy, not in every pass.
ROOM_TO_SORT = 40
# Blocks that each thread may work on ahead of the reader.
LEAD = 4
# Dask blocks whose results the client holds at one time; fewer if each is large.
DASK_WAVE = 64
LARGE_RESULTS_WAVE = 8


def is_dask(matrix: Any) -> bool:
    """Recognise a Dask array without importing Dask."""
    return hasattr(matrix, "__dask_graph__")


def _slice_rows(matrix: Any, rows: slice) -> Any:
    """Slice rows, without the copy that SciPy makes of a CSR matrix."""
    if not sparse.issparse(matrix):
        return matrix[rows]
    pointers = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    return csr_of(matrix.data[entries], matrix.indices[entries], pointers - pointers[0], matrix.shape[1])


@dataclass(frozen=True)
class Reading:
    """What is done to each block before a model sees it."""

    #: For each of the model's genes, its column in the source, or -1 when the source lacks it.
    columns: np.ndarray | None = None
    #: Whether negative values become zero.
    clipped: bool = False
    #: Natural logarithms of the bases of the source, 0 if it is not logged, and of the normalised values.
    log_scale: float = 0.0
    new_log_scale: float = 1.0
    #: Whether a sparse source is known to be sorted and free of duplicates.
    tidy: bool = False

    def __call__(self, raw: Any, keep: np.ndarray | None, size_factors: np.ndarray | None) -> Block:
        """Return the kept rows, normalised and in the model's order of genes."""
        block = canonical(raw, tidy=self.tidy)
        if keep is not None:
            block, size_factors = block[keep], None if size_factors is None else size_factors[keep]
        if self.clipped:
            block = with_values(block, np.maximum(stored(block), 0))
        if size_factors is not None:
            block = converted(block, self.log_scale, size_factors, self.new_log_scale)
        return block if self.columns is None else take_columns(block, self.columns)


def _run[T](
    function: Callable[..., T], reading: Reading, raw: Any, keep: Any, factors: Any, *per_row: Any
) -> T:
    return function(reading(raw, keep, factors), *per_row)


@dataclass(frozen=True)
class Rows:
    """The cells that a model sees. Every pass over all of them is a function of one block, given to `map`."""

    #: A NumPy array, CSR matrix, backed dataset, or Dask array chunked by rows only.
    source: Any
    #: Mask of the source's rows that take part.
    keep: np.ndarray | None = None
    #: One divisor per row of the source, applied before log1p.
    size_factors: np.ndarray | None = None
    reading: Reading = Reading()
    #: Raises the stored values in a block, for a pass whose result per block is large.
    least_entries: int = 0

    @classmethod
    def of(cls, matrix: Any) -> Rows:
        """Wrap a matrix of any supported kind."""
        if is_dask(matrix):
            return cls(matrix.rechunk({1: -1}))
        if not sparse.issparse(matrix):
            return cls(matrix)
        matrix = with_signed_indices(matrix).tocsr()
        # A slice is asked, because the matrix itself may remember an answer from before it was edited.
        tidy = _slice_rows(matrix, slice(0, matrix.shape[0])).has_canonical_format
        rows = cls(matrix, reading=Reading(tidy=tidy))
        if not tidy and float_type(matrix) is np.float32 and ROOM_TO_SORT * matrix.nnz < available_memory():
            return rows.in_memory()
        return rows

    def with_columns(self, columns: np.ndarray) -> Rows:
        """Return the same cells with the source's columns picked and ordered; -1 gives a column of zeros."""
        return replace(self, reading=replace(self.reading, columns=columns))

    def in_memory(self) -> Rows:
        """Return a float32 copy of all rows as a model sees them. Picked columns may be out of order."""
        return Rows(self.assemble(self.map(lambda block: block)), reading=Reading(tidy=True))

    def held(self) -> Rows:
        """Return the same values, converted once and for all if that is cheap."""
        is_loaded = isinstance(self.source, np.ndarray) or sparse.issparse(self.source)
        return self.in_memory() if is_loaded and self.keep is None and self.n_stored <= HELD_ENTRIES else self

    def of_cells(self, cells: np.ndarray) -> Rows:
        """Return those of the cells that a mask picks."""
        keep = np.ones(self.source.shape[0], dtype=bool) if self.keep is None else self.keep.copy()
        keep[keep] = cells
        return replace(self, keep=keep)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of cells and genes."""
        cells = self.source.shape[0] if self.keep is None else int(self.keep.sum())
        return cells, self.source.shape[1] if self.reading.columns is None else len(self.reading.columns)

    @property
    def is_sparse(self) -> bool:
        """Whether the blocks are sparse."""
        return hasattr(getattr(self.source, "_meta", self.source), "format")

    @property
    def n_stored(self) -> int:
        """The number of values that a source in memory or in a file stores."""
        if not self.is_sparse:
            return self.source.shape[0] * self.source.shape[1]
        return self.source.nnz if sparse.issparse(self.source) else self.source.group["data"].shape[0]

    @cached_property
    def slices(self) -> list[slice]:
        """The source rows of each block."""
        cells = self.source.shape[0]
        if is_dask(self.source):
            return [slice(*edges) for edges in pairwise(np.cumsum([0, *self.source.chunks[0]]).tolist())]
        size = max(BLOCK_ENTRIES * (1 if self.is_sparse else 2), ENTRIES_PER_GENE * self.source.shape[1])
        size = max(size, self.least_entries)
        shared = 2 if self.n_stored > BLOCK_ENTRIES / 5 else 1
        return spans(cells, max(self.n_stored / size, cells / MAX_BLOCK_ROWS, shared))

    def _arguments(self, per_row: tuple[np.ndarray, ...]) -> list[tuple]:
        """Return each block's mask, size factors and share of the per-row arrays."""
        arguments, start = [], 0
        for rows in self.slices:
            keep = None if self.keep is None else self.keep[rows]
            stop = start + (rows.stop - rows.start if keep is None else int(keep.sum()))
            factors = None if self.size_factors is None else self.size_factors[rows]
            arguments.append((keep, factors, *(array[start:stop] for array in per_row)))
            start = stop
        return arguments

    def delayed(self, function: Callable, *per_row: np.ndarray) -> list:
        """Return the Dask task of each block."""
        import dask

        # The function can hold a whole model, so it is one piece of data that the tasks share.
        shared = dask.delayed(partial(_run, function, self.reading), pure=False, traverse=False)
        task, chunks = dask.delayed(call, pure=False), self.source.to_delayed().ravel()
        return [
            task(shared, chunk, *rest) for chunk, rest in zip(chunks, self._arguments(per_row), strict=True)
        ]

    def map[T](self, function: Callable[..., T], *per_row: np.ndarray) -> Iterator[T]:
        """Yield `function(block, *its share of per_row)` for each block, in order."""
        if is_dask(self.source):
            return progress(self._map_dask(function, per_row))
        return thread_map(
            lambda job: _run(function, self.reading, _slice_rows(self.source, job[0]), *job[1]),
            list(zip(self.slices, self._arguments(per_row), strict=True)),
            LEAD,
        )

    def _map_dask[T](self, function: Callable[..., T], per_row: tuple[np.ndarray, ...]) -> Iterator[T]:
        import dask

        tasks = self.delayed(function, *per_row)
        wave = LARGE_RESULTS_WAVE if self.least_entries else DASK_WAVE
        for start in range(0, len(tasks), wave):
            yield from dask.compute(*tasks[start : start + wave])

    def stack(self, function: Callable[..., np.ndarray], *per_row: np.ndarray) -> np.ndarray:
        """Join a per-cell result over all blocks."""
        return np.concatenate(list(self.map(function, *per_row)))

    def total[T](self, function: Callable[..., T], *per_row: np.ndarray) -> T:
        """Add a result up over all blocks."""
        return reduce(add, self.map(function, *per_row))

    def assemble(self, blocks: Iterable[Block]) -> Any:
        """Copy blocks of the source's pattern into one float32 matrix, holding few of them at a time."""
        if not self.is_sparse:
            matrix = np.empty(self.shape, np.float32)
            for part, block in zip(self.slices, blocks, strict=True):
                matrix[part] = block
            return matrix
        index_type = np.int32 if self.n_stored < 2**31 else np.int64
        values, genes = np.empty(self.n_stored, np.float32), np.empty(self.n_stored, index_type)
        pointers, end = np.zeros(self.shape[0] + 1, index_type), 0
        for part, block in zip(self.slices, blocks, strict=True):
            assert isinstance(block, sparse.csr_array)
            start, end = end, end + block.nnz
            values[start:end], genes[start:end] = block.data, block.indices
            pointers[part.start + 1 : part.stop + 1] = block.indptr[1:].astype(index_type) + start
        kind = sparse.csr_array if isinstance(self.source, sparse.sparray) else sparse.csr_matrix
        return kind((values[:end], genes[:end], pointers), self.shape)

"""The points between which a gene's transform is straight, and finding a value's place among them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse, special

from ..runtime.parallel import for_spans, kernel
from .rows import BLOCK_ENTRIES

# Up to this many cells every distinct value is a knot, so the transform is exact on the papers' data.
EXACT_CELLS = 512
# Beyond that, knots are evenly spaced in normal scores, which keeps the tails where rare types live.
MAX_KNOTS = 64
# Binary searches that advance together. One alone waits on each comparison, and takes five times as long.
SEARCHES = 256


@kernel
def _pick_knots(
    ordered: np.ndarray, indptr: np.ndarray, n_cells: int, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    knots = np.empty(len(ordered) + 2 * len(indptr))
    starts = np.zeros(len(indptr), np.int64)
    distinct = np.empty(n_cells + 1)
    filled = 0
    for gene in range(len(indptr) - 1):
        count, needs_zero = 0, indptr[gene + 1] - indptr[gene] < n_cells
        for entry in range(indptr[gene], indptr[gene + 1]):
            if needs_zero and ordered[entry] > 0:
                distinct[count], count, needs_zero = 0.0, count + 1, False
            if count == 0 or ordered[entry] > distinct[count - 1]:
                distinct[count], count = ordered[entry], count + 1
        if needs_zero:
            distinct[count], count = 0.0, count + 1
        if count == 1:
            distinct[1], count = distinct[0] + abs(distinct[0]) + 1, 2
        last = -1
        for place in range(min(count, len(levels))):
            pick = place if count <= len(levels) else int(levels[place] * (count - 1) + 0.5)
            if place == 1:  # a tie at the lowest value gets a segment of its own
                pick = 1
            if pick > last:
                knots[filled], filled, last = distinct[pick], filled + 1, pick
        starts[gene + 1] = filled
    return knots[:filled].copy(), starts


@kernel
def _locate(
    values: np.ndarray,
    genes: np.ndarray,
    knots: np.ndarray,
    starts: np.ndarray,
    segments: np.ndarray,
    fractions: np.ndarray,
) -> None:
    low, last, wanted = np.empty(SEARCHES, np.uint64), np.empty(SEARCHES, np.uint64), np.empty(SEARCHES)
    one = np.uint64(1)
    for first in range(0, len(values), SEARCHES):
        count, widest = min(SEARCHES, len(values) - first), np.uint64(0)
        for search in range(count):
            entry = np.uint64(first + search)
            gene = np.uint64(np.uint32(genes[entry]))
            low[search], last[search], wanted[search] = starts[gene], starts[gene + one] - 2, values[entry]
            widest = max(widest, last[search] - low[search])
        step = one
        while step + step <= widest:
            step += step
        while step:
            for search in range(count):
                probe = min(low[search] + step, last[search])
                low[search] += (probe - low[search]) & -np.uint64(knots[probe] <= wanted[search])
            step >>= one
        for search in range(count):
            entry, left, right = np.uint64(first + search), knots[low[search]], knots[low[search] + one]
            segments[entry] = low[search]
            fractions[entry] = min(max((wanted[search] - left) / (right - left), 0.0), 1.0)


@dataclass(frozen=True)
class Knots:
    """Each gene's knots, end to end: gene j owns `values[starts[j]:starts[j + 1]]`, at least two."""

    values: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csc_array, exact_cells: int = EXACT_CELLS) -> Knots:
        """Place the knots of each column."""
        n_cells = matrix.shape[0]
        reach = -special.ndtri(1 / max(n_cells, 3))
        levels = special.ndtr(
            np.linspace(-reach, reach, EXACT_CELLS if n_cells <= exact_cells else MAX_KNOTS)
        )
        levels[[0, -1]] = 0, 1
        ordered = matrix.data.copy()
        for start, stop in pairwise(matrix.indptr.tolist()):
            ordered[start:stop].sort()
        return cls(*_pick_knots(ordered, matrix.indptr, n_cells, levels))

    def locate(self, values: np.ndarray, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the knot at which each value's segment starts, and how far along the value lies."""
        segments, fractions = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
        genes = genes.astype(np.int32, copy=False)
        for_spans(
            lambda part: _locate(
                values[part], genes[part], self.values, self.starts, segments[part], fractions[part]
            ),
            len(values),
            len(values) / BLOCK_ENTRIES / 2,
        )
        return segments, fractions

    def positions(self, genes: np.ndarray) -> np.ndarray:
        """Return where the knots of some genes stand in `values`."""
        counts = np.diff(self.starts)[genes]
        return np.repeat(self.starts[genes] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())


class PlacedGenes:
    """The knots of some genes, and the place of each of their values among them."""

    def __init__(self, matrix: sparse.csc_array, exact_cells: int = EXACT_CELLS) -> None:
        self.matrix, self.knots = matrix, Knots.of(matrix, exact_cells)
        self.n_cells, self.n_genes = matrix.shape
        genes = np.arange(self.n_genes, dtype=np.int32)
        self.segments, self.fractions = self.knots.locate(
            matrix.data, np.repeat(genes, np.diff(matrix.indptr))
        )
        self.nearest = self.segments + (self.fractions > 0.5)
        self.zero_segments, self.zero_fractions = self.knots.locate(np.zeros(self.n_genes), genes)
        self.zero_knots = self.zero_segments + (self.zero_fractions > 0.5)
        self.parts = matrix.nnz / BLOCK_ENTRIES * 2

"""Exact nearest neighbours, and the graphs that they make."""

import numpy as np
from scipy import sparse

from ..runtime.parallel import for_spans, kernel

# Candidates that are compared with the worst neighbour at once; most such runs hold none that is nearer.
RUN = 64
# The cells and candidates of one product, which stays in the processor's cache.
TILE = (256, 1024)


@kernel
def _nearest(
    products: np.ndarray, half_norms: np.ndarray, first: int, itself: int, best: np.ndarray, found: np.ndarray
) -> None:
    """Improve each row's neighbours with the candidates from `first`, of whom row 0 is `itself`."""
    count = found.shape[1]
    for row in range(len(products)):
        worst = best[row, count - 1]
        for start in range(0, len(half_norms), RUN):
            stop, nearer = min(start + RUN, len(half_norms)), False
            for other in range(np.uint64(start), np.uint64(stop)):
                nearer |= half_norms[other] - products[row, other] < worst
            for other in range(np.uint64(start), np.uint64(stop if nearer else start)):
                distance = half_norms[other] - products[row, other]
                if distance < worst and np.int64(other) != itself + row:
                    place = count - 1
                    while place > 0 and best[row, place - 1] > distance:
                        best[row, place], found[row, place] = best[row, place - 1], found[row, place - 1]
                        place -= 1
                    best[row, place], found[row, place] = distance, first + np.int64(other)
                    worst = best[row, count - 1]


def neighbor_graph(points: np.ndarray, count: int) -> sparse.csr_array:
    """Return the matrix that sums over each cell's nearest other cells, stored nearest first."""
    points = np.ascontiguousarray(points, np.float32)
    n_cells, count = len(points), min(count, len(points) - 1)
    half_norms, found = (points**2).sum(axis=1) / 2, np.zeros((n_cells, count), np.int32)

    def search(rows: slice) -> None:
        best = np.full(found[rows].shape, np.inf, np.float32)
        for first in range(0, n_cells, TILE[1]):
            others = slice(first, first + TILE[1])
            _nearest(
                points[rows] @ points[others].T,
                half_norms[others],
                first,
                rows.start - first,
                best,
                found[rows],
            )

    for_spans(search, n_cells, n_cells / TILE[0])
    pointers = np.arange(n_cells + 1, dtype=np.int32) * count
    return sparse.csr_array((np.ones(found.size, np.float32), found.ravel(), pointers), (n_cells, n_cells))


@kernel
def _overlaps(neighbors: np.ndarray, out: np.ndarray) -> None:
    marks, count = np.full(len(neighbors), -1, np.int64), neighbors.shape[1]
    for cell in range(len(neighbors)):
        marks[cell] = cell
        for other in neighbors[cell]:
            marks[other] = cell
        for place in range(count):
            shared = 1
            for other in neighbors[neighbors[cell, place]]:
                shared += marks[other] == cell
            out[cell, place] = shared / (2 * (count + 1) - shared)


def shared_neighbors(graph: sparse.csr_array) -> sparse.csr_array:
    """Weight each link of a `neighbor_graph`, both ways, by the Jaccard overlap of its ends' neighbours."""
    neighbors = graph.indices.reshape(graph.shape[0], -1)
    overlaps = np.empty(neighbors.shape, np.float32)
    _overlaps(neighbors, overlaps)
    weighted = sparse.csr_array((overlaps.ravel(), graph.indices.copy(), graph.indptr), graph.shape)
    return weighted.maximum(weighted.T)

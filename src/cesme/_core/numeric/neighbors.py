"""Exact nearest neighbours."""

import numpy as np
from scipy import sparse

from ..runtime.parallel import PRODUCT_ENTRIES, for_spans, kernel


@kernel
def _nearest(products: np.ndarray, half_norms: np.ndarray, first: int, found: np.ndarray) -> None:
    count = found.shape[1]
    best = np.empty(count, np.float32)
    for row in range(len(products)):
        for place in range(count):
            best[place] = np.inf
        worst = np.float32(np.inf)
        for other in range(len(half_norms)):
            distance = half_norms[other] - products[row, other]
            if distance < worst and other != first + row:
                place = count - 1
                while place > 0 and best[place - 1] > distance:
                    best[place], found[row, place] = best[place - 1], found[row, place - 1]
                    place -= 1
                best[place], found[row, place] = distance, other
                worst = best[count - 1]


def neighbor_graph(points: np.ndarray, count: int) -> sparse.csr_array:
    """Return the matrix that sums over each cell's nearest other cells."""
    points = np.ascontiguousarray(points, np.float32)
    n_cells, count = len(points), min(count, len(points) - 1)
    half_norms, found = (points**2).sum(axis=1) / 2, np.zeros((n_cells, count), np.int32)
    for_spans(
        lambda rows: _nearest(points[rows] @ points.T, half_norms, rows.start, found[rows]),
        n_cells,
        n_cells**2 / PRODUCT_ENTRIES,
    )
    pointers = np.arange(n_cells + 1, dtype=np.int32) * count
    return sparse.csr_array((np.ones(found.size, np.float32), found.ravel(), pointers), (n_cells, n_cells))

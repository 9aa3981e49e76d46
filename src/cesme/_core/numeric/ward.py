"""Ward's method, on cells or on groups of them."""

import numpy as np

from .kmeans import lloyd, spread_seeds
from .partitions import centroids, compact

# Ward's method is exact up to this many cells, whose distances fill 16 MB.
EXACT_WARD_CELLS = 2000
# Micro-clusters that stand for the cells beyond that.
WARD_GROUPS = 300
# K-means steps that tighten the micro-clusters.
GROUP_STEPS = 4


def ward_from_gram(gram: np.ndarray, n_clusters: int) -> np.ndarray:
    """Cut Ward's exact tree of the points whose inner products are `gram`."""
    import fastcluster
    from scipy.spatial.distance import squareform

    norms = np.diag(gram)
    squares = squareform(norms[:, None] + norms - 2 * gram, checks=False)
    merges = fastcluster.linkage(
        np.sqrt(np.maximum(squares, 0), dtype=np.float64), "ward", preserve_input=False
    )
    n_cells = len(gram)
    owner = np.arange(2 * n_cells)
    for step in range(n_cells - min(n_clusters, n_cells) - 1, -1, -1):
        owner[merges[step, :2].astype(int)] = owner[n_cells + step]
    return compact(owner[:n_cells])


def ward(points: np.ndarray, n_clusters: int, exact_cells: int = EXACT_WARD_CELLS) -> np.ndarray:
    """Cluster by Ward's method: exactly on few cells, and on weighted micro-clusters on many."""
    if len(points) <= exact_cells:
        return ward_from_gram(points @ points.T, n_clusters)
    groups = lloyd(points, spread_seeds(points, max(WARD_GROUPS, 3 * n_clusters)), GROUP_STEPS)
    return ward_of_groups(points, groups, n_clusters)


def ward_of_groups(points: np.ndarray, groups: np.ndarray, n_clusters: int) -> np.ndarray:
    """Continue Ward's method from a finer partition."""
    sizes, centers = np.bincount(groups).astype(float), centroids(points, groups).astype(float)
    norms = (centers**2).sum(axis=1)
    costs = (norms[:, None] + norms - 2 * centers @ centers.T) / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    owner = np.arange(len(sizes))
    for _ in range(len(sizes) - n_clusters):
        kept, gone = np.unravel_index(costs.argmin(), costs.shape)
        joint = sizes[kept] + sizes[gone]
        # The Lance-Williams update.
        costs[kept] = costs[:, kept] = (
            (sizes[kept] + sizes) * costs[kept]
            + (sizes[gone] + sizes) * costs[gone]
            - sizes * costs[kept, gone]
        ) / (joint + sizes)
        costs[gone] = costs[:, gone] = np.inf
        sizes[kept], owner[owner == gone] = joint, kept
    return compact(owner[groups])

"""Ward's method, on cells or on groups of them."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from .kmeans import lloyd, spread_seeds
from .partitions import centroids, compact

# Ward's method is exact up to this many cells, whose distances fill 16 MB.
EXACT_WARD_CELLS = 2000
# Micro-clusters that stand for the cells beyond that.
WARD_GROUPS = 300
# K-means steps that tighten the micro-clusters.
GROUP_STEPS = 4


def cut(merges: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return each leaf's cluster once the last `n_clusters` - 1 of SciPy-style merges are undone."""
    n_leaves = len(merges) + 1
    owners = np.arange(2 * n_leaves)
    for step in range(n_leaves - n_clusters - 1, -1, -1):
        owners[merges[step]] = owners[n_leaves + step]
    return compact(owners[:n_leaves])


def ward_from_gram(gram: np.ndarray, n_clusters: int) -> np.ndarray:
    """Cut Ward's exact tree of the points whose inner products are `gram`."""
    norms = np.diag(gram)
    squares = squareform(norms[:, None] + norms - 2 * gram, checks=False)
    merges = linkage(np.sqrt(np.maximum(squares, 0), dtype=np.float64), "ward")
    return cut(merges[:, :2].astype(int), n_clusters)


def ward(points: np.ndarray, n_clusters: int, exact_cells: int = EXACT_WARD_CELLS) -> np.ndarray:
    """Cluster by Ward's method: exactly on few cells, and on weighted micro-clusters on many."""
    if len(points) <= exact_cells:
        return ward_from_gram(points @ points.T, n_clusters)
    groups = lloyd(points, spread_seeds(points, max(WARD_GROUPS, 3 * n_clusters)), GROUP_STEPS)
    return ward_of_groups(points, groups, n_clusters)


def agglomerate(costs: np.ndarray, join: Callable[[int, int], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Merge the cheapest pair until one group is left, and return each step's pair of nodes and its cost.

    `join(kept, gone)` returns the new group's costs.
    """
    count = len(costs)
    nodes, barred = np.arange(count), np.zeros(count)
    children, paid = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    np.fill_diagonal(costs, np.inf)
    for split in range(count - 1):
        kept, gone = divmod(int(costs.argmin()), count)
        children[split], paid[split] = (nodes[kept], nodes[gone]), costs[kept, gone]
        nodes[kept], barred[gone] = count + split, np.inf
        costs[kept] = costs[:, kept] = join(kept, gone) + barred
        costs[gone] = costs[:, gone] = costs[kept, kept] = np.inf
    return children, paid


def ward_merges(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Continue Ward's method from a partition, and return the pair of nodes that each step merges."""
    sizes, centers = np.bincount(groups).astype(float), centroids(points, groups).astype(float)
    norms = (centers**2).sum(axis=1)
    costs = (norms[:, None] + norms - 2 * centers @ centers.T) / (1 / sizes[:, None] + 1 / sizes)

    def lance_williams(kept: int, gone: int) -> np.ndarray:
        total = (sizes[kept] + sizes) * costs[kept] + (sizes[gone] + sizes) * costs[gone]
        sizes[kept] += sizes[gone]
        return (total - sizes * costs[kept, gone]) / (sizes[kept] + sizes)

    return agglomerate(costs, lance_williams)[0]


def ward_of_groups(points: np.ndarray, groups: np.ndarray, n_clusters: int) -> np.ndarray:
    """Merge the groups of a finer partition by Ward's method, numbering clusters by their first group."""
    labels = cut(ward_merges(points, groups), n_clusters)
    return compact(np.unique(labels, return_index=True)[1][labels])[groups]

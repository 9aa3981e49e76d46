"""The merge tree, which gives a partition for every number of clusters."""

from dataclasses import dataclass

import numpy as np

from ..numeric.neighbors import neighbor_graph
from ..numeric.partitions import compact, one_hot
from .groups import MIN_CLUSTER_CELLS, Groups, leaves

# As in Seurat; few cells get the square root of their number.
GRAPH_NEIGHBORS = 20
# The powers of separation, isolation, contrast, share and the number of cells in a pair's distinctness.
POWERS = np.array([3, 1, 2, 3, 1])
# The squared separation of the halves of one Gaussian, 8 / (pi - 2). Only the excess over it counts.
HALVED = 8 / (np.pi - 2)
# What counts of a separation below that, so that such pairs still merge in a sensible order.
BELOW_HALVED = 1 / 30


@dataclass(frozen=True)
class Tree:
    """Nested partitions; entry K - 1 of each field describes the one with K clusters."""

    partitions: list[np.ndarray]
    #: The distinctness of the least distinct pair of clusters; 0 for one cluster.
    weakest: np.ndarray


def _distinctness(
    groups: Groups, edges: np.ndarray, shares: np.ndarray, n_cells: int, group: int
) -> np.ndarray:
    """Return the log of the product of the five factors, between one group and each other."""
    volumes, lengths = edges.sum(axis=1), np.linalg.norm(groups.means, axis=1) + 1e-12
    isolation = _harmonic(volumes[group], volumes) / (edges[group] + 1)
    contrast = 1 - groups.means @ groups.means[group] / (lengths * lengths[group])
    separation = groups.separation(group)
    excess = np.maximum(separation - HALVED, BELOW_HALVED * separation)
    factors = excess, isolation, contrast, _harmonic(shares[group], shares), np.full(len(shares), n_cells)
    return POWERS @ np.log(np.maximum(factors, 1e-12))


def _harmonic(first: float, second: np.ndarray) -> np.ndarray:
    return 2 * first * second / (first + second)


def grow_tree(points: np.ndarray, weights: np.ndarray, n_leaves: int) -> Tree:
    """Over-cluster, then merge the least distinct pair again and again."""
    labels = leaves(points, n_leaves)
    groups, members, count = Groups(points, labels), one_hot(labels), labels.max() + 1
    edges = members.T @ (neighbor_graph(points, min(GRAPH_NEIGHBORS, int(np.sqrt(len(points))))) @ members)
    edges, shares = (edges + edges.T) / 2, weights @ members / weights.sum()
    alive = np.ones(count, dtype=bool)
    scores = np.array([_distinctness(groups, edges, shares, len(points), group) for group in range(count)])
    np.fill_diagonal(scores, np.inf)
    partitions, weakest = [labels], []
    for _ in range(count - 1):
        tiny = alive & (groups.sizes < MIN_CLUSTER_CELLS)
        options = np.where(tiny[:, None], scores, np.inf) if tiny.any() else scores
        kept, gone = divmod(int(options.argmin()), count)
        weakest.append(min(scores[kept, gone], 0) if tiny.any() else scores[kept, gone])
        groups.merge(kept, gone)
        shares[kept] += shares[gone]
        edges[kept] += edges[gone]
        edges[:, kept] += edges[:, gone]
        edges[gone] = edges[:, gone] = alive[gone] = 0
        scores[gone] = scores[:, gone] = np.inf
        scores[kept] = scores[:, kept] = np.where(
            alive, _distinctness(groups, edges, shares, len(points), kept), np.inf
        )
        scores[kept, kept] = np.inf
        labels = np.where(labels == gone, kept, labels)
        partitions.append(compact(labels))
    return Tree(partitions[::-1], np.array([0, *weakest[::-1]]))

"""Joining leaves into a tree, the most alike first."""

import numpy as np

from ..numeric.partitions import cross_table
from ..numeric.ward import agglomerate
from .nodes import Nodes

# Groups that lie in one place still merge in the order of their isolation.
MIN_CONTRAST = 1e-3


def isolation(first: np.ndarray, second: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Return the harmonic mean of two groups' numbers of neighbour links, over the links between them."""
    return 2 * first * second / (first + second) / (between + 1)


def inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the inner products of matching rows."""
    return np.einsum("...i,...i", first, second)


def contrast(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how differently groups depart from the average cell: 0 alike, 1 unrelated, 2 opposite."""
    alike = 2 * inner(first, second) / (inner(first, first) + inner(second, second) + 1e-30)
    return np.maximum(1 - alike, MIN_CONTRAST)


def regrouped(table: np.ndarray, groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Average a table of pairs of `groups` over the pairs of cells in each pair of `others`."""
    counts = cross_table(others, groups)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return shares @ table @ shares.T


def merge_leaves(links: np.ndarray, centers: np.ndarray, sizes: np.ndarray) -> Nodes:
    """Merge by least isolation times squared contrast, given the neighbour links between the leaves."""
    links, centers, sizes, volumes = links.copy(), centers.copy(), sizes.copy(), links.sum(axis=1)

    def join(kept: int, gone: int) -> np.ndarray:
        sizes[kept] += sizes[gone]
        centers[kept] += (centers[gone] - centers[kept]) * sizes[gone] / sizes[kept]
        volumes[kept] += volumes[gone]
        links[kept] = links[:, kept] = links[kept] + links[gone]
        return isolation(volumes[kept], volumes, links[kept]) * contrast(centers, centers[kept]) ** 2

    costs = isolation(volumes[:, None], volumes, links) * contrast(centers[:, None], centers) ** 2
    return Nodes(agglomerate(costs, join)[0])


def average_linkage(distances: np.ndarray, sizes: np.ndarray) -> tuple[Nodes, np.ndarray]:
    """Merge groups of the given sizes by their cells' mean distance; also return that of each split."""
    distances, sizes = distances.copy(), sizes.astype(np.float64)

    def join(kept: int, gone: int) -> np.ndarray:
        total = sizes[kept] * distances[kept] + sizes[gone] * distances[gone]
        sizes[kept] += sizes[gone]
        return total / sizes[kept]

    children, paid = agglomerate(distances, join)
    return Nodes(children), paid

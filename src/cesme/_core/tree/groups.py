"""Small groups of cells, how far apart they lie, and the islands that clear gaps set apart."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..numeric.kmeans import lloyd
from ..numeric.partitions import centroids
from ..numeric.ward import ward

# Leaves are polished by K-means anyway, so micro-clusters take over from exact Ward early.
EXACT_LEAF_CELLS = 1000
# Fewer cells than this are outliers, not a type.
MIN_CLUSTER_CELLS = 3
# Imagined cells of pooled spread that steady the variance of a small group.
PRIOR_CELLS = 2
# Deviations that make a gap clear: two Gaussians that far apart overlap in about one cell in a thousand.
CLEAR_SEPARATION = 6
# An island below this share of the cells is rare. At least half of the cells are left to the tree.
RARE_SHARE = 0.05
MAX_RARE_TOTAL = 0.5


def chance_separation(n_dimensions: float, n_cells: np.ndarray | np.integer) -> np.ndarray | np.floating:
    """Return the squared separation that a group gains just by being few cells picked in many dimensions."""
    return 4 * (n_dimensions + 10) / n_cells


def leaves(points: np.ndarray, count: int) -> np.ndarray:
    """Over-cluster by Ward's method and K-means."""
    return lloyd(points, ward(points, count, EXACT_LEAF_CELLS))


class Groups:
    """The sizes, centres and scatter of groups of cells, which can be merged."""

    def __init__(self, points: np.ndarray, labels: np.ndarray) -> None:
        points = points.astype(np.float64)
        self.sizes, self.means = np.bincount(labels), centroids(points, labels)
        residuals = points - self.means[labels]
        self.scatter = np.stack([(own := residuals[labels == k]).T @ own for k in range(len(self.sizes))])
        self.pooled = self.scatter.sum(axis=0) / len(points)

    def separation(self, group: int) -> np.ndarray:
        """Return the squared distance to each group's centre, in the pair's variance along that line."""
        gaps = self.means - self.means[group]
        squares = (gaps**2).sum(axis=1) + 1e-12
        freedom = self.sizes - 1 + PRIOR_CELLS
        prior = PRIOR_CELLS * ((gaps @ self.pooled) * gaps).sum(axis=1)
        own = (((gaps @ self.scatter[group]) * gaps).sum(axis=1) + prior) / freedom[group]
        other = (((gaps[:, None] @ self.scatter)[:, 0] * gaps).sum(axis=1) + prior) / freedom
        return squares / ((own + other) / 2 / squares + 1e-9)

    def merge(self, kept: int, gone: int) -> None:
        """Add one group to another."""
        gap = self.means[gone] - self.means[kept]
        part = self.sizes[gone] / (self.sizes[kept] + self.sizes[gone])
        self.scatter[kept] += self.scatter[gone] + np.outer(gap, gap) * self.sizes[kept] * part
        self.means[kept] += part * gap
        self.sizes[kept] += self.sizes[gone]


def islands(points: np.ndarray, n_leaves: int) -> np.ndarray:
    """Return each cell's island: the leaves that no clear gap divides."""
    labels = leaves(points, n_leaves)
    groups = Groups(points, labels)
    separations = np.array([groups.separation(group) for group in range(len(groups.sizes))])
    chance = chance_separation(points.shape[1], np.minimum.outer(groups.sizes, groups.sizes))
    return connected_components(separations < CLEAR_SEPARATION**2 + chance, directed=False)[1][labels]


def rare_groups(points: np.ndarray, weights: np.ndarray, n_leaves: int) -> np.ndarray:
    """Return each cell's rare island, numbered from the largest; all other cells get -1."""
    labels = islands(points, n_leaves)
    shares, sizes = np.bincount(labels, weights) / weights.sum(), np.bincount(labels)
    rare = np.flatnonzero((shares < RARE_SHARE) & (sizes >= MIN_CLUSTER_CELLS))
    rare = rare[np.argsort(-shares[rare], kind="stable")]
    rare = rare[shares[rare][::-1].cumsum()[::-1] < MAX_RARE_TOTAL]
    numbers = np.full(len(shares), -1)
    numbers[rare] = np.arange(len(rare))
    return numbers[labels]

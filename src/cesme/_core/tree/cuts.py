"""From a cut of the tree to labels for the cells."""

from functools import partial

import numpy as np

from ..numeric.kmeans import lloyd, nearest_center
from ..numeric.partitions import centroids, compact, silhouette
from ..numeric.ward import ward, ward_of_groups
from ..runtime.parallel import for_spans
from .tree import Tree

# Steps that move the leaves' ragged borders; few enough that a large cluster cannot drift into a small one.
TIDYING_STEPS = 5
# Degrees of freedom of Student's t, whose tails let a stray cell go to a large cluster.
FREEDOM = 10
# The share of the mean variance that is added to each direction's, so that a flat cluster has an inverse.
RIDGE = 1e-3
# A cluster that would lose more than this share of its first cells keeps them all.
MAX_LOSS = 0.5
# Cells whose distances fit in the processor's cache.
CACHED_CELLS = 1000


def _likeliest(
    points: np.ndarray, whiten: np.ndarray, centers: np.ndarray, priors: np.ndarray, rows: slice
) -> np.ndarray:
    cells = points[rows] @ whiten
    squares = (
        np.einsum("ij,ij->i", cells, cells)[:, None] - cells @ (2 * centers.T) + (centers**2).sum(axis=1)
    )
    return ((FREEDOM + squares) / priors).argmin(axis=1)


def tidy(points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Reassign cells by discriminant analysis with heavy tails, keeping every cluster."""
    points, first, count = points.astype(np.float64), labels, labels.max() + 1
    second_moments, width = points.T @ points, points.shape[1]
    for _ in range(TIDYING_STEPS if count > 1 else 0):
        centers = centroids(points, labels)
        within = second_moments - centers.T * np.bincount(labels) @ centers
        within += (RIDGE * np.trace(within) + 1e-9 * np.trace(second_moments)) / width * np.eye(width)
        whiten = np.linalg.inv(np.linalg.cholesky(within / len(points))).T
        priors = np.bincount(labels, weights) ** (2 / (FREEDOM + width))
        likeliest = partial(_likeliest, points, whiten, centers @ whiten, priors)
        moved = np.concatenate(for_spans(likeliest, len(points), len(points) / CACHED_CELLS))
        lost = np.bincount(first, moved != first) > MAX_LOSS * np.bincount(first)
        labels = np.where(lost[first], first, moved)
    return labels


def absorb(points: np.ndarray, labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Give the cells of the clusters that are not `kept` to the nearest that is."""
    if not kept.any():
        return np.zeros_like(labels)
    nearest = np.flatnonzero(kept)[nearest_center(points, centroids(points, labels)[kept])]
    return compact(np.where(kept[labels], labels, nearest))


def partition(tree: Tree, n_clusters: int) -> np.ndarray:
    """Return the tree's cut or, for a number that the tree did not choose, a K-means partition if tidier.

    Away from its own answer the tree spends clusters on small outlying groups, where a user who names a
    number means the main ones.
    """
    points = tree.points
    if n_clusters > tree.nodes.n_leaves:
        return lloyd(points, ward(points, n_clusters))
    cut = tidy(points, tree.weights, tree.nodes.cut(n_clusters)[tree.leaves])
    if n_clusters in (1, tree.n_types):
        return cut
    even = lloyd(points, ward_of_groups(points, tree.leaves, n_clusters))
    return max(cut, even, key=lambda labels: silhouette(points, labels))

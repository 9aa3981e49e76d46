"""K-means: whole runs by Hartigan's moves, and a few of Lloyd's steps to polish a partition."""

import numpy as np

from ..runtime.parallel import PRODUCT_ENTRIES, for_spans, kernel
from .partitions import centroids, compact, fills_every_cluster

# Steps to polish a good partition.
POLISHING_STEPS = 10
# A cell moves only for a gain above this share of its cost, so rounding cannot make moves cycle.
MOVE_TOLERANCE = 1e-9
# Hartigan's method ends within a few dozen passes, except among exact duplicates.
MAX_PASSES = 100
# As in scikit-learn's classic default.
KMEANS_RESTARTS = 10


def nearest_center(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the position of each point's nearest centre."""
    half_norms, parts = (centers**2).sum(axis=1) / 2, len(points) * max(centers.shape) / PRODUCT_ENTRIES
    return np.concatenate(
        for_spans(lambda rows: (points[rows] @ centers.T - half_norms).argmax(axis=1), len(points), parts)
    )


def lloyd(points: np.ndarray, labels: np.ndarray, steps: int = POLISHING_STEPS) -> np.ndarray:
    """Run K-means steps from a partition, stopping short of a step that would empty a cluster."""
    labels = compact(labels)
    for _ in range(steps):
        moved = nearest_center(points, centroids(points, labels))
        if (moved == labels).all() or not fills_every_cluster(moved, labels.max() + 1):
            break
        labels = moved
    return labels


def spread_seeds(points: np.ndarray, count: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Partition around seeds drawn as in greedy k-means++ or, with no generator, farthest first."""
    norms = np.einsum("ij,ij->i", points, points)
    seeds = [int(norms.argmax() if rng is None else rng.integers(len(points)))]
    gaps = np.maximum(norms + norms[seeds[0]] - 2 * points @ points[seeds[0]], 0)
    while len(seeds) < count and gaps.any():
        if rng is None:
            trials = gaps.argmax(keepdims=True)
        else:
            trials = rng.choice(len(gaps), 2 + int(np.log(count)), p=gaps / gaps.sum(dtype=np.float64))
        distances = norms + norms[trials, None] - 2 * points[trials] @ points.T
        options = np.clip(distances, 0, gaps)
        best = options.sum(axis=1).argmin()
        seeds.append(trials[best])
        gaps = options[best]
    return compact(nearest_center(points, points[seeds]))


@kernel
def _move_cells(points: np.ndarray, labels: np.ndarray, centers: np.ndarray, sizes: np.ndarray) -> bool:
    moved, costs = False, np.empty(len(sizes))
    for cell in range(len(points)):
        old = new = labels[cell]
        if sizes[old] == 1:
            continue
        for cluster in range(len(sizes)):
            squares = 0.0
            for column in range(points.shape[1]):
                squares += (points[cell, column] - centers[cluster, column]) ** 2
            costs[cluster] = squares * sizes[cluster] / (sizes[cluster] + (-1 if cluster == old else 1))
        for cluster in range(len(sizes)):
            if costs[cluster] < costs[new] * (1 - MOVE_TOLERANCE):
                new = cluster
        if new != old:
            for cluster, change in ((old, -1), (new, 1)):
                sizes[cluster] += change
                for column in range(points.shape[1]):
                    gap = points[cell, column] - centers[cluster, column]
                    centers[cluster, column] += change * gap / sizes[cluster]
            labels[cell], moved = new, True
    return moved


def hartigan(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move one cell at a time while that lowers the sum of squares, as R's `kmeans` does.

    Lloyd's steps barely leave their start when features outnumber cells, because each cell pulls its own
    centre towards itself. These moves allow for that pull.
    """
    points, labels = np.ascontiguousarray(points), compact(labels)
    centers, sizes = centroids(points, labels).astype(np.float64), np.bincount(labels)
    for _ in range(MAX_PASSES):
        if not _move_cells(points, labels, centers, sizes):
            break
    return labels


def kmeans(
    points: np.ndarray, n_clusters: int, rng: np.random.Generator, restarts: int = KMEANS_RESTARTS
) -> np.ndarray:
    """Return the tightest of several K-means runs from k-means++ seeds."""
    runs = [hartigan(points, spread_seeds(points, n_clusters, rng)) for _ in range(restarts)]
    return max(runs, key=lambda labels: between_squares(points, labels).sum())


def between_squares(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each column's sum of squares that a partition of centred points explains."""
    return np.bincount(labels) @ centroids(points, labels) ** 2

"""K-means."""

import numpy as np

from ..runtime.parallel import PRODUCT_ENTRIES, for_spans
from .partitions import centroids, compact, fills_every_cluster

# Steps to polish a good partition, and to converge from seeds.
POLISHING_STEPS = 10
KMEANS_STEPS = 30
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


def kmeans(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return the tightest of several K-means runs."""
    runs = [
        lloyd(points, spread_seeds(points, n_clusters, rng), KMEANS_STEPS) for _ in range(KMEANS_RESTARTS)
    ]
    return max(runs, key=lambda labels: between_squares(points, labels))


def between_squares(points: np.ndarray, labels: np.ndarray) -> float:
    """Return the sum of squares that a partition of centred points explains."""
    return float(np.bincount(labels) @ (centroids(points, labels) ** 2).sum(axis=1))

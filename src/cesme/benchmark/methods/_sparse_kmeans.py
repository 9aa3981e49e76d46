"""Sparse K-means (Witten and Tibshirani 2010)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._core.numeric.kmeans import between_squares, hartigan
from ..._core.numeric.partitions import centroids
from ._gram import as_matrix
from ._kmeans import N_INIT, Centroids, partition

#: Alternations between weights and partition, as in sparcl.
MAX_ITER = 6
#: Candidate bounds, log-spaced from almost one feature to almost all. sparcl tries ten.
N_BOUNDS = 6
SMALLEST_BOUND = 1.2
LARGEST_BOUND_SHARE = 0.9
#: Permuted copies of the data. sparcl takes 25, but their objectives vary far less than the gaps do.
N_PERMUTATIONS = 2


@dataclass(frozen=True)
class _Solution:
    labels: np.ndarray
    weights: np.ndarray
    objective: float


def feature_weights(between: np.ndarray, bound: float) -> np.ndarray:
    """Maximise `weights @ between` over non-negative weights of unit L2 norm and L1 norm at most `bound`."""
    scaled = between / between.max()
    if scaled.sum() <= bound * np.linalg.norm(scaled):
        return scaled / np.linalg.norm(scaled)
    ordered = np.sort(scaled)[::-1]
    # The L1 and L2 norms of the m largest entries, once the next largest is subtracted from each.
    counts, below = np.arange(1, len(ordered) + 1), np.append(ordered[1:], 0)
    sums, squares = np.cumsum(ordered), np.cumsum(ordered**2)
    l1, l2_squared = sums - counts * below, squares - 2 * below * sums + counts * below**2
    kept = ordered[: np.argmax(l1**2 > bound**2 * l2_squared) + 1]
    if np.ptp(kept) == 0:  # identical features cannot be told apart, so they share the weight
        return (scaled == 1) / np.sqrt(len(kept))
    threshold = kept.mean() - bound * kept.std() / np.sqrt(len(kept) - bound**2)
    weights = (scaled - threshold).clip(min=0)
    return weights / np.linalg.norm(weights)


def _alternate(centered: np.ndarray, labels: np.ndarray, bound: float) -> _Solution:
    """Alternate between the best weights for the partition and the best partition for the weights."""
    for _ in range(MAX_ITER):
        weights = feature_weights(between_squares(centered, labels), bound)
        used = np.flatnonzero(weights)
        weighted = centered[:, used] * np.sqrt(weights[used])
        previous, labels = labels, hartigan(weighted, labels)
        if np.array_equal(labels, previous):
            break
    return _Solution(labels, weights, weights @ between_squares(centered, labels))


def _solve(
    X: np.ndarray, n_clusters: int, bounds: Iterable[float], n_init: int, rng: np.random.Generator
) -> list[_Solution]:
    """Solve at each bound, from the better of unweighted K-means and the solution at the bound before."""
    if n_clusters < 2:
        raise ValueError(f"Sparse K-means needs at least 2 clusters, not {n_clusters}.")
    centered = X - X.mean(axis=0)
    start = partition(X, n_clusters, rng, n_init)
    starts = [start]
    path = []
    for bound in bounds:
        between = [between_squares(centered, labels) for labels in starts]
        best = np.argmax([feature_weights(squares, bound) @ squares for squares in between])
        path.append(_alternate(centered, starts[best], bound))
        starts = [start, path[-1].labels]
    return path


def _tune(X: np.ndarray, n_clusters: int, n_init: int, rng: np.random.Generator) -> _Solution:
    """Return the solution whose objective most exceeds that of data permuted within each feature."""
    largest = max(LARGEST_BOUND_SHARE * np.sqrt(X.shape[1]), SMALLEST_BOUND)
    bounds = np.geomspace(SMALLEST_BOUND, largest, N_BOUNDS)
    solutions = _solve(X, n_clusters, bounds, n_init, rng)
    null = [_solve(rng.permuted(X, axis=0), n_clusters, bounds, n_init, rng) for _ in range(N_PERMUTATIONS)]
    observed, *permuted = np.log([[solution.objective for solution in path] for path in (solutions, *null)])
    return solutions[np.argmax(observed - np.mean(permuted, axis=0))]


def sparse_kmeans(
    X: ArrayLike, n_clusters: int, *, bound: float | None = None, n_init: int = N_INIT, random_state: int = 0
) -> Centroids:
    """Cluster by K-means with a sparse weight for each feature.

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    n_clusters
        Number of clusters, at least 2.
    bound
        Limit, above 1, on the sum of the weights. By default a permutation gap statistic chooses it.
    n_init
        Number of restarts of the first, unweighted K-means.
    random_state
        Seed of the restarts and the permutations.

    Returns
    -------
    Centroids
        The partition and the feature weights.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 30))
    >>> X[:20, :3] += 5
    >>> np.flatnonzero(sparse_kmeans(X, 2, bound=1.6).weights).tolist()
    [0, 1, 2]
    """
    if bound is not None and bound <= 1:
        raise ValueError(f"bound must be above 1, not {bound}.")
    X, rng = as_matrix(X), np.random.default_rng(random_state)
    best = (
        _tune(X, n_clusters, n_init, rng) if bound is None else _solve(X, n_clusters, [bound], n_init, rng)[0]
    )
    return Centroids(best.labels, centroids(X, best.labels), best.weights)

"""K-means by Hartigan's method."""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

from ..._core.numeric.partitions import centroids
from ._gram import as_matrix, centered_gram, check_n_clusters, squared_distances

#: Restarts of K-means. It is sparcl's default, and each costs less than forming the Gram matrix.
N_INIT = 20
#: A cell moves only for a gain above this share of its cost, so rounding cannot make moves cycle.
MOVE_TOLERANCE = 1e-9
#: Passes over the cells. Hartigan's method ends within a few dozen, except among exact duplicates.
MAX_PASSES = 100


@dataclass(frozen=True)
class Centroids:
    """A partition, with the rule that assigns new rows to it.

    Attributes
    ----------
    labels
        The cluster of each row.
    centers
        The mean of each cluster.
    weights
        The weight of each feature in the squared distance.

    Examples
    --------
    >>> fit = cesme.benchmark.methods.kmeans([[0.0], [1.0], [10.0], [11.0]], 2)
    >>> bool(fit.predict(np.array([[9.0]]))[0] == fit.labels[3])
    True
    """

    labels: np.ndarray
    centers: np.ndarray
    weights: np.ndarray

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the nearest centre to each row of `X`."""
        weighted = self.centers * self.weights
        return np.argmin((weighted * self.centers).sum(axis=1) - 2 * X @ weighted.T, axis=1)


@numba.njit(cache=True)
def hartigan(gram: np.ndarray, labels: np.ndarray, n_clusters: int) -> float:
    """Move one row at a time, in `labels`, while that lowers the within-cluster sum of squares; return it.

    Lloyd's algorithm barely leaves its start when features outnumber rows, because each row pulls its own
    centre towards itself. Hartigan's moves allow for that pull, and are what R's `kmeans` uses.
    """
    n_obs = len(gram)
    sizes = np.zeros(n_clusters)
    cross = np.zeros((n_clusters, n_obs))  # each cluster's sum, times each row
    norms = np.zeros(n_clusters)  # each cluster's sum, times itself
    for i in range(n_obs):
        sizes[labels[i]] += 1
        for j in range(n_obs):
            cross[labels[i], j] += gram[i, j]
    for i in range(n_obs):
        norms[labels[i]] += cross[labels[i], i]

    for _ in range(MAX_PASSES):
        moved = False
        for i in range(n_obs):
            old = new = labels[i]
            if sizes[old] == 1:
                continue
            distance = gram[i, i] - 2 * cross[old, i] / sizes[old] + norms[old] / sizes[old] ** 2
            lowest = distance * sizes[old] / (sizes[old] - 1) * (1 - MOVE_TOLERANCE)
            for k in range(n_clusters):
                distance = gram[i, i] - 2 * cross[k, i] / sizes[k] + norms[k] / sizes[k] ** 2
                cost = distance * sizes[k] / (sizes[k] + 1)
                if k != old and cost < lowest:
                    new, lowest = k, cost
            if new == old:
                continue
            norms[old] += gram[i, i] - 2 * cross[old, i]
            norms[new] += gram[i, i] + 2 * cross[new, i]
            for j in range(n_obs):
                cross[old, j] -= gram[i, j]
                cross[new, j] += gram[i, j]
            sizes[old] -= 1
            sizes[new] += 1
            labels[i] = new
            moved = True
        if not moved:
            break
    return np.trace(gram) - np.sum(norms / sizes)


def _seed_partition(distances: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Draw k-means++ seeds and give each row to the nearest. No cluster is empty."""
    seeds = [rng.integers(len(distances))]
    nearest = distances[seeds[0]]
    for _ in range(n_clusters - 1):
        # The winner of an exponential race is drawn in proportion to its squared distance.
        race = nearest / rng.exponential(size=len(nearest))
        race[seeds] = -1
        seeds.append(race.argmax())
        nearest = np.minimum(nearest, distances[seeds[-1]])
    labels = distances[seeds].argmin(axis=0)
    labels[seeds] = np.arange(n_clusters)
    return labels


def gram_kmeans(
    gram: np.ndarray, n_clusters: int, rng: np.random.Generator, n_init: int = N_INIT
) -> tuple[np.ndarray, float]:
    """Return the best of `n_init` K-means partitions and its within-cluster sum of squares."""
    check_n_clusters(n_clusters, len(gram))
    distances = squared_distances(gram)
    partitions = [_seed_partition(distances, n_clusters, rng) for _ in range(n_init)]
    within = [hartigan(gram, labels, n_clusters) for labels in partitions]
    return partitions[np.argmin(within)], min(within)


def kmeans(X: ArrayLike, n_clusters: int, *, n_init: int = N_INIT, random_state: int = 0) -> Centroids:
    """Cluster by K-means, with k-means++ seeds and Hartigan's moves.

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    n_clusters
        Number of clusters.
    n_init
        Number of restarts.
    random_state
        Seed of the restarts.

    Returns
    -------
    Centroids
        The partition with the least within-cluster sum of squares.

    Examples
    --------
    >>> sorted(kmeans([[0.0], [1.0], [10.0], [11.0]], 2).centers.ravel().tolist())
    [0.5, 10.5]
    """
    X = as_matrix(X)
    labels, _ = gram_kmeans(centered_gram(X), n_clusters, np.random.default_rng(random_state), n_init)
    return Centroids(labels, centroids(X, labels), np.ones(X.shape[1]))

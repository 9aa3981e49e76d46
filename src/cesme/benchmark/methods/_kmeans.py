"""K-means by Hartigan's method."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._core.numeric.kmeans import kmeans as best_run
from ..._core.numeric.partitions import centroids
from ._gram import as_matrix, check_n_clusters, rotated

#: Restarts of K-means. It is sparcl's default.
N_INIT = 20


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


def partition(X: np.ndarray, n_clusters: int, rng: np.random.Generator, n_init: int) -> np.ndarray:
    """Return the best of `n_init` K-means partitions."""
    check_n_clusters(n_clusters, len(X))
    return best_run(rotated(X), n_clusters, rng, n_init)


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
    labels = partition(X, n_clusters, np.random.default_rng(random_state), n_init)
    return Centroids(labels, centroids(X, labels), np.ones(X.shape[1]))

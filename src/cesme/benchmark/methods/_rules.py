"""The rules for the number of clusters that the CESME paper compares with its criterion."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.metrics.cluster import contingency_matrix

from ..._core.numeric.partitions import centroids
from ._gram import as_matrix, top_eigenpairs
from ._if_pca import influential_features
from ._kmeans import Centroids, kmeans, partition
from ._spectral import normalized_affinity

#: The candidates of the paper's section 5.
CANDIDATES = range(2, 13)
#: The resampling rules run K-means about a hundred times, so each run gets fewer restarts.
N_INIT = 5
#: Reference sets for the gap statistic, whose standard error allows for their number.
N_REFERENCES = 10
#: Random halvings for prediction strength, each used in both directions.
N_SPLITS = 3
#: The strength that section 5 asks of a number of clusters.
MIN_STRENGTH = 0.8
#: Noise exceeds the Marchenko-Pastur edge by this many Tracy-Widom units once in a hundred times.
TRACY_WIDOM_99 = 2.02


def _feasible(candidates: range, most: int) -> np.ndarray:
    """Return the candidates from 1 to `most`, in rising order."""
    feasible = np.array(sorted(k for k in candidates if 1 <= k <= most))
    if len(feasible) == 0:
        raise ValueError(
            f"This rule can choose 1 to {most} clusters here, but the candidates are {candidates}."
        )
    return feasible


def _within_squares(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> float:
    labels = partition(points, n_clusters, rng, N_INIT)
    return float(((points - centroids(points, labels)[labels]) ** 2).sum())


def gap_statistic(X: ArrayLike, candidates: range = CANDIDATES, *, random_state: int = 0) -> int:
    """Choose K by the gap statistic of K-means (Tibshirani, Walther and Hastie 2001).

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    candidates
        Numbers of clusters to choose from.
    random_state
        Seed of K-means and of the references, which are uniform in the box of the principal components.

    Returns
    -------
    int
        The smallest candidate whose gap is within one standard error of the next one's, or else the largest.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> gap_statistic(make_blobs(90, n_features=20, centers=3, random_state=0)[0])
    3
    """
    X, rng = as_matrix(X), np.random.default_rng(random_state)
    ks = _feasible(candidates, len(np.unique(X, axis=0)) - 1)
    points = PCA().fit_transform(X)
    references = [
        rng.uniform(points.min(axis=0), points.max(axis=0), points.shape) for _ in range(N_REFERENCES)
    ]
    previous_gap = -np.inf
    for index, k in enumerate(ks):
        observed, *expected = np.log([_within_squares(rows, k, rng) for rows in (points, *references)])
        gap = np.mean(expected) - observed
        if previous_gap >= gap - np.std(expected) * np.sqrt(1 + 1 / N_REFERENCES):
            return int(ks[index - 1])
        previous_gap = gap
    return int(ks[-1])


def weakest_agreement(own: np.ndarray, predicted: np.ndarray) -> float:
    """Return the least share, over the clusters of `own`, of pairs that `predicted` also keeps together."""
    table = contingency_matrix(own, predicted)
    sizes = table.sum(axis=1)
    # A cluster of one cell has no pairs and scores 0: splitting off an outlier predicts nothing.
    return np.min((table * (table - 1)).sum(axis=1) / np.maximum(sizes * (sizes - 1), 1))


def prediction_strength(
    X: ArrayLike,
    candidates: range = CANDIDATES,
    *,
    cluster: Callable[..., Centroids] = kmeans,
    random_state: int = 0,
) -> int:
    """Choose K by how well one half's clusters predict the other's (Tibshirani and Walther 2005).

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    candidates
        Numbers of clusters to choose from.
    cluster
        :func:`kmeans`, :func:`sparse_kmeans` or a function with their signature.
    random_state
        Seed of the halves and of `cluster`.

    Returns
    -------
    int
        The largest candidate with a mean strength above 0.8, or else the smallest.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> prediction_strength(make_blobs(90, n_features=20, centers=3, random_state=0)[0])
    3
    """
    X, rng = as_matrix(X), np.random.default_rng(random_state)
    ks = _feasible(candidates, len(X) // 2)
    splits = [np.array_split(X[rng.permutation(len(X))], 2) for _ in range(N_SPLITS)]

    def is_strong(k: int) -> bool:
        shortfall = 0.0
        for halves in splits:
            fits = [cluster(half, k, n_init=N_INIT, random_state=random_state) for half in halves]
            for half, own, other in zip(halves, fits, reversed(fits), strict=True):
                shortfall += (1 - weakest_agreement(own.labels, other.predict(half))) / (2 * N_SPLITS)
            if shortfall >= 1 - MIN_STRENGTH:  # no later split can lift the mean back
                return False
        return True

    return int(next(filter(is_strong, ks[:0:-1]), ks[0]))


def rank_detection(X: ArrayLike, candidates: range = CANDIDATES) -> int:
    """Choose K as one more than the rank of the signal in IF-PCA's features.

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    candidates
        Numbers of clusters to choose from.

    Returns
    -------
    int
        The candidate nearest to one plus the number of eigenvalues that unit-variance noise cannot explain.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> rank_detection(make_blobs(90, n_features=200, centers=3, random_state=0)[0])
    3
    """
    kept = influential_features(as_matrix(X))
    ks = _feasible(candidates, len(kept))
    roots = np.sqrt(kept.shape)
    edge = roots.sum() ** 2 + TRACY_WIDOM_99 * roots.sum() * np.cbrt(np.sum(1 / roots))
    rank = np.sum(top_eigenpairs(kept @ kept.T, ks[-1])[0] > edge)
    return int(ks[np.abs(ks - rank - 1).argmin()])


def eigenvalue_ratio(X: ArrayLike, candidates: range = CANDIDATES) -> int:
    """Choose K by the eigenvalues of the uncentred Gram matrix, as in the CESME paper's section 5.

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    candidates
        Numbers of clusters to choose from.

    Returns
    -------
    int
        The candidate K with the largest ratio of eigenvalue K to eigenvalue K + 1.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> eigenvalue_ratio(make_blobs(90, n_features=20, centers=3, random_state=0)[0])
    3
    """
    X = as_matrix(X)
    ks = _feasible(candidates, min(X.shape) - 1)
    values, _ = top_eigenpairs(X @ X.T, ks[-1] + 1)
    values = values.clip(min=values[0] * len(X) * np.finfo(float).eps)  # below this they are rounding error
    return int(ks[np.argmax(values[ks - 1] / values[ks])])


def eigengap(X: ArrayLike, candidates: range = CANDIDATES) -> int:
    """Choose K by the eigenvalues of the graph that :func:`spectral_clustering` cuts.

    Parameters
    ----------
    X
        Dense matrix of cells by features.
    candidates
        Numbers of clusters to choose from.

    Returns
    -------
    int
        The candidate K with the largest drop from eigenvalue K to eigenvalue K + 1.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> eigengap(make_blobs(90, n_features=20, centers=3, random_state=0)[0])
    3
    """
    affinity = normalized_affinity(as_matrix(X))
    ks = _feasible(candidates, len(affinity) - 1)
    values, _ = top_eigenpairs(affinity, ks[-1] + 1)
    return int(ks[np.argmax(values[ks - 1] - values[ks])])

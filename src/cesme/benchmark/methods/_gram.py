"""Linear algebra on the n x n Gram matrix, which is small when genes outnumber cells."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_array


def as_matrix(X: ArrayLike) -> np.ndarray:
    """Return `X` as a finite, dense float64 matrix of at least three rows, not all the same."""
    matrix = check_array(X, dtype=np.float64, order="C", ensure_min_samples=3)
    if (matrix == matrix[0]).all():
        raise ValueError("Every feature is constant, so there is nothing to cluster.")
    return matrix


def check_n_clusters(n_clusters: int, n_obs: int) -> None:
    """Raise unless `n_obs` rows can be cut into `n_clusters` clusters."""
    if not 1 <= n_clusters <= n_obs:
        raise ValueError(f"n_clusters must be between 1 and the {n_obs} rows of the data, not {n_clusters}.")


def standardize(X: np.ndarray) -> np.ndarray:
    """Drop constant features, and give the others mean 0 and variance 1."""
    varying = X[:, np.ptp(X, axis=0) > 0]
    return (varying - varying.mean(axis=0)) / varying.std(axis=0, ddof=1)


def centered_gram(X: np.ndarray) -> np.ndarray:
    """Return the inner products of the centred rows."""
    centered = X - X.mean(axis=0)
    return centered @ centered.T


def top_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `count` leading eigenvalues and eigenvectors of a symmetric matrix, largest first."""
    size = len(matrix)
    values, vectors = linalg.eigh(matrix, subset_by_index=(max(size - count, 0), size - 1))
    return values[::-1], vectors[:, ::-1]


def rotated(X: np.ndarray) -> np.ndarray:
    """Return the centred rows in at most as many columns as there are rows, with their distances kept."""
    centered = X - X.mean(axis=0)
    return centered if X.shape[1] <= len(X) else np.ascontiguousarray(np.linalg.qr(centered.T, mode="r").T)


def squared_distances(gram: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distances between rows, from their inner products."""
    norms = np.diag(gram)
    return (norms[:, None] + norms - 2 * gram).clip(min=0)

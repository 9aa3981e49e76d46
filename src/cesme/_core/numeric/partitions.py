"""Partitions of dense points."""

import numpy as np
from scipy import sparse

from ..runtime.parallel import kernel


def one_hot(labels: np.ndarray, n_clusters: int | None = None) -> np.ndarray:
    """Return the cells-by-clusters table of memberships."""
    return np.eye(n_clusters or labels.max() + 1)[labels]


def indicator(labels: np.ndarray, n_clusters: int) -> sparse.csr_array:
    """Return the sparse clusters-by-cells table of memberships, in float32."""
    places = labels.astype(np.int32), np.arange(len(labels), dtype=np.int32)
    return sparse.csr_array((np.ones(len(labels), np.float32), places), (n_clusters, len(labels)))


def compact(labels: np.ndarray) -> np.ndarray:
    """Renumber labels as 0, 1, ... with no gaps."""
    return np.unique(labels, return_inverse=True)[1]


def cross_table(classes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Count the cells of each class (rows) in each cluster (columns), leaving out negative codes."""
    known, shape = (classes >= 0) & (clusters >= 0), (int(classes.max()) + 1, int(clusters.max()) + 1)
    pairs = classes[known].astype(np.int64) * shape[1] + clusters[known]
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def fills_every_cluster(labels: np.ndarray, n_clusters: int) -> bool:
    """Tell whether each of the clusters has a cell."""
    return bool(np.bincount(labels, minlength=n_clusters).all())


@kernel
def _sum_rows(points: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(points)):
        label = np.uint64(labels[row])
        for column in range(points.shape[1]):
            sums[label, column] += points[row, column]


def centroids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each cluster; labels have no gaps."""
    sizes, sums = np.bincount(labels), np.zeros((labels.max() + 1, points.shape[1]))
    _sum_rows(np.ascontiguousarray(points), labels.astype(np.int64, copy=False), sums)
    return (sums / sizes[:, None]).astype(points.dtype)


def unit_rows(points: np.ndarray) -> np.ndarray:
    """Return each row at a length of 1; a row of zeros stays as it is."""
    return points / np.sqrt(np.einsum("ij,ij->i", points, points) + 1e-30)[:, None]


def silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean silhouette, with root-mean-square distances so that its cost is linear in cells."""
    centers, norms, cells = centroids(points, labels), (points**2).sum(axis=1), np.arange(len(points))
    squares = norms[:, None] - 2 * points @ centers.T + np.bincount(labels, norms) / np.bincount(labels)
    distances = np.sqrt(np.maximum(squares, 1e-12))
    own = distances[cells, labels]
    distances[cells, labels] = np.inf
    other = distances.min(axis=1)
    return float(np.mean((other - own) / np.maximum(own, other)))

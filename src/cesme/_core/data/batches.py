"""Batch effects: a shift per gene in the models, and a local correction for the start."""

import numpy as np
from scipy.special import softmax

from ..numeric.kmeans import lloyd, spread_seeds
from ..numeric.partitions import centroids, compact, one_hot

# Soft groups in which batches are aligned, and rounds of alignment.
ALIGNMENT_GROUPS = 20
CELLS_PER_GROUP = 30
ALIGNMENT_ROUNDS = 8
# Log-odds of a group per unit of cosine similarity. Sharper groups can settle on one batch each.
SHARPNESS = 5
# Batches that share less of their groups than this have not met.
MIN_OVERLAP = 0.25


def batch_shifts(cluster_sums: np.ndarray, batch_sums: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Fit gene = cluster mean + batch shift by least squares, and return the shifts, batches by genes.

    `table` counts the cells of each batch (rows) in each cluster. Only differences inside clusters count, so
    batches may differ in composition. One imagined cell per batch, with no shift, settles the cases that
    the clusters leave open.
    """
    shares = table / np.maximum(table.sum(axis=0), 1e-12)
    design = np.diag(table.sum(axis=1) + 1) - shares @ table.T
    return np.linalg.solve(design, batch_sums - shares @ cluster_sums)


def center_batches(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Subtract each batch's mean in place, if there are several, and return the values."""
    for batch in np.unique(batches) if batches.any() else ():
        values[batches == batch] -= values[batches == batch].mean(axis=0)
    return values


def _align_from(points: np.ndarray, aligned: np.ndarray, batches: np.ndarray) -> float:
    """Improve `aligned` in place; return the least share of a batch's cells that meet other batches."""
    members, directions = one_hot(batches), _directions(aligned)
    count = int(np.clip(len(points) / CELLS_PER_GROUP, 2, ALIGNMENT_GROUPS))
    centers = centroids(directions, lloyd(directions, spread_seeds(directions, count)))
    for _ in range(ALIGNMENT_ROUNDS):
        groups = softmax(SHARPNESS * _directions(aligned) @ _directions(centers).T, axis=1)
        sizes = members.T @ groups
        means = groups.T @ points / sizes.sum(axis=0)[:, None]
        for batch, size in enumerate(sizes):
            own = batches == batch
            offsets = (groups[own].T @ points[own] - size[:, None] * means) / (size[:, None] + 1)
            aligned[own] = points[own] - groups[own] @ offsets
        centers = groups.T @ _directions(aligned)
    own, others = (table / table.sum(axis=1, keepdims=True) for table in (sizes, sizes.sum(axis=0) - sizes))
    return np.minimum(own, others).sum(axis=1).min()


def align(points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Remove batch effects that differ between cell types, after the idea of Harmony.

    Cells are softly grouped, and each batch's offset inside each group is subtracted. Centring the batches
    first would shift a type that only some of them hold, so it is done only if they fail to meet without it.
    """
    points, batches = points.astype(np.float64), compact(batches)
    aligned = points.copy()
    if batches.any() and _align_from(points, aligned, batches) < MIN_OVERLAP:
        aligned = center_batches(points.copy(), batches)
        _align_from(points, aligned, batches)
    return aligned.astype(np.float32)


def _directions(points: np.ndarray) -> np.ndarray:
    return points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-30)

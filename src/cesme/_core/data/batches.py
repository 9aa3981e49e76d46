"""Batch effects as one shift per batch."""

import numpy as np


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each group's cells."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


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

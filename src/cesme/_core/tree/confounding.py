"""How well one measurement alone tells the two sides of each split apart, from 0 to 1."""

import numpy as np

from .nodes import Nodes


def _shares(nodes: Nodes, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each side's distribution, and its size; NaN for a side with no cells."""
    counts = nodes.sums(table.astype(np.float64))[nodes.children.T]
    sizes = counts.sum(axis=2, keepdims=True)
    sizes[sizes == 0] = np.nan
    return counts / sizes, sizes


def by_order(nodes: Nodes, table: np.ndarray) -> np.ndarray:
    """Return |2 AUC - 1| of a number, from each leaf's counts in rising bins of it."""
    (left, right), sizes = _shares(nodes, table)
    below = (left * (right.cumsum(axis=1) - right / 2)).sum(axis=1)
    return np.where(np.isnan(sizes).any(axis=0)[:, 0], np.nan, np.abs(2 * below - 1).clip(0, 1))


def by_kind(nodes: Nodes, table: np.ndarray) -> np.ndarray:
    """Return the total variation distance of a category, beyond chance, from each leaf's counts of it."""
    shares, sizes = _shares(nodes, table)
    pooled = (shares * sizes).sum(axis=0) / sizes.sum(axis=0)
    deviations = np.sqrt(2 / np.pi * pooled * (1 - pooled) * (1 / sizes).sum(axis=0))
    chance = np.minimum(deviations, 2 * pooled).sum(axis=1) / 2
    return ((np.abs(shares[0] - shares[1]).sum(axis=1) / 2 - chance) / np.maximum(1 - chance, 1e-6)).clip(
        0, 1
    )

"""How well held-out data bear out a split."""

from dataclasses import dataclass

import numpy as np

from .splits import halved_cloud

# Noise stays below this support, and a split that reaches it is taken to be real.
CLEAR_SUPPORT = 0.3


def _direction(points: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return points[left].mean(axis=0) - points[right].mean(axis=0)


def agreement(halves: list[np.ndarray], left: np.ndarray, right: np.ndarray) -> float:
    """Return Cohen's kappa, less its standard error, of the sides that two embeddings give the cells.

    The embeddings share no gene and saw no label, so a split of noise finds nothing common to both.
    """
    small, large = sorted((left, right), key=np.count_nonzero)
    both, count = small | large, np.count_nonzero(small)
    first, second = [np.argsort(points[both] @ _direction(points, large, small))[:count] for points in halves]
    chance = count / np.count_nonzero(both)
    return max((len(np.intersect1d(first, second)) / count - chance) / (1 - chance) - count**-0.5, 0)


def gap(points: np.ndarray, left: np.ndarray, right: np.ndarray) -> float:
    """Return the share of the sides' squared gap, in held-out cells, that cutting one cloud would not give.

    Each half of the cells is projected on the direction that parts the other half.
    """
    sides = [np.flatnonzero(side) for side in (left, right)]
    smaller = min(map(len, sides))
    if smaller < 4:  # each half needs two cells for a variance
        return 0.0
    gaps, variances = np.zeros(2), np.zeros(2)
    for half in range(2):
        direction = _direction(points, *(side[1 - half :: 2] for side in sides))
        first, second = (points[side[half::2]] @ direction for side in sides)
        gaps[half], variances[half] = (
            first.mean() - second.mean(),
            (first.var(ddof=1) + second.var(ddof=1)) / 2,
        )
    square = max(gaps.mean(), 0) ** 2
    return max(1 - halved_cloud(points.shape[1], smaller) * variances.mean() / square, 0) if square else 0.0


@dataclass(frozen=True)
class Witness:
    """Judges splits by held-out genes where counting makes their noise independent, else by cells."""

    points: np.ndarray
    #: None without dropouts.
    halves: list[np.ndarray] | None

    def support(self, left: np.ndarray, right: np.ndarray) -> float:
        """Return the support, from 0 to 1, for parting two masks of cells."""
        return gap(self.points, left, right) if self.halves is None else agreement(self.halves, left, right)


def trust(support: np.ndarray) -> np.ndarray:
    """Return the probability that splits with this support are real."""
    return np.minimum(support / CLEAR_SUPPORT, 1) ** 2

"""Numbering cluster labels, and matching one labelling to another."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


def by_falling_size(labels: ArrayLike) -> np.ndarray:
    """Renumber labels as 0, 1, ... from the largest cluster to the smallest.

    Clusters of one size keep the order of their old labels, so the order of the cells plays no part.
    """
    _, codes, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[codes]


def as_categorical(codes: ArrayLike) -> pd.Categorical:
    """Turn integer codes into the categories "0", "1", ... in numeric order; -1 is a missing value."""
    codes = np.asarray(codes)
    return pd.Categorical.from_codes(codes, [str(code) for code in range(codes.max(initial=-1) + 1)])


def best_matching(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the one-to-one matching that holds the most cells.

    Among equally good matchings, the one with the least agreement by chance wins, which makes the Matthews
    coefficient independent of the clusters' names. That term sums to less than one cell.
    """
    chance = np.outer(table.sum(axis=1), table.sum(axis=0)) / (float(table.sum()) ** 2 + 1)
    return linear_sum_assignment(table - chance, maximize=True)


def names_of(labels: pd.Categorical) -> list[str]:
    """Return the categories as text."""
    return [str(name) for name in labels.categories]


def as_names(labels: object) -> list[str]:
    """Return one label, or a list of them, as a list of text."""
    return [str(name) for name in np.atleast_1d(np.array(labels, dtype=object))]

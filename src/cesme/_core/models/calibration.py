"""Confidence: posteriors cooled until they agree with rules that never saw the cell."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from ..numeric.softmax import softmax
from ..runtime.parallel import thread_map
from .projection import Projected

#: A mask of the cells that are held out.
Fold = np.ndarray
# Each refitted rule sees three quarters of the cells, so it is nearly as good as the whole one.
N_FOLDS = 4
# Past this many held-out cells, which fix their mean probability to within 0.01, only two folds are refitted.
ENOUGH_CELLS = 1000
MIN_FOLDS = 2
# EM steps on the held-out scores, which settle within a few.
OVERLAP_STEPS = 5
# Flattens any posterior that float64 can hold.
MAX_TEMPERATURE = 1e16


def _confidence(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Return the probability of each cell's best cluster at a temperature."""
    return softmax(logits / temperature)[0].max(axis=1)


def fit_temperature(logits: np.ndarray, fold_logits: Callable[[Fold], np.ndarray]) -> float:
    """Return the temperature at which mean confidence equals the cross-fitted probability of the labels."""
    n_cells, labels = len(logits), logits.argmax(axis=1)
    place = np.empty(n_cells, dtype=int)
    place[np.argsort(labels, kind="stable")] = np.arange(n_cells)
    folds = [place % N_FOLDS == fold for fold in range(min(N_FOLDS, n_cells))]
    folds = folds[: max(MIN_FOLDS, math.ceil(N_FOLDS * ENOUGH_CELLS / n_cells))]
    cells = np.concatenate([np.flatnonzero(fold) for fold in folds])
    held_out = np.concatenate(
        [part - part.mean(axis=1, keepdims=True) for part in thread_map(fold_logits, folds)]
    )
    logits, labels, n_cells = logits[cells], labels[cells], len(cells)
    # The rules learned from assigned labels, which overlap less than true clusters do. A mixture fitted
    # afresh to the held-out scores sees the real overlap.
    posterior, points = softmax(held_out)[0], held_out - held_out.mean(axis=0)
    for _ in range(OVERLAP_STEPS if points.any() else 0):
        projected = Projected.fit(points, posterior)
        posterior = softmax(projected.logits(points))[0]
    agreement = posterior[np.arange(n_cells), labels].sum()

    def surplus(log_temperature: float) -> float:
        # One imagined disagreement: a finite sample cannot show certainty.
        return _confidence(logits, np.exp(log_temperature)).mean() - agreement / (n_cells + 1)

    highest = np.log(MAX_TEMPERATURE)
    if surplus(0) <= 0:
        return 1.0
    if surplus(highest) >= 0:
        return MAX_TEMPERATURE
    return float(np.exp(optimize.brentq(surplus, 0, highest, xtol=1e-3)))

"""From log odds to probabilities."""

import numpy as np

from ..runtime.parallel import kernel

# A floor on the odds keeps products with the posterior clear of denormal numbers, which are slow.
LOWEST_GAP = -60
LEAST_ODDS = np.exp(LOWEST_GAP)


@kernel
def _softmax(logits: np.ndarray, posterior: np.ndarray, log_totals: np.ndarray) -> None:
    for cell in range(len(logits)):
        highest, total = -np.inf, 0.0
        for logit in logits[cell]:
            highest = max(highest, logit)
        for cluster in range(logits.shape[1]):
            gap = logits[cell, cluster] - highest
            posterior[cell, cluster] = 1.0 if gap == 0 else np.exp(gap) if gap > LOWEST_GAP else LEAST_ODDS
            total += posterior[cell, cluster]
        for cluster in range(logits.shape[1]):
            posterior[cell, cluster] /= total
        log_totals[cell] = np.log(total) + highest


def softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior and the log of each row's sum of exponentials."""
    posterior, log_totals = np.empty(logits.shape), np.empty(len(logits))
    _softmax(np.ascontiguousarray(logits, np.float64), posterior, log_totals)
    return posterior, log_totals

"""The strength of the penalty: the group form's one value, and the printed lasso's candidates."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from .descent import Penalty
from .discriminant import CenteredLatent, Mixture
from .step import Step, targets

# Section 4.1: the decay nu, and the multipliers of sqrt(log(np)/n).
PENALTY_DECAY = 0.8
PENALTY_GRID = 2.0 ** np.arange(4, -5, -1)
# The strongest lasso tried, as a share of the one that would leave a discriminant no gene.
STRONGEST_LASSO = 0.95
# The ratio of neighbouring strengths on a lasso's path, and so how closely its end is found.
PATH_STEP = 0.85
# At most this many genes pass the noise penalty on their own, which bounds the working set.
MAX_MARGINAL_GENES = 2000
# The share of pure-noise genes that pass the group penalty on their own.
NOISE_GENES = 0.05
# A path ends at this many genes a cell. Without the ridge it would end at one.
GENES_PER_CELL = 2


def group_penalty(mixture: Mixture, n_cells: int, ridge: float) -> Penalty:
    """Return the group penalty that few noise genes pass, and the best gene does."""
    # A gene's squared norm is its between-cluster variance: chi-squared over n if the gene is noise.
    norms = np.sort(np.linalg.norm(targets(mixture, grouped=True), axis=1))
    noise = np.sqrt(stats.chi2.isf(NOISE_GENES, len(mixture.weights) - 1) / n_cells)
    crowded = norms[-MAX_MARGINAL_GENES] if len(norms) > MAX_MARGINAL_GENES else 0
    return Penalty(min(max(noise * min(1, ridge) ** 0.5, crowded), norms[-1] / 2), ridge, grouped=True)


def lasso_path(
    data: CenteredLatent, mixture: Mixture, last: Step | None, rate: float, ridge: float
) -> Iterator[tuple[Penalty, np.ndarray]]:
    """Yield the penalties of section 2.3, strongest first, each with its discriminants.

    The covariance has a rank below the number of cells, so a lasso that wants more genes than that has no
    minimum but for the ridge, and grows without bound. Such a discriminant stays at the end of its path while
    the others go on. Were all to stop, the clusters nearest the first would be too faint to win a cell.
    """
    wanted = targets(mixture, grouped=False)
    own = STRONGEST_LASSO * np.abs(wanted).max(axis=0)
    found, ended = np.zeros(wanted.shape), np.zeros(len(own), dtype=bool)
    grid = PENALTY_DECAY * (rate if last is None else last.penalty.least) + PENALTY_GRID * rate
    grid = grid.clip(max=own.min())
    if last is not None:
        # The stronger penalties lost to the last one, so the path is taken up where that stood.
        own, found = np.minimum(own, last.penalty.strength), last.rule.discriminants
        grid = grid[grid <= max(last.penalty.least, grid[-1])]
    for strength in np.unique(grid)[::-1]:
        while True:
            trial = np.where(ended, own, np.maximum(PATH_STEP * own, strength))
            limit = np.where(ended, np.inf, GENES_PER_CELL * data.n_cells)
            new = data.solve(mixture, wanted, Penalty(trial, ridge, grouped=False), found, limit)
            if (too_many := np.count_nonzero(new, axis=0) > limit).any():
                ended |= too_many
                continue
            own, found = trial, new
            if (ended | (own <= strength)).all():
                break
        yield Penalty(own, ridge, grouped=False), found
        if ended.all():
            return

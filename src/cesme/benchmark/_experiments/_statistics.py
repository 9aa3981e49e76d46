"""Intervals over replicates, and the statistical tests of the MDGMM paper (section 2.8)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

#: The paper's significance level.
ALPHA = 0.05
#: The tests are asymptotic, so smaller p-values carry no more information.
SMALLEST_P = 1e-10


def _varies(samples: Sequence[np.ndarray]) -> bool:
    return bool(np.ptp(np.concatenate(samples)) > 0)


def format_p(p_value: float) -> str:
    """Write a p-value with two significant digits."""
    return f"{p_value:.2g}" if p_value >= SMALLEST_P else f"below {SMALLEST_P:g}"


def interval(values: pd.Series, digits: int = 3) -> str:
    """Write the mean of independent replicates and, for several, the half-width of its 95% t interval."""
    mean = f"{values.mean():z.{digits}f}"
    if (count := values.count()) < 2:
        return mean
    return f"{mean} ± {stats.t.isf(ALPHA / 2, count - 1) * values.sem():.{digits}f}"


def frequency(hits: pd.Series) -> str:
    """Write how many replicates are hits, with Wilson's 95% interval for their share."""
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(1 - ALPHA, "wilson")
    return f"{hits.sum():g} of {len(hits)} ({low:.2f} to {high:.2f})"


def compare_methods(
    rows: pd.DataFrame, value: str, *, higher_is_better: bool = True
) -> tuple[float, list[str]]:
    """Return Kruskal-Wallis's p-value over the methods and, if it is significant, Conover's findings.

    Each finding names a method and those that it beats, with Holm's correction over all pairs.
    """
    from scikit_posthocs import posthoc_conover

    samples = [sample.to_numpy() for _, sample in rows.groupby("method")[value]]
    p_value = stats.kruskal(*samples).pvalue if _varies(samples) else 1.0
    if p_value >= ALPHA:
        return p_value, []
    with np.errstate(divide="ignore", invalid="ignore"):  # methods that never vary have no residual variance
        pairs = posthoc_conover(rows, value, "method", p_adjust="holm")
    ranks = rows[value].rank(ascending=higher_is_better).groupby(rows["method"], sort=False).mean()
    beaten: dict[str, list[str]] = {}
    for better, worse in combinations(ranks.sort_values(ascending=False, kind="stable").index, 2):
        if pairs.loc[better, worse] < ALPHA:
            beaten.setdefault(better, []).append(worse)
    return p_value, [f"{better} beats {', '.join(worse)}" for better, worse in beaten.items()]


def spearman(x: pd.Series, y: pd.Series) -> tuple[float, ...]:
    """Return Spearman's coefficient and its 95% interval by Fisher's z; they are undefined for a constant."""
    if min(x.nunique(), y.nunique()) < 2:
        return (np.nan,) * 3
    found = stats.pearsonr(x.rank(), y.rank())
    return found.statistic, *found.confidence_interval(1 - ALPHA)


def improving_trend(samples: Sequence[np.ndarray], *, higher_is_better: bool = True) -> float:
    """Return the one-sided Jonckheere-Terpstra p-value for scores that improve from sample to sample."""
    from statsmodels.stats.nonparametric import jonckheere_terpstra

    alternative = "larger" if higher_is_better else "smaller"
    return jonckheere_terpstra(samples, alternative=alternative).pvalue if _varies(samples) else 1.0

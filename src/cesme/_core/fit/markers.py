"""Ranking genes by how specific they are to a group of cells."""

from dataclasses import dataclass

import numpy as np

from ..data.sketch import MAX_TIED
from ..tree.merging import average_linkage
from ..tree.nodes import Nodes
from .profile import Profile


def specificity(profile: Profile, rivals: np.ndarray) -> np.ndarray:
    """Score each gene in each group against its `rivals` (groups by groups, 0 or 1), from -1 to 1.

    The score is the group's share of the gene's squared means, beyond an even share, times how steadily its
    cells have the gene. Rivals count alike, whatever their size. A gene that is high everywhere scores 0.
    """
    means, variances = profile.means, profile.variances
    if not np.median(profile.sizes @ profile.fractions) < (1 - MAX_TIED) * profile.sizes.sum():
        means = means - means.min(axis=0)  # zero is no natural floor for such values
    counts, squares = rivals.sum(axis=1, keepdims=True), means**2
    shares = rivals / np.maximum(counts, 1)
    # Less a standard error, so that one cell of a small group makes no marker.
    own = np.maximum(means - np.sqrt(variances / profile.sizes[:, None]), 0) ** 2
    others = shares @ squares
    excess = (own - others) / (own + counts * others + 1e-300)
    steady = np.where(
        excess > 0, own / (squares + variances + 1e-300), others / (others + shares @ variances + 1e-300)
    )
    return excess * np.sqrt(steady)


def related(profile: Profile) -> Nodes:
    """Join groups by how alike they depart from the average group, in units of each gene's deviation."""
    departures = profile.means - profile.means.mean(axis=0)
    departures /= np.sqrt((profile.variances + departures**2).mean(axis=0) + 1e-300)
    departures /= np.linalg.norm(departures, axis=1, keepdims=True) + 1e-300
    return average_linkage(-departures @ departures.T, np.ones(len(departures)))[0]


def top_markers(scores: np.ndarray, count: int) -> list[np.ndarray]:
    """Return each row's best genes, of those that score above 0."""
    best = np.argpartition(-scores, min(count, scores.shape[1]) - 1, axis=1)[:, :count]
    ranked = (own[np.lexsort([own, -row[own]])] for row, own in zip(scores, best, strict=True))
    return [own[row[own] > 0] for row, own in zip(scores, ranked, strict=True)]


@dataclass(frozen=True)
class Contrasts:
    """Each group against the cells of its rivals, groups by genes."""

    score: np.ndarray
    #: Cohen's d.
    effect_size: np.ndarray
    mean_in: np.ndarray
    fraction_in: np.ndarray
    fraction_out: np.ndarray

    @classmethod
    def of(cls, profile: Profile, rivals: np.ndarray) -> Contrasts:
        """Compare each group with those marked in its row of `rivals`."""
        others = profile.pooled(rivals)
        gaps = profile.means - others.means
        # The small share of the squared gap keeps a gene that is constant on both sides finite.
        effects = gaps / np.sqrt((profile.variances + others.variances) / 2 + 1e-4 * gaps**2 + 1e-300)
        return cls(
            specificity(profile, rivals),
            effects,
            profile.means,
            profile.fractions,
            np.minimum(others.fractions, 1),
        )

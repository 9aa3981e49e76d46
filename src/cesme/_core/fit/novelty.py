"""Which groups of new cells are of a type that the reference lacks.

Donors, protocols and treatments move cells as far as the types lie apart, so distance alone says little. But
they move all types, and leave them their markers. A group is novel if it fits its type far worse than the
query's types usually do, has lost that type's markers, and has gained genes that the other types have not.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .profile import Profile

# A smaller group is too noisy to judge. With the second number a type has its full say in what is usual.
MIN_CELLS = 8
ENOUGH_CELLS = 50
# Standard errors of a mean that are put down to chance, and the share of its noise taken off a length.
CHANCE = 3
NOISE_SHARE = 0.8
# Added to every misfit, so that two good fits count as alike.
LEAST_MISFIT = 0.05
# A type is known by this many markers, which it has more of than this share of the others.
N_MARKERS = 20
RIVALS = 0.9
# The genes that a group has gained most. As in the tree, a fold change is over a background of a few cells.
N_GAINS = 10
BACKGROUND = 0.03
BACKGROUND_CELLS = 2
# A response, as to interferon, can be this many times as strong in one type as in this share of the others.
RESPONSE = 2
RESPONDERS = 0.6
LEAST_GAIN = 0.1
#: Of the columns of `Comparison.evidence`, from benchmarks/transfer.py.
WEIGHTS = np.array([2.4, 1.0, 2.9, 1.0, -1.1, -5.4])
THRESHOLD = 2.35
# A group that has lost this share of every type's markers is novel, even if all others have too.
FOREIGN = 0.75
# Without dropouts: the largest departures of a novel group, in deviations, each and as a distance.
NOVEL_DEVIATIONS = 1.0
NOVEL_DISTANCE = 4.0
FEATURES_PER_MARKER = 20


def _mean_of_largest(table: np.ndarray, count: int) -> np.ndarray:
    count = min(count, table.shape[1])
    return np.partition(table, -count, axis=1)[:, -count:].mean(axis=1)


@dataclass(frozen=True)
class Comparison:
    """Groups of query cells beside the reference's types, in the genes that tell those apart."""

    types: Profile
    groups: Profile
    #: Groups by types: the share of each group's cells that has each label.
    shares: np.ndarray
    #: Each group's mean confidence.
    confidence: np.ndarray
    #: In some other genes, the groups' profile and the means that their labels lead one to expect.
    others: Profile
    other_means: np.ndarray

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.shares.argmax(axis=1)

    @cached_property
    def _members(self) -> np.ndarray:
        """For each type that some group has, the mask of those groups."""
        return np.unique(self._labels)[:, None] == self._labels

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.shares @ self.types.means

    @cached_property
    def _usual_variance(self) -> float:
        return float(self.types.variances.mean()) + 1e-30

    @cached_property
    def _shift(self) -> np.ndarray:
        """What the median type departs by; nothing if the types are too few to outvote a new one."""
        cells = self._members * self.groups.sizes
        by_type = cells @ (self.groups.means - self._expected) / cells.sum(axis=1, keepdims=True)
        return np.median(by_type, axis=0) * (len(by_type) > 2)

    @cached_property
    def _gene_weights(self) -> np.ndarray:
        return 1 / (self.types.variances.mean(axis=0) + self.types.means.var(axis=0) + self._usual_variance)

    def _conformity(self) -> np.ndarray:
        """Return the cosine between each group's departure and the one that the types share."""
        own, weights = self.groups.means - self._expected, self._gene_weights
        return (
            (own * self._shift) @ weights / np.sqrt((self._shift**2 @ weights) * (own**2 @ weights) + 1e-30)
        )

    @cached_property
    def _misfits(self) -> np.ndarray:
        """One less the cosine between a group and its expectation, seen from the mean type."""
        center, weights = self.types.means.mean(axis=0), self._gene_weights
        own, expected = self.groups.means - self._shift - center, self._expected - center
        squares = (own**2 - NOISE_SHARE * self.groups.errors**2) @ weights
        lengths = np.sqrt(np.maximum(squares, 1e-3) * (expected**2 @ weights) + 1e-30)
        return 1 - np.minimum((own * expected) @ weights / lengths, 1)

    @cached_property
    def _best(self) -> np.ndarray:
        """For each row of `_members`, the group that stands for that type in the query."""
        fits = (1 - self._misfits) * self.shares.max(axis=1) ** 0.25
        return np.where(self._members, fits, -np.inf).argmax(axis=1)

    @cached_property
    def _ranked(self) -> np.ndarray:
        return np.sort(self.types.means, axis=0)

    def _rivals(self, label: int, share: float) -> np.ndarray:
        """Return a quantile of each gene's means in the other types."""
        place, ranked = share * (len(self._ranked) - 2), self._ranked
        low, high = (
            np.where(ranked[rank] < self.types.means[label], ranked[rank], ranked[rank + 1])
            for rank in (math.floor(place), math.ceil(place))
        )
        return low + place % 1 * (high - low)

    def _kept(self, label: int, levels: np.ndarray, rivals: float, means: np.ndarray) -> np.ndarray:
        """Return the share of a type's markers, among genes that reach `levels`, that some `means` have."""
        types, base = self.types, self._rivals(label, rivals)
        levels = np.minimum(levels, types.means[label] - CHANCE * types.errors[label])
        gaps = np.maximum(levels - base, 0)
        scores = gaps**2 / np.maximum(levels, 1e-6) / np.sqrt(types.variances[label] + self._usual_variance)
        markers = np.argsort(-scores, kind="stable")[:N_MARKERS]
        if not len(markers := markers[scores[markers] > 0]):
            return np.full(len(means), np.nan)
        return np.clip((means[:, markers] - base[markers]) / gaps[markers], 0, 1).mean(axis=1)

    def _losses(self) -> np.ndarray:
        """Return the share that each group lacks of the markers that its type has in both studies."""
        groups, kept = self.groups, np.ones(len(self.shares))
        for members, best in zip(self._members, self._best, strict=True):
            levels = groups.means[best] - CHANCE * groups.errors[best]
            kept[members] = self._kept(self._labels[best], levels, RIVALS, groups.means[members])
        return 1 - np.nan_to_num(kept, nan=1)

    def _gains(self) -> np.ndarray:
        """Return each group's largest log fold changes, beyond what other types have gained."""
        means, errors = (
            np.c_[getattr(self.groups, name), getattr(self.others, name)] for name in ("means", "errors")
        )
        expected = np.c_[self._expected, self.other_means]
        gained = np.array(
            [np.maximum(means[members] - expected[members], 0).max(axis=0) for members in self._members]
        )
        for place, members in enumerate(self._members if len(gained) > 1 else ()):
            expected[members] += RESPONSE * np.quantile(np.delete(gained, place, axis=0), RESPONDERS, axis=0)
        level = self.types.means.sum() / self.types.fractions.sum()
        background = level * (BACKGROUND + BACKGROUND_CELLS / self.groups.sizes[:, None])
        folds = (means - CHANCE * errors + background) / (expected + background)
        return np.log(np.maximum(np.partition(folds, -N_GAINS, axis=1)[:, -N_GAINS:], 1)).mean(axis=1)

    def evidence(self) -> np.ndarray:
        """Return the columns that `WEIGHTS` weigh, with a row for each group.

        They are its misfit beside the usual one and beside its type's best, its loss, its gain, its
        conformity, and the query's usual doubt.
        """
        sizes, misfits = self.groups.sizes, self._misfits + LEAST_MISFIT
        says = np.minimum(self._members @ sizes, ENOUGH_CELLS)
        usual = np.quantile(misfits[self._best], 0.5, weights=says, method="inverted_cdf")
        doubt = 1 - np.quantile(
            self.confidence, 0.5, weights=np.minimum(sizes, 2 * ENOUGH_CELLS), method="inverted_cdf"
        )
        return np.c_[
            np.log(misfits / usual),
            np.log(misfits / (misfits[self._best] @ self._members)),
            self._losses(),
            np.log(self._gains() + LEAST_GAIN),
            self._conformity(),
            np.full(len(sizes), doubt),
        ]

    def _are_foreign(self) -> np.ndarray:
        types, highest = self.types, self.groups.means + self.groups.errors
        kept = np.array([self._kept(label, means, 0.5, highest) for label, means in enumerate(types.means)])
        return (np.nan_to_num(kept) < 1 - FOREIGN).all(axis=0) & ~np.isnan(kept).all(axis=0)

    def _are_far(self) -> np.ndarray:
        """Judge features that are not on or off, by a group's largest departures."""
        deviations = np.sqrt(self.shares @ self.types.variances + self._usual_variance)
        count = int(np.clip(deviations.shape[1] // FEATURES_PER_MARKER, 1, N_MARKERS))
        largest = _mean_of_largest(
            np.abs(self.groups.means - self._expected - self._shift) / deviations, count
        )
        chance = CHANCE * np.sqrt((1 / self.groups.sizes + self.shares**2 @ (1 / self.types.sizes)) / 2)
        return largest - chance > max(NOVEL_DEVIATIONS, NOVEL_DISTANCE / np.sqrt(2 * count))

    def are_novel(self, *, have_dropouts: bool) -> np.ndarray:
        """Return each group's flag."""
        if have_dropouts and len(self.types.sizes) > 2 and np.isfinite(self.types.fractions).all():
            novel = (self.evidence() @ WEIGHTS > THRESHOLD) | self._are_foreign()
        else:
            novel = self._are_far()
        return novel & (self.groups.sizes >= MIN_CELLS)

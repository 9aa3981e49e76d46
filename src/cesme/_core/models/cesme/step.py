"""CESME's state after an E-step: its rule, its criterion, and its distance from another state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...numeric.partitions import fills_every_cluster
from ...numeric.softmax import softmax
from ..calibration import Fold
from ..projection import Projected
from .descent import Penalty, minimize
from .discriminant import CenteredLatent, Mixture
from .marginals import Learned, RankedGenes

#: Makes one transform for any genes of the sketch, given their deviations.
Learner = Callable[[RankedGenes, np.ndarray], Learned]


@dataclass(frozen=True)
class Rule:
    """A linear rule on centred latent values: logits = values @ discriminants @ slopes + intercepts."""

    discriminants: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    def logits(self, points: np.ndarray) -> np.ndarray:
        """Apply the rule to values that are already projected on the discriminants."""
        return points @ self.slopes + self.intercepts

    def posterior(self, points: np.ndarray) -> np.ndarray:
        """Return equation 4."""
        return softmax(self.logits(points))[0]


def targets(mixture: Mixture, grouped: bool) -> np.ndarray:
    """Return the mean differences that the discriminants are fitted to, genes by columns.

    The paper compares each cluster with the first. The group form compares each with the overall mean, so
    that no cluster is special.
    """
    if grouped:
        return (mixture.means - mixture.weights @ mixture.means).T * np.sqrt(mixture.weights)
    return (mixture.means[0] - mixture.means[1:]).T


def make_rule(
    discriminants: np.ndarray, mixture: Mixture, points: np.ndarray, posterior: np.ndarray, grouped: bool
) -> Rule:
    """Return equation 1 or, for the group penalty, LDA on the projected points, to undo the shrinkage."""
    if grouped:
        projected = Projected.fit(points, posterior)
        return Rule(discriminants, projected.slopes, projected.intercepts)
    slopes = -np.eye(len(mixture.weights))[1:]
    middles = (mixture.means + mixture.means[0]) / 2 @ discriminants
    return Rule(discriminants, slopes, np.log(mixture.weights) - (middles * slopes.T).sum(axis=1))


@dataclass(frozen=True)
class Transformed:
    """The latent values under one transform, which stay fixed during an inner loop."""

    data: CenteredLatent
    learn: Learner
    deviations: np.ndarray


@dataclass(frozen=True)
class Step:
    """The state after an E-step."""

    transformed: Transformed
    #: The posterior that the M-step used, and its result.
    memberships: np.ndarray
    mixture: Mixture
    penalty: Penalty
    rule: Rule
    posterior: np.ndarray

    @property
    def data(self) -> CenteredLatent:
        """The latent values."""
        return self.transformed.data

    @property
    def fills_clusters(self) -> bool:
        """Whether every cluster has a cell."""
        return fills_every_cluster(self.labels, len(self.mixture.weights))

    @property
    def labels(self) -> np.ndarray:
        """The rule's assignment."""
        return self.posterior.argmax(axis=1)

    @property
    def variances(self) -> np.ndarray:
        """The diagonal of the covariance."""
        return np.maximum(self.data.latent.variance - self.mixture.weights @ self.mixture.means**2, 1e-12)

    @cached_property
    def criterion(self) -> float:
        """Return Cr of section 2.3 less constant terms, with the covariance's diagonal in its likelihood."""
        weights, total = self.mixture.weights, self.data.latent.variance
        unexplained = np.log(self.variances[total > 0] / total[total > 0]).sum()
        parameters = (len(weights) - 1) * (len(total) + 1) + np.count_nonzero(self.rule.discriminants)
        likelihood = self.data.n_cells * (weights @ np.log(weights) - unexplained / 2)
        return 2 * likelihood - parameters * np.log(len(total))

    @cached_property
    def rule_criterion(self) -> float:
        """Return the terms of Cr that depend on the penalty.

        A cell's likelihood is its density in the first cluster times the denominator of equation 4. Only
        the second holds the discriminants, and it falls as they shrink.
        """
        found = self.rule.discriminants
        totals = softmax(self.rule.logits(self.data.project(found)))[1]
        return 2 * totals.sum() - np.count_nonzero(found) * np.log(len(found))

    def fold_logits(self, fold: Fold) -> np.ndarray:
        """Refit the rule on the working set without some cells, and return their logits."""
        data, kept, grouped = self.data, self.memberships * ~fold[:, None], self.penalty.grouped
        mixture, genes, found = data.maximize(kept), data.genes, np.zeros_like(self.rule.discriminants)
        mixture = replace(mixture, weights=mixture.weights / mixture.weights.sum())
        wanted, start = targets(mixture, grouped)[genes], self.rule.discriminants[genes]
        found[genes] = minimize(data.within(mixture, genes, ~fold), wanted, start, self.penalty)
        points = data.project(found)
        return make_rule(found, mixture, points[~fold], kept[~fold], grouped).logits(points[fold])


def discrepancy(new: Step, old: Step) -> float:
    """Return RD of equation 5, with the covariance's diagonal standing in for the whole."""

    def relative(first: np.ndarray, second: np.ndarray) -> float:
        return np.sum(np.linalg.norm(first - second, axis=-1) / (np.linalg.norm(second, axis=-1) + 1e-6))

    return (
        relative(new.mixture.means, old.mixture.means)
        + relative(new.variances, old.variances)
        + relative(new.mixture.weights[:, None], old.mixture.weights[:, None])
    )

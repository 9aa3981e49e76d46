"""Algorithm 1 of the CESME paper: alternate between the transforms and EM."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, stats

from ...data.columns import within_deviations
from ...numeric.partitions import one_hot
from ...runtime.progress import progress
from ..engine import Convergence, Run, Stop, has_settled
from .descent import Penalty
from .discriminant import CenteredLatent, Mixture
from .marginals import Latent, Learned, RankedGenes
from .step import Learner, Step, Transformed, discrepancy, make_rule, targets

# Section 4.1: the decay nu, and the multipliers of sqrt(log(np)/n).
PENALTY_DECAY = 0.8
PENALTY_GRID = 2.0 ** np.arange(4, -5, -1)
MAX_INNER_STEPS = 10
# The strongest lasso tried, as a share of the one that would leave a discriminant no gene.
STRONGEST_LASSO = 0.95
# At most this many genes pass the noise penalty on their own, which bounds the working set.
MAX_MARGINAL_GENES = 2000
# How dense a lasso may grow, on its ridge term, in the search for a rule that keeps every cluster.
LASSO_GENES_PER_CELL = 2
# The share of pure-noise genes that pass the group penalty on their own.
NOISE_GENES = 0.05


@dataclass(frozen=True)
class Settings:
    """The values that make a preset of CESME."""

    marginals: str
    schedule: str
    #: Whether ties get their middle rank, and CDFs are barely truncated, in place of the printed rules.
    mid_ranks: bool
    #: The constant C of the standardisation's epsilon.
    epsilon: float
    #: "group" at the noise level, with LDA in the projection; or "lasso" on the schedule, with equation 1.
    penalty: str
    #: None for min(1, p/n), which fades as the covariance becomes well determined.
    ridge: float | None
    #: The threshold of equation 5.
    tolerance: float
    #: The fit also ends once no more than this share of the cells changes cluster; None for never.
    settled: float | None
    max_iter: int


class Alternation:
    """Fits of one set of genes, which share its sorting."""

    def __init__(
        self, matrix: sparse.csc_array, variance: np.ndarray, batches: np.ndarray, settings: Settings
    ) -> None:
        self.matrix, self.variance, self.batches, self.settings = matrix, variance, batches, settings
        self.n_cells, self.n_genes = matrix.shape
        self.rate = np.sqrt(np.log(self.n_cells * self.n_genes) / self.n_cells)
        self.grouped = settings.penalty == "group"
        self.ridge = min(1, self.n_genes / self.n_cells) if settings.ridge is None else settings.ridge
        self.max_genes = np.inf if self.grouped else LASSO_GENES_PER_CELL * self.n_cells

    @cached_property
    def ranked(self) -> RankedGenes:
        """The genes, placed on their knots."""
        return RankedGenes(self.matrix)

    def learner(self, posterior: np.ndarray) -> Learner:
        """Return the function that makes the standardised transform of equation 3 for these clusters."""
        settings, n_cells = self.settings, self.n_cells
        truncation = (
            None if settings.mid_ranks else 1 / (4 * n_cells**0.25 * np.sqrt(np.pi * np.log(n_cells)))
        )

        def learn(ranked: RankedGenes, deviations: np.ndarray) -> Learned:
            if settings.marginals == "identity":
                return ranked.standardized(ranked.knots.values.copy(), np.ones(ranked.n_genes), 0.0)
            labels, weights = posterior.argmax(axis=1), posterior.mean(axis=0)
            raw = ranked.conditional(labels, weights, mid_ranks=settings.mid_ranks, truncation=truncation)
            return ranked.standardized(raw, deviations, settings.epsilon * self.rate)

        return learn

    def _strengths(self, wanted: np.ndarray, previous: float) -> np.ndarray:
        """Return the penalties to compare, strongest first; each leaves every discriminant some gene."""
        if not self.grouped:
            ceiling = STRONGEST_LASSO * np.abs(wanted).max(axis=0).min()
            strengths = PENALTY_DECAY * previous + PENALTY_GRID * self.rate
            return strengths[strengths < ceiling] if strengths[-1] < ceiling else np.array([ceiling])
        # A gene's squared norm is its between-cluster variance: chi-squared over n if the gene is noise.
        norms = np.sort(np.linalg.norm(wanted, axis=1))
        noise = np.sqrt(stats.chi2.isf(NOISE_GENES, wanted.shape[1] - 1) / self.n_cells)
        crowded = norms[-MAX_MARGINAL_GENES] if len(norms) > MAX_MARGINAL_GENES else 0
        return np.array([min(max(noise * min(1, self.ridge) ** 0.5, crowded), norms[-1] / 2)])

    def _expect(
        self,
        transformed: Transformed,
        memberships: np.ndarray,
        mixture: Mixture,
        strength: float,
        start: np.ndarray,
        max_genes: float,
    ) -> Step | None:
        """Solve for the discriminants and run the E-step; return None if one needs more than `max_genes`."""
        penalty = Penalty(strength, self.ridge, self.grouped)
        discriminants = transformed.data.solve(
            mixture, targets(mixture, self.grouped), penalty, start, max_genes
        )
        if discriminants is None:
            return None
        points = transformed.data.project(discriminants)
        rule = make_rule(discriminants, mixture, points, memberships, self.grouped)
        return Step(transformed, memberships, mixture, penalty, rule, rule.posterior(points))

    def _choose_penalty(self, transformed: Transformed, memberships: np.ndarray, last: Step | None) -> Step:
        """Run an EM step at ever weaker penalties, until it keeps every cluster and the criterion falls."""
        mixture = transformed.data.maximize(memberships)
        wanted = targets(mixture, self.grouped)
        start = np.zeros(wanted.shape) if last is None else last.rule.discriminants
        strength, *weaker = self._strengths(wanted, self.rate if last is None else last.penalty.strength)
        while (
            step := self._expect(transformed, memberships, mixture, strength, start, self.max_genes)
        ) is None:
            strength, start = strength / PENALTY_DECAY, np.zeros(wanted.shape)
        for strength in weaker:
            # With more genes than cells the covariance is singular, and the printed lasso has no minimum.
            limit = self.n_cells if step.fills_clusters else self.max_genes
            new = self._expect(transformed, memberships, mixture, strength, step.rule.discriminants, limit)
            if new is None or (
                step.fills_clusters and not (new.fills_clusters and new.criterion > step.criterion)
            ):
                break
            step = new
        return step

    def _inner_loop(self, step: Step) -> Step:
        """Repeat EM under one transform and one penalty."""
        for _ in range(MAX_INNER_STEPS - 1):
            mixture, strength = step.data.maximize(step.posterior), step.penalty.strength
            new = self._expect(
                step.transformed, step.posterior, mixture, strength, step.rule.discriminants, self.max_genes
            )
            if new is None or not new.fills_clusters or discrepancy(new, step) < self.settings.tolerance:
                break
            step = new
        return step

    def _outer_step(self, posterior: np.ndarray, deviations: np.ndarray, last: Step | None) -> Step:
        """Update the transform, and run EM under it."""
        return self.step_under(self.learner(posterior)(self.ranked, deviations), posterior, deviations, last)

    def step_under(
        self, latent: Latent, posterior: np.ndarray, deviations: np.ndarray, last: Step | None
    ) -> Step:
        """Run EM on given latent values, which have unit variance."""
        data = CenteredLatent(latent, self.batches, posterior.argmax(axis=1))
        step = self._choose_penalty(Transformed(data, self.learner(posterior), deviations), posterior, last)
        if last is None and not step.fills_clusters:
            # Shrinkage can silence a small cluster from the outset; LDA in the projection gives it back.
            points = data.project(step.rule.discriminants)
            rule = make_rule(step.rule.discriminants, step.mixture, points, posterior, grouped=True)
            step = replace(step, rule=rule, posterior=rule.posterior(points))
        return self._inner_loop(step) if self.settings.schedule == "nested" else step

    def first_deviations(self, labels: np.ndarray) -> np.ndarray:
        """Return the genes' deviations within clusters, unless they cancel in the standardisation."""
        return (
            within_deviations(self.matrix, self.variance, labels)
            if self.settings.epsilon
            else np.ones(self.n_genes)
        )

    def first_step(self, labels: np.ndarray) -> Step:
        """Learn the transform and the rule of a partition."""
        return self._outer_step(one_hot(labels), self.first_deviations(labels), None)

    def run(self, labels: np.ndarray) -> Run[Step]:
        """Return the last state in which no cluster was empty, and why the outer steps ended."""
        step = self.first_step(labels)
        for done in progress(range(1, self.settings.max_iter)):
            if has_settled(step.labels, labels, self.settings.settled):
                return Run(step, Convergence(done))
            new = (
                self._outer_step(step.posterior, np.sqrt(step.variances), step)
                if step.fills_clusters
                else step
            )
            if not new.fills_clusters:
                return Run(step, Convergence(done, Stop.EMPTY_CLUSTER))
            if discrepancy(new, step) < self.settings.tolerance:
                return Run(new, Convergence(done + 1))
            step, labels = new, step.labels
        return Run(step, Convergence(self.settings.max_iter, Stop.OUT_OF_ITERATIONS))

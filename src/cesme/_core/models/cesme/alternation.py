"""Algorithm 1 of the CESME paper: alternate between the transforms and EM."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import starmap

import numpy as np
from scipy import sparse

from ...data.columns import cross, within_deviations
from ...numeric.partitions import one_hot
from ...runtime.progress import progress
from ..engine import Convergence, Run, Stop, has_settled
from .descent import Penalty
from .discriminant import CenteredLatent, Mixture
from .marginals import Latent, Learned, RankedGenes
from .penalties import group_penalty, lasso_path
from .step import Learner, Step, Transformed, discrepancy, make_rule, targets

MAX_INNER_STEPS = 10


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

    def _expect(
        self,
        transformed: Transformed,
        memberships: np.ndarray,
        mixture: Mixture,
        penalty: Penalty,
        found: np.ndarray,
    ) -> Step:
        """Run the E-step with the discriminants that were `found`."""
        points = transformed.data.project(found)
        rule = make_rule(found, mixture, points, memberships, self.grouped)
        return Step(transformed, memberships, mixture, penalty, rule, rule.posterior(points))

    def _candidates(
        self, transformed: Transformed, memberships: np.ndarray, last: Step | None
    ) -> Iterable[Step]:
        """Return an EM step at each penalty that may be chosen, strongest first."""
        data = transformed.data
        mixture = data.maximize(memberships)
        expect = partial(self._expect, transformed, memberships, mixture)
        if self.grouped:
            penalty, wanted = group_penalty(mixture, self.n_cells, self.ridge), targets(mixture, grouped=True)
            start = np.zeros(wanted.shape) if last is None else last.rule.discriminants
            return [expect(penalty, data.solve(mixture, wanted, penalty, start))]
        return starmap(expect, lasso_path(data, mixture, last, self.rate, self.ridge))

    def _inner_loop(self, step: Step) -> Run[Step]:
        """Repeat EM under one transform and one penalty."""
        for done in range(1, MAX_INNER_STEPS):
            mixture = step.data.maximize(step.posterior)
            found = step.data.solve(
                mixture, targets(mixture, self.grouped), step.penalty, step.rule.discriminants
            )
            new = self._expect(step.transformed, step.posterior, mixture, step.penalty, found)
            if not new.fills_clusters:
                return Run(step, Convergence(done, Stop.EMPTY_CLUSTER))
            if discrepancy(new, step) < self.settings.tolerance:
                return Run(step, Convergence(done))
            step = new
        return Run(step, Convergence(MAX_INNER_STEPS, Stop.OUT_OF_ITERATIONS))

    def _best(self, steps: Iterable[Step]) -> Step:
        """Run EM at ever weaker penalties, until it converges with every cluster and the criterion falls.

        Under too strong a penalty each step softens the posterior, which shrinks the next rule, until a
        cluster empties. Once a rule gives back the labels that it was fitted to, so would all weaker ones.
        """
        best = chosen = fallback = None
        for step in steps:
            if chosen is not None and step.rule_criterion < chosen.rule_criterion:
                break
            if not step.fills_clusters:
                fallback = fallback or step
                continue
            run = self._inner_loop(step) if self.settings.schedule == "nested" else Run(step, Convergence())
            fallback = run.step
            if run.convergence.converged:
                best, chosen = run.step, step
                if (best.labels == step.memberships.argmax(axis=1)).all():
                    break
        assert fallback is not None
        return best or fallback

    def _outer_step(self, posterior: np.ndarray, deviations: np.ndarray, last: Step | None) -> Step:
        """Update the transform, and run EM under it."""
        return self.step_under(self.learner(posterior)(self.ranked, deviations), posterior, deviations, last)

    def step_under(
        self, latent: Latent, posterior: np.ndarray, deviations: np.ndarray, last: Step | None
    ) -> Step:
        """Run EM on given latent values, which have unit variance."""
        data = CenteredLatent(latent, self.batches, posterior.argmax(axis=1))
        steps = self._candidates(Transformed(data, self.learner(posterior), deviations), posterior, last)
        step = self._best(steps)
        if last is None and not step.fills_clusters:
            # Shrinkage can silence a small cluster from the outset; LDA in the projection gives it back.
            points = data.project(step.rule.discriminants)
            rule = make_rule(step.rule.discriminants, step.mixture, points, posterior, grouped=True)
            step = replace(step, rule=rule, posterior=rule.posterior(points))
        return step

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

    def _central_first(self, labels: np.ndarray) -> np.ndarray:
        """Return the same clusters, numbered outward from the average cell.

        The lasso sets each against the first, whose own markers would otherwise fill every discriminant.
        """
        members = one_hot(labels)
        means = cross(self.matrix, members / members.sum(axis=0))
        means -= means @ members.mean(axis=0)[:, None]
        return np.argsort(np.argsort(1 / (self.variance + 1e-300) @ means**2, kind="stable"))[labels]

    def run(self, labels: np.ndarray) -> Run[Step]:
        """Return the last state in which no cluster was empty, and why the outer steps ended."""
        labels = labels if self.grouped else self._central_first(labels)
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

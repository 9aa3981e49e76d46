"""From a starting partition to a model of the diagonal mixture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data.batches import batch_shifts
from ...data.blocks import Block, take_columns
from ...data.columns import within_deviations
from ...data.moments import Moments
from ...data.rows import Rows
from ...data.sketch import Labelled, Sketch
from ...numeric.components import principal_axes
from ...numeric.partitions import one_hot
from ...numeric.softmax import softmax
from ..calibration import Fold, fit_temperature
from ..engine import Convergence, Run
from ..transform import Scaling
from .em import DiagonalEM, Settings, Step, shifted
from .model import DiagonalModel

# Above this share of non-zeros the dense kernels are faster than the sparse ones.
DENSE_FROM = 0.25
# In a gene with more ties than this, a cluster's variance reflects its dropouts and depth.
FIXED_FROM_TIES = 0.02
# Sums of squares about zero cancel once a mean lies this many deviations away. Such a gene is never absent
# from a sparse block, so its sums can be taken about the mean.
FAR_FROM_ZERO = 1000


@dataclass(frozen=True)
class DiagonalEngine:
    """The diagonal mixture on some genes of a sketch."""

    sketch: Sketch
    genes: np.ndarray
    settings: Settings

    @cached_property
    def _values(self) -> Block:
        values = self.sketch.columns(self.genes)
        is_dense = values.nnz > DENSE_FROM * np.prod(values.shape)
        return values.toarray(order="C") if is_dense else values.tocsr()

    def _shifts(self, labels: np.ndarray) -> np.ndarray:
        batches = self.sketch.batches
        if self.sketch.n_batches == 1:
            return np.zeros((1, len(self.genes)))
        members, batch_members = one_hot(labels), one_hot(batches, self.sketch.n_batches)
        sums = [
            (self._values.T @ table - np.outer(self.sketch.mean[self.genes], table.sum(axis=0))).T
            for table in (members, batch_members)
        ]
        shifts = batch_shifts(sums[0], sums[1], batch_members.T @ members)
        return shifts - shifts[0]

    def _em(self, labels: np.ndarray) -> DiagonalEM:
        """Set up EM, with the batch shifts that a partition implies."""
        sketch, genes, settings = self.sketch, self.genes, self.settings
        variance = sketch.variance[genes]
        fixed = settings.fix_tied & (sketch.tied[genes] > FIXED_FROM_TIES)
        origin = np.where(sketch.mean[genes] ** 2 > FAR_FROM_ZERO**2 * variance, sketch.mean[genes], 0)
        return DiagonalEM(settings, origin, variance, fixed, self._shifts(labels))

    def run(self, labels: np.ndarray) -> Run[Step]:
        """Run EM from a partition."""
        return self._run(labels, self.settings.max_iter)

    def trained(self, labels: np.ndarray, population: Labelled) -> DiagonalModel:
        """Run one M-step on the sketch, with the clusters' weights in `population`."""
        step = self._run(labels, 1).step
        return self._model(replace(step, gaussians=replace(step.gaussians, weights=population.shares)))

    def _run(self, labels: np.ndarray, max_iter: int) -> Run[Step]:
        em, rows, batches = self._em(labels), Rows.of(self._values), self.sketch.batches
        start = rows.total(em.moments, batches, one_hot(labels))
        run = em.run(rows, batches, start, max_iter)
        if not run.step.fills_clusters and em.settings.select_genes:
            # Clusters that no single gene tells apart need all genes.
            em = replace(em, settings=replace(em.settings, select_genes=False))
            run = em.run(rows, batches, start, max_iter)
        return run

    def single(self) -> DiagonalModel:
        """Return the model of one cluster."""
        model = self._model(self.run(np.zeros(len(self.sketch), dtype=int)).step)
        columns = self.sketch.centered(model.genes).T
        columns /= np.sqrt(self.sketch.variance[model.genes, None]).astype(np.float32)
        return replace(model, axes=principal_axes(columns))

    def _model(self, step: Step) -> DiagonalModel:
        sketch, gaussians, em = self.sketch, step.gaussians, step.em
        values = take_columns(self._values, gaussians.genes)
        logits = gaussians.logits(shifted(values, sketch.batches, em.shifts[:, gaussians.genes]))
        deviations = within_deviations(sketch.columns(), sketch.variance, logits.argmax(axis=1))
        genes = self.genes[gaussians.genes]
        factors = np.divide(1, deviations, out=np.zeros(len(deviations)), where=deviations > 0)
        center = gaussians.weights @ gaussians.means
        means = (gaussians.means - center) * factors[genes]
        directions = np.linalg.svd(means * np.sqrt(gaussians.weights)[:, None], full_matrices=False)[2]
        axes = directions[: len(means) - 1].T
        axes = axes * np.where(means[0] @ axes > 0, -1, 1)
        centers = (center + em.shifts[:, gaussians.genes]) * factors[genes]
        temperature = self._temperature(em, logits) if len(means) > 1 else 1.0
        return DiagonalModel(Scaling(factors), genes, centers, means, axes, gaussians, temperature)

    def _temperature(self, em: DiagonalEM, logits: np.ndarray) -> float:
        posterior, batches = softmax(logits)[0], self.sketch.batches
        total = em.moments(self._values, batches, posterior)

        def fold_logits(fold: Fold) -> np.ndarray:
            held_out = shifted(self._values[fold], batches[fold], em.shifts)
            refitted = em.maximize(total - Moments.of(held_out, posterior[fold], em.origin))[0]
            return refitted.logits(take_columns(held_out, refitted.genes))

        return fit_temperature(logits, fold_logits)

    def model(self, run: Run[Step], rows: Rows, batches: np.ndarray) -> tuple[DiagonalModel, Convergence]:
        """Calibrate a run, after continuing its EM over all cells if the sketch is a sample."""
        if rows.shape[0] > len(self.sketch):
            steps, before = self.settings.full_steps, run.convergence
            full = run.step.em.run(
                rows.with_columns(self.genes), batches, run.step.moments, steps or self.settings.max_iter
            )
            if full.step.fills_clusters:
                after = full.convergence
                stop = before.stop if steps else after.stop
                return self._model(full.step), replace(after, n_iter=before.n_iter + after.n_iter, stop=stop)
        return self._model(run.step), run.convergence

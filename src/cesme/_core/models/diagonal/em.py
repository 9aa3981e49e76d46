"""EM for the diagonal Gaussian mixture (MDGMM paper, section 2.4), as passes over blocks of rows."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...data.blocks import Block, dense, take_columns
from ...data.moments import Moments
from ...data.rows import Rows
from ...numeric.partitions import fills_every_cluster
from ...numeric.softmax import softmax
from ...runtime.parallel import kernel
from ...runtime.progress import progress
from ..engine import Convergence, Run, Stop, has_settled


@dataclass(frozen=True)
class Settings:
    """The values that make a preset of the diagonal mixture."""

    #: The least standard deviation, delta of equation 18.
    floor: float
    #: Whether a gene with many ties has its overall variance in every cluster.
    fix_tied: bool
    #: Imagined cells per cluster that have the gene's overall variance.
    prior_cells: float
    #: Whether a gene must earn its per-cluster parameters, or else share one mean and variance.
    select_genes: bool
    #: Section 2.4.4: the least summed change of the parameters.
    tolerance: float
    #: The fit also ends once no more than this share of the cells changes cluster; None for never.
    settled: float | None
    max_iter: int
    #: EM steps over all cells after convergence on a sketch; None to run to convergence.
    full_steps: int | None


@kernel
def _dense_distances(block: np.ndarray, means: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Write squared distances to scaled means. Four rows share each load of the parameters."""
    last = len(block) - 1
    zero = block.dtype.type(0)
    for first in range(0, len(block), 4):
        rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a, b, c, d = block[rows[0]], block[rows[1]], block[rows[2]], block[rows[3]]
        for cluster in range(len(means)):
            mean, scale = means[cluster], scales[cluster]
            sum_a = sum_b = sum_c = sum_d = zero
            for gene in range(len(mean)):
                sum_a += (a[gene] * scale[gene] - mean[gene]) ** 2
                sum_b += (b[gene] * scale[gene] - mean[gene]) ** 2
                sum_c += (c[gene] * scale[gene] - mean[gene]) ** 2
                sum_d += (d[gene] * scale[gene] - mean[gene]) ** 2
            out[rows[0], cluster], out[rows[1], cluster] = sum_a, sum_b
            out[rows[2], cluster], out[rows[3], cluster] = sum_c, sum_d


@kernel
def _add_entries(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    logits: np.ndarray,
) -> None:
    for row in range(len(logits)):
        for cluster in range(len(slopes)):
            total, slope, curvature = 0.0, slopes[cluster], curvatures[cluster]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                gene, value = np.uint32(genes[entry]), values[entry]
                total += value * (slope[gene] - value * curvature[gene])
            logits[row, cluster] += total


@dataclass(frozen=True)
class Gaussians:
    """Weights, and means and variances (clusters by genes) of the genes in which the clusters differ."""

    weights: np.ndarray
    genes: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's constant, and the reciprocal deviations, which all blocks share."""
        return np.log(self.weights) - np.log(2 * np.pi * self.variances).sum(axis=1) / 2, self.variances**-0.5

    @cached_property
    def _sparse_terms(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(self.means / self.variances), np.ascontiguousarray(0.5 / self.variances)

    def logits(self, block: Block) -> np.ndarray:
        """Return the log of the numerator of equation 14, for a block that holds just `genes`."""
        constants, scales = self._terms
        if isinstance(block, np.ndarray):
            distances = np.empty((len(block), len(self.weights)))
            means, scales = (
                np.ascontiguousarray(part, block.dtype) for part in (self.means * scales, scales)
            )
            _dense_distances(np.ascontiguousarray(block), means, scales, distances)
            return constants - distances / 2
        # A sparse row is a row of zeros, plus a term for each value that it stores.
        slopes, curvatures = self._sparse_terms
        logits = np.tile(constants - (slopes * self.means).sum(axis=1) / 2, (block.shape[0], 1))
        _add_entries(block.data, block.indices, block.indptr, slopes, curvatures, logits)
        return logits


def shifted(block: Block, batches: np.ndarray, shifts: np.ndarray) -> Block:
    """Subtract each cell's batch shift; with one batch the block stays as it is."""
    return block if len(shifts) == 1 else dense(block) - shifts[batches]


@dataclass(frozen=True)
class _Expectation:
    """The E-step of some blocks, which add up."""

    moments: Moments
    likelihood: float
    labels: tuple[np.ndarray, ...]

    def __add__(self, other: _Expectation) -> _Expectation:
        return _Expectation(
            self.moments + other.moments, self.likelihood + other.likelihood, self.labels + other.labels
        )


@dataclass(frozen=True)
class Step:
    """The state after an E-step: the parameters that it used, and what it summed."""

    em: DiagonalEM
    gaussians: Gaussians
    moments: Moments
    #: The penalised log-likelihood of `gaussians`.
    criterion: float
    labels: np.ndarray

    @property
    def fills_clusters(self) -> bool:
        """Whether every cluster has a cell."""
        return fills_every_cluster(self.labels, len(self.gaussians.weights))


@dataclass(frozen=True)
class DiagonalEM:
    """EM on one set of genes."""

    settings: Settings
    origin: np.ndarray
    #: Each gene's overall variance, and whether every cluster has just that.
    variance: np.ndarray
    fixed: np.ndarray
    #: Batches by genes.
    shifts: np.ndarray

    def _fit(self, moments: Moments, prior_cells: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the best variances, and per gene their expected log-likelihood and log prior."""
        sizes, scatter = moments.sizes[:, None], moments.scatter
        variances = (scatter + prior_cells * self.variance) / np.maximum(sizes + prior_cells, 1e-12)
        variances = np.where(self.fixed, self.variance, np.maximum(variances, self.settings.floor**2))
        likelihood = -(sizes * np.log(2 * np.pi * variances) + scatter / variances).sum(axis=0) / 2
        ratios = self.variance / variances
        return variances, likelihood, prior_cells * (np.log(ratios) - ratios + 1).sum(axis=0) / 2

    def maximize(self, moments: Moments) -> tuple[Gaussians, float]:
        """Run the M-step (equations 15 to 18). Also return the terms of the objective that it fixes."""
        n_cells, n_clusters = moments.sizes.sum(), len(moments.sizes)
        variances, likelihood, prior = self._fit(moments, self.settings.prior_cells)
        genes, constant = np.arange(len(self.origin)), prior.sum()
        if self.settings.select_genes and n_clusters > 1:
            _, shared, shared_prior = self._fit(moments.pooled(), self.settings.prior_cells)
            # What the gene's extra parameters gain by chance, plus the cost of naming it among the genes.
            price = n_clusters - 1 + np.log(len(genes))
            gain = likelihood + prior - price - shared - shared_prior
            chosen = gain >= min(0, gain.max())
            genes, constant = genes[chosen], np.where(chosen, prior - price, shared + shared_prior).sum()
        weights = np.maximum(moments.sizes / n_cells, 1e-300)
        means = moments.means + self.origin
        return Gaussians(weights, genes, means[:, genes], variances[:, genes]), constant

    def moments(self, block: Block, batches: np.ndarray, posterior: np.ndarray) -> Moments:
        """Sum one block under a given posterior."""
        return Moments.of(shifted(block, batches, self.shifts), posterior, self.origin)

    def _expect(self, gaussians: Gaussians, block: Block, batches: np.ndarray) -> _Expectation:
        block = shifted(block, batches, self.shifts)
        logits = gaussians.logits(take_columns(block, gaussians.genes))
        posterior, likelihood = softmax(logits)
        return _Expectation(
            Moments.of(block, posterior, self.origin), likelihood.sum(), (logits.argmax(axis=1),)
        )

    def step(self, rows: Rows, batches: np.ndarray, moments: Moments) -> Step:
        """Run an M-step, then an E-step in one pass over the cells."""
        gaussians, constant = self.maximize(moments)
        total = rows.total(partial(self._expect, gaussians), batches)
        return Step(self, gaussians, total.moments, total.likelihood + constant, np.concatenate(total.labels))

    def run(self, rows: Rows, batches: np.ndarray, moments: Moments, max_iter: int) -> Run[Step]:
        """Return the last state in which no cluster was empty, and why the steps ended."""
        step = self.step(rows, batches, moments)
        objectives = [step.criterion]
        for _ in progress(range(max_iter - 1)):
            new = self.step(rows, batches, step.moments)
            if step.fills_clusters and not new.fills_clusters:
                return Run(step, Convergence(len(objectives), Stop.EMPTY_CLUSTER, tuple(objectives)))
            objectives.append(new.criterion)
            settled = has_settled(new.labels, step.labels, self.settings.settled)
            if settled or _change(new.gaussians, step.gaussians) < self.settings.tolerance:
                return Run(new, Convergence(len(objectives), Stop.CONVERGED, tuple(objectives)))
            step = new
        return Run(step, Convergence(len(objectives), Stop.OUT_OF_ITERATIONS, tuple(objectives)))


def _change(new: Gaussians, old: Gaussians) -> float:
    if not np.array_equal(new.genes, old.genes):
        return np.inf
    pairs = (new.weights, old.weights), (new.means, old.means), (new.variances**0.5, old.variances**0.5)
    return sum(np.abs(first - second).sum() for first, second in pairs)

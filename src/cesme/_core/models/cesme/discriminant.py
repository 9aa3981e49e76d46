"""The sparse discriminant of section 2.2, solved without forming the covariance of all genes."""

from dataclasses import dataclass

import numpy as np

from ...data.batches import batch_shifts
from ...data.columns import centered_columns, cross
from ...numeric.partitions import one_hot
from ...runtime.parallel import gram, kernel, product
from .marginals import Latent

# Largest violation of the optimality conditions that is accepted, as a share of the penalty.
TOLERANCE = 1e-2
MAX_SWEEPS = 200
# Genes whose residuals come from one matrix product, which is most of the work.
BLOCK_GENES = 128
# Genes that join the working set at a time. Most that violate the group penalty stay; few do under a lasso.
GROUP_GROWTH = 1000
LASSO_GROWTH = 150


@dataclass(frozen=True)
class Penalty:
    """`ridge`/2 times the squared coefficients plus `strength` times their lasso or per-gene group norm."""

    strength: float
    ridge: float
    grouped: bool

    def excess(self, gradient: np.ndarray) -> np.ndarray:
        """Return by how much each gene's gradient exceeds what the penalty can hold at zero."""
        size = np.linalg.norm(gradient, axis=1) if self.grouped else np.abs(gradient).max(axis=1)
        return size - self.strength


@kernel
def _descend(
    covariance: np.ndarray,
    residual: np.ndarray,
    coefficients: np.ndarray,
    strength: float,
    ridge: float,
    grouped: bool,
) -> float:
    """Sweep a block of genes once, and return the largest step; `residual` is the target less the fit."""
    largest, steps = 0.0, np.empty(coefficients.shape[1], np.float32)
    for gene in range(len(coefficients)):
        own, squares = covariance[gene, gene], 0.0
        for column in range(len(steps)):
            squares += (residual[gene, column] + own * coefficients[gene, column]) ** 2
        for column in range(len(steps)):
            pull = residual[gene, column] + own * coefficients[gene, column]
            size = np.sqrt(squares) if grouped else abs(pull)
            new = pull * (1 - strength / size) / (own + ridge) if size > strength else 0.0
            steps[column], coefficients[gene, column] = new - coefficients[gene, column], new
            largest = max(largest, abs(steps[column]) * (own + ridge))
        for other in range(gene + 1, len(coefficients)):
            for column in range(len(steps)):
                residual[other, column] -= steps[column] * covariance[gene, other]
    return largest


def minimize(covariance: np.ndarray, targets: np.ndarray, start: np.ndarray, penalty: Penalty) -> np.ndarray:
    """Minimise tr(½ Γ'ΣΓ − Γ'D) plus the penalty, for an explicit covariance, by coordinate descent."""
    coefficients, targets = np.array(start, np.float32, order="C"), targets.astype(np.float32, order="C")
    blocks = [slice(first, first + BLOCK_GENES) for first in range(0, len(targets), BLOCK_GENES)]
    corners = [np.ascontiguousarray(covariance[block, block]) for block in blocks]
    terms = float(penalty.strength), float(penalty.ridge), penalty.grouped
    for _ in range(MAX_SWEEPS):
        largest = 0.0
        for block, corner in zip(blocks, corners, strict=True):
            residual = targets[block] - covariance[block] @ coefficients
            largest = max(largest, _descend(corner, residual, coefficients[block], *terms))
        if largest < TOLERANCE * penalty.strength / 4:
            break
    return coefficients


@dataclass(frozen=True)
class Mixture:
    """The M-step's weights and means (clusters by genes). The covariance stays implicit."""

    weights: np.ndarray
    means: np.ndarray

    def within(self, second_moments: np.ndarray, genes: np.ndarray | slice) -> np.ndarray:
        """Return the M-step's covariance of some genes: their second moments less a rank-K term."""
        scaled = (self.means[:, genes] * np.sqrt(self.weights)[:, None]).astype(np.float32)
        return second_moments - scaled.T @ scaled


class CenteredLatent:
    """The centred latent values G, with dense columns and their Gram matrix for a working set of genes."""

    def __init__(self, latent: Latent, batches: np.ndarray, labels: np.ndarray) -> None:
        self.latent, self.batches, self.n_cells = latent, batches, len(labels)
        self.batch_members = one_hot(batches)
        #: Each batch's centre, batches by genes.
        self.centers = latent.mean[None]
        if batches.any():
            members = one_hot(labels)
            sums = [cross(latent.values, table).T for table in (members, self.batch_members)]
            shifts = batch_shifts(sums[0], sums[1], self.batch_members.T @ members)
            self.centers = latent.mean + shifts - self.batch_members.mean(axis=0) @ shifts
        self.genes = np.zeros(0, np.int64)
        self.columns = np.zeros((0, self.n_cells), np.float32)
        self.second_moments = np.zeros((0, 0), np.float32)

    def all_centers(self, n_batches: int, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return some genes' centre in each batch; the overall mean for those past the cells' own."""
        centers = self.centers[:, genes]
        return np.vstack([centers, np.tile(self.latent.mean[genes], (n_batches - len(centers), 1))])

    def cross(self, right: np.ndarray) -> np.ndarray:
        """Return G' @ right / n for all genes."""
        return (
            cross(self.latent.values, right) - self.centers.T @ (self.batch_members.T @ right)
        ) / self.n_cells

    def maximize(self, posterior: np.ndarray) -> Mixture:
        """Run the M-step of section 2.2."""
        weights = np.maximum(posterior.mean(axis=0), 1e-12)
        return Mixture(weights, self.cross(posterior).T / weights[:, None])

    def admit(self, genes: np.ndarray) -> None:
        """Add genes to the working set."""
        genes = genes[~np.isin(genes, self.genes)]
        if not len(genes):
            return
        new = centered_columns(self.latent.values, genes, self.centers[0])
        if len(self.centers) > 1:
            new -= (self.centers - self.centers[0])[:, genes].T.astype(np.float32)[:, self.batches]
        across, own = (part / np.float32(self.n_cells) for part in (product(self.columns, new.T), gram(new)))
        self.second_moments = np.block([[self.second_moments, across], [across.T, own]])
        self.columns = np.vstack([self.columns, new]) if len(self.genes) else new
        self.genes = np.r_[self.genes, genes]

    def project(self, coefficients: np.ndarray) -> np.ndarray:
        """Return G @ coefficients, for coefficients that are zero outside the working set."""
        return product(self.columns.T, coefficients[self.genes].astype(np.float32))

    def solve(
        self,
        mixture: Mixture,
        targets: np.ndarray,
        penalty: Penalty,
        start: np.ndarray,
        max_genes: float = np.inf,
    ) -> np.ndarray | None:
        """Return the penalised discriminants, genes by columns of `targets`, from a warm start.

        Return None as soon as one of them uses more than `max_genes`.
        """
        coefficients = start.copy()
        self.admit(np.flatnonzero(coefficients.any(axis=1)))
        while True:
            gradient = targets
            if len(self.genes):
                genes = self.genes
                within = mixture.within(self.second_moments, genes)
                coefficients[genes] = minimize(within, targets[genes], coefficients[genes], penalty)
                if np.count_nonzero(coefficients[genes], axis=0).max() > max_genes:
                    return None
                between = mixture.means.T @ (mixture.weights[:, None] * (mixture.means @ coefficients))
                gradient = targets - self.cross(self.project(coefficients)) + between
            excess = penalty.excess(gradient)
            excess[self.genes] = 0
            violating = np.flatnonzero(excess > TOLERANCE * penalty.strength)
            if not len(violating):
                return coefficients
            worst = np.argsort(-excess[violating], kind="stable")
            self.admit(violating[worst[: GROUP_GROWTH if penalty.grouped else LASSO_GROWTH]])

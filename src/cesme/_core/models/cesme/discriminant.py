"""The sparse discriminant of section 2.2, solved without forming the covariance of all genes."""

from dataclasses import dataclass

import numpy as np

from ...data.batches import batch_shifts
from ...data.columns import cross
from ...numeric.partitions import one_hot
from ...numeric.products import sparse_product
from .descent import TOLERANCE, Covariance, Penalty, minimize
from .marginals import Latent

# Genes that join the working set at a time. Most that violate the group penalty stay; few do under a lasso.
GROUP_GROWTH = 4000
LASSO_GROWTH = 150


@dataclass(frozen=True)
class Mixture:
    """The M-step's weights and means (clusters by genes). The covariance stays implicit."""

    weights: np.ndarray
    means: np.ndarray


class CenteredLatent:
    """The centred latent values G, which stay sparse because their centres are taken off products."""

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
        #: The working set: the genes that a discriminant has been offered.
        self.genes = np.zeros(0, np.int64)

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

    def within(self, mixture: Mixture, genes: np.ndarray, kept: np.ndarray | None = None) -> Covariance:
        """Return the M-step's covariance of some genes, over all cells or those in a mask."""
        values, members = self.latent.values[:, genes], self.batch_members
        if kept is not None:
            values.data *= kept[values.indices]
            values.eliminate_zeros()
            members = members * kept[:, None]
        sizes = members.sum(axis=0)
        means, shares = cross(values, members).T / np.maximum(sizes, 1)[:, None], sizes / sizes.sum()
        factors = np.vstack([means, means - self.centers[:, genes], mixture.means[:, genes]])
        return Covariance.of(values, sizes.sum(), factors, np.r_[-shares, shares, -mixture.weights])

    def project(self, coefficients: np.ndarray) -> np.ndarray:
        """Return G @ coefficients."""
        genes = np.flatnonzero(coefficients.any(axis=1))
        if 2 * len(genes) > len(coefficients):
            products = sparse_product(self.latent.values, coefficients)
        else:
            products = sparse_product(self.latent.values[:, genes], coefficients[genes])
        return products - (self.centers @ coefficients).astype(np.float32)[self.batches]

    def _admit(self, genes: np.ndarray) -> None:
        self.genes = np.r_[self.genes, genes[~np.isin(genes, self.genes)]]

    def solve(
        self,
        mixture: Mixture,
        targets: np.ndarray,
        penalty: Penalty,
        start: np.ndarray,
        max_genes: float | np.ndarray = np.inf,
    ) -> np.ndarray:
        """Return the penalised discriminants, genes by columns of `targets`, from a warm start.

        They are returned unfinished as soon as one of them uses more than its `max_genes`.
        """
        coefficients = start.copy()
        self._admit(np.flatnonzero(coefficients.any(axis=1)))
        while True:
            gradient = targets
            if len(self.genes):
                genes = self.genes
                within = self.within(mixture, genes)
                coefficients[genes] = minimize(within, targets[genes], coefficients[genes], penalty)
                if len(genes) == len(targets) or (np.count_nonzero(coefficients, axis=0) > max_genes).any():
                    return coefficients
                between = mixture.means.T @ (mixture.weights[:, None] * (mixture.means @ coefficients))
                gradient = targets - self.cross(self.project(coefficients)) + between
            excess = penalty.excess(gradient)
            excess[self.genes] = 0
            violating = np.flatnonzero(excess > TOLERANCE * penalty.least)
            if not len(violating):
                return coefficients
            worst = np.argsort(-excess[violating], kind="stable")
            self._admit(violating[worst[: GROUP_GROWTH if penalty.grouped else LASSO_GROWTH]])

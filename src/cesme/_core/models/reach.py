"""How far a cluster's cells lie from its centre, so that a cell of a type with no cluster is not sure."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ..data.blocks import Block
from ..data.sketch import Labelled
from ..numeric.partitions import centroids, one_hot
from .cesme.discriminant import CenteredLatent
from .cesme.marginals import Latent
from .model import Model
from .transform import Scaling, Transform

# At this many robust deviations of its log distance, a cell is as likely a stranger as a member. About one
# real cell in 200 lies further out.
STRANGE = 3.5
# No spread of log squared distances is taken to be less than that of a Gaussian in 200 dimensions.
MIN_SPREAD = 0.1
# The share of the mean variance that is added to each direction's, so that few cells give an inverse.
RIDGE = 0.01
# The share of the cells, nearest first, that the whitening is refitted to.
INLIERS = 0.9


@dataclass(frozen=True)
class Reach(Model):
    """Clusters as balls, along `axes` that were found without the labels and are whitened within them."""

    #: The median and the spread of each cluster's log squared distances, in two rows.
    rule: np.ndarray

    @classmethod
    def of(
        cls, cells: Labelled, transform: Transform | Scaling, genes: np.ndarray, axes: np.ndarray
    ) -> Reach:
        """Measure clusters, each of which has a cell, in the span of `axes`."""
        sketch, labels = cells.sketch, cells.labels
        latent = Latent.under(transform.subset(genes), sketch.columns(genes))
        data = CenteredLatent(latent, sketch.batches, labels)
        points = data.project(axes).astype(np.float64)
        residuals = points - centroids(points, labels)[labels]
        inliers = residuals
        for _ in range(2):  # the second round leaves out the strangers, who would widen their own direction
            within = inliers.T @ inliers / len(inliers)
            within += (RIDGE * np.trace(within) / len(within) + 1e-12) * np.eye(len(within))
            whiten = np.linalg.inv(np.linalg.cholesky(within)).T
            squares = np.log(((residuals @ whiten) ** 2).sum(axis=1) + 1e-12)
            inliers = residuals[squares <= np.quantile(squares, INLIERS)]

        def describe(values: np.ndarray) -> np.ndarray:
            return np.array([np.median(values), stats.median_abs_deviation(values, scale="normal")])

        own = np.array([describe(squares[labels == cluster]) for cluster in range(labels.max() + 1)]).T
        # A few cells lie nearer to their own mean than new ones will, so none is tighter than the usual.
        usual = np.array([np.median(squares), max(describe(squares - own[0, labels])[1], MIN_SPREAD)])
        means = data.maximize(one_hot(labels)).means
        return cls(
            transform,
            genes,
            data.all_centers(sketch.n_batches),
            means,
            axes @ whiten,
            np.maximum(own, usual[:, None]),
        )

    def latent_logits(self, latent: Block, batches: np.ndarray) -> np.ndarray:
        """Return the log odds that each cell is a member of each cluster, and not a stranger to it."""
        points, centers = self.project(latent, batches, self.axes), self.means @ self.axes
        squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centers.T + (centers**2).sum(axis=1)
        deviations = (np.log(np.maximum(squares, 1e-12)) - self.rule[0]) / self.rule[1]
        return (STRANGE**2 - deviations * np.abs(deviations)) / 2

    def belonging(self, block: Block, batches: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the probability that each cell is a member of its own cluster."""
        return special.expit(self.logits(block, batches)[np.arange(len(labels)), labels])

    def _rule_of_clusters(self, order: np.ndarray) -> np.ndarray:
        return self.rule[:, order]

    def _rule_of_genes(self, kept: np.ndarray) -> np.ndarray:
        return self.rule

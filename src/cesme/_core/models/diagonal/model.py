"""A fitted diagonal mixture."""

from dataclasses import dataclass

import numpy as np

from ...data.blocks import Block, take_columns
from ..model import Model
from ..transform import Scaling
from .em import Gaussians, shifted


@dataclass(frozen=True)
class DiagonalModel(Model):
    """Independent Gaussians on the observed values; the latent values only scale them."""

    transform: Scaling
    rule: Gaussians

    def _observed_logits(self, values: Block, batches: np.ndarray) -> np.ndarray:
        shifts = (self.centers - self.centers[0]) / self.transform.factors[self.genes]
        return self.rule.logits(shifted(values, batches, shifts))

    def logits(self, block: Block, batches: np.ndarray) -> np.ndarray:
        """Apply the Gaussians to the observed values, less their batch's shift."""
        return self._observed_logits(take_columns(block, self.genes), batches)

    def latent_logits(self, latent: Block, batches: np.ndarray) -> np.ndarray:
        """Do the same once the scaling is undone."""
        return self._observed_logits(Scaling(1 / self.transform.factors[self.genes])(latent), batches)

    def _rule_of_clusters(self, order: np.ndarray) -> Gaussians:
        rule = self.rule
        return Gaussians(rule.weights[order], rule.genes, rule.means[order], rule.variances[order])

    def _rule_of_genes(self, kept: np.ndarray) -> Gaussians:
        rule = self.rule
        return Gaussians(rule.weights, rule.genes[kept], rule.means[:, kept], rule.variances[:, kept])

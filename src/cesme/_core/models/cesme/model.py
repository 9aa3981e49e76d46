"""A fitted CESME model."""

from dataclasses import dataclass

import numpy as np

from ...data.blocks import Block
from ..model import Model


@dataclass(frozen=True)
class LinearRule:
    """CESME's rule on centred latent values: one column of coefficients and one intercept per cluster."""

    coefficients: np.ndarray
    intercepts: np.ndarray


@dataclass(frozen=True)
class CesmeModel(Model):
    """A linear rule behind a monotone transform of each gene."""

    rule: LinearRule

    def latent_logits(self, latent: Block, batches: np.ndarray) -> np.ndarray:
        """Apply the rule to the latent values."""
        return self.project(latent, batches, self.rule.coefficients) + self.rule.intercepts

    def _rule_of_clusters(self, order: np.ndarray) -> LinearRule:
        return LinearRule(self.rule.coefficients[:, order], self.rule.intercepts[order])

    def _rule_of_genes(self, kept: np.ndarray) -> LinearRule:
        # An intercept holds minus half of the cluster's mean times its coefficients, gene by gene.
        lost = (self.means[:, ~kept] * self.rule.coefficients[~kept].T).sum(axis=1) / 2
        return LinearRule(self.rule.coefficients[kept], self.rule.intercepts + lost)

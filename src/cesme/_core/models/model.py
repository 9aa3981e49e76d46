"""Fitted models: what labels a block of cells, and what is saved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.blocks import Block, take_columns
from ..data.moments import Moments
from ..data.rows import Rows
from ..numeric.partitions import one_hot
from .transform import Scaling, Transform

# Rounds of labelling a new batch and estimating its shift.
NEW_BATCH_ROUNDS = 4


@dataclass(frozen=True)
class Model(ABC):
    """Either mixture. All but `transform` describe only `genes`, the genes that the rule reads."""

    transform: Transform | Scaling
    genes: np.ndarray
    #: Latent centres, batches by genes.
    centers: np.ndarray
    #: Centred latent means, clusters by genes.
    means: np.ndarray
    #: From centred latent values to discriminant coordinates.
    axes: np.ndarray
    #: Each mixture's own parameters.
    rule: Any
    temperature: float = 1.0

    @cached_property
    def _own_transform(self) -> Transform | Scaling:
        return self.transform.subset(self.genes)

    def _latent(self, block: Block) -> Block:
        return self._own_transform(take_columns(block, self.genes))

    def _project(self, latent: Block, batches: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return latent @ directions - (self.centers @ directions)[batches]

    def coordinates(self, block: Block, batches: np.ndarray) -> np.ndarray:
        """Return the discriminant coordinates."""
        return self._project(self._latent(block), batches, self.axes)

    @abstractmethod
    def logits(self, block: Block, batches: np.ndarray, latent: Block | None = None) -> np.ndarray:
        """Return the log posterior, up to a constant per cell. Pass the latent `genes` if at hand."""

    @abstractmethod
    def _rule_of_clusters(self, order: np.ndarray) -> Any: ...

    @abstractmethod
    def _rule_of_genes(self, kept: np.ndarray) -> Any: ...

    def evaluate(self, block: Block, latent: Block, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits and the coordinates of a block whose latent values are known for all genes."""
        latent = take_columns(latent, self.genes)
        return self.logits(block, batches, latent), self._project(latent, batches, self.axes)

    def labels(self, block: Block, batches: np.ndarray) -> np.ndarray:
        """Return each cell's most probable cluster."""
        return self.logits(block, batches).argmax(axis=1)

    def with_clusters(self, order: np.ndarray) -> Self:
        """Return the model of some of the clusters, renumbered in the given order."""
        return replace(self, means=self.means[order], rule=self._rule_of_clusters(order))

    def with_genes(self, kept: np.ndarray) -> Self:
        """Return the model that reads only those of its genes where `kept` is true."""
        return replace(
            self, genes=self.genes[kept], centers=self.centers[:, kept], means=self.means[:, kept],
            axes=self.axes[kept], rule=self._rule_of_genes(kept),
        )  # fmt: skip

    def _residual_sums(self, block: Block, batches: np.ndarray) -> Moments:
        members = one_hot(batches, len(self.centers))
        observed = Moments.of(self._latent(block), members, np.zeros(len(self.genes)))
        expected = members.T @ one_hot(self.labels(block, batches), len(self.means)) @ self.means
        return replace(observed, sums=observed.sums - expected)

    def with_new_batches(self, rows: Rows, batches: np.ndarray) -> Self:
        """Estimate the centre of each batch numbered past the known ones, allowing for its composition."""
        known, model = len(self.centers), self
        new = np.tile(self.centers.mean(axis=0), (max(batches.max() + 1 - known, 0), 1))
        for done in range(NEW_BATCH_ROUNDS + 1 if len(new) else 0):
            if done:
                new = rows.total(model._residual_sums, batches).means[known:]
            model = replace(self, centers=np.vstack([self.centers, new]))
        return model

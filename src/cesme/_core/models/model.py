"""Fitted models: what labels a block of cells, and what is saved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.blocks import Block, take_columns
from ..numeric.products import block_product
from .transform import Scaling, Transform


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

    def latent(self, block: Block) -> Block:
        """Return the latent values of `genes`, before they are centred."""
        return self._own_transform(take_columns(block, self.genes))

    def project(self, latent: Block, batches: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Centre the latent values of `genes`, and multiply them by `directions`."""
        return block_product(latent, directions) - (self.centers @ directions)[batches]

    def coordinates(self, block: Block, batches: np.ndarray) -> np.ndarray:
        """Return the discriminant coordinates."""
        return self.project(self.latent(block), batches, self.axes)

    def logits(self, block: Block, batches: np.ndarray) -> np.ndarray:
        """Return the log posterior, up to a constant per cell."""
        return self.latent_logits(self.latent(block), batches)

    @abstractmethod
    def latent_logits(self, latent: Block, batches: np.ndarray) -> np.ndarray:
        """Return the same from the latent values."""

    @abstractmethod
    def _rule_of_clusters(self, order: np.ndarray) -> Any: ...

    @abstractmethod
    def _rule_of_genes(self, kept: np.ndarray) -> Any: ...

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

    def with_batches(self, known: np.ndarray, count: int) -> Self:
        """Renumber the model's batches as `known` among `count`; the others get the first one's centre."""
        rows = np.zeros(count, dtype=int)
        rows[known] = np.arange(len(known))
        return replace(self, centers=self.centers[rows])

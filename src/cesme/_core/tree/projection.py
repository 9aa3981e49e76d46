"""Placing any cell in the embedding of a sketch."""

from dataclasses import dataclass

import numpy as np

from ..data.blocks import Block, clipped, take_columns
from ..data.sketch import Sketch
from ..numeric.products import block_product
from .embedding import MAX_DEVIATIONS, Embedding, Placement
from .genes import Genes

# Plots of an embedding need two coordinates, even if there is one feature.
MIN_COORDINATES = 2


@dataclass(frozen=True)
class Projection:
    """The map from a block of observed values to the embedding. It holds no cell."""

    genes: np.ndarray
    #: The range that each gene is clipped to, in two rows.
    limits: np.ndarray
    directions: np.ndarray
    origin: np.ndarray
    placement: Placement

    @classmethod
    def of(cls, sketch: Sketch, genes: Genes, embedding: Embedding) -> Projection:
        """Put an embedding of the sketch's variable `genes` in the units of the observed values."""
        own = sketch.variable_genes
        mean, deviation = sketch.mean[own], np.sqrt(sketch.variance[own])
        unit, limits = deviation / genes.deviation, mean + np.outer([-1, 1], MAX_DEVIATIONS * deviation)
        origin = embedding.origin + (mean / unit - genes.mean) @ embedding.directions
        return cls(own, limits, embedding.directions / unit[:, None], origin, embedding.placement)

    def __call__(self, block: Block, batches: np.ndarray) -> np.ndarray:
        """Return float32 coordinates."""
        block = take_columns(block, self.genes)
        scores = block_product(clipped(block, *self.limits), self.directions) - self.origin
        points = self.placement(scores.astype(np.float32), batches)
        return np.pad(points, ((0, 0), (0, max(MIN_COORDINATES - points.shape[1], 0))))

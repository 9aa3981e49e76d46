"""The two kinds of map from observed to latent values, gene by gene."""

from dataclasses import dataclass

import numpy as np

from ..data.blocks import Block, as_csr, with_values
from ..data.knots import Knots
from ..runtime.parallel import kernel


@kernel
def _interpolate(segments: np.ndarray, fractions: np.ndarray, heights: np.ndarray, out: np.ndarray) -> None:
    for entry in range(len(out)):
        low = np.uint32(segments[entry])
        out[entry] = heights[low] + fractions[entry] * (heights[low + np.uint32(1)] - heights[low])


@dataclass(frozen=True)
class Transform:
    """CESME's function g of every gene: straight between knots, constant beyond them, and 0 at 0."""

    knots: Knots
    heights: np.ndarray

    def __call__(self, block: Block) -> Block:
        """Return the float32 latent values, in the block's own pattern."""
        entries = as_csr(block)
        segments, latent = self.knots.locate(entries.data, entries.indices)
        _interpolate(segments, latent, self.heights, latent)
        return with_values(block, latent)

    def subset(self, genes: np.ndarray) -> Transform:
        """Return the transform of some genes."""
        positions = self.knots.positions(genes)
        starts = np.r_[0, np.diff(self.knots.starts)[genes].cumsum()]
        return Transform(Knots(self.knots.values[positions], starts), self.heights[positions])


@dataclass(frozen=True)
class Scaling:
    """The diagonal mixture's transform: each gene times a factor."""

    factors: np.ndarray

    def __call__(self, block: Block) -> Block:
        """Return the scaled values, in the block's own pattern and precision."""
        factors = self.factors.astype(block.dtype)
        if isinstance(block, np.ndarray):
            return block * factors
        return with_values(block, block.data * factors[block.indices])

    def subset(self, genes: np.ndarray) -> Scaling:
        """Return the scaling of some genes."""
        return Scaling(self.factors[genes])

"""Weighted sums and squares of one block of rows, per cluster and gene."""

from dataclasses import dataclass

import numpy as np

from ..runtime.parallel import kernel
from .blocks import Block

# Most posteriors are 0 or 1; skipping those below this changes no sum in its tenth digit.
NEGLIGIBLE = 1e-12


@kernel
def _dense_sums(
    block: np.ndarray, posterior: np.ndarray, origin: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    """Add each cluster's rows four at a time, so that its sums stay in the fastest cache."""
    rows, weights = np.zeros(len(block) + 4, np.int64), np.empty(len(block) + 4)
    for cluster in range(len(sums)):
        count = 0
        for row in range(len(block)):
            rows[count], weights[count] = row, posterior[row, cluster]
            count += posterior[row, cluster] > NEGLIGIBLE
        for spare in range(count, count + 4):
            weights[spare] = 0.0
        total, square = sums[cluster], squares[cluster]
        for first in range(0, count, 4):
            row_a, row_b = block[rows[first]], block[rows[first + 1]]
            row_c, row_d = block[rows[first + 2]], block[rows[first + 3]]
            wa, wb, wc, wd = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
            for gene in range(len(origin)):
                a, b = row_a[gene] - origin[gene], row_b[gene] - origin[gene]
                c, d = row_c[gene] - origin[gene], row_d[gene] - origin[gene]
                total[gene] += wa * a + wb * b + wc * c + wd * d
                square[gene] += wa * a * a + wb * b * b + wc * c * c + wd * d * d


@kernel
def _sparse_sums(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    posterior: np.ndarray,
    origin: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    for row in range(len(posterior)):
        for cluster in range(len(sums)):
            weight = posterior[row, cluster]
            if weight > NEGLIGIBLE:
                for entry in range(indptr[row], indptr[row + 1]):
                    gene = np.uint32(genes[entry])
                    value = values[entry] - origin[gene]
                    sums[cluster, gene] += weight * value
                    squares[cluster, gene] += weight * value * value


@dataclass(frozen=True)
class Moments:
    """Sizes, and float64 sums and squares about an origin, clusters by genes. Blocks add up."""

    sizes: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, block: Block, posterior: np.ndarray, origin: np.ndarray) -> Moments:
        """Sum one block. The origin prevents cancellation; it must be 0 for genes with implicit zeros."""
        posterior = np.ascontiguousarray(posterior, np.float64)
        sums, squares = np.zeros((2, posterior.shape[1], block.shape[1]))
        if isinstance(block, np.ndarray):
            _dense_sums(block, posterior, origin, sums, squares)
        else:
            _sparse_sums(block.data, block.indices, block.indptr, posterior, origin, sums, squares)
        return cls(posterior.sum(axis=0), sums, squares)

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.sizes + other.sizes, self.sums + other.sums, self.squares + other.squares)

    def __sub__(self, other: Moments) -> Moments:
        return Moments(self.sizes - other.sizes, self.sums - other.sums, self.squares - other.squares)

    def pooled(self) -> Moments:
        """Return the moments of all clusters taken as one."""
        return Moments(*(part.sum(axis=0, keepdims=True) for part in (self.sizes, self.sums, self.squares)))

    @property
    def means(self) -> np.ndarray:
        """The means, less the origin."""
        return self.sums / np.maximum(self.sizes, NEGLIGIBLE)[:, None]

    @property
    def scatter(self) -> np.ndarray:
        """The sums of squares about each cluster's mean."""
        return np.maximum(self.squares - self.sums * self.means, 0)

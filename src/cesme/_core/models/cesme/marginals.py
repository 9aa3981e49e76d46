"""Learning the transforms from each cluster's marginal distributions (CESME paper, equation 3)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ...data.blocks import stored
from ...data.knots import EXACT_CELLS, PlacedGenes
from ...runtime.parallel import for_spans, kernel
from ..transform import Scaling, Transform

# Far below the half cell of a middle rank, so that clusters that do not overlap keep a gap between them.
CLEARANCE = 0.01


@kernel
def _conditional_heights(
    indptr: np.ndarray,
    cells: np.ndarray,
    nearest: np.ndarray,
    zero_knots: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    quantiles: np.ndarray,
    tie_weight: int,
    heights: np.ndarray,
) -> None:
    """Sum each cluster's weighted normal quantile at each knot, from a histogram per gene."""
    counts = np.zeros((len(sizes), EXACT_CELLS), np.int32)
    zeros = np.empty(len(sizes), np.int64)
    for gene in range(len(zero_knots)):
        first, width = starts[gene], starts[gene + 1] - starts[gene]
        for cluster in range(len(sizes)):
            zeros[cluster] = sizes[cluster]
        for entry in range(indptr[gene], indptr[gene + 1]):
            cluster = labels[np.uint32(cells[entry])]
            counts[cluster, nearest[entry] - first] += 1
            zeros[cluster] -= 1
        offset = 0
        for cluster in range(len(sizes)):
            counts[cluster, zero_knots[gene] - first] += zeros[cluster]
            below = offset
            for knot in range(width):
                here = counts[cluster, knot]
                heights[first + knot] += quantiles[np.uint64(below + tie_weight * here)]
                below += 2 * here
                counts[cluster, knot] = 0
            offset += 2 * sizes[cluster] + 1


@kernel
def _standardize(
    indptr: np.ndarray,
    starts: np.ndarray,
    at_zero: np.ndarray,
    scales: np.ndarray,
    n_cells: int,
    epsilon: float,
    raw: np.ndarray,
    segments: np.ndarray,
    fractions: np.ndarray,
    heights: np.ndarray,
    latent: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Shift g(0) to 0 and scale as in section 2.3; write the latent values and their mean and variance."""
    for gene in range(len(at_zero)):
        for knot in range(starts[gene], starts[gene + 1]):
            raw[knot] = (raw[knot] - at_zero[gene]) * scales[gene]
        total = squares = 0.0
        for entry in range(indptr[gene], indptr[gene + 1]):
            low = np.uint32(segments[entry])
            value = raw[low] + fractions[entry] * (raw[low + np.uint32(1)] - raw[low])
            latent[entry], total, squares = value, total + value, squares + value * value
        mean = total / n_cells
        variance = max(squares / n_cells - mean * mean, 0.0)
        factor = (
            1 / (np.sqrt(variance * n_cells / (n_cells - 1)) + epsilon)
            if variance > 1e-12 * mean * mean
            else 0.0
        )
        for knot in range(starts[gene], starts[gene + 1]):
            heights[knot] = raw[knot] * factor
        for entry in range(indptr[gene], indptr[gene + 1]):
            latent[entry] *= factor
        moments[gene, 0], moments[gene, 1] = mean * factor, variance * factor * factor


@dataclass(frozen=True)
class Latent:
    """A sketch's latent values, and their mean and variance per gene."""

    values: sparse.csc_array
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def under(cls, transform: Transform | Scaling, matrix: sparse.csc_array) -> Latent:
        """Apply a finished transform of the matrix's own genes."""
        n_cells, n_genes = matrix.shape
        owners = np.repeat(np.arange(n_genes, dtype=np.int32), np.diff(matrix.indptr))
        row = sparse.csr_array((matrix.data, owners, np.array([0, len(owners)], np.int32)), (1, n_genes))
        latent = stored(transform(row))
        mean, squares = (
            np.bincount(owners, np.power(latent, n, dtype=float), n_genes) / n_cells for n in (1, 2)
        )
        values = sparse.csc_array((latent, matrix.indices, matrix.indptr), matrix.shape)
        return cls(values, mean, np.maximum(squares - mean**2, 0))

    def scaled(self, factors: np.ndarray) -> Latent:
        """Multiply each gene by a factor."""
        values = self.values.copy()
        values.data *= np.repeat(factors, np.diff(values.indptr)).astype(values.dtype)
        return Latent(values, self.mean * factors, self.variance * factors**2)


@dataclass(frozen=True)
class Learned(Latent):
    """Latent values, with the transform that was learned for them."""

    transform: Transform


class RankedGenes(PlacedGenes):
    """Genes sorted and placed on their knots once, so that each new transform is a counting pass."""

    def conditional(
        self, labels: np.ndarray, weights: np.ndarray, *, mid_ranks: bool, truncation: float | None
    ) -> np.ndarray:
        """Return equation 3 at every knot, before its factor sigma.

        Tied values count in full, as printed, or by half with `mid_ranks`. Each cluster's CDF is kept
        `truncation` away from 0 and 1 or, with None, a small part of a cell away.
        """
        sizes = np.bincount(labels, minlength=len(weights))
        tables = []
        for size, weight in zip(np.maximum(sizes, 1), weights, strict=True):
            margin = CLEARANCE / size if truncation is None else truncation
            tables.append(weight * special.ndtri(np.linspace(0, 1, 2 * size + 1).clip(margin, 1 - margin)))
        quantiles = np.concatenate([table[: 2 * size + 1] for table, size in zip(tables, sizes, strict=True)])
        heights = np.zeros(len(self.knots.values))

        def fill(genes: slice) -> None:
            edges = slice(genes.start, genes.stop + 1)
            _conditional_heights(
                self.matrix.indptr[edges], self.matrix.indices, self.nearest, self.zero_knots[genes],
                self.knots.starts[edges], labels, sizes, quantiles, 1 if mid_ranks else 2, heights,
            )  # fmt: skip

        for_spans(fill, self.n_genes, self.parts)
        return heights

    def standardized(self, raw: np.ndarray, scales: np.ndarray, epsilon: float) -> Learned:
        """Scale heights at the knots by `scales`, then by 1 / (deviation + epsilon). `raw` is used up."""
        at_zero = (
            raw[self.zero_segments] * (1.0 - self.zero_fractions)
            + raw[self.zero_segments + 1] * self.zero_fractions
        )
        heights, latent = np.empty(len(raw), np.float32), np.empty(self.matrix.nnz, np.float32)
        moments = np.empty((self.n_genes, 2))

        def fill(genes: slice) -> None:
            edges = slice(genes.start, genes.stop + 1)
            _standardize(
                self.matrix.indptr[edges],
                self.knots.starts[edges],
                at_zero[genes],
                scales[genes],
                self.n_cells,
                epsilon,
                raw,
                self.segments,
                self.fractions,
                heights,
                latent,
                moments[genes],
            )

        for_spans(fill, self.n_genes, self.parts)
        values = sparse.csc_array((latent, self.matrix.indices, self.matrix.indptr), self.matrix.shape)
        mean, variance = np.ascontiguousarray(moments.T)
        return Learned(values, mean, variance, Transform(self.knots, heights))

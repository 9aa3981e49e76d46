"""The in-memory sample that a fit works on, in an order derived from the values alone."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from ..runtime.memory import require_memory
from ..runtime.parallel import kernel
from .blocks import take_columns
from .columns import centered_columns, gather
from .refusals import ConstantError
from .rows import Reading, Rows
from .sampling import TINY, Sample, Survey, even_sample

# The customary number of variable genes; 1,000 and 4,000 score the same or lower.
N_VARIABLE_GENES = 2000
# A gene's variance is compared with those of the nearest thirtieth of the genes, by mean.
TREND_WINDOWS = 30
# Genes this near the last variable gene's excess tie with it, and are kept too.
SAME_VARIANCE = 1e-4
# As in scanpy's tutorials.
MIN_CELLS = 3
# A feature with fewer ties than this counts as continuous.
MAX_TIED = 0.1
# Genes with dropouts were scaled if nine in ten have under this many times their median variance.
SCALED_SPREAD = 1.2
# Scaled genes are kept if they are detected in one cell in twenty.
MAX_SCALED_TIES = 0.95


@kernel
def _sum_genes(values: np.ndarray, genes: np.ndarray, sums: np.ndarray) -> None:
    """Keep each gene's count, first value, sum and squares about that, lowest value, and ties at it."""
    for entry in range(len(values)):
        gene, value = np.uint32(genes[entry]), np.float64(values[entry])
        count, lowest = sums[gene, 0], sums[gene, 4]
        origin = sums[gene, 1] if count else value
        sums[gene, 0], sums[gene, 1] = count + 1, origin
        sums[gene, 2] += value - origin
        sums[gene, 3] += (value - origin) ** 2
        sums[gene, 4] = min(lowest, value)
        sums[gene, 5] = sums[gene, 5] * (value >= lowest) + (value <= lowest)


def _describe(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each gene's number of non-zeros, mean, variance, and share of cells tied at its lowest value."""
    n_cells, sums = matrix.shape[0], np.zeros((matrix.shape[1], 6))
    sums[:, 4] = np.inf
    _sum_genes(matrix.data, matrix.indices, sums)
    counts, origins, totals, squares, lowest, ties = sums.T
    offsets, zeros = totals / np.maximum(counts, 1), n_cells - counts
    levels = origins + offsets
    variance = (np.maximum(squares - totals * offsets, 0) + levels**2 * counts * zeros / n_cells) / n_cells
    ties = np.where((zeros > 0) & (lowest > 0), zeros, ties)
    return counts, levels * (counts / n_cells), variance * (ties < n_cells), (ties > 1) * ties / n_cells


@dataclass(frozen=True)
class Sketch:
    """All cells of a small matrix, or a sample of a large one that favours unusual cells."""

    #: Every gene in its original place, with no explicit zeros.
    by_cell: sparse.csr_array
    #: The position of each row among all cells.
    cells: np.ndarray
    #: How many cells each row stands for.
    weights: np.ndarray
    batches: np.ndarray
    #: Among all cells; a sample can miss a small batch.
    n_batches: int
    #: The genes that may be fitted (not masked, not constant), by rising mean.
    genes: np.ndarray
    #: Each gene's number of non-zeros.
    counts: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    #: Each gene's share of cells tied at its lowest value, which is zero unless the data are scaled.
    tied: np.ndarray

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def rows(self) -> Rows:
        """The cells, for a pass over them."""
        return Rows(self.by_cell, reading=Reading(tidy=True))

    def columns(self, genes: np.ndarray | None = None) -> sparse.csc_array:
        """Return some distinct genes, or all, in float64."""
        own = self.by_cell if genes is None else take_columns(self.by_cell, genes)
        assert not isinstance(own, np.ndarray)
        result = own.tocsc()
        result.data = result.data.astype(np.float64, copy=False)
        return result

    def centered(self, genes: np.ndarray) -> np.ndarray:
        """Return some genes as a dense, centred float32 matrix, cells by genes."""
        require_memory(
            8 * len(genes) * len(self), "A start on this many genes", "Pass fewer genes with mask_var."
        )
        return centered_columns(self.columns(genes), np.arange(len(genes)), self.mean[genes]).T

    @cached_property
    def variable_genes(self) -> np.ndarray:
        """The genes whose variance most exceeds the median variance of genes with a similar mean."""
        if len(self.genes) <= N_VARIABLE_GENES:
            return self.genes
        variance, tied = self.variance[self.genes], self.tied[self.genes]
        common = tied <= max(MAX_SCALED_TIES, np.sort(tied)[N_VARIABLE_GENES - 1])
        middle, high = np.quantile(variance[common], [0.5, 0.9])
        if np.median(tied) > MAX_TIED and high < SCALED_SPREAD * middle:
            # Scaling leaves nothing to rank genes by, and makes the rarely detected as loud as the rest.
            return self.genes[common]
        trend = ndimage.median_filter(variance, len(variance) // TREND_WINDOWS, mode="mirror")
        # With dropouts the difference would favour the loudest genes, such as the ribosomal ones.
        excess = variance / trend if np.median(tied) > MAX_TIED else 1 + (variance - trend) / np.median(trend)
        # A gene in one or two cells marks no type, and has the ratio that chance gives it.
        excess[self.counts[self.genes] < MIN_CELLS] = -np.inf
        return self.genes[excess >= np.sort(excess)[-N_VARIABLE_GENES] - SAME_VARIANCE]

    def part(self, rows: np.ndarray, weights: np.ndarray) -> Sketch:
        """Return the sketch of some of the rows, each standing for `weights` cells."""
        return _sketch(
            self.by_cell[rows],
            Sample(self.cells[rows], weights),
            self.batches[rows],
            self.n_batches,
            self.genes,
        )


@dataclass(frozen=True)
class Labelled:
    """A sketch, and the cluster of each of its cells."""

    sketch: Sketch
    labels: np.ndarray

    @cached_property
    def shares(self) -> np.ndarray:
        """Each cluster's share of all the cells that the sketch stands for."""
        return np.bincount(self.labels, self.sketch.weights) / self.sketch.weights.sum()

    def cluster(self, rows: np.ndarray) -> Sketch | None:
        """Return the sketch of one cluster's `rows`; None if they are all alike."""
        with suppress(ConstantError):
            return self.sketch.part(rows, self.sketch.weights[rows])
        return None

    def thinned(self, size: int) -> tuple[Sketch, np.ndarray]:
        """Return a sketch of at most `size` of the rows, drawn evenly from the clusters, and their places."""
        sketch, labels = self.sketch, self.labels
        if len(sketch) <= size:
            return sketch, np.arange(len(sketch))
        # Backwards, so that a large cluster is not filled with the unusual cells, which come first.
        rows = len(sketch) - 1 - even_sample(labels[::-1], size).cells[::-1]
        factors = np.bincount(labels, sketch.weights) / np.bincount(labels[rows], sketch.weights[rows])
        return sketch.part(rows, sketch.weights[rows] * factors[labels[rows]]), rows


def _sketch(
    values: sparse.csr_array, sample: Sample, batches: np.ndarray, n_batches: int, genes: np.ndarray
) -> Sketch:
    """Describe the values of a sample; `genes` are the candidates, in the order that breaks ties."""
    counts, mean, variance, tied = _describe(values)
    genes = genes[variance[genes] > 0]
    if not len(genes):
        raise ConstantError(
            "At least 2 cells that differ are needed, but every gene is constant over these cells."
        )
    genes = genes[np.argsort(mean[genes], kind="stable")]
    return Sketch(
        values, sample.cells, sample.weights, batches, n_batches, genes, counts, mean, variance, tied
    )


@dataclass(frozen=True)
class Sampler:
    """Draws sketches for a fit of the genes in `mask`."""

    rows: Rows
    mask: np.ndarray
    batches: np.ndarray
    seed: int

    @cached_property
    def survey(self) -> Survey:
        """What all sketches are drawn from."""
        return Survey.of(self.rows, self.mask)

    def draw(self, size: int, groups: np.ndarray | None = None) -> Sketch:
        """Read a sketch in one pass; see :meth:`Survey.sample`."""
        sample, genes = self.survey.sample(size, self.seed, groups), np.flatnonzero(self.mask)
        genes = genes[np.argsort(self.survey.gene_keys[genes], kind="stable")]
        values = gather(self.rows, sample.cells)
        if (noise := np.abs(values.data) <= TINY).any():
            values.data[noise] = 0
            values.eliminate_zeros()
        return _sketch(values, sample, self.batches[sample.cells], int(self.batches.max()) + 1, genes)

"""The in-memory sample that a fit works on, in an order derived from the values alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage, sparse

from ..runtime.caching import cached_property
from ..runtime.memory import require_memory
from ..runtime.parallel import kernel
from .batches import members_of
from .columns import centered_columns, gather
from .refusals import ConstantError
from .rows import Rows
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
def _describe(values: np.ndarray, indptr: np.ndarray, n_cells: int) -> np.ndarray:
    """Return each gene's mean, variance, and share of cells tied at its lowest value."""
    result = np.zeros((3, len(indptr) - 1))
    for gene in range(len(indptr) - 1):
        column = values[indptr[gene] : indptr[gene + 1]]
        zeros = n_cells - len(column)
        total, lowest = 0.0, np.inf
        for value in column:
            total += value
            lowest = min(lowest, value)
        mean = total / n_cells
        squares, tied = zeros * mean * mean, 0
        for value in column:
            squares += (value - mean) ** 2
            tied += value == lowest
        tied = zeros if zeros and lowest > 0 else tied
        result[0, gene] = mean
        result[1, gene] = squares / n_cells
        result[2, gene] = (tied > 1) * tied / n_cells
    return result


@dataclass(frozen=True)
class Sketch:
    """All cells of a small matrix, or a sample of a large one that favours unusual cells."""

    #: Float64, every gene in its original place, no explicit zeros.
    values: sparse.csc_array
    #: The position of each row among all cells.
    cells: np.ndarray
    #: How many cells each row stands for.
    weights: np.ndarray
    batches: np.ndarray
    #: Among all cells; a sample can miss a small batch.
    n_batches: int
    #: The genes that may be fitted (not masked, not constant), by rising mean.
    genes: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    #: Each gene's share of cells tied at its lowest value, which is zero unless the data are scaled.
    tied: np.ndarray

    def __len__(self) -> int:
        return len(self.cells)

    def centered(self, genes: np.ndarray) -> np.ndarray:
        """Return some genes as a dense, centred float32 matrix, cells by genes."""
        require_memory(
            8 * len(genes) * len(self), "A start on this many genes", "Pass fewer genes with mask_var."
        )
        return centered_columns(self.values, genes, self.mean).T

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
        excess[np.diff(self.values.indptr)[self.genes] < MIN_CELLS] = -np.inf
        return self.genes[excess >= np.sort(excess)[-N_VARIABLE_GENES] - SAME_VARIANCE]

    def rows_of(self, genes: np.ndarray) -> Rows:
        """Return the cells as rows in which only some ascending genes are filled in."""
        own = self.values[:, genes].tocsr()
        return Rows(
            sparse.csr_array((own.data, genes.astype(np.int32)[own.indices], own.indptr), self.values.shape)
        )

    def part(self, rows: np.ndarray, weights: np.ndarray) -> "Sketch":
        """Return the sketch of some of the rows, each standing for `weights` cells."""
        return _sketch(
            self.values[rows],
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

    def clusters(self) -> list[tuple[np.ndarray, Callable[[], Sketch | None]]]:
        """Return each cluster's rows, and a function that makes their sketch; None if they are all alike."""
        sketch, by_cell = self.sketch, self.sketch.values.tocsr()

        def part(rows: np.ndarray) -> Sketch | None:
            sample = Sample(sketch.cells[rows], sketch.weights[rows])
            with suppress(ConstantError):
                return _sketch(
                    by_cell[rows].tocsc(), sample, sketch.batches[rows], sketch.n_batches, sketch.genes
                )
            return None

        return [(rows, partial(part, rows)) for rows in members_of(self.labels)]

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
    values: sparse.csc_array, sample: Sample, batches: np.ndarray, n_batches: int, genes: np.ndarray
) -> Sketch:
    """Describe the values of a sample; `genes` are the candidates, in the order that breaks ties."""
    mean, variance, tied = _describe(values.data, values.indptr, len(sample.cells))
    variance[tied == 1] = 0
    genes = genes[variance[genes] > 0]
    if not len(genes):
        raise ConstantError(
            "At least 2 cells that differ are needed, but every gene is constant over these cells."
        )
    genes = genes[np.argsort(mean[genes], kind="stable")]
    return Sketch(values, sample.cells, sample.weights, batches, n_batches, genes, mean, variance, tied)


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

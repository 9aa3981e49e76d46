"""Sampling cells by their values alone, so that the order of cells and genes plays no part."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..runtime.memory import require_memory
from ..runtime.parallel import kernel
from .blocks import Block, as_csr
from .refusals import refuse_non_finite
from .rows import Rows

# Share of a sketch given to unusual cells, and the share of all cells that count as unusual. Together they
# put about a hundred cells of a type that holds 0.2% into a sketch of 6,000.
UNUSUAL_PLACES = 1 / 6
UNUSUAL_CELLS = 0.02
# Bytes per stored value while a sketch is gathered, transposed and transformed.
SKETCH_BYTES = 44
# This share of the usual variance is added to each gene's, so that a stray count in a silent gene does not
# make a cell unusual.
ADDED_VARIANCE = 0.1
# Smaller values are a zero that rounding has moved.
TINY = np.finfo(np.float32).tiny


@kernel
def _hash(value: float, salt: np.uint64) -> np.uint64:
    """Hash a value, whatever its precision. Zeros and the salt 0 give 0, so they drop out of a sum."""
    key = np.float64(value).view(np.uint64) + salt
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(29))) * np.uint64(0xD6E8FEB86659FD93)
    return (key ^ (key >> np.uint64(32))) * np.uint64((value != 0) & (salt != 0))


@kernel
def _sum_genes(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    salts: np.ndarray,
    keys: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(indptr) - 1):
        first, last, row_key = np.uint64(indptr[row]), np.uint64(indptr[row + 1]), np.uint64(0)
        for entry in range(first, last):
            row_key += _hash(values[entry], salts[np.uint32(genes[entry])])
        for entry in range(first, last):
            gene, value = np.uint32(genes[entry]), np.float64(values[entry])
            keys[gene] += _hash(value, row_key)
            sums[gene, 0] += abs(value) > TINY
            sums[gene, 1] += value
            sums[gene, 2] += value * value


def _survey_genes(mask: np.ndarray, block: Block, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's hash, and its count of non-zeros, sum and sum of squares."""
    refuse_non_finite(block, cells)
    block = as_csr(block)
    keys, sums = np.zeros(len(mask), np.uint64), np.zeros((len(mask), 3))
    _sum_genes(block.data, block.indices, block.indptr, mask.astype(np.uint64), keys, sums)
    return keys, sums


@kernel
def _sum_cells(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    salts: np.ndarray,
    terms: np.ndarray,
    keys: np.ndarray,
    distances: np.ndarray,
) -> None:
    for row in range(len(keys)):
        pattern, exact, distance = np.uint64(0), np.uint64(0), 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(genes[entry]), np.float64(values[entry])
            pattern += salts[gene, 0] * np.uint64(abs(value) > TINY)
            exact += _hash(value, salts[gene, 1])
            distance += value * (value * terms[gene, 0] - terms[gene, 1])
        keys[row, 0], keys[row, 1], distances[row] = pattern, exact, distance


def _survey_cells(salts: np.ndarray, terms: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return hashes of each cell's pattern and values, and its distance from the mean, up to a constant."""
    block = as_csr(block)
    keys, distances = np.empty((block.shape[0], 2), np.uint64), np.empty(block.shape[0])
    _sum_cells(block.data, block.indices, block.indptr, salts, terms, keys, distances)
    return keys, distances


@dataclass(frozen=True)
class Sample:
    """The positions of some cells, and how many cells each stands for."""

    cells: np.ndarray
    weights: np.ndarray


def even_sample(groups: np.ndarray, size: int) -> Sample:
    """Take the first cells of each group, at most `size` in all: small groups whole, the rest equally."""
    sizes = np.bincount(groups)
    rising = np.sort(sizes)
    quota = max(int(((size - rising.cumsum() + rising) // np.arange(len(rising), 0, -1)).max()), 1)
    ranks = np.empty(len(groups), dtype=int)
    ranks[np.argsort(groups, kind="stable")] = np.arange(len(groups)) - np.repeat(
        sizes.cumsum() - sizes, sizes
    )
    cells = np.flatnonzero(ranks < quota)
    return Sample(cells, np.maximum(sizes / quota, 1)[groups[cells]])


@dataclass(frozen=True)
class Survey:
    """What two passes show of all cells: enough to draw any sample of them."""

    #: The cells, shuffled in a way that follows from their values and not from their places.
    order: np.ndarray
    #: In that order, each cell's weighted squared distance from the mean.
    distances: np.ndarray
    #: Hashes that break ties between genes.
    gene_keys: np.ndarray
    values_per_cell: float

    @classmethod
    def of(cls, rows: Rows, mask: np.ndarray) -> Survey:
        """Check the values, and order the cells by the genes in `mask`."""
        n_cells, n_genes = rows.shape
        gene_keys, sums = np.zeros(n_genes, np.uint64), np.zeros((n_genes, 3))
        for block_keys, block_sums in rows.map(partial(_survey_genes, mask), np.arange(n_cells)):
            gene_keys += block_keys
            sums += block_sums
        mean = sums[:, 1] / n_cells
        variance = np.maximum(sums[:, 2] / n_cells - mean**2, 0)
        precision = mask / (variance + ADDED_VARIANCE * variance[mask].mean() + np.finfo(np.float32).tiny)
        # A gene's number of non-zeros names it without a word of its values. Cubes rarely sum alike.
        salts = np.c_[sums[:, 0].astype(np.uint64) ** 3, gene_keys | np.uint64(1)] * mask[:, None]
        survey = partial(_survey_cells, salts, np.c_[precision, 2 * mean * precision])
        keys, distances = map(np.concatenate, zip(*rows.map(survey), strict=True))
        distances = (distances + precision @ mean**2).astype(np.float32)
        # Rounding noise changes every hash of values, no pattern and hardly any rank of distances.
        order = np.lexsort([keys[:, 1], distances, keys[:, 0]])
        order = order[np.random.default_rng(0).permutation(n_cells)]
        return cls(order, distances[order], gene_keys, sums[:, 0].sum() / n_cells)

    def sample(self, size: int, seed: int, groups: np.ndarray | None = None) -> Sample:
        """Draw at most `size` cells: some for being unusual, the rest evenly from the `groups`, if any."""
        n_cells = len(self.order)
        require_memory(
            SKETCH_BYTES * self.values_per_cell * min(size, n_cells),
            "The sketch",
            "Lower sketch_size, or keep fewer genes.",
        )
        if n_cells <= size:
            return Sample(self.order, np.ones(n_cells))
        places = np.random.default_rng(seed).permutation(n_cells)
        order, distances, n_unusual = self.order[places], self.distances[places], int(size * UNUSUAL_PLACES)
        # Groups see to the types of which a first sample held a few, so only the very furthest are left.
        share = UNUSUAL_CELLS if groups is None else min(UNUSUAL_CELLS, n_unusual / n_cells)
        unusual = distances > np.quantile(distances, 1 - share)
        rare, common = order[unusual][:n_unusual], order[~unusual]
        even = even_sample(np.zeros(len(common), int) if groups is None else groups[common], size - len(rare))
        weights = np.r_[np.full(len(rare), unusual.sum() / max(len(rare), 1)), even.weights]
        return Sample(np.r_[rare, common[even.cells]], weights)

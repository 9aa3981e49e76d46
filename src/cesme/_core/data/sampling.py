"""Sampling cells by hashes of their values, so that the order of cells and genes plays no part."""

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
            sums[gene, 0] += value != 0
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
        key, distance = np.uint64(0), 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(genes[entry]), np.float64(values[entry])
            key += _hash(value, salts[gene])
            distance += value * (value * terms[gene, 0] - terms[gene, 1])
        keys[row], distances[row] = key, distance


def _survey_cells(salts: np.ndarray, terms: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's hash, and its weighted squared distance from the mean, up to a constant."""
    block = as_csr(block)
    keys, distances = np.empty(block.shape[0], np.uint64), np.empty(block.shape[0])
    _sum_cells(block.data, block.indices, block.indptr, salts, terms, keys, distances)
    return keys, distances


def _sample(keys: np.ndarray, distances: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and weights of the sketch's cells, in the order of their hashes."""
    order = np.argsort(keys, kind="stable")
    if len(order) <= size:
        return order, np.ones(len(order))
    order = order[np.random.default_rng(seed).permutation(len(order))]
    unusual = distances[order] > np.quantile(distances, 1 - UNUSUAL_CELLS)
    rare = order[unusual][: int(size * UNUSUAL_PLACES)]
    common = order[~unusual][: size - len(rare)]
    stands_for = [unusual.sum() / max(len(rare), 1), (~unusual).sum() / len(common)]
    weights = np.repeat(stands_for, [len(rare), len(common)])
    return np.concatenate([rare, common]), weights / weights.mean()


@dataclass(frozen=True)
class Sample:
    """Some cells, and the hashes that put the genes in an order of their own."""

    cells: np.ndarray
    #: How many cells each stands for, scaled to a mean of 1.
    weights: np.ndarray
    gene_keys: np.ndarray


def sample_cells(rows: Rows, mask: np.ndarray, size: int, seed: int) -> Sample:
    """Check the values and sample at most `size` cells by the genes in `mask`, in two passes."""
    n_cells, n_genes = rows.shape
    gene_keys, sums = np.zeros(n_genes, np.uint64), np.zeros((n_genes, 3))
    for block_keys, block_sums in rows.map(partial(_survey_genes, mask), np.arange(n_cells)):
        gene_keys += block_keys
        sums += block_sums
    stored = sums[:, 0].sum() * min(1, size / n_cells)
    require_memory(SKETCH_BYTES * stored, "The sketch", "Lower sketch_size, or keep fewer genes.")

    mean = sums[:, 1] / n_cells
    variance = np.maximum(sums[:, 2] / n_cells - mean**2, 0)
    precision = mask / (variance + ADDED_VARIANCE * variance[mask].mean() + np.finfo(np.float32).tiny)
    survey = partial(_survey_cells, (gene_keys | np.uint64(1)) * mask, np.c_[precision, 2 * mean * precision])
    keys, distances = map(np.concatenate, zip(*rows.map(survey), strict=True))
    return Sample(*_sample(keys, distances, size, seed), gene_keys)

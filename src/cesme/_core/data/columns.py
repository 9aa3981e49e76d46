"""A sample of cells held gene by gene, as a CSC matrix: reading it, and products with it."""

import numpy as np
from scipy import sparse

from ..numeric.partitions import compact, one_hot
from ..runtime.parallel import MAX_PARTS, PRODUCT_ENTRIES, for_spans, kernel
from .blocks import Block, as_csr
from .rows import BLOCK_ENTRIES, Rows


@kernel
def _count(values: np.ndarray, genes: np.ndarray, counts: np.ndarray) -> None:
    for entry in range(len(values)):
        counts[np.uint32(genes[entry])] += values[entry] != 0


@kernel
def _transpose(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Append the non-zeros of some rows to their genes' columns, whose next free places are `places`."""
    for cell in range(len(order)):
        for entry in range(np.uint64(indptr[order[cell]]), np.uint64(indptr[order[cell] + 1])):
            if values[entry] != 0:
                gene = np.uint32(genes[entry])
                out[places[gene]], cells[places[gene]] = values[entry], cell
                places[gene] += 1


def _kept_rows(block: Block, keep: np.ndarray) -> sparse.csr_array:
    return as_csr(block if keep.all() else block[keep])


def gather(rows: Rows, cells: np.ndarray) -> sparse.csc_array:
    """Read some cells, in the given order, as a float64 matrix with no explicit zeros."""
    wanted = np.zeros(rows.shape[0], dtype=bool)
    wanted[cells] = True
    matrix = sparse.vstack(list(rows.map(_kept_rows, wanted)), format="csr")
    counts = np.zeros(rows.shape[1] + 1, np.uint32)
    _count(matrix.data, matrix.indices, counts[1:])
    starts = counts.cumsum(dtype=np.uint32)
    values, owners = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    order = np.argsort(np.argsort(cells))
    _transpose(matrix.data, matrix.indices, matrix.indptr, order, starts.copy(), values, owners)
    return sparse.csc_array((values, owners, starts.astype(np.int32)), (len(cells), rows.shape[1]))


@kernel
def _fill(
    values: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    genes: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
) -> None:
    for place in range(len(genes)):
        gene = genes[place]
        for cell in range(out.shape[1]):
            out[place, cell] = -mean[gene]
        for entry in range(starts[gene], starts[gene + 1]):
            out[place, np.uint32(cells[entry])] = values[entry] - mean[gene]


def centered_columns(matrix: sparse.csc_array, genes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return some genes as dense float32, genes by cells, centred before they lose precision."""
    out = np.empty((len(genes), matrix.shape[0]), np.float32)
    for_spans(
        lambda part: _fill(matrix.data, matrix.indices, matrix.indptr, genes[part], mean, out[part]),
        len(genes),
        out.size / BLOCK_ENTRIES / 2,
    )
    return out


@kernel
def _cross(
    values: np.ndarray, cells: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for gene in range(len(out)):
        for column in range(len(right)):
            total, weights = 0.0, right[column]
            for entry in range(np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])):
                total += values[entry] * weights[np.uint32(cells[entry])]
            out[gene, column] = total


def cross(matrix: sparse.csc_array, right: np.ndarray) -> np.ndarray:
    """Return matrix' @ right, on all threads."""
    out, right = np.empty((matrix.shape[1], right.shape[1])), np.ascontiguousarray(right.T, np.float32)
    for_spans(
        lambda part: _cross(
            matrix.data, matrix.indices, matrix.indptr[part.start : part.stop + 1], right, out[part]
        ),
        len(out),
        min(matrix.nnz * len(right) / PRODUCT_ENTRIES, MAX_PARTS),
    )
    return out


def within_deviations(matrix: sparse.csc_array, variance: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the pooled within-cluster deviations of observed values: step 4 of Algorithm 2."""
    members = one_hot(compact(labels))
    weights = members.mean(axis=0)
    means = cross(matrix, members) / members.sum(axis=0)
    between = (means - (means @ weights)[:, None]) ** 2 @ weights
    return np.sqrt(np.maximum(variance - between, 1e-12 * variance))

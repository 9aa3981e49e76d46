"""A sample of cells: reading it, and products with its genes as a CSC matrix."""

import numpy as np
from scipy import sparse

from ..numeric.partitions import compact, one_hot
from ..numeric.products import sparse_product
from ..runtime.parallel import for_spans, kernel
from .blocks import Block, as_csr, csr_of
from .rows import BLOCK_ENTRIES, Rows


def _kept_rows(block: Block, keep: np.ndarray) -> sparse.csr_array:
    return as_csr(block if keep.all() else block[keep])


def gather(rows: Rows, cells: np.ndarray) -> sparse.csr_array:
    """Read some cells, in the given order."""
    wanted = np.zeros(rows.shape[0], dtype=bool)
    wanted[cells] = True
    return sparse.vstack(list(rows.map(_kept_rows, wanted)), format="csr")[np.argsort(np.argsort(cells))]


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


def cross(matrix: sparse.csc_array, right: np.ndarray) -> np.ndarray:
    """Return matrix' @ right in float64."""
    return sparse_product(
        csr_of(matrix.data, matrix.indices, matrix.indptr, matrix.shape[0]), right, np.float64
    )


def within_deviations(matrix: sparse.csc_array, variance: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the pooled within-cluster deviations of observed values: step 4 of Algorithm 2."""
    members = one_hot(compact(labels))
    weights = members.mean(axis=0)
    means = cross(matrix, members) / members.sum(axis=0)
    between = (means - (means @ weights)[:, None]) ** 2 @ weights
    return np.sqrt(np.maximum(variance - between, 1e-12 * variance))

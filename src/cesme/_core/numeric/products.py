"""The product of a sparse and a narrow dense matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from ..runtime.parallel import MAX_PARTS, PRODUCT_ENTRIES, for_spans, kernel
from .lanes import collect, padded, spread

# Multiplications in the time that a dense product spends on one of `PRODUCT_ENTRIES`.
WORK_PER_ENTRY = 20


@kernel
def _by_rows(
    values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        collect(
            values[indptr[row] : indptr[row + 1]], columns[indptr[row] : indptr[row + 1]], right, out[row]
        )


@kernel
def _by_columns(
    values: np.ndarray, rows: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for column in range(len(right)):
        first, last = indptr[column], indptr[column + 1]
        spread(values[first:last], rows[first:last], out, right[column])


def sparse_product(
    left: sparse.csr_array | sparse.csc_array, right: np.ndarray, dtype: Any = np.float32
) -> np.ndarray:
    """Return `left @ right`; on all threads if `left` is stored by rows."""
    table = padded(right, dtype)
    out = np.zeros((left.shape[0], table.shape[1]), dtype)
    if left.format == "csc":
        _by_columns(left.data, left.indices, left.indptr, table, out)
    else:
        for_spans(
            lambda rows: _by_rows(
                left.data, left.indices, left.indptr[rows.start : rows.stop + 1], table, out[rows]
            ),
            len(out),
            min(left.nnz * table.shape[1] / WORK_PER_ENTRY / PRODUCT_ENTRIES, MAX_PARTS),
        )
    return out[:, : right.shape[1]]


def block_product(block: np.ndarray | sparse.csr_array, right: np.ndarray) -> np.ndarray:
    """Return `block @ right` for either kind of block, in the precision of the finer."""
    if isinstance(block, np.ndarray):
        return block @ right
    return sparse_product(block, right, np.result_type(block.dtype, right.dtype))

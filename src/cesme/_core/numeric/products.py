"""The product of a sparse and a narrow dense matrix, on all threads."""

import numpy as np
from scipy import sparse

from ..runtime.parallel import MAX_PARTS, PRODUCT_ENTRIES, for_spans, kernel

# Multiplications in the time that a dense product spends on one of `PRODUCT_ENTRIES`.
WORK_PER_ENTRY = 10


@kernel
def _add_rows(
    values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """Add each row's entries four at a time, which spares loads and stores of its sum."""
    for row in range(len(out)):
        total, entry, stop = out[row], indptr[row], indptr[row + 1]
        while entry + 4 <= stop:
            a, b = right[np.uint32(columns[entry])], right[np.uint32(columns[entry + 1])]
            c, d = right[np.uint32(columns[entry + 2])], right[np.uint32(columns[entry + 3])]
            wa, wb, wc, wd = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            for place in range(len(total)):
                total[place] += wa * a[place] + wb * b[place] + wc * c[place] + wd * d[place]
            entry += 4
        for last in range(entry, stop):
            a, wa = right[np.uint32(columns[last])], values[last]
            for place in range(len(total)):
                total[place] += wa * a[place]


def sparse_product(left: sparse.csr_array, right: np.ndarray) -> np.ndarray:
    """Return `left @ right` in float32."""
    right = np.ascontiguousarray(right, np.float32)
    out = np.zeros((left.shape[0], right.shape[1]), np.float32)
    for_spans(
        lambda rows: _add_rows(
            left.data, left.indices, left.indptr[rows.start : rows.stop + 1], right, out[rows]
        ),
        len(out),
        min(left.nnz * right.shape[1] / WORK_PER_ENTRY / PRODUCT_ENTRIES, MAX_PARTS),
    )
    return out

"""One block of rows, dense or CSR, and what is done alike to both kinds."""

from typing import Any

import numpy as np
from scipy import sparse

from ..runtime.parallel import kernel

type Block = np.ndarray | sparse.csr_array


def csr_of(values: np.ndarray, genes: np.ndarray, pointers: np.ndarray, n_genes: int) -> sparse.csr_array:
    """Wrap arrays that are known to be valid. SciPy would check them, and copy any that is a slice."""
    block = sparse.csr_array((len(pointers) - 1, n_genes))
    block.data, block.indices, block.indptr = values, genes, pointers
    return block


def as_csr(block: Block) -> sparse.csr_array:
    """View a block as CSR. A dense block keeps its zeros as entries, which spares a copy."""
    if not isinstance(block, np.ndarray):
        return block
    rows, columns = block.shape
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    return sparse.csr_array((block.ravel(), indices, row_pointers(block)), block.shape)


def with_values(block: Block, values: np.ndarray) -> Block:
    """Return a block of the same pattern that holds other values."""
    if isinstance(block, np.ndarray):
        return values.reshape(block.shape)
    return csr_of(values, block.indices, block.indptr, block.shape[1])


def stored(block: Block) -> np.ndarray:
    """Return a block's stored values as one flat array."""
    return block.ravel() if isinstance(block, np.ndarray) else block.data


def row_pointers(block: Block) -> np.ndarray:
    """Return where each row starts among the stored values, and then their number."""
    return (
        np.arange(len(block) + 1, dtype=np.int32) * block.shape[1]
        if isinstance(block, np.ndarray)
        else block.indptr
    )


def per_entry(block: Block, per_row: np.ndarray) -> np.ndarray:
    """Repeat each row's value for each of its stored entries."""
    return np.repeat(per_row, np.diff(row_pointers(block)))


def detected(block: Block) -> Block:
    """Return a block of the same pattern that holds 1 where a value is above zero."""
    return with_values(block, (stored(block) > 0).astype(np.float32))


def dense(block: Block) -> np.ndarray:
    """Return a block as a dense array."""
    return block if isinstance(block, np.ndarray) else block.toarray()


@kernel
def _take_entries(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    places: np.ndarray,
    new_values: np.ndarray,
    new_genes: np.ndarray,
    new_indptr: np.ndarray,
) -> None:
    """Keep the entries whose gene has a place. Each is written and maybe overwritten, to spare a branch."""
    count = np.uint64(0)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            place = places[np.uint32(genes[entry])]
            new_values[count], new_genes[count] = values[entry], place
            count += np.uint64(place >= 0)
        new_indptr[row + 1] = count


def take_columns(block: Block, columns: np.ndarray) -> Block:
    """Return some distinct columns of a block, in the given order; -1 gives a column of zeros."""
    if len(columns) == block.shape[1] and (columns == np.arange(len(columns))).all():
        return block
    present = np.flatnonzero(columns >= 0)
    if isinstance(block, np.ndarray):
        taken = block.take(columns, axis=1)
        taken[:, columns < 0] = 0
        return taken
    places = np.full(block.shape[1], -1, np.int32)
    places[columns[present]] = present
    values, genes, rows = np.empty_like(block.data), np.empty_like(block.indices), np.zeros_like(block.indptr)
    _take_entries(block.data, block.indices, block.indptr, places, values, genes, rows)
    return csr_of(values[: rows[-1]], genes[: rows[-1]], rows, len(columns))


@kernel
def _clip(values: np.ndarray, genes: np.ndarray, low: np.ndarray, high: np.ndarray, out: np.ndarray) -> None:
    for entry in range(len(values)):
        gene, value = np.uint32(genes[entry]), values[entry]
        out[entry] = min(max(value, low[gene]), high[gene]) if value != 0 else 0


def clipped(block: Block, low: np.ndarray, high: np.ndarray) -> Block:
    """Return a block whose non-zero values lie within their gene's limits."""
    entries, out = as_csr(block), np.empty_like(stored(block))
    _clip(entries.data, entries.indices, np.ascontiguousarray(low), np.ascontiguousarray(high), out)
    return with_values(block, out)


def with_signed_indices(matrix: Any) -> Any:
    """Return a compressed sparse matrix with signed indices, which SciPy needs and not all files hold."""
    if not hasattr(matrix, "indptr") or matrix.indices.dtype.kind == matrix.indptr.dtype.kind == "i":
        return matrix
    return type(matrix)((matrix.data, matrix.indices.astype(int), matrix.indptr.astype(int)), matrix.shape)


def float_type(block: Any) -> type:
    """Return float32 if it holds a block's values exactly, and otherwise float64."""
    if block.dtype.kind not in "iu":
        return np.float64 if block.dtype == np.float64 else np.float32
    values = block.data if sparse.issparse(block) else np.asarray(block)
    largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return np.float32 if largest <= 2 ** (np.finfo(np.float32).nmant + 1) else np.float64


def canonical(block: Any, *, tidy: bool) -> Block:
    """Return a contiguous or duplicate-free block of floats, leaving the input as it is.

    A sparse block that is known to be `tidy` is not searched for duplicates again.
    """
    dtype = float_type(block)
    if not sparse.issparse(block):
        return np.require(np.asarray(block), dtype, ["C", "W"])
    block = with_signed_indices(block).tocsr()
    indices = [np.require(part, np.int32, ["C", "W"]) for part in (block.indices, block.indptr)]
    block = csr_of(np.require(block.data, dtype, ["C", "W"]), indices[0], indices[1], block.shape[1])
    if not (tidy or block.has_canonical_format):
        block = block.copy()
        block.sum_duplicates()
    return block

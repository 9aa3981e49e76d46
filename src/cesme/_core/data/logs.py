"""Taking and undoing logarithms. A cell's counts have few distinct values, so each is worked out once."""

import numpy as np

from ..runtime.parallel import kernel
from .blocks import Block, row_pointers, stored, with_values

# No expression value reaches 2**50, so no logged one reaches 50.
MAX_LOGGED_VALUE = 50
# A cell's results are remembered in two to the power of this many places.
MEMORY_BITS = 8


def unlogged(values: np.ndarray, log_scale: float) -> np.ndarray:
    """Undo log(1 + x), given the natural logarithm of its base; 0 for none."""
    return np.expm1(np.minimum(values * float(log_scale), MAX_LOGGED_VALUE)) if log_scale else values


@kernel
def _convert(
    values: np.ndarray,
    indptr: np.ndarray,
    old: np.float32,
    factors: np.ndarray,
    new: np.float32,
    out: np.ndarray,
) -> None:
    keys, results = np.empty(1 << MEMORY_BITS, np.uint32), np.empty(1 << MEMORY_BITS, np.float32)
    bits, limit = values.view(np.uint32), np.float32(MAX_LOGGED_VALUE)
    for row in range(len(indptr) - 1):
        for place in range(len(keys)):
            keys[place], results[place] = 0, 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            slot = np.uint32(bits[entry] * np.uint32(0x9E3779B1)) >> np.uint32(32 - MEMORY_BITS)
            if keys[slot] != bits[entry]:
                value = (np.expm1(min(values[entry] * old, limit)) if old else values[entry]) / factors[row]
                keys[slot], results[slot] = bits[entry], np.log1p(value) / new if new else value
            out[entry] = results[slot]


def converted(block: Block, log_scale: float, factors: np.ndarray, new_log_scale: float) -> Block:
    """Undo one logarithm, divide each row by a factor, and take another, in float32; see :func:`unlogged`."""
    values = np.ascontiguousarray(stored(block), np.float32)
    out, factors = np.empty_like(values), np.ascontiguousarray(factors, np.float32)
    _convert(values, row_pointers(block), np.float32(log_scale), factors, np.float32(new_log_scale), out)
    return with_values(block, out)

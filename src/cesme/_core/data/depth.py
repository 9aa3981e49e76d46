"""Depth normalisation, and recognising the values that call for it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .blocks import Block, stored, with_values
from .refusals import EmptyCellsError, refuse_non_finite
from .rows import Rows

# No expression value reaches 2**50, so no logged one reaches 50; TPM and FPKM run into the thousands.
MAX_LOGGED_VALUE = 50
# Sequencing leaves more genes than this undetected; other skewed measurements have hardly any exact zeros.
MIN_ZEROS = 0.05
# Centring makes half of the values negative, and more in expression data.
MIN_NEGATIVES = 0.4
# A fraction among this many values spares looking at the rest.
FIRST_VALUES = 1000


@dataclass(frozen=True)
class Extent:
    """What a matrix's values show of their scale. Blocks add up."""

    size: int
    negatives: int
    zeros: int
    integers: bool
    #: Whether some value is too large to be a logarithm.
    large: bool
    n_genes: int

    @classmethod
    def of(cls, block: Block) -> "Extent":
        """Look at one block."""
        values, size = stored(block), block.shape[0] * block.shape[1]
        return cls(
            size=size,
            negatives=int(np.count_nonzero(values < 0)),
            zeros=size - int(np.count_nonzero(values != 0)),
            integers=all((part == np.rint(part)).all() for part in (values[:FIRST_VALUES], values)),
            large=bool(values.max(initial=0) > MAX_LOGGED_VALUE),
            n_genes=block.shape[1],
        )

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(
            self.size + other.size,
            self.negatives + other.negatives,
            self.zeros + other.zeros,
            self.integers and other.integers,
            self.large or other.large,
            self.n_genes,
        )

    @property
    def unlogged(self) -> bool:
        """Whether the values can be abundances, but not their logarithms."""
        return not self.negatives and (self.integers or self.large)

    @property
    def has_dropouts(self) -> bool:
        """Whether zero is the lowest value and a common one."""
        return not self.negatives and self.zeros >= MIN_ZEROS * self.size

    @property
    def centered(self) -> bool:
        """Whether the values look scaled to a mean of zero."""
        return self.negatives >= MIN_NEGATIVES * self.size

    @property
    def needs_normalizing(self) -> bool:
        """Whether the values are surely counts, TPM or FPKM. A single gene has no depth."""
        return self.unlogged and self.n_genes > 1 and (self.integers or self.has_dropouts)


def _totals(genes: np.ndarray, logged: bool, block: Block, cells: np.ndarray) -> np.ndarray | None:
    """Return each cell's unlogged total over the genes marked 1, or None for values that have none."""
    refuse_non_finite(block, cells)
    values = stored(block)
    if values.min(initial=0) < 0 or (logged and values.max(initial=0) > MAX_LOGGED_VALUE):
        return None
    return (with_values(block, np.expm1(values)) if logged else block) @ genes


def cell_totals(rows: Rows, genes: np.ndarray | None = None, *, logged: bool = False) -> np.ndarray | None:
    """Return each cell's total over a mask of genes, or None if the values cannot be counts or their logs."""
    weights = np.ones(rows.shape[1]) if genes is None else genes.astype(np.float64)
    parts = list(rows.map(partial(_totals, weights, logged), np.arange(rows.shape[0])))
    valid = [part for part in parts if part is not None]
    return np.concatenate(valid) if len(valid) == len(parts) else None


def normalized(rows: Rows, totals: np.ndarray, target: float) -> Rows:
    """Return the rows as scanpy's `normalize_total` and `log1p` would leave them."""
    empty = totals == 0
    if len(refused := np.flatnonzero(empty if rows.keep is None else empty & rows.keep)):
        raise EmptyCellsError(refused)
    return replace(rows, size_factors=np.where(empty, 1, totals).astype(np.float32) / np.float32(target))


def is_unlogged(matrix: Any) -> bool:
    """Tell whether a whole matrix holds abundances rather than their logarithms."""
    return Rows.of(matrix).total(Extent.of).unlogged

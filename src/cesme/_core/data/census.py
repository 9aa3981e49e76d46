"""What each cell's values, and each gene's, show of the scale that they are on."""

from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np

from ..runtime.parallel import kernel
from .blocks import Block, as_csr, row_pointers, stored, take_columns
from .logs import MAX_LOGGED_VALUE
from .refusals import refuse_non_finite
from .rows import Rows
from .sampling import TINY

#: The natural logarithms of the bases in use: e, 2 and 10.
LOG_SCALES = np.array([1, np.log(2), np.log(10)])
# Values this near are one value, which a file may have rounded to three digits.
ROUNDING = 0.01
# At least this share of a cell's detected genes have one molecule. Rounding alone leaves far fewer ties.
MIN_SINGLES = 0.25
# A gene needs this many detections for a spread.
MIN_DETECTIONS = 10
# Among the detected values, by their gene's level: the ordinary ones, and where the loudest start.
ORDINARY = (0.4, 0.8)
LOUDEST = 0.97


@kernel
def _least_above(bits: np.ndarray, floor: np.integer, infinity: np.integer) -> tuple[np.integer, int]:
    """Return the least of some floats above a positive `floor`, and their number; integers vectorise."""
    least, count = infinity, 0
    for place in range(len(bits)):
        least = min(least, bits[place] if bits[place] > floor else infinity)
        count += bits[place] > floor
    return least, count


@kernel
def _count_cells(
    values: np.ndarray,
    bits: np.ndarray,
    indptr: np.ndarray,
    floats: np.ndarray,
    codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """`bits` and `codes` view `values` and `floats` as integers. The latter: `TINY`, infinity, a spare."""
    for row in range(len(indptr) - 1):
        own, own_bits = values[indptr[row] : indptr[row + 1]], bits[indptr[row] : indptr[row + 1]]
        negatives, fractions, large, total, deficit = 0, 0, 0, 0.0, 0.0
        for place in range(len(own)):
            value = own[place]
            negatives += value < -TINY
            fractions += (value > TINY) & (value != np.rint(value))
            large += value > np.float32(MAX_LOGGED_VALUE)
            total += value if value > 0 else 0.0
            deficit -= value if value < 0 else 0.0
        codes[2], detected = _least_above(own_bits, codes[0], codes[1])
        smallest, floats[2] = floats[2], floats[2] * (1 + ROUNDING)
        codes[2], further = _least_above(own_bits, codes[2], codes[1])
        out[0, row], out[1, row], out[2, row], out[3, row] = detected, negatives, fractions, large
        out[4, row], out[5, row], out[6, row], out[7, row] = total, deficit, smallest, floats[2]
        out[8, row] = detected - further


def _count_block(genes: np.ndarray, block: Block, cells: np.ndarray, checked: np.ndarray) -> np.ndarray:
    if not np.isfinite(stored(block)).all():
        refuse_non_finite(block[checked], cells[checked])
    block, out = take_columns(block, genes), np.empty((len(fields(Census)), block.shape[0]))
    floats, integers = np.array([TINY, np.inf, 0], block.dtype), f"i{block.dtype.itemsize}"
    _count_cells(
        stored(block), stored(block).view(integers), row_pointers(block), floats, floats.view(integers), out
    )
    return out.T


@dataclass(frozen=True)
class Census:
    """A value for each cell."""

    #: How many of its values are above zero, below it, not whole, and too large to be logarithms.
    detected: np.ndarray
    negatives: np.ndarray
    fractions: np.ndarray
    large: np.ndarray
    #: The sums of its values above zero, and of the sizes of those below.
    totals: np.ndarray
    deficits: np.ndarray
    #: Its two smallest distinct values above zero; infinite where it lacks one.
    smallest: np.ndarray
    second: np.ndarray
    #: How many of its values are the smallest.
    ties: np.ndarray

    @classmethod
    def of(cls, rows: Rows, genes: np.ndarray, checked: np.ndarray) -> Census:
        """Look at some genes in one pass, refusing NaN and infinity in the mask of `checked` cells."""
        return cls(*rows.stack(partial(_count_block, genes), np.arange(rows.shape[0]), checked).T)

    def of_cells(self, cells: np.ndarray) -> Census:
        """Return the census of some cells."""
        return Census(*(getattr(self, field.name)[cells] for field in fields(self)))

    @cached_property
    def log_scales(self) -> np.ndarray:
        """The one of `LOG_SCALES` under which a cell's smallest values are one count and two.

        It is 0 if they are so with no logarithm, and NaN if they never are.
        """
        low, high = (
            np.minimum(own, MAX_LOGGED_VALUE)[:, None] * LOG_SCALES for own in (self.smallest, self.second)
        )
        with np.errstate(invalid="ignore"):
            misfits = np.abs(np.c_[self.second / self.smallest, np.expm1(high) / np.expm1(low)] / 2 - 1)
        fits = (misfits.min(axis=1) < ROUNDING) & (self.ties >= np.maximum(MIN_SINGLES * self.detected, 2))
        return np.where(fits, np.r_[0, LOG_SCALES][misfits.argmin(axis=1)], np.nan)


def _sum_detected(genes: np.ndarray, block: Block, taken: np.ndarray) -> np.ndarray:
    block = as_csr(take_columns(block[taken], genes))
    values = np.maximum(block.data, 0).astype(np.float64)
    return np.array(
        [np.bincount(block.indices, part, len(genes)) for part in (values > 0, values, values**2)]
    )


@dataclass(frozen=True)
class Spread:
    """How the detected values of the loudest genes compare with those of ordinary ones."""

    #: The ratios of their means, and of their deviations.
    level_ratio: float
    deviation_ratio: float
    #: The loudest genes' deviation over their mean.
    variation: float

    @classmethod
    def of(cls, rows: Rows, genes: np.ndarray, taken: np.ndarray) -> Spread | None:
        """Measure the cells in a mask, in one pass; None if they are too few."""
        sums = rows.total(partial(_sum_detected, genes), taken)
        counts, totals, squares = sums[:, sums[0] >= MIN_DETECTIONS]
        levels = totals / counts
        deviations, order = np.sqrt(np.maximum(squares / counts - levels**2, 0)), np.argsort(levels)
        shares = counts[order].cumsum() / counts.sum()
        ordinary, loud = order[(shares > ORDINARY[0]) & (shares < ORDINARY[1])], order[shares > LOUDEST]
        if not len(ordinary) or not np.median(deviations[ordinary]):
            return None
        level, deviation = (np.median(own[loud]) / np.median(own[ordinary]) for own in (levels, deviations))
        return cls(level, deviation, np.median(deviations[loud] / levels[loud]))

    @property
    def grows(self) -> bool:
        """Whether the variance grows at least as fast as the mean, as that of any abundance does."""
        return self.deviation_ratio**2 >= self.level_ratio

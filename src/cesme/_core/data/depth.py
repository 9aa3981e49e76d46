"""Bringing any form of counts to one: logged, at the depth at which they were sequenced."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .blocks import Block, stored, take_columns, with_values
from .logs import converted, unlogged
from .refusals import EmptyCellsError
from .rows import Rows
from .values import FEW_FEATURES, Kind, Values

# Logged counts within this factor of their sequenced depth are left as the user made them.
NEAR_DEPTH = 3
# Counts average 2 or more where they are detected. Under the second, log(1 + x) is nearly x.
USUAL_COUNT = 2.0
FAINT = 0.25


def _totals(genes: np.ndarray, log_scale: float, block: Block) -> np.ndarray:
    block = take_columns(block, genes)
    block = with_values(block, np.maximum(stored(block), 0))
    if log_scale:
        block = converted(block, log_scale, np.ones(block.shape[0]), 0)
    return block @ np.ones(len(genes))


def cell_totals(rows: Rows, genes: np.ndarray, log_scale: float = 0.0) -> np.ndarray:
    """Return each cell's total over some genes, once any logarithm is undone."""
    return rows.stack(partial(_totals, genes, log_scale))


def without_negatives(values: Values) -> Rows:
    """Return the rows with zero for any negative value, which among counts or their logs is an error."""
    rows = values.rows
    return (
        replace(rows, reading=replace(rows.reading, clipped=True)) if values.census.negatives.any() else rows
    )


def normalized(rows: Rows, totals: np.ndarray, target: float) -> Rows:
    """Return the rows as scanpy's `normalize_total` and `log1p` would leave them."""
    empty = totals == 0
    if len(refused := np.flatnonzero(empty if rows.keep is None else empty & rows.keep)):
        raise EmptyCellsError(refused)
    return replace(rows, size_factors=np.where(empty, 1, totals).astype(np.float32) / np.float32(target))


def rescaled(rows: Rows, log_scale: float, divisor: float) -> Rows:
    """Return the natural logarithms of logged rows, at their depth over a `divisor`."""
    factors = np.full(rows.source.shape[0], divisor, np.float32)
    return replace(rows, size_factors=factors, reading=replace(rows.reading, log_scale=log_scale))


def _one_count(values: Values) -> np.ndarray:
    """Return what stands for one count in each cell that has any, before a logarithm; 1 if nothing tells."""
    cells, verdict = values.census.of_cells(values.census.detected > 0), values.verdict
    if verdict.counted:
        return unlogged(cells.smallest, verdict.log_scale)
    level = np.median(cells.totals / cells.detected) * (verdict.log_scale if verdict.log_scale > 0 else 1)
    is_faint = level < FAINT and (verdict.kind is Kind.COUNTS or len(values.genes) > FEW_FEATURES)
    return np.full(len(cells.totals), level / USUAL_COUNT if is_faint else 1.0)


@dataclass(frozen=True)
class Prepared:
    """Values in the form that is fitted."""

    rows: Rows
    #: The natural logarithm of the base that the rows are in: 0 if they are not logged, NaN if unknown.
    log_scale: float
    #: The total that the cells were normalised to, or NaN if they were not.
    target: float = np.nan
    #: What logged values were divided by, under the logarithm.
    divisor: float = 1.0

    @classmethod
    def of(
        cls, values: Values, normalize: bool | str, keep: np.ndarray | None, target: float = np.nan
    ) -> Prepared:
        """Prepare the cells in a mask. Counts go to `target`, or to their median depth."""
        log_scale = values.verdict.log_scale
        if normalize == "auto":
            values.require_known()
        elif normalize and values.kind is Kind.SCALED:
            raise ValueError("Negative values cannot be normalised by depth. Pass normalize=False.")
        if not normalize or (normalize == "auto" and values.kind not in (Kind.COUNTS, Kind.LOGGED)):
            return cls(replace(values.rows, keep=keep), log_scale)
        rows, totals = replace(without_negatives(values), keep=keep), values.census.totals
        if normalize != "auto" or values.kind is Kind.COUNTS:
            if np.isnan(target) and totals.any():
                units = _one_count(values) if values.kind is Kind.COUNTS else 1
                target = float(np.median(totals[totals > 0] / units))
            return cls(normalized(rows, totals, target), 1.0, target)
        divisor = float(1 / np.median(1 / _one_count(values)))
        if 1 / NEAR_DEPTH < divisor < NEAR_DEPTH:
            return cls(rows, log_scale)
        return cls(rescaled(rows, np.nan_to_num(log_scale, nan=1), divisor), 1.0, divisor=divisor)

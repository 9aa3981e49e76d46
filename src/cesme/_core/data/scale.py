"""The scale that a model was fitted on, and bringing new cells to it."""

from dataclasses import dataclass, replace

import numpy as np

from .blocks import detected
from .census import LOG_SCALES, Census
from .depth import Prepared, cell_totals, normalized, rescaled, without_negatives
from .logs import converted
from .rows import Rows
from .sketch import Sketch
from .values import FEW_FEATURES, Kind, Values

# Cells whose unlogged totals vary less than this were normalised over about these genes.
EVEN_TOTALS = 0.1
# Cells that are enough to see under which base that is so.
EVENNESS_CELLS = 100
# A logged query within this share of the reference's depth is left as it is.
SAME_DEPTH = 0.05
# Totals this close to the target were normalised over exactly these genes.
ROUNDING = 1e-3
# The mix of types can move the total of a subset of the genes this much, at one depth.
MIX_OF_TYPES = 1.5
# Bases e and 2 differ by 1.44 in the level of detected values; this many cells fix it well within that.
OTHER_BASE = 1.3
LEVEL_CELLS = 10


def _unevenness(totals: np.ndarray) -> float:
    """Return a robust coefficient of variation."""
    low, middle, high = np.quantile(totals, [0.16, 0.5, 0.84])
    return (high - low) / (2 * middle) if middle > 0 else np.inf


def _even_scale(totals: list[np.ndarray]) -> float:
    """Return the one of `LOG_SCALES` whose totals are even, far more than the others'; or NaN."""
    spreads = np.array([_unevenness(own) for own in totals])
    best, second = np.sort(spreads)[:2]
    return float(LOG_SCALES[spreads.argmin()]) if best < min(EVEN_TOTALS, second / 2) else np.nan


@dataclass(frozen=True)
class Scale:
    """The scale of the values that a model was fitted to."""

    #: "even" for logs with one total per cell, "logged" for other logs, "signed", or "unlogged".
    kind: str
    #: The total that the cells are known to have been normalised to, or NaN.
    target: float
    #: Each gene's mean unlogged value; NaN for features that are no part of the depth.
    masses: np.ndarray
    #: The natural logarithm of the base; NaN if it is not known, and then the masses take it to be 1.
    log_scale: float
    #: What the fit divided logged values by, under the logarithm.
    divisor: float
    #: Each gene's mean value and share of cells above zero, in two rows.
    levels: np.ndarray

    @classmethod
    def of(cls, values: Values, prepared: Prepared, sketch: Sketch, recorded_target: float = np.nan) -> Scale:
        """Describe a sketch of prepared values."""
        matrix, weights = sketch.by_cell, sketch.weights / sketch.weights.sum()
        if values.kind is Kind.SCALED or prepared.log_scale == 0:
            kind, nothing = (
                "signed" if values.kind is Kind.SCALED else "unlogged",
                np.zeros((2, matrix.shape[1])),
            )
            return cls(kind, np.nan, nothing[0], 0.0, 1.0, nothing)
        in_depth, log_scale = (
            np.isin(np.arange(matrix.shape[1]), values.genes).astype(float),
            prepared.log_scale,
        )

        if np.isnan(log_scale):
            some = matrix[-EVENNESS_CELLS:]
            log_scale = _even_scale(
                [converted(some, own, np.ones(some.shape[0]), 0) @ in_depth for own in LOG_SCALES]
            )
        abundances = converted(matrix, np.nan_to_num(log_scale, nan=1), np.ones(len(sketch)), 0)
        totals = abundances @ in_depth
        # A corrupted value must not set a gene's mass.
        usual = weights * np.minimum(np.quantile(totals, 0.99) / np.maximum(totals, 1e-300), 1)
        is_even = not np.isnan(log_scale) and _unevenness(totals) < EVEN_TOTALS
        target = recorded_target / prepared.divisor if np.isnan(prepared.target) else prepared.target
        levels = np.array([weights @ matrix, weights @ detected(matrix)], np.float32)
        masses = np.where(in_depth, usual @ abundances, np.nan)
        return cls("even" if is_even else "logged", target, masses, log_scale, prepared.divisor, levels)

    def of_genes(self, genes: np.ndarray) -> Scale:
        """Return the scale of some genes, which hold all of the mass."""
        return replace(self, masses=self.masses[genes], levels=self.levels[:, genes])

    def match(
        self, query: Values, columns: np.ndarray, normalize: bool | str = "auto", target: float = np.nan
    ) -> Rows:
        """Bring a query, with any recorded `target`, to this scale and order of genes.

        `columns` holds each of the model's genes' place in the query, or -1.
        """
        if not normalize:
            return query.rows.with_columns(columns)
        if normalize == "auto":
            query.require_known()
        is_unlogged = normalize != "auto" or query.is_unlogged
        self._refuse_other_kind(query, is_unlogged=is_unlogged)
        if self.kind in ("signed", "unlogged") or query.kind is Kind.SCALED:
            return query.rows.with_columns(columns)
        shared = (columns >= 0) & ~np.isnan(self.masses)
        rows, log_scale = without_negatives(query), query.verdict.log_scale
        if normalize != "auto" or query.kind is Kind.COUNTS or (is_unlogged and not np.isnan(self.log_scale)):
            rows = self._normalized(rows, query, columns[shared], self.masses[shared].sum())
        elif not np.isnan(self.log_scale):
            if np.isnan(log_scale):
                log_scale = _even_scale([cell_totals(rows, query.genes, own) for own in LOG_SCALES])
            own_scale = float(np.nan_to_num(log_scale, nan=self.log_scale))
            rows = self._rescaled(rows, own_scale, columns[shared], self.masses[shared].sum(), target)
        if rows.size_factors is not None:
            rows = replace(
                rows, reading=replace(rows.reading, new_log_scale=np.nan_to_num(self.log_scale, nan=1))
            )
        elif query.kind is Kind.MEASUREMENTS:
            rows = query.rows
        if np.isnan(self.log_scale + log_scale):
            self._refuse_other_level(rows, columns[shared], shared)
        return rows.with_columns(columns)

    def _refuse_other_kind(self, query: Values, *, is_unlogged: bool) -> None:
        fitted = {"signed": "scaled values", "unlogged": "values that were not logged"}.get(self.kind)
        if self.kind == "signed":
            differs = query.kind in (Kind.COUNTS, Kind.LOGGED)
        else:
            differs = query.is_centered or (
                fitted is not None and query.kind is Kind.LOGGED and not is_unlogged
            )
        if differs:
            raise ValueError(
                f"The query holds {query.kind.value}, but the reference was fitted on "
                f"{fitted or 'counts or their logarithms'}. Pass a layer that was processed as the reference "
                "was, or query.raw.to_adata(). With normalize=False the values are used as they are."
            )

    def _normalized(self, rows: Rows, query: Values, genes: np.ndarray, mass: float) -> Rows:
        """Normalise counts so that the shared `genes` hold `mass`, as they do in the reference."""
        if self.kind == "logged" and not np.isnan(self.target) and len(genes) < len(query.genes):
            # The reference is a subset of the genes that it was normalised over, and the query has more.
            genes, mass = query.genes, self.target
        elif self.kind == "even" and abs(mass / self.target - 1) < ROUNDING:
            mass = self.target
        is_judged = np.array_equal(np.sort(genes), query.genes)
        return normalized(rows, query.census.totals if is_judged else cell_totals(rows, genes), mass)

    def _rescaled(self, rows: Rows, log_scale: float, genes: np.ndarray, mass: float, target: float) -> Rows:
        """Bring logged values to the reference's depth."""
        divisor = target / self.target
        if self.kind == "even" or np.isnan(divisor):
            totals = cell_totals(rows, genes, log_scale)
            divisor = np.minimum(totals, np.quantile(totals, 0.99, method="lower")).mean() / mass
            has_all_genes = self.kind == "even" and mass > (1 - SAME_DEPTH) * np.nansum(self.masses)
            if not divisor or abs(np.log(divisor / self.divisor)) < np.log(
                1 + SAME_DEPTH if has_all_genes else MIX_OF_TYPES
            ):
                divisor = self.divisor
        if abs(divisor - 1) < SAME_DEPTH and log_scale == self.log_scale:
            return rows
        return rescaled(rows, log_scale, divisor)

    def _refuse_other_level(self, rows: Rows, genes: np.ndarray, shared: np.ndarray) -> None:
        """Refuse logarithms of an unknown base that are not the reference's."""
        if len(genes) <= FEW_FEATURES or rows.shape[0] < LEVEL_CELLS:
            return
        cells = Census.of(rows, genes, np.ones(rows.shape[0], dtype=bool))
        own, expected = (
            cells.totals.sum() / cells.detected.sum(),
            np.divide(*self.levels[:, shared].sum(axis=1)),
        )
        if own > 0 < expected and abs(np.log(own / expected)) > np.log(OTHER_BASE):
            raise ValueError(
                f"The query's detected values average {own:.3g} and the reference's {expected:.3g}, and "
                "the base of their logarithm cannot be told. Record it in uns['log1p']['base'] of both, use "
                "counts, or pass normalize=False if they were processed alike."
            )

"""The one decision on what kind of values a matrix holds. Cells vote, so that no few values can turn it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

import numpy as np

from .census import Census, Spread
from .logs import MAX_LOGGED_VALUE
from .rows import Rows

# With no more features than this (a PCA, a cytometry panel), they show no trend, and each is informative.
FEW_FEATURES = 100
# Fewer features than this do not add up to a depth.
MIN_DEPTH_FEATURES = 10
# Sequencing leaves more genes than this undetected; other measurements have hardly any zeros.
MIN_ZEROS = 0.05
# The negative values of a centred cell weigh as much as the others; a correction's weigh far less.
CENTERED = 0.5
SLIGHT = 0.01
# Up to this share of the cells may hold corrupted values, each fewer than the second.
CORRUPTED = 0.2
MIN_ODD_VALUES = 3
# Cells of another kind are strays up to this share. Only a cell with this many detected genes shows its kind.
STRAYS = 0.01
TELLING_GENES = 20
# Normalised totals agree this closely, and sums of logarithms never do.
EVEN = 1e-3
# The loudest genes' variation is under the first in every logged set that was tried, at any usual depth.
VARIATION = (0.5, 0.55)
# The loudest genes' level over the ordinary ones', which noise never reaches: with dropouts, and without.
MIN_LEVEL_RATIOS = (1.4, 3.0)


class Kind(Enum):
    """What a matrix holds, as messages name it."""

    COUNTS = "counts"
    LOGGED = "logged values"
    SCALED = "scaled values"
    #: Not negative, or hardly, but with no sign of a depth or of a logarithm.
    MEASUREMENTS = "measurements"
    MIXED = "counts in some cells and logged values in others"
    UNKNOWN = "values that may be counts or their logarithms"


WAYS_OUT = {
    Kind.MIXED: "Bring all cells to one scale, or pass normalize=False to use the values as they are.",
    Kind.UNKNOWN: "Pass normalize=True if they are not logged, and normalize=False if they are.",
}


@dataclass(frozen=True)
class Verdict:
    """A kind, and what is known with it."""

    kind: Kind
    #: Why, as the end of a sentence.
    reason: str
    #: The natural logarithm of the base: 0 for values that are not logged, and NaN if it is not known.
    log_scale: float = np.nan
    #: Whether each cell's smallest value is one count.
    counted: bool = False


def _most(votes: np.ndarray) -> bool:
    return bool(2 * votes.sum() > len(votes))


def _are_centered(cells: Census) -> bool:
    return _most(cells.deficits > CENTERED * cells.totals)


def _beyond_corruption(counts: np.ndarray) -> np.ndarray:
    """Return the mask of the cells whose count of odd values a few corrupted ones do not explain."""
    return counts >= (1 if np.mean(counts > 0) > CORRUPTED else MIN_ODD_VALUES)


def _by_counts(cells: Census) -> Verdict | None:
    """Recognise counts behind a normalisation and a logarithm, by each cell's two smallest values."""
    scales, votes = np.unique(cells.log_scales[~np.isnan(cells.log_scales)], return_counts=True)
    if 2 * votes.sum() <= np.isfinite(cells.second).sum() or not len(votes):
        return None
    scale = float(scales[votes.argmax()])
    reason = "each cell's smallest values are one count and two" + " under a logarithm" * bool(scale)
    return Verdict(Kind.LOGGED if scale else Kind.COUNTS, reason, scale, counted=True)


def _by_spread(cells: Census, spread: Spread | None, recorded: float) -> Verdict:
    """Judge fractional values of no great size, by how a gene's variance grows with its level."""
    logged = Verdict(Kind.LOGGED, "a gene's variance does not grow with its mean as that of counts does")
    counts = Verdict(Kind.COUNTS, "a gene's variance grows with its mean", 0.0)
    levels, grows = cells.totals / cells.detected, spread is not None and spread.grows
    # Normalising makes the values of a shallow cell larger; in raw counts they are smaller.
    follow_depth = (
        grows and np.mean((levels > np.median(levels)) == (cells.detected > np.median(cells.detected))) > 0.5
    )
    if not np.isnan(recorded):
        if follow_depth and spread is not None and spread.variation > VARIATION[1]:
            return Verdict(Kind.UNKNOWN, f"uns['log1p'] records a logarithm, but {counts.reason}")
        return Verdict(Kind.LOGGED, "uns['log1p'] records a logarithm", recorded)
    if spread is None:
        return Verdict(Kind.LOGGED, f"it has fractions, and few values above {MAX_LOGGED_VALUE}")
    if follow_depth or (grows and spread.variation > VARIATION[1]):
        return counts
    if grows and spread.variation > VARIATION[0]:
        return Verdict(Kind.UNKNOWN, "a gene's variance grows with its mean as that of either can")
    return logged


def _logged_or_not(cells: Census, spread: Callable[[np.ndarray], Spread | None], recorded: float) -> Verdict:
    """Judge cells with dropouts. What their values prove outranks the record, which goes stale."""
    whole, large = cells.fractions <= STRAYS * cells.detected, _beyond_corruption(cells.large)
    sure, telling, counted = whole | large, cells.detected >= TELLING_GENES, _by_counts(cells)
    if counted is not None and counted.kind is Kind.COUNTS and not _most(whole):
        unlogged = counted
    else:
        why = "whole numbers" if _most(whole) else "too large to be logarithms"
        unlogged = Verdict(Kind.COUNTS, f"its values are {why}", 0.0)
    if (~sure).mean() <= STRAYS:
        return unlogged
    others = cells.of_cells(~sure)
    rest, totals = _by_counts(others), others.totals
    if rest is None and len(totals) >= TELLING_GENES and _most(np.abs(totals / np.median(totals) - 1) < EVEN):
        # The logarithm of a tiny value is that value, so this holds whatever the record says.
        return Verdict(Kind.COUNTS, "every cell has the same total", 0.0)
    rest = rest or _by_spread(others, spread(~sure), recorded)
    if rest.kind is Kind.LOGGED and _are_two_kinds(cells, sure & telling, ~sure & telling):
        return Verdict(Kind.MIXED, f"{sure.sum():,} of {len(sure):,} cells hold whole or large numbers")
    return unlogged if _most(sure) or (large.mean() > STRAYS and not rest.counted) else rest


def _are_two_kinds(cells: Census, unlogged: np.ndarray, logged: np.ndarray) -> bool:
    """Tell two kinds of cell from one, of which only the deeper reach large values."""
    if min(unlogged.mean(), logged.mean()) <= STRAYS:
        return False
    levels = cells.totals / cells.detected
    is_gap = np.quantile(levels[unlogged], 0.1) > 2 * np.quantile(levels[logged], 0.9)
    return bool(is_gap or _most(cells.fractions[unlogged] == 0) or _most(cells.log_scales[logged] > 0))


def _judge(
    cells: Census, n_genes: int, spread: Callable[[np.ndarray], Spread | None], recorded: float
) -> Verdict:
    everyone, many = np.ones(len(cells.totals), dtype=bool), n_genes > FEW_FEATURES
    have_dropouts = cells.detected.mean() <= (1 - MIN_ZEROS) * n_genes
    if _are_centered(cells):
        return Verdict(Kind.SCALED, "negative values weigh about as much as the others")
    if np.mean(_beyond_corruption(cells.negatives) & (cells.deficits > SLIGHT * cells.totals)) > STRAYS:
        if have_dropouts and (own := spread(everyone)) and own.level_ratio > MIN_LEVEL_RATIOS[0]:
            verdict = _by_spread(cells, own, recorded)
            if verdict.kind is Kind.COUNTS:
                return verdict
        return Verdict(Kind.SCALED, "it has many negative values, and is not spread as counts are")
    if have_dropouts:
        verdict = _logged_or_not(cells, spread, recorded)
        if n_genes >= MIN_DEPTH_FEATURES or (verdict.counted and verdict.kind is Kind.LOGGED):
            return verdict
        return Verdict(Kind.MEASUREMENTS, "it has too few features for a depth", verdict.log_scale)
    whole, large = _most(cells.fractions == 0), _most(_beyond_corruption(cells.large))
    if many and whole:
        return Verdict(Kind.COUNTS, "its values are whole numbers", 0.0)
    if large and (own := spread(everyone)) and own.grows and own.level_ratio > MIN_LEVEL_RATIOS[1]:
        return Verdict(Kind.COUNTS, "its values are large, and a gene's variance grows with its mean", 0.0)
    return Verdict(Kind.MEASUREMENTS, "it has hardly any zeros", 0.0 if whole or large else recorded)


@dataclass(frozen=True)
class Values:
    """All rows of a matrix, and what they hold."""

    rows: Rows
    #: The columns that were judged, and that a cell's depth comes from.
    genes: np.ndarray
    census: Census
    verdict: Verdict

    @classmethod
    def of(
        cls,
        rows: Rows,
        genes: np.ndarray | None = None,
        recorded: float = np.nan,
        checked: np.ndarray | None = None,
    ) -> Values:
        """Judge some genes, given any `recorded` log scale. Only the `checked` cells must be finite."""
        genes = np.arange(rows.shape[1]) if genes is None else genes
        census = Census.of(rows, genes, np.ones(rows.shape[0], dtype=bool) if checked is None else checked)
        filled = (census.detected + census.negatives > 0) & np.isfinite(census.totals + census.deficits)
        if not filled.any():
            return cls(rows, genes, census, Verdict(Kind.COUNTS, "it holds only zeros", 0.0))
        voters = np.flatnonzero(filled)
        spread = partial(_spread, rows, genes, voters)
        with np.errstate(invalid="ignore", divide="ignore"):
            return cls(rows, genes, census, _judge(census.of_cells(voters), len(genes), spread, recorded))

    @property
    def kind(self) -> Kind:
        """The verdict's kind."""
        return self.verdict.kind

    @property
    def is_unlogged(self) -> bool:
        """Whether the values are surely neither logged nor scaled."""
        return self.verdict.log_scale == 0

    @property
    def is_centered(self) -> bool:
        """Whether the values were scaled to a mean of zero."""
        return _are_centered(self.census)

    def require_known(self, way_out: str | None = None) -> None:
        """Refuse values whose kind cannot be told."""
        if self.kind in WAYS_OUT:
            raise ValueError(
                f"The matrix holds {self.kind.value}: {self.verdict.reason}. {way_out or WAYS_OUT[self.kind]}"
            )


def _spread(rows: Rows, genes: np.ndarray, voters: np.ndarray, mask: np.ndarray) -> Spread | None:
    """Measure the spread of the `voters` in a mask, if there are enough genes for one."""
    taken = np.zeros(rows.shape[0], dtype=bool)
    taken[voters[mask]] = True
    return Spread.of(rows, genes, taken) if len(genes) > FEW_FEATURES else None

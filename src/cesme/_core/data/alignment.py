"""Removing batch effects from an embedding, where they may differ between cell types.

As in Harmony, cells are softly grouped and each batch's offset inside each group is removed. Nothing pushes
cells out of a group that one batch fills, though: a batch shifts as a whole by what its shared types show,
and departs from that only where it meets other batches. So a type that some batches lack stays where it is.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csgraph

from ..numeric.kmeans import lloyd, spread_seeds
from ..numeric.partitions import centroids, compact, cross_table, indicator, unit_rows
from .batches import batch_shifts, members_of

# Harmony's numbers of groups, so that each holds one type or a part of one.
MAX_GROUPS = 100
CELLS_PER_GROUP = 30
GROUPING_STEPS = 5
# Log-odds of a group per unit of cosine similarity, as in Harmony.
SHARPNESS = 20
ROUNDS = 8
# The first rounds draw cells to groups that lack their batch. Kept up, that merges distinct types.
INVITING_ROUNDS = 2
# Rounds that bring a cell from its batch's shift to its groups' offsets.
PLACING_ROUNDS = 3
# Imagined cells, in each group, that have the batch's own shift and no more.
PRIOR_CELLS = 5
# Below this variance between batches, as a share of that within them, they have no effect. Random labels give
# up to 0.016 when one type is nearly confounded with them, and donors give 0.1 or more.
LEAST_EFFECT = 0.03
# Contact is how often two batches share a group, over what full mixing gives. Below the first level they are
# apart, and below the second they have not met at all.
LOW_CONTACT = 0.3
NO_CONTACT = 0.1
# Batches that were apart hold the same types if, once centred, this share of their cells matches.
SAME_MIX = 0.6
# As shares of the widest batches' variance: below the first, cells are one of their types, which faces all
# the types once it is centred; above the second, they are too wide to be just a few.
LEAST_VARIANCE = 0.1
LIKE_VARIANCE = 0.5


def _memberships(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    odds = unit_rows(points) @ (np.float32(SHARPNESS) * centers.T) - np.float32(SHARPNESS)
    np.exp(odds, out=odds)
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Alignment:
    """A correction of points, which also applies to cells that it was not fitted to."""

    #: The weight of each coordinate when cells are grouped.
    metric: np.ndarray
    #: Unit vectors, groups by coordinates.
    centers: np.ndarray
    #: Batches by coordinates, and batches by groups by coordinates.
    shifts: np.ndarray
    offsets: np.ndarray
    #: The number of each of those batches, ascending.
    batches: np.ndarray

    def corrected(self, points: np.ndarray, members: list[np.ndarray], groups: np.ndarray) -> np.ndarray:
        """Subtract the offsets, given each batch's cells and each cell's memberships."""
        result = points.copy()
        for cells, offsets in zip(members, self.offsets, strict=True):
            result[cells] -= groups[cells] @ offsets
        return result

    def __call__(self, points: np.ndarray, batches: np.ndarray) -> np.ndarray:
        """Correct float32 points. Those of a batch that the fit did not see stay as they are."""
        members = [np.flatnonzero(batches == batch) for batch in self.batches]
        result = points.copy()
        for cells, shift in zip(members, self.shifts, strict=True):
            result[cells] -= shift
        for _ in range(PLACING_ROUNDS):
            result = self.corrected(points, members, _memberships(result * self.metric, self.centers))
        return result


@dataclass(frozen=True)
class Aligned:
    """A correction, the points that it gave, and each batch's cells in each group."""

    alignment: Alignment
    points: np.ndarray
    table: np.ndarray


def _groups(points: np.ndarray) -> np.ndarray:
    directions, count = unit_rows(points), int(np.clip(len(points) / CELLS_PER_GROUP, 2, MAX_GROUPS))
    return lloyd(directions, spread_seeds(directions, count, np.random.default_rng(0)), GROUPING_STEPS)


def _effect(points: np.ndarray, batches: np.ndarray, groups: np.ndarray) -> float:
    """Return the variance between batches over that within them, in the median group: a one-way ANOVA.

    It is infinite if most groups hold one batch, since the few others are then no fair sample.
    """
    table, pairs = cross_table(batches, groups), compact(batches * (groups.max() + 1) + groups)
    residuals = points - centroids(points, groups)[groups]
    means = indicator(pairs, pairs.max() + 1) @ residuals / np.bincount(pairs)[:, None]
    between, total = (np.bincount(groups, (own**2).sum(axis=1)) for own in (means[pairs], residuals))
    sizes, freedom = table.sum(axis=0), np.count_nonzero(table, axis=0) - 1
    within = (total - between) / np.maximum(sizes - freedom - 1, 1)
    weights = (sizes - (table**2).sum(axis=0) / sizes) * (sizes > freedom + 1)
    if weights.sum() < LOW_CONTACT * (len(batches) - (table.sum(axis=1) ** 2).sum() / len(batches)):
        return np.inf
    effects = (between - freedom * within) / np.maximum(weights * within, 1e-30)
    return float(np.quantile(effects, 0.5, weights=weights, method="inverted_cdf"))


def _invited(shares: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Raise each batch's memberships of the groups that lack it, so that a type with a large offset meets."""
    everyone = shares.mean(axis=0)
    for cells in members:
        own = shares[cells]
        own *= np.maximum((len(cells) * everyone + 1) / (own.sum(axis=0) + 1), 1)
        shares[cells] = own / own.sum(axis=1, keepdims=True)
    return shares


def _fit(
    points: np.ndarray, metric: np.ndarray, batches: np.ndarray, start: np.ndarray, groups: np.ndarray
) -> Aligned:
    """Alternate between grouping the corrected points and fitting point = group + shift + offset."""
    members, corrected, centers = members_of(batches), start, centroids(unit_rows(start * metric), groups)
    for done in range(ROUNDS):
        centers = unit_rows(centers)
        shares = _memberships(corrected * metric, centers)
        shares = _invited(shares, members) if done < INVITING_ROUNDS else shares
        table = np.array([shares[cells].sum(axis=0) for cells in members], np.float64) + 1e-9
        means = np.array([shares[cells].T @ points[cells] for cells in members]) / table[..., None]
        # A group counts for at most the imagined cells, since its own offset absorbs the rest.
        trusted = table / (table + PRIOR_CELLS)
        sums = PRIOR_CELLS * trusted[..., None] * means
        shifts = batch_shifts(sums.sum(axis=0), sums.sum(axis=1), PRIOR_CELLS * trusted)
        shifts -= np.average(shifts, axis=0, weights=table.sum(axis=1))
        means -= shifts[:, None]
        means -= (trusted[..., None] * means).sum(axis=0) / trusted.sum(axis=0)[:, None]
        offsets = shifts[:, None] + trusted[..., None] * means
        alignment = Alignment(
            metric, centers, shifts.astype(np.float32), offsets.astype(np.float32), np.arange(len(members))
        )
        corrected = alignment.corrected(points, members, shares)
        centers = shares.T @ unit_rows(corrected * metric)
    return Aligned(alignment, corrected, table)


def _islands(table: np.ndarray, least: float) -> np.ndarray:
    """Return each batch's island: the batches that it reaches through at least this much contact."""
    sizes = table.sum(axis=1)
    contact = (table / table.sum(axis=0)) @ table.T * sizes.sum() / np.outer(sizes, sizes)
    return csgraph.connected_components(contact > least, directed=False)[1]


def _joined(points: np.ndarray, metric: np.ndarray, batches: np.ndarray, table: np.ndarray) -> Aligned | None:
    """Refit with each island of batches centred on the widest, where that seems to match the same types.

    Return None if none is moved. This is a last resort, since it shifts types that only some batches hold.
    """
    islands, unmet = (_islands(table, least) for least in (LOW_CONTACT, NO_CONTACT))
    members = members_of(islands[batches])
    variances = np.array([(points[cells] * metric).var(axis=0).sum() for cells in members])
    widest, centers = variances.argmax(), centroids(points, islands[batches])

    def fit(moved: np.ndarray) -> Aligned:
        start = points - ((centers - centers[widest]) * moved[:, None])[islands[batches]]
        start -= start.mean(axis=0)
        return _fit(points, metric, batches, start, _groups(start * metric))

    if len(members) == 1:
        return None
    trial = fit(np.ones(len(members), dtype=bool))
    table = indicator(islands, len(members)) @ trial.table
    mixes, unmet = table / table.sum(axis=1, keepdims=True), unmet[np.unique(islands, return_index=True)[1]]
    moved = np.minimum(mixes, mixes[widest]).sum(axis=1) >= SAME_MIX
    moved &= variances >= LEAST_VARIANCE * variances[widest]
    moved |= (unmet != unmet[widest]) & (variances >= LIKE_VARIANCE * variances[widest])
    return trial if moved.all() else None if moved.sum() == 1 else fit(moved)


def align(points: np.ndarray, metric: np.ndarray, batches: np.ndarray) -> Aligned | None:
    """Fit a correction to centred points, whose coordinates weigh as `metric`; None if they need none."""
    known, batches = np.unique(batches, return_inverse=True)
    if len(known) == 1:
        return None
    points, metric = (
        points.astype(np.float32),
        (metric / np.sqrt((points * metric).var(axis=0).sum() + 1e-30)).astype(np.float32),
    )
    groups = _groups(points * metric)
    aligned = None
    if _effect(points * metric, batches, groups) >= LEAST_EFFECT:
        aligned = _fit(points, metric, batches, points, groups)
    table = cross_table(batches, groups) if aligned is None else aligned.table
    aligned = _joined(points, metric, batches, table) or aligned
    return aligned and replace(aligned, alignment=replace(aligned.alignment, batches=known))

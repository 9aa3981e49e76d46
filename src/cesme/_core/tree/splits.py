"""The test of whether the two sides of a split are distinct types."""

from dataclasses import dataclass

import numpy as np

from ..data.batches import members_of
from ..numeric.partitions import centroids
from .genes import Genes
from .markers import Markers
from .merging import contrast, inner, isolation
from .nodes import Nodes

# The separation of the halves of one Gaussian, which a split must exceed.
HALVED = 8 / (np.pi - 2)
# So steep that the separation vetoes a split, and plays no part in one that it clearly allows.
VETO_SLOPE = 10
# A search through noise finds squared gaps of this many times their sampling variance, and adds this much to
# the separation, over the smaller side's cells. Both were set on noise alone.
SEARCH_GAIN = 3
SEARCH_CELLS = 40
# Cells past this number add no evidence, or a million cells would make a type of every gradient.
ENOUGH_CELLS = 2000
# A side with less of the cells than this is swamped: it can pass on its gap and its markers alone.
SMALL_SHARE = 0.02
# Added to a log fold change, so that a split with no marker is weighed down but not ruled out.
FOLD_FLOOR = 0.2


@dataclass(frozen=True)
class Standard:
    """The fitted constants of the test; docs/accuracy.md says how they were chosen."""

    #: What a split needs to stand out among these cells: with markers, and where there can be none.
    relative: float = 2.1
    unmarked: float = 0.4
    #: What it needs however alike its sides look from afar: if they are large, and if one is small.
    large: float = 9.2
    small: float = 2.2
    #: The powers of the contrast, and of the fold change of a side's markers.
    contrast_power: float = 4.0
    fold_power: float = 2.5


STANDARD = Standard()


def _centers(points: np.ndarray, weights: np.ndarray, leaves: np.ndarray, nodes: Nodes) -> np.ndarray:
    sums = centroids(points * weights[:, None], leaves) * np.bincount(leaves)[:, None]
    return nodes.sums(sums) / nodes.sums(np.bincount(leaves, weights))[:, None]


def halved_cloud(width: int, smaller: np.ndarray | int) -> np.ndarray | float:
    """Return the squared gap over the variance along it that cutting one cloud gives.

    In few dimensions a cloud's pieces are flatter than a Gaussian's halves.
    """
    return HALVED * (1 + 2 / width) + SEARCH_CELLS / smaller


def _separations(
    points: np.ndarray, weights: np.ndarray, leaves: np.ndarray, nodes: Nodes, centers: np.ndarray
) -> np.ndarray:
    """Return each split's squared gap in its sides' variance along it, over what cutting one cloud gives."""
    parts = members_of(leaves)
    sizes, counts = (nodes.sums(np.bincount(leaves, each)) for each in (weights, None))
    weighted = points * weights[:, None]
    moments = nodes.sums(np.array([weighted[own].T @ points[own] for own in parts])) / sizes[:, None, None]
    covariances, gaps = (
        moments - centers[:, None] * centers[..., None],
        np.subtract(*centers[nodes.children.T]),
    )
    along = sum(inner((gaps[:, None] @ covariances[side])[:, 0], gaps) for side in nodes.children.T) / 2
    noise = (np.trace(covariances, axis1=1, axis2=2) / counts)[nodes.children].sum(axis=1)
    widths = (
        np.maximum(inner(gaps, gaps) - SEARCH_GAIN * noise, 0) * inner(gaps, gaps) / np.maximum(along, 1e-24)
    )
    smaller = counts[nodes.children].min(axis=1)
    return np.minimum(widths / halved_cloud(points.shape[1], smaller), smaller / 2)  # one cell has no width


@dataclass(frozen=True)
class Evidence:
    """What is measured of each split."""

    isolation: np.ndarray
    contrast: np.ndarray
    #: The squared gap between the sides in their variance along it, as a multiple of what chance gives.
    separation: np.ndarray
    #: The cells that the lighter side stands for, and their share of all.
    cells: np.ndarray
    share: np.ndarray
    #: None where the features cannot be on or off.
    markers: Markers | None

    @classmethod
    def of(
        cls,
        nodes: Nodes,
        leaves: np.ndarray,
        links: np.ndarray,
        points: np.ndarray,
        weights: np.ndarray,
        genes: Genes | None,
    ) -> Evidence:
        """Measure each split of a tree over `leaves`, whose neighbour links are `links`."""
        left, right = nodes.children.T
        reach = nodes.sums(links)
        volumes, centers = reach.sum(axis=1), _centers(points, weights, leaves, nodes)
        cells = nodes.sums(np.bincount(leaves, weights))[nodes.children].min(axis=1)
        return cls(
            isolation(volumes[left], volumes[right], inner(reach[left], nodes.members[right])),
            contrast(centers[left], centers[right]),
            _separations(points, weights, leaves, nodes, centers),
            cells,
            cells / weights.sum(),
            None if genes is None else Markers.of(genes, leaves, nodes),
        )

    def margins(self, standard: Standard) -> np.ndarray:
        """Return by how much each split passes (above 0) or fails, on a log scale.

        Its sides must stand out among these cells or, whatever their contrast, both have strong markers.
        """
        markers, isolated, contrasts = self.markers, np.log(self.isolation), np.log(self.contrast)
        wide = np.log(self.separation + 1e-3)
        if markers is None:
            relative = isolated + standard.contrast_power * contrasts - standard.unmarked
            return np.minimum(relative, VETO_SLOPE * wide)
        weaker, stronger = standard.fold_power * np.log(markers.folds + FOLD_FLOOR)
        contrasts += markers.weight / 2 * (np.log(markers.contrast) - contrasts)
        relative = isolated + standard.contrast_power * contrasts + markers.weight * (weaker + stronger)
        large = isolated / 2 + np.log(np.minimum(self.cells, ENOUGH_CELLS)) + weaker
        small = wide + 2 * weaker - 2 * standard.fold_power * np.log(np.maximum(self.share / SMALL_SHARE, 1))
        passed = np.maximum(relative - standard.relative, small - standard.small)
        return np.maximum(np.minimum(passed, VETO_SLOPE * wide), large - standard.large)

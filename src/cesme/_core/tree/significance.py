"""Telling real clusters from the parts of one cloud, and from one type at several depths."""

from collections.abc import Iterator

import numpy as np

from ..data.sketch import Sketch
from ..numeric.partitions import centroids
from .embedding import has_depth
from .groups import Groups, chance_separation
from .merging import Tree

# Halving one Gaussian gives sides 2.65 deviations apart; real clusters must clearly exceed that.
MIN_SEPARATION = 3.2
# A split is put down to depth when genes' levels explain more than this share of how its sides differ.
DEPTH_EXPLAINS = 0.95
# Three standard errors, on enough cells to see any type that the tree could split off.
MIN_AGREEMENT = 3
CELLS_PER_SIDE = 200
# Values are clipped at this many deviations, or stray counts in rare genes would drown the rest.
AGREEMENT_LIMIT = 2
# Of the polynomial in a gene's detection rate that stands for the effect of depth.
DEPTH_DEGREE = 5


def _depth_basis(tied: np.ndarray) -> np.ndarray:
    """Return orthonormal smooth functions of the detection rates: depth moves genes of one rate alike."""
    basis, sizes, _ = np.linalg.svd(
        np.polynomial.legendre.legvander(2 * tied - 1, DEPTH_DEGREE), full_matrices=False
    )
    return basis[:, sizes > 1e-6 * sizes[0]].astype(np.float32)


def depth_share(values: np.ndarray, tied: np.ndarray, sides: np.ndarray) -> float:
    """Return the share of the difference between two sides, beyond its noise, that depth could make."""
    difference = np.subtract(*centroids(values, sides))
    explained = np.sum((difference @ _depth_basis(tied)) ** 2)
    noise = len(tied) * (1 / np.bincount(sides)).sum()
    return float(explained / max(difference @ difference - noise, explained, 1e-30))


def gene_agreement(values: np.ndarray, tied: np.ndarray) -> float:
    """Return the z-score of how two halves of the genes agree on which cells are alike, depth aside.

    Noise is independent between genes, however uneven it is between cells, so for noise it is N(0, 1).
    """
    values = values.clip(-AGREEMENT_LIMIT, AGREEMENT_LIMIT)
    values, likeness = values - values.mean(axis=0), []
    for half in (slice(0, None, 2), slice(1, None, 2)):
        basis = _depth_basis(tied[half])
        residuals = values[:, half] - values[:, half] @ basis @ basis.T
        residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-30
        residuals -= residuals.mean(axis=0)
        pairs = (residuals @ residuals.T)[np.triu_indices(len(values), 1)]
        likeness.append(pairs - pairs.mean())
    products = likeness[0] * likeness[1]
    return float(products.sum() / (np.linalg.norm(products) + 1e-30))


def is_real(points: np.ndarray, sketch: Sketch, sides: np.ndarray) -> bool:
    """Tell whether sides 0 and 1 lie further apart than the parts of one cloud, and not by depth alone."""
    cells, genes = np.flatnonzero(sides >= 0), sketch.variable_genes
    groups, variances = Groups(points[cells], sides[cells]), points.var(axis=0, dtype=np.float64)
    # Chance can exploit only the dimensions in which the cells spread, which this ratio counts.
    dimensions = variances.sum() ** 2 / (variances**2).sum()
    if groups.separation(0)[1] <= MIN_SEPARATION**2 + chance_separation(dimensions, groups.sizes.min()):
        return False
    if not has_depth(sketch, genes):
        return True
    cells = np.concatenate([np.flatnonzero(sides == side)[-CELLS_PER_SIDE:] for side in (0, 1)])
    values = sketch.values[:, genes][cells].toarray() / np.sqrt(sketch.variance[genes])
    values, tied = (values - values.mean(axis=0)).astype(np.float32), sketch.tied[genes]
    return (
        depth_share(values, tied, sides[cells]) < DEPTH_EXPLAINS
        and gene_agreement(values, tied) > MIN_AGREEMENT
    )


def splits(tree: Tree, cells: np.ndarray, up_to: int) -> Iterator[np.ndarray]:
    """Yield each split from the root down to `up_to` clusters, as 0, 1 or -1; `cells` masks the tree's."""
    for coarse, fine in zip(tree.partitions[: up_to - 1], tree.partitions[1:up_to], strict=True):
        parents = np.zeros(fine.max() + 1, dtype=int)
        parents[fine] = coarse
        side = np.full(len(parents), -1)
        side[parents == np.bincount(parents).argmax()] = 0, 1
        sides = np.full(len(cells), -1)
        sides[cells] = side[fine]
        yield sides

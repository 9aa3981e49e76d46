"""What the genes say about the two sides of each split."""

from dataclasses import dataclass

import numpy as np

from ..numeric.partitions import unit_rows
from ..runtime.parallel import kernel
from .genes import Genes
from .merging import contrast
from .nodes import Nodes

# Markers per side: about as many as people name a type by.
N_MARKERS = 5
# Standard errors that are put down to chance: what the luckiest of 2,000 genes reaches.
CHANCE = 3.5
# Added to both means of a fold change, as if this share of the cells and two more had the gene.
BACKGROUND = 0.015
BACKGROUND_CELLS = 2


@kernel
def _sum_leaves(
    values: np.ndarray, cells: np.ndarray, indptr: np.ndarray, leaves: np.ndarray, sums: np.ndarray
) -> None:
    for gene in range(len(sums)):
        own = sums[gene]
        for entry in range(np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])):
            leaf = np.uint32(leaves[np.uint32(cells[entry])])
            own[leaf, 0] += values[entry]
            own[leaf, 1] += values[entry] * values[entry]


def _mean_log_of_best(ratios: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(np.partition(ratios, -N_MARKERS, axis=1)[:, -N_MARKERS:], 1)).mean(axis=1)


@dataclass(frozen=True)
class Markers:
    """A value for each split."""

    #: The mean log fold change of a side's best markers against the other side: the weaker side's in the
    #: first row, and the stronger side's in the second.
    folds: np.ndarray
    #: The contrast of the genes that each side has more of than the average cell.
    contrast: np.ndarray
    #: The share of the cells in which the usual gene is off. Genes that are always on make poor markers.
    weight: float

    @classmethod
    def of(cls, genes: Genes, leaves: np.ndarray, nodes: Nodes) -> Markers:
        """Compare the sides of each split of a tree over these leaves."""
        matrix, totals = genes.by_gene, np.zeros((len(genes.mean), nodes.n_leaves, 2), np.float32)
        _sum_leaves(matrix.data, matrix.indices, matrix.indptr, leaves, totals)
        sizes = nodes.sums(np.bincount(leaves).astype(np.float32))[:, None]
        means, squares = (nodes.sums(np.ascontiguousarray(part)) / sizes for part in totals.T)
        variances = np.maximum(squares - means**2, 0)
        left, right = nodes.children.T
        raised = unit_rows(np.maximum(means - CHANCE * np.sqrt(variances / sizes) - means[-1], 0))

        inverse = (1 / sizes[left] + 1 / sizes[right]) / 2
        chance = CHANCE * np.sqrt((variances[left] + variances[right]) * inverse)
        background = np.float32(genes.usual_level) * (BACKGROUND + BACKGROUND_CELLS * inverse)
        folds = [
            _mean_log_of_best((means[own] - chance + background) / (means[other] + background))
            for own, other in ((left, right), (right, left))
        ]
        return cls(
            np.sort(folds, axis=0), contrast(raised[left], raised[right]), 1 - np.median(genes.detected)
        )

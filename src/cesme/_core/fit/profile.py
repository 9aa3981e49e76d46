"""What each group of cells looks like in every gene, which gives its markers."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..data.blocks import Block, as_csr
from ..data.refusals import refuse_non_finite
from ..data.rows import Rows
from ..data.values import STRAYS
from ..numeric.partitions import one_hot
from ..runtime.parallel import kernel

# Bins of a cell's number of detected genes: each 2% wider than the last, up to a quarter of a million.
BINS_PER_DOUBLING = 32
DEPTH_BINS = 18 * BINS_PER_DOUBLING
# A block holds this many times as many values as its sums, so that reading outweighs adding them up.
VALUES_PER_SUM = 2
ROUNDING = 1e-14


@kernel
def _sum_groups(
    values: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    groups: np.ndarray,
    sums: np.ndarray,
    detected: np.ndarray,
) -> None:
    for row in range(len(groups)):
        own, count = sums[groups[row]], np.int64(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(genes[entry]), np.float64(values[entry])
            own[gene, 0] += value
            own[gene, 1] += value * value
            own[gene, 2] += value > 0
            count += np.int64(value > 0)
        detected[row] = count


def _summarize(
    count: int, block: Block, groups: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    refuse_non_finite(block, cells)
    entries, sums, detected = as_csr(block), np.zeros((count, block.shape[1], 3)), np.empty(len(groups), int)
    _sum_groups(entries.data, entries.indices, entries.indptr, groups, sums, detected)
    return sums, detected, int(np.count_nonzero(entries.data < 0))


@dataclass(frozen=True)
class Profile:
    """Summaries over all cells, groups by genes."""

    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    #: Shares of cells above zero; NaN when negative values show that zero has no meaning.
    fractions: np.ndarray
    #: Groups by bins: a histogram of the cells' detected genes. Empty where they are not known.
    depths: np.ndarray

    @classmethod
    def read(cls, rows: Rows, groups: np.ndarray, count: int) -> Profile:
        """Summarise `count` groups in one pass."""
        rows = replace(rows, least_entries=3 * VALUES_PER_SUM * count * rows.shape[1])
        total, depths, negatives = np.zeros((count, rows.shape[1], 3)), [], 0
        per_cell = groups.astype(np.int64), np.arange(len(groups))
        for sums, detected, negative in rows.map(partial(_summarize, count), *per_cell):
            total += sums
            depths.append(detected)
            negatives += negative
        signed = negatives > STRAYS * total[..., 2].sum()
        sizes = np.bincount(groups, minlength=count).astype(np.float64)
        means, squares, fractions = np.moveaxis(total, 2, 0) / np.maximum(sizes, 1)[:, None]
        bins = np.minimum(BINS_PER_DOUBLING * np.log2(np.concatenate(depths) + 1), DEPTH_BINS - 1).astype(int)
        histogram = np.zeros((count, DEPTH_BINS), np.int32)
        np.add.at(histogram, (groups, bins), not signed)
        fractions = fractions.astype(np.float32) * (np.nan if signed else 1)
        return cls(
            sizes, np.ascontiguousarray(means), np.maximum(squares - means**2, 0), fractions, histogram
        )

    @property
    def varying(self) -> np.ndarray:
        """The mask of the genes that are not constant."""
        # Sums of squares leave a constant gene a variance of rounding errors.
        pooled = self.pooled(np.ones((1, len(self.sizes))))
        return pooled.variances[0] > ROUNDING * pooled.means[0] ** 2

    @cached_property
    def errors(self) -> np.ndarray:
        """The standard errors of the means."""
        return np.sqrt(self.variances / np.maximum(self.sizes, 1)[:, None])

    @property
    def depth_explained(self) -> float:
        """The share of the variance in log detected genes that lies between the groups."""
        totals, bins = self.depths.sum(axis=0), np.arange(self.depths.shape[1])
        if np.count_nonzero(totals) < 2:
            return 0.0
        offsets = bins - np.average(bins, weights=totals)
        return float(((self.depths @ offsets) ** 2 / self.sizes).sum() / (totals @ offsets**2))

    def of_genes(self, genes: np.ndarray) -> Profile:
        """Return the profile of some genes."""
        return Profile(
            self.sizes, self.means[:, genes], self.variances[:, genes], self.fractions[:, genes], self.depths
        )

    def pooled(self, members: np.ndarray) -> Profile:
        """Return the profile of unions of the groups, given as rows of zeros and ones."""
        sizes, centered = members @ self.sizes, self.means - self.means[0]
        shares = members * self.sizes / np.maximum(sizes, 1)[:, None]
        within = shares @ self.variances
        variances = within + np.maximum(shares @ centered**2 - (shares @ centered) ** 2, 0)
        fractions = shares.astype(np.float32) @ self.fractions
        return Profile(sizes, shares @ self.means, variances, fractions, members @ self.depths)

    def merged(self, groups: np.ndarray) -> Profile:
        """Return the profile of a coarser labelling, given each group's label."""
        return self.pooled(one_hot(groups).T)

"""Binary trees over numbered leaves, and their cuts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..numeric.ward import cut
from ..runtime.parallel import kernel


@kernel
def _prune(children: np.ndarray, parents: np.ndarray, margins: np.ndarray, levels: np.ndarray) -> None:
    """Close, again and again, the open subtree of least mean margin, and write that mean for its splits."""
    n_leaves = len(children) + 1
    totals, counts = np.zeros(len(parents)), np.zeros(len(parents))
    for split in range(len(children)):
        left, right = children[split, 0], children[split, 1]
        totals[n_leaves + split] = margins[split] + totals[left] + totals[right]
        counts[n_leaves + split] = 1 + counts[left] + counts[right]
    while counts[-1] > 0:
        weakest, level = 0, np.inf
        for node in range(n_leaves, len(parents)):
            if counts[node] > 0 and totals[node] / counts[node] < level:
                weakest, level = node, totals[node] / counts[node]
        node, total, count = weakest, totals[weakest], counts[weakest]
        while node >= 0:
            totals[node], counts[node], node = totals[node] - total, counts[node] - count, parents[node]
        levels[weakest - n_leaves] = level
        for node in range(weakest - 1, n_leaves - 1, -1):
            if counts[node] > 0 and counts[parents[node]] == 0:
                levels[node - n_leaves], counts[node] = level, 0


@dataclass(frozen=True)
class Nodes:
    """Leaves are nodes 0 to L - 1. Split s is node L + s, and comes after both of its `children[s]`."""

    children: np.ndarray

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return len(self.children) + 1

    @cached_property
    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for the root."""
        parents = np.full(2 * self.n_leaves - 1, -1)
        parents[self.children] = np.arange(self.n_leaves, len(parents))[:, None]
        return parents

    @cached_property
    def members(self) -> np.ndarray:
        """Nodes by leaves: 1 where the node holds the leaf."""
        return self.sums(np.eye(self.n_leaves))

    @property
    def siblings(self) -> np.ndarray:
        """Leaves by leaves: those on the other side of the split above each."""
        own = np.eye(self.n_leaves)
        return self.members[self.parents[: self.n_leaves]] > own

    def sums(self, of_leaves: np.ndarray) -> np.ndarray:
        """Add up a quantity of the leaves in every node."""
        sums = np.concatenate([of_leaves, of_leaves[1:]])
        for node, (left, right) in enumerate(self.children.tolist(), self.n_leaves):
            sums[node] = sums[left] + sums[right]
        return sums

    def levels(self, margins: np.ndarray) -> np.ndarray:
        """Return the highest price per split at which each split is in the cut of greatest summed margin.

        A weak split above strong ones is thus carried by them, and no split's level is above its parent's.
        """
        levels = np.empty(len(margins))
        _prune(self.children, self.parents, margins.astype(np.float64), levels)
        return levels

    def between_leaves(self, of_splits: np.ndarray, same: float) -> np.ndarray:
        """Return, for each pair of leaves, the value of the split that parts them; `same` on the diagonal."""
        left, right = self.members[self.children.T]
        table = left.T @ (right * of_splits[:, None])
        return table + table.T + same * np.eye(self.n_leaves)

    def cut(self, n_clusters: int) -> np.ndarray:
        """Return each leaf's cluster once the last `n_clusters` - 1 splits are undone."""
        return cut(self.children, n_clusters)

    def sides(self, leaves: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each split, the masks of the cells on its two sides, given each cell's leaf."""
        for left, right in self.members[self.children] > 0:
            yield left[leaves], right[leaves]

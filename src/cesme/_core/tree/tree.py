"""A finished tree over the cells of a sketch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .merging import average_linkage, regrouped
from .nodes import Nodes


@dataclass(frozen=True)
class Tree:
    """Leaves of cells, and splits in rising order of `scores`."""

    #: The embedding, and how many cells each point stands for.
    points: np.ndarray
    weights: np.ndarray
    leaves: np.ndarray
    nodes: Nodes
    #: Each split's mean vote, from -1 to 1. Those above 0 part types.
    scores: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, weights: np.ndarray, leaves: np.ndarray, votes: np.ndarray) -> Tree:
        """Join leaves by the `votes` for parting each pair of them."""
        return cls(points, weights, leaves, *average_linkage(votes, np.bincount(leaves)))

    @property
    def n_types(self) -> int:
        """The tree's own number of clusters."""
        return 1 + int(np.count_nonzero(self.scores > 0))

    @cached_property
    def _votes(self) -> np.ndarray:
        return self.nodes.between_leaves(self.scores, -1)

    def votes_between(self, labels: np.ndarray, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the mean vote for parting each pair of groups; `labels` are those of `cells`."""
        present, leaves = np.unique(self.leaves[cells], return_inverse=True)
        return regrouped(self._votes[np.ix_(present, present)], leaves, labels)

    def families(self, least: int) -> list[np.ndarray]:
        """Return the cells of each largest node with at most half of the types, and at least `least`."""
        firsts = np.unique(self.nodes.cut(self.n_types), return_index=True)[1]
        counts = self.nodes.members[:, firsts].sum(axis=1)
        largest = (counts <= self.n_types / 2) & (counts[self.nodes.parents] > self.n_types / 2)
        return [np.flatnonzero(own[self.leaves]) for own in self.nodes.members[largest & (counts >= least)]]

    def grafted(self, cells: np.ndarray, branch: Tree) -> Tree:
        """Replace the node that holds `cells` by a tree of those cells, whose coordinates join the others."""
        count, leaves = self.nodes.n_leaves, self.leaves.copy()
        origins = np.r_[np.arange(count), np.full(branch.nodes.n_leaves, leaves[cells[0]])]
        votes = self._votes[np.ix_(origins, origins)]
        votes[count:, count:], leaves[cells] = branch._votes, count + branch.leaves
        kept, leaves = np.unique(leaves, return_inverse=True)
        points = np.pad(self.points, ((0, 0), (0, branch.points.shape[1])))
        points[cells, self.points.shape[1] :] = branch.points
        return Tree.of(points, self.weights, leaves, votes[np.ix_(kept, kept)])

"""How the clusters of a fit relate: the tree that is stored, cut and drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from .merging import average_linkage
from .nodes import Nodes


@dataclass(frozen=True)
class Splits:
    """What is known of each split."""

    #: From 0 to 1; see `Witness`.
    support: np.ndarray
    #: For parting the sides as types, from -1 to 1.
    vote: np.ndarray
    #: The probability that the split is real, and not forced on one cloud.
    trust: np.ndarray
    #: Orders the splits into subtypes, and never exceeds the parent's. Infinite between types.
    strength: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Splits], order: np.ndarray) -> Splits:
        """Put tables end to end, and take the rows in `order`."""
        return cls(
            *(np.concatenate([getattr(part, own.name) for part in parts])[order] for own in fields(cls))
        )


@dataclass(frozen=True)
class Lineage:
    """A binary tree over the finest clusters. Undoing its last k - 1 splits gives k clusters."""

    nodes: Nodes
    splits: Splits

    @classmethod
    def of_one(cls) -> Lineage:
        """Return the tree of a single cluster."""
        return cls(Nodes(np.zeros((0, 2), np.int64)), Splits(*np.zeros((4, 0))))

    @property
    def _partings(self) -> np.ndarray:
        """The split that parts each pair of leaves."""
        return self.nodes.between_leaves(np.arange(self.nodes.n_leaves - 1.0), -1).astype(int)

    @classmethod
    def _of_partings(cls, partings: np.ndarray, parts: Sequence[Splits], order: np.ndarray) -> Lineage:
        """Rebuild a tree from the split that parts each pair; `order` lists the splits, lowest first."""
        ranks = np.r_[np.argsort(order), -1].astype(np.float64)
        nodes, heights = average_linkage(ranks[partings], np.ones(len(partings)))
        return cls(nodes, Splits.joined(parts, order[np.rint(heights).astype(int)]))

    def of_leaves(self, leaves: np.ndarray) -> Lineage:
        """Return the tree of some of the leaves, renumbered in the given order."""
        order = np.arange(self.nodes.n_leaves - 1)
        return self._of_partings(self._partings[np.ix_(leaves, leaves)], [self.splits], order)

    def grafted(self, branches: Sequence[Lineage], types: np.ndarray) -> Lineage:
        """Put a branch in the place of each leaf. `types` groups the new leaves into nodes."""
        sizes = np.array([branch.nodes.n_leaves for branch in branches])
        origins, starts = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - sizes
        partings = self._partings[np.ix_(origins, origins)] + (sizes - 1).sum()
        for place, (start, branch) in enumerate(zip(starts, branches, strict=True)):
            own = slice(start, start + sizes[place])
            partings[own, own] = branch._partings + start - place
        np.fill_diagonal(partings, -1)
        parts = [branch.splits for branch in (*branches, self)]
        strength = np.concatenate([part.strength for part in parts])
        parts_types = np.isin(np.arange(len(strength)), partings[types[:, None] != types])
        return self._of_partings(
            partings, parts, np.lexsort([np.where(parts_types, 0, strength), parts_types])
        )

    def is_cut(self, groups: np.ndarray) -> bool:
        """Tell whether each group of leaves is a node."""
        members = self.nodes.members > 0
        return all((members == (groups == group)).all(axis=1).any() for group in np.unique(groups))

    @cached_property
    def doubts(self) -> np.ndarray:
        """Leaves by leaves: where a leaf's cells belong, if a split that is not real is a coin's toss."""
        nodes, members = self.nodes, self.nodes.members
        flows = np.ones_like(members)
        for split in range(nodes.n_leaves - 2, -1, -1):
            node, children = nodes.n_leaves + split, nodes.children[split]
            trust = self.splits.trust[split] * members[node]
            flows[children] = flows[node] * (trust * members[children] + (1 - trust) / 2)
        return flows[: nodes.n_leaves].T

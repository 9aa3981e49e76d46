"""Types and subtypes: the classifier that labels cells at both levels, and the tree of its leaves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.blocks import Block
from ..data.rows import Rows
from ..models.classifier import Classifier
from ..numeric.partitions import one_hot
from ..tree.lineage import Lineage

# Smaller probabilities of other leaves than a cell's own are not kept, so that the table is sparse.
LEAST_PROBABILITY = 1e-4


class Assignment(NamedTuple):
    """Each cell's leaf, and its calibrated probability of every leaf."""

    leaves: np.ndarray
    probabilities: sparse.csr_array

    def confidence(self, groups: np.ndarray) -> np.ndarray:
        """Return the probability of each cell's own group, given the group of each leaf."""
        table = self.probabilities
        cells = np.repeat(np.arange(len(self.leaves)), np.diff(table.indptr))
        own = groups[table.indices] == groups[self.leaves][cells]
        return np.minimum(np.bincount(cells, table.data * own, len(self.leaves)), 1).astype(np.float32)


@dataclass(frozen=True)
class Hierarchy:
    """A whole fitted model."""

    classifier: Classifier
    #: The type of each leaf.
    types: np.ndarray
    #: None for a model that was stored in format 1.
    lineage: Lineage | None

    def _assign(self, block: Block, *per_row: np.ndarray) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        leaves, posterior, probabilities = self.classifier.classify(block, *per_row)
        if self.lineage is not None and (self.lineage.splits.trust < 1).any():
            probabilities = probabilities @ self.lineage.doubts.astype(np.float32)
        kept = probabilities >= LEAST_PROBABILITY
        kept[np.arange(len(leaves)), leaves] = True
        return (
            leaves,
            sparse.csr_array(probabilities * kept),
            posterior @ one_hot(self.types).astype(np.float32),
        )

    def assign(self, rows: Rows, batches: np.ndarray, *first: np.ndarray) -> tuple[Assignment, np.ndarray]:
        """Label all cells, and also return their raw posterior of each type. See `Classifier.classify`."""
        leaves, probabilities, posterior = zip(*rows.map(self._assign, batches, *first), strict=True)
        table = sparse.vstack(probabilities, format="csr")
        return Assignment(np.concatenate(leaves), table), np.concatenate(posterior)

    def reordered(self, order: np.ndarray) -> Hierarchy:
        """Renumber the leaves in the given order."""
        assert self.lineage is not None
        classifier = replace(self.classifier, leaves=self.classifier.leaves[order])
        return Hierarchy(classifier, self.types[order], self.lineage.of_leaves(order))

    def with_branches(self, branches: dict[int, Hierarchy], types: np.ndarray) -> Hierarchy:
        """Put branches in the place of some leaves; `types` are those of the result."""
        assert self.lineage is not None
        classifier, lineages = self.classifier, [Lineage.of_one()] * len(self.types)
        for leaf, branch in sorted(branches.items(), reverse=True):
            assert branch.lineage is not None
            classifier, lineages[leaf] = (
                classifier.grafted(np.array([leaf]), branch.classifier),
                branch.lineage,
            )
        return Hierarchy(classifier, types, self.lineage.grafted(lineages, types))

    def grafted(self, merged: int, branch: Hierarchy) -> Hierarchy:
        """Replace the type `merged` by the types of a branch."""
        assert self.lineage is not None
        assert branch.lineage is not None
        replaced = np.flatnonzero(self.types == merged)
        place, kept = replaced[0], np.delete(np.arange(len(self.types)), replaced[1:])
        outer = self.types[kept] + (self.types[kept] > merged) * branch.types.max()
        types = np.r_[outer[:place], merged + branch.types, outer[place + 1 :]]
        lineages = [branch.lineage if leaf == place else Lineage.of_one() for leaf in kept]
        lineage = self.lineage.of_leaves(kept).grafted(lineages, types)
        return Hierarchy(self.classifier.grafted(replaced, branch.classifier), types, lineage)

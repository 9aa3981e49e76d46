"""The starts that a fit offers: the papers' own, and those that come from the tree."""

from dataclasses import dataclass

import numpy as np

from ..starts.ensemble import feature_partitions
from ..starts.named import Starts
from ..tree.choice import Chooser
from ..tree.embedding import FEW_FEATURES, weighted_view

START_NAMES = ("tree", "spectral", "kmeans", "hierarchical", "ensemble", "random")
# Up to here the published ensemble costs so little that the default fits from it as well.
CHEAP_EXACT_CELLS = 500


@dataclass(frozen=True)
class AllStarts(Starts):
    """A method for each of `START_NAMES`."""

    chooser: Chooser
    #: Whether the ensemble is the published one.
    published: bool

    def tree(self, n_clusters: int) -> list[np.ndarray]:
        """Cut the merge tree."""
        return [self.chooser.choice.labels(n_clusters)]

    def ensemble(self, n_clusters: int) -> list[np.ndarray]:
        """Let each feature partition the cells, and find the consensus."""
        if self.published:
            return super().ensemble(n_clusters)
        if len(self.genes) <= FEW_FEATURES:
            # A few votes say far less than the values themselves.
            return self.tree(n_clusters)
        partitions = super().ensemble(n_clusters) if len(self.sketch) <= CHEAP_EXACT_CELLS else []
        partitions.append(self._tree_consensus(n_clusters))
        if self.chooser.candidates is None:
            # The partition that decided the number of clusters is at hand, so it competes.
            partitions += self.tree(n_clusters)
        return partitions

    def _tree_consensus(self, n_clusters: int) -> np.ndarray:
        """Give each feature two components, low and high, and cut the merge tree of the denoised votes."""
        table = feature_partitions(self.sketch.values[:, self.genes], 2).astype(np.float32)
        table -= table.mean(axis=1, keepdims=True)
        choice = self.chooser.grow(weighted_view(table.T, self.sketch, self.genes, self.rng))
        return choice.labels(min(n_clusters, len(choice.scores)))

"""The starts that a fit offers: the papers' own, and the tree's."""

from dataclasses import dataclass

import numpy as np

from ..data.batches import center_batches
from ..numeric.components import principal_components
from ..numeric.kmeans import kmeans
from ..starts.ensemble import feature_partitions
from ..starts.named import Starts
from ..tree.choice import Choice
from ..tree.genes import FEW_FEATURES

START_NAMES = ("tree", "spectral", "kmeans", "hierarchical", "ensemble", "random")
# Up to here the published ensemble costs so little that the default fits from it as well.
CHEAP_EXACT_CELLS = 500


@dataclass(frozen=True)
class TreeStarts(Starts):
    """The starts of a sketch whose cells are those at `places` in a tree."""

    choice: Choice
    places: np.ndarray

    def tree(self, n_clusters: int) -> list[np.ndarray]:
        """Cut the tree."""
        return [self.choice.labels(n_clusters)[self.places]]

    def votes_and_tree(self, n_clusters: int) -> list[np.ndarray]:
        """Offer the tree's cut beside the features' consensus, unless they are so few that it says less."""
        partitions = self.tree(n_clusters)
        if len(self.genes) <= FEW_FEATURES:
            return partitions
        if len(self.sketch) <= CHEAP_EXACT_CELLS:
            return partitions + self.ensemble(n_clusters)
        # Two components per feature, low and high, cost the same at any number of clusters.
        votes = feature_partitions(self.sketch.values[:, self.genes], 2).astype(np.float32).T
        votes = center_batches(votes - votes.mean(axis=0), self.sketch.batches)
        return [*partitions, kmeans(principal_components(votes, n_clusters, self.rng), n_clusters, self.rng)]

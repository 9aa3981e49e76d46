"""The starts that a fit offers: the papers' own, and the tree's."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data.batches import center_batches, members_of
from ..data.sketch import Labelled, Sketch
from ..data.values import FEW_FEATURES
from ..numeric.components import principal_components
from ..numeric.kmeans import kmeans
from ..numeric.partitions import compact
from ..numeric.ward import ward_of_groups
from ..runtime.parallel import thread_map
from ..starts.ensemble import feature_partitions
from ..starts.named import Starts
from ..tree.choice import Choice
from ..tree.cuts import absorb
from ..tree.subtypes import divide

START_NAMES = ("tree", "spectral", "kmeans", "hierarchical", "ensemble", "random")
# Up to here the published ensemble costs so little that the default fits from it as well.
CHEAP_EXACT_CELLS = 500
# The search for large enough clusters ends at this many times their number.
DEEPEST = 4


def _finer(cells: Labelled, n_clusters: int) -> np.ndarray | None:
    """Return the types with their strongest subtypes, as a cut of the finished tree has them, if enough."""
    found = list(thread_map(lambda rows: (rows, divide(cells.cluster(rows))), members_of(cells.labels)))
    divisions = [(rows, division) for rows, division in found if division is not None]
    strengths = [
        (-value, place) for place, (_, own) in enumerate(divisions) for value in own.lineage.splits.strength
    ]
    labels, wanted = cells.labels.copy(), n_clusters - len(found)
    if len(strengths) < wanted:
        return None
    counts = Counter(place for _, place in sorted(strengths)[:wanted])
    for place, count in counts.items():
        rows, division = divisions[place]
        labels[rows] = labels.max() + 1 + division.lineage.nodes.cut(count + 1)[division.labels]
    return compact(labels)


def _cut(cells: Sketch, choice: Choice, n_clusters: int) -> np.ndarray:
    """Merge or divide the tree's types. Other numbers, and rough trees, are left to `Choice.labels`."""
    n_types = choice.best(None)
    if choice.is_rough or n_clusters == n_types:
        return choice.labels(n_clusters)
    if n_clusters < n_types:
        return ward_of_groups(choice.tree.points, choice.labels(n_types), n_clusters)
    labels = _finer(Labelled(cells, choice.labels(n_types)), n_clusters)
    return choice.labels(n_clusters) if labels is None else labels


def start_labels(cells: Sketch, choice: Choice, n_clusters: int, minimum: int) -> np.ndarray:
    """Return the tree's partition into `n_clusters`, cutting deeper until that many have `minimum` cells."""
    labels = _cut(cells, choice, n_clusters)
    for deeper in range(n_clusters + 1, min(DEEPEST * n_clusters, len(cells)) + 1):
        if np.sort(np.bincount(labels, cells.weights))[-n_clusters:].min() >= minimum:
            break
        labels = choice.labels(deeper)
    ranks = np.argsort(np.argsort(-np.bincount(labels, cells.weights), kind="stable"))
    return absorb(choice.tree.points, labels, ranks < n_clusters)


@dataclass(frozen=True)
class TreeStarts(Starts):
    """The starts of a sketch whose cells a tree can `cut` into any number of clusters."""

    cut: Callable[[int], np.ndarray]

    def tree(self, n_clusters: int) -> list[np.ndarray]:
        """Cut the tree."""
        return [self.cut(n_clusters)]

    def votes_and_tree(self, n_clusters: int) -> list[np.ndarray]:
        """Offer the tree's cut beside the features' consensus, unless they are so few that it says less."""
        partitions = self.tree(n_clusters)
        if len(self.genes) <= FEW_FEATURES:
            return partitions
        if len(self.sketch) <= CHEAP_EXACT_CELLS:
            return partitions + self.ensemble(n_clusters)
        # Two components per feature, low and high, cost the same at any number of clusters.
        votes = feature_partitions(self.sketch.columns(self.genes), 2).astype(np.float32).T
        votes = center_batches(votes - votes.mean(axis=0), self.sketch.batches)
        return [*partitions, kmeans(principal_components(votes, n_clusters, self.rng), n_clusters, self.rng)]

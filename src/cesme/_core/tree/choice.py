"""Choosing the number of clusters, and the default start, from merge trees."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..data.sketch import Sketch
from ..numeric.kmeans import lloyd, nearest_center
from ..numeric.partitions import centroids, silhouette
from ..numeric.ward import ward_of_groups
from .embedding import (
    FEW_FEATURES,
    Embedding,
    dependent_features,
    expression_view,
    feature_view,
    normal_scores,
)
from .groups import MIN_CLUSTER_CELLS, rare_groups
from .merging import Tree, grow_tree
from .significance import is_real, splits

# Two clusters stay apart when their distinctness exceeds this; docs/accuracy.md says how it was checked.
DISTINCT = 9.1
# Leaves of a tree to begin with. They are doubled whenever the answer exceeds the given share of them.
N_LEAVES = 30
MAX_LEAF_SHARE = 0.6
# Few cells get this many leaves per square root of their number, so that a leaf has a spread to measure.
LEAVES_PER_ROOT = 1.3
# K-means steps on a cut: few enough that a large cluster cannot drift into a small one.
TIDYING_STEPS = 3
# Times that the feature view picks its features again from the best partition so far.
RESELECTIONS = 2
# Where at most this share of the features carries the clusters, evidence chooses among the numbers up to
# the given reach past the tree's. With many features, evidence would grow with every split.
SPARSE_SHARE = 0.1
EVIDENCE_REACH = 3


@dataclass(frozen=True)
class Choice:
    """A partition and a score for each number of clusters: a tree of common cells, plus rare groups."""

    points: np.ndarray
    #: Each cell's rare group, or -1 for the cells of the tree.
    rare: np.ndarray
    tree: Tree
    #: What each of the tree's splits adds to the score.
    margins: np.ndarray
    #: The evidence for 1, 2, ... clusters, where it takes the place of the margins as the score.
    evidence: np.ndarray | None = None

    @cached_property
    def n_common(self) -> int:
        """The tree's own answer."""
        return int(np.r_[0, self.margins.cumsum()].argmax()) + 1

    @cached_property
    def scores(self) -> np.ndarray:
        """The score of 1, 2, ... clusters. Each rare group adds 1, after the splits that the tree keeps."""
        if self.evidence is not None:
            return self.evidence
        return np.r_[0, np.insert(self.margins, self.n_common - 1, np.ones(self.rare.max() + 1)).cumsum()]

    def best(self, candidates: np.ndarray | None) -> int:
        """Return the number of clusters that scores highest, among `candidates` if there are any."""
        if candidates is None:
            return int(self.scores.argmax()) + 1
        possible = candidates[candidates <= len(self.scores)]
        if not len(possible):
            raise ValueError(f"These cells hold only {len(self.scores)} distinct groups. Lower n_clusters.")
        return int(possible[self.scores[possible - 1].argmax()])

    def _common_labels(self, points: np.ndarray, n_clusters: int) -> np.ndarray:
        """Return the tree's cut or, for a number that the tree did not choose, a K-means partition if tidier.

        Away from its own answer the tree spends clusters on small outlying groups, where a user who names
        a number means the main ones.
        """
        cut = lloyd(points, self.tree.partitions[n_clusters - 1], TIDYING_STEPS)
        if n_clusters in (1, self.n_common):
            return cut
        even = lloyd(points, ward_of_groups(points, self.tree.partitions[-1], n_clusters))
        return max(cut, even, key=lambda labels: silhouette(points, labels))

    def labels(self, n_clusters: int) -> np.ndarray:
        """Return the partition into `n_clusters`."""
        n_rare = int(np.clip(self.best(np.array([n_clusters])) - self.n_common, 0, self.rare.max() + 1))
        common, merged = self.rare < 0, self.rare >= n_rare
        labels = self.rare + n_clusters - n_rare
        labels[common] = self._common_labels(self.points[common], n_clusters - n_rare)
        labels[merged] = nearest_center(self.points[merged], centroids(self.points[common], labels[common]))
        return labels


def choose(embedding: Embedding, sketch: Sketch, n_leaves: int) -> Choice:
    """Grow a tree and weigh its splits, none of which counts unless one of them shows real clusters."""
    rare = np.full(len(sketch), -1)
    if embedding.has_signal:
        rare = rare_groups(embedding.points, sketch.weights, n_leaves)
    common = rare < 0
    tree = grow_tree(embedding.shrunk[common], sketch.weights[common], n_leaves)
    choice = Choice(embedding.shrunk, rare, tree, tree.weakest[1:] - DISTINCT)
    kept = splits(tree, common, choice.n_common)
    if choice.n_common == 1 or (
        embedding.has_signal and any(is_real(embedding.points, sketch, sides) for sides in kept)
    ):
        return choice
    margins = np.r_[choice.margins[0] - choice.margins.cumsum().max() - 1, choice.margins[1:]]
    return Choice(choice.points, rare, tree, margins)


def feature_gains(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return what each feature gains in log-likelihood from a partition, less its price by BIC."""
    squares = np.einsum("ij,ij->j", scores, scores) + 1e-30
    explained = np.bincount(labels) @ centroids(scores, labels) ** 2 / squares
    return -len(scores) / 2 * np.log(np.maximum(1 - explained, 1e-6)) - labels.max() / 2 * np.log(len(scores))


def evidence(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the gains of the features that have one, less the cost of writing the labels down."""
    entropy = special.entr(np.bincount(labels) / len(labels)).sum()
    return np.maximum(feature_gains(scores, labels), 0).sum() - len(labels) * entropy


@dataclass(frozen=True)
class Chooser:
    """Finds the best choice for a sketch, among the numbers of clusters that are allowed."""

    sketch: Sketch
    candidates: np.ndarray | None
    rng: np.random.Generator

    def grow(self, embedding: Embedding) -> Choice:
        """Choose in one embedding, with more leaves until they clearly outnumber the answer."""
        n_cells = len(self.sketch)
        leaves = min(N_LEAVES, int(LEAVES_PER_ROOT * np.sqrt(n_cells)))
        expected = max(embedding.n_islands, 0 if self.candidates is None else self.candidates.max())
        while expected >= MAX_LEAF_SHARE * leaves:
            leaves *= 2
        while True:
            choice = choose(embedding, self.sketch, min(leaves, n_cells))
            if choice.best(None) < MAX_LEAF_SHARE * leaves or MIN_CLUSTER_CELLS * leaves > n_cells:
                return choice
            leaves *= 2

    def _labels(self, choice: Choice) -> np.ndarray:
        return choice.labels(choice.best(self.candidates))

    def _by_evidence(self, choice: Choice, scores: np.ndarray) -> Choice:
        """Rescore a choice whose clusters few features carry, too few for the tree's margins."""
        found = choice.best(None)
        carriers = np.count_nonzero(feature_gains(scores, choice.labels(found)) > 0)
        if found == 1 or carriers > max(SPARSE_SHARE * scores.shape[1], FEW_FEATURES):
            return choice
        most = max(found + EVIDENCE_REACH, 0 if self.candidates is None else self.candidates.max())
        numbers = range(1, min(most, len(choice.scores)) + 1)
        return replace(choice, evidence=np.array([evidence(scores, choice.labels(k)) for k in numbers]))

    @cached_property
    def choice(self) -> Choice:
        """The expression view's choice or, in continuous data, that of a few features if it explains more."""
        best = self.grow(expression_view(self.sketch, self.rng))
        scores = normal_scores(self.sketch)
        if scores is None:
            return best
        features = dependent_features(scores)
        for _ in range(1 + RESELECTIONS):
            other = self._by_evidence(
                self.grow(feature_view(scores[:, features], self.sketch, self.rng)), scores
            )
            best = max(best, other, key=lambda choice: evidence(scores, self._labels(choice)))
            informative = np.flatnonzero(feature_gains(scores, self._labels(best)) > 0)
            if len(informative) < 2 or np.array_equal(informative, features):
                break
            features = informative
        return best

"""The tree of a sketch, with a score for each number of clusters."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..data.alignment import align
from ..data.sketch import Sketch
from ..data.values import FEW_FEATURES
from .cuts import partition
from .drafts import SEED
from .embedding import embed
from .features import dependent_features, feature_gains, feature_points, normal_scores, total_gain
from .genes import Genes
from .growing import grow, tree_of_points
from .projection import Projection
from .tree import Tree

# Times that the features are picked again from the best partition so far.
RESELECTIONS = 2
# Where at most this share of the features carries the clusters, their gain chooses among the numbers up to
# the given reach past the tree's. With many features, it would grow with every split.
SPARSE_SHARE = 0.1
GAIN_REACH = 3


@dataclass(frozen=True)
class Choice:
    """A partition and a score for each number of clusters."""

    tree: Tree
    #: The genes that a model needs to tell the clusters apart.
    genes: np.ndarray
    #: Into the embedding of all the variable genes, which saw no label.
    projection: Projection
    #: The score of 1, 2, ... clusters, and its name.
    scores: np.ndarray
    criterion: str
    #: Whether the data are many continuous features, in which a mixture can better the partitions.
    is_rough: bool
    _partitions: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree, genes: np.ndarray, projection: Projection, *, is_rough: bool) -> Choice:
        """Score each cut of a tree by its splits."""
        return cls(
            tree,
            genes,
            projection,
            np.r_[0, tree.scores[::-1].cumsum()],
            "Summed votes for the splits",
            is_rough,
        )

    def best(self, candidates: np.ndarray | None) -> int:
        """Return the number of clusters that scores highest, among `candidates` if there are any."""
        if candidates is None:
            return int(self.scores.argmax()) + 1
        scored = candidates[candidates <= len(self.scores)]
        return int(scored[self.scores[scored - 1].argmax()] if len(scored) else candidates[0])

    def labels(self, n_clusters: int) -> np.ndarray:
        """Return the partition into `n_clusters`."""
        if n_clusters not in self._partitions:
            self._partitions[n_clusters] = partition(self.tree, n_clusters)
        return self._partitions[n_clusters]


def _by_gain(choice: Choice, scores: np.ndarray, candidates: np.ndarray | None) -> Choice:
    """Rescore a choice whose clusters few features carry, too few to part the neighbours clearly."""
    found = choice.best(None)
    carriers = np.count_nonzero(feature_gains(scores, choice.labels(found)) > 0)
    if found == 1 or carriers > max(SPARSE_SHARE * scores.shape[1], FEW_FEATURES):
        return choice
    most = min(max(found + GAIN_REACH, 0 if candidates is None else candidates.max()), len(choice.scores))
    gains = [total_gain(scores, choice.labels(number)) for number in range(1, most + 1)]
    return replace(choice, scores=np.array(gains), criterion="Gain of the features")


def choose(sketch: Sketch, candidates: np.ndarray | None) -> Choice:
    """Return the choice among all genes or, in continuous data, among a few if that explains more."""
    genes, rng = Genes.of(sketch), np.random.default_rng(SEED)
    embedding = embed(genes, sketch.batches, rng)
    projection = Projection.of(sketch, genes, embedding)
    best = Choice.of(
        *grow(sketch, genes, embedding, rng), projection, is_rough=not (genes.are_few or genes.have_dropouts)
    )
    if not best.is_rough:
        return best
    scores = normal_scores(sketch)
    features = dependent_features(scores)
    for _ in range(1 + RESELECTIONS):
        points = feature_points(scores[:, features], rng)
        if (aligned := align(points, np.ones(points.shape[1]), sketch.batches)) is not None:
            points = aligned.points
        other = _by_gain(
            Choice.of(tree_of_points(points, sketch, None, rng), best.genes, projection, is_rough=True),
            scores,
            candidates,
        )
        best = max(best, other, key=lambda choice: total_gain(scores, choice.labels(choice.best(candidates))))
        informative = np.flatnonzero(feature_gains(scores, best.labels(best.best(candidates))) > 0)
        if len(informative) < 2 or np.array_equal(informative, features):
            break
        features = informative
    return best

"""A fresh look inside one type, which keeps the splits that held-out data support."""

from dataclasses import dataclass

import numpy as np

from ..data.sketch import Sketch
from ..numeric.partitions import centroids, compact, cross_table
from .confounding import by_kind
from .cuts import absorb, tidy
from .drafts import SEED, Graph
from .embedding import TYPE, TYPE_HALF, embed, embed_halves
from .genes import Genes
from .lineage import Lineage, Splits
from .markers import Markers
from .merging import merge_leaves
from .nodes import Nodes
from .splits import ENOUGH_CELLS, FOLD_FLOOR
from .support import CLEAR_SUPPORT, Witness, trust

# Fewer cells cannot show that held-out data agree.
MIN_SUBTYPE_CELLS = 10
# About fifteen leaves, whatever the type's size; 1 and 2 score the same.
RESOLUTION = 1.5
# Real cells vary reproducibly in countless small ways. A subtype also needs markers, the less so the more
# cells it has. This bar leaves about two subtypes a type; docs/accuracy.md shows others.
BAR = 0.67
CELLS_POWER = 0.1
# Where batches have an effect, sides that share so few of them may be what the correction missed.
MOST_BATCH = 0.75
VETO = -100


@dataclass(frozen=True)
class Division:
    """The subtypes of a sketch's cells, and how they relate."""

    labels: np.ndarray
    lineage: Lineage


def _margins(genes: Genes, leaves: np.ndarray, nodes: Nodes, support: np.ndarray) -> np.ndarray:
    """Return by how much each split passes (above 0) or fails, on a log scale."""
    margins = support / CLEAR_SUPPORT
    if genes.have_dropouts:
        cells = np.minimum(nodes.sums(np.bincount(leaves))[nodes.children].min(axis=1), ENOUGH_CELLS)
        weaker = Markers.of(genes, leaves, nodes).folds[0]
        margins = support * np.sqrt(weaker + FOLD_FLOOR) * cells**CELLS_POWER / BAR
    return np.log(np.maximum(margins, 0.02))


def divide(sketch: Sketch | None) -> Division | None:
    """Return the subtypes of one type's cells, or None if it has none."""
    if sketch is None or len(sketch) < 2 * MIN_SUBTYPE_CELLS:
        return None
    genes, rng = Genes.of(sketch), np.random.default_rng(SEED)
    embedding = embed(genes, sketch.batches, rng, TYPE)
    graph = Graph(embedding.points)
    points, leaves = graph.points.astype(np.float64), graph.leaves(RESOLUTION, rng)
    leaves = absorb(points, leaves, np.bincount(leaves) >= MIN_SUBTYPE_CELLS)
    if not leaves.any():
        return None
    nodes = merge_leaves(graph.links(leaves), centroids(points, leaves), np.bincount(leaves))
    halves = embed_halves(genes, sketch.batches, TYPE_HALF, rng) if genes.have_dropouts else []
    witness = Witness(points, [half.points for half in halves] or None)
    support = np.array([witness.support(*sides) for sides in nodes.sides(leaves)])
    margins = _margins(genes, leaves, nodes, support)
    if embedding.placement.alignment is not None:
        margins[by_kind(nodes, cross_table(leaves, sketch.batches)) > MOST_BATCH] = VETO
    strength = nodes.levels(margins)
    if not (count := int(np.count_nonzero(strength > 0))):
        return None
    splits = Splits(support, np.full(len(support), np.nan), trust(support), strength)
    lineage = Lineage.of_one().grafted([Lineage(nodes, splits)], np.zeros(nodes.n_leaves))
    groups = compact(lineage.nodes.cut(count + 1))
    firsts = np.unique(groups, return_index=True)[1]
    labels = groups[leaves]
    # Subtypes weigh alike, or the larger would push their border along a gradient.
    return Division(tidy(points, 1 / np.bincount(labels)[labels], labels), lineage.of_leaves(firsts))

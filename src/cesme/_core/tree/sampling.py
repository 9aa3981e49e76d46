"""The cells that the tree is grown on."""

import numpy as np

from ..data.anchors import nearest_anchors
from ..data.sketch import Sampler, Sketch
from ..numeric.partitions import centroids
from ..numeric.products import sparse_product
from .drafts import DRAFT_RESOLUTIONS, SEED, Graph
from .embedding import embed
from .genes import Genes

# The tree sees this many times the cells that the model is fitted on; its neighbour search is quadratic.
TREE_SKETCHES = 3
# Unless they hold more non-zero values than this, about a gigabyte's worth.
MAX_VALUES = 60e6


def tree_sketch(sampler: Sampler, sketch_size: int) -> Sketch:
    """Return all cells or, if they are too many, a sample in which a small type has all of its own.

    A first sample is cut into leaves, every cell goes to the nearest leaf, and each leaf gives equally many.
    """
    size = int(
        np.clip(MAX_VALUES / (sampler.survey.values_per_cell + 1), sketch_size, TREE_SKETCHES * sketch_size)
    )
    if sampler.rows.shape[0] <= size:
        return sampler.draw(size)
    first, rng = sampler.draw(sketch_size), np.random.default_rng(SEED)
    embedding = embed(Genes.of(first), np.zeros(len(first), dtype=int), rng)
    leaves = Graph(embedding.points).leaves(max(DRAFT_RESOLUTIONS), rng)
    anchors = centroids(
        sparse_product(first.columns(first.variable_genes), embedding.loadings, np.float64), leaves
    )
    return sampler.draw(
        size, nearest_anchors(sampler.rows, first.variable_genes, embedding.loadings, anchors)
    )

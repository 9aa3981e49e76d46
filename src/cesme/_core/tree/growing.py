"""Growing the tree of a sketch, with a fresh look inside its families where one embedding is too small."""

import numpy as np

from ..data.sketch import Sketch
from . import splits
from .drafts import Graph
from .embedding import Embedding, embed
from .genes import Genes
from .tree import Tree

# Each type takes about one of the 50 components, so past this many none is left for finer differences.
CROWDED_TYPES = 40
# A tissue's worth. Seen alone, a family of fewer types would make types of its gradients.
FAMILY_TYPES = 10


def tree_of_points(points: np.ndarray, sketch: Sketch, genes: Genes | None, rng: np.random.Generator) -> Tree:
    """Return the tree of an embedding; `genes` are those that can be on or off, if any."""
    return Graph(points).drafts(sketch.weights, genes, rng).average(splits.STANDARD)


def grow(
    sketch: Sketch, genes: Genes, embedding: Embedding, rng: np.random.Generator
) -> tuple[Tree, np.ndarray]:
    """Return a sketch's tree, and the genes that it read. An atlas's families are grown as if alone."""
    read = sketch.variable_genes
    tree = tree_of_points(embedding.points, sketch, genes if genes.have_dropouts else None, rng)
    if tree.n_types > CROWDED_TYPES and not genes.are_few:
        for cells in tree.families(FAMILY_TYPES):
            family = sketch.part(cells, sketch.weights[cells])
            own = Genes.of(family)
            branch, more = grow(family, own, embed(own, family.batches, rng), rng)
            tree, read = tree.grafted(cells, branch), np.union1d(read, more)
    return tree, read

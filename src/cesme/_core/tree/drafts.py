"""Several draft trees on one neighbour graph, and their average, which is steadier than any one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..numeric.communities import communities, contract
from ..numeric.neighbors import neighbor_graph, shared_neighbors
from ..numeric.partitions import centroids
from ..runtime.parallel import thread_map
from .genes import Genes
from .merging import merge_leaves, regrouped
from .nodes import Nodes
from .splits import Evidence, Standard
from .tree import Tree

# The cells come in an order that follows from their values, so with one seed the tree does too.
SEED = 0
# Between Seurat's 20 and the 10 at which a type of a dozen cells has a graph of its own. Few cells get the
# square root of their number.
NEIGHBORS = 12
# The resolution of each draft's leaves, all finer than a type, and of the final leaves, finer still.
DRAFT_RESOLUTIONS = (3, 4, 6, 8) * 2
LEAF_RESOLUTION = 24
# The level at which a draft's vote for or against a split has half its full weight.
HALF_VOTE = 2


@dataclass(frozen=True)
class Draft:
    """One greedy tree."""

    leaves: np.ndarray
    nodes: Nodes
    evidence: Evidence

    def votes(self, leaves: np.ndarray, standard: Standard) -> np.ndarray:
        """Return how far the cells of each pair of other `leaves` are parted, from -1 (never) to 1."""
        levels = self.nodes.levels(self.evidence.margins(standard))
        votes = self.nodes.between_leaves(levels / (HALF_VOTE + np.abs(levels)), -1)
        return regrouped(votes, self.leaves, leaves)


@dataclass(frozen=True)
class Drafts:
    """All that is measured before any split is judged."""

    points: np.ndarray
    weights: np.ndarray
    leaves: np.ndarray
    drafts: list[Draft]

    def average(self, standard: Standard) -> Tree:
        """Return the tree that joins leaves by the drafts' mean votes."""
        votes = np.mean([draft.votes(self.leaves, standard) for draft in self.drafts], axis=0)
        return Tree.of(self.points, self.weights, self.leaves, votes)


@dataclass(frozen=True)
class Graph:
    """The neighbours of the points of an embedding."""

    points: np.ndarray

    @cached_property
    def _neighbors(self) -> sparse.csr_array:
        return neighbor_graph(self.points, min(NEIGHBORS, int(np.sqrt(len(self.points)))))

    @cached_property
    def _shared(self) -> sparse.csr_array:
        return shared_neighbors(self._neighbors)

    def leaves(self, resolution: float, rng: np.random.Generator) -> np.ndarray:
        """Over-cluster the cells."""
        return communities(self._shared, resolution, rng)

    def links(self, leaves: np.ndarray) -> np.ndarray:
        """Count the neighbour links between each pair of leaves."""
        links = contract(self._neighbors, leaves).toarray().astype(np.float64)
        return (links + links.T) / 2

    def drafts(self, weights: np.ndarray, genes: Genes | None, rng: np.random.Generator) -> Drafts:
        """Grow the drafts; `genes` are those that can be on or off, if any."""
        points = self.points.astype(np.float64)

        def draft(resolution: float, rng: np.random.Generator) -> Draft:
            leaves = self.leaves(resolution, rng)
            links = self.links(leaves)
            nodes = merge_leaves(links, centroids(points, leaves), np.bincount(leaves))
            return Draft(leaves, nodes, Evidence.of(nodes, leaves, links, points, weights, genes))

        leaves = self.leaves(LEAF_RESOLUTION, rng)
        jobs = list(zip(DRAFT_RESOLUTIONS, rng.spawn(len(DRAFT_RESOLUTIONS)), strict=True))
        return Drafts(self.points, weights, leaves, list(thread_map(lambda job: draft(*job), jobs)))

"""The evidence for each split of the tree above a partition."""

import numpy as np

from ..numeric.partitions import centroids
from .lineage import Lineage, Splits
from .nodes import Nodes
from .support import Witness, trust


def relate(nodes: Nodes, witness: Witness, labels: np.ndarray, votes: np.ndarray, *, chosen: bool) -> Lineage:
    """Judge each split of a tree over the clusters of the witness's cells.

    `votes` are for parting each pair of clusters. Clusters that were `chosen`, not forced, are trusted.
    """
    centers = centroids(witness.points, labels)
    distances = np.linalg.norm(centers[:, None] - centers, axis=2)
    support, vote = np.zeros((2, len(nodes.children)))
    for split, (left, right) in enumerate(nodes.sides(np.arange(len(centers)))):
        across = left[:, None] & right
        sides = left[labels], right[labels]
        if witness.halves is None:
            # A side of several clusters is wide, so the gap is that of the nearest two.
            first, second = divmod(int(np.where(across, distances, np.inf).argmin()), len(centers))
            sides = labels == first, labels == second
        support[split], vote[split] = witness.support(*sides), votes[across].min()
    believed = np.where(chosen | (vote > 0), 1, trust(support))
    return Lineage(nodes, Splits(support, vote, believed, np.full(len(vote), np.inf)))

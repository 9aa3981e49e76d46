"""Communities of a weighted graph, by the Louvain method.

igraph's takes ten times as long on these graphs, holds the GIL, and draws from one generator per process.
"""

import numpy as np
from scipy import sparse

from ..runtime.parallel import kernel
from .partitions import compact, indicator

# Only neighbours of a node that moved are visited again, so late sweeps are nearly free.
MAX_SWEEPS = 50
# A move must gain more than rounding could.
LEAST_GAIN = 1e-9


@kernel
def _move_nodes(
    weights: np.ndarray,
    others: np.ndarray,
    indptr: np.ndarray,
    degrees: np.ndarray,
    price: float,
    order: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Move each node in turn to the neighbouring community that gains most modularity, until none moves."""
    volumes, pulls = np.zeros(len(labels)), np.zeros(len(labels))
    met, waiting = np.zeros(len(labels), np.int64), np.zeros(len(labels), np.int64)
    for node in range(len(labels)):
        volumes[labels[node]] += degrees[node]
    for sweep in range(MAX_SWEEPS):
        moved = False
        for node in order:
            if waiting[node] < sweep:
                continue
            n_met, own = 0, labels[node]
            for entry in range(indptr[node], indptr[node + 1]):
                if others[entry] != node:
                    met[n_met] = labels[others[entry]]
                    n_met += pulls[met[n_met]] == 0
                    pulls[labels[others[entry]]] += weights[entry]
            volumes[own] -= degrees[node]
            best, best_gain = own, pulls[own] - price * degrees[node] * volumes[own] + LEAST_GAIN
            for place in range(n_met):
                gain = pulls[met[place]] - price * degrees[node] * volumes[met[place]]
                if gain > best_gain:
                    best, best_gain = met[place], gain
                pulls[met[place]] = 0
            volumes[best] += degrees[node]
            if best != own:
                labels[node], moved = best, True
                for entry in range(indptr[node], indptr[node + 1]):
                    waiting[others[entry]] = sweep + 1
        if not moved:
            break


def contract(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """Return the graph of the groups: the summed weights between each pair, and within each."""
    members = indicator(labels, labels.max() + 1)
    renamed = graph.data, labels.astype(np.int32)[graph.indices], graph.indptr
    return members @ sparse.csr_array(renamed, (len(labels), members.shape[0]))


def communities(graph: sparse.csr_array, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Partition a symmetric graph of positive weights; a higher resolution gives smaller communities."""
    degrees = graph.sum(axis=1, dtype=np.float64)
    price, order = resolution / degrees.sum(), rng.permutation(len(degrees))

    def improve(
        graph: sparse.csr_array, degrees: np.ndarray, order: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        _move_nodes(graph.data, graph.indices, graph.indptr, degrees, price, order, labels)
        return compact(labels)

    labels, coarse = np.arange(len(degrees)), graph
    while True:
        # Groups are visited as their first cells are, so that one changed edge does not reorder them all.
        visits = np.argsort(np.unique(labels[order], return_index=True)[1])
        joined = improve(coarse, np.bincount(labels, degrees), visits, np.arange(len(visits)))
        if joined.max() + 1 == len(visits):
            return improve(graph, degrees, order, labels)
        labels, coarse = joined[labels], contract(coarse, joined)

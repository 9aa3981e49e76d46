"""Seurat's clustering recipe, with Leiden in place of Louvain."""

import random

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._errors import require_count, require_non_negative
from .._labels import as_categorical, by_falling_size
from .._slots.owning import LABELS, require_writable, write
from ..pp._components import principal_components

# Seurat's defaults: prune.SNN of FindNeighbors, and n.start of FindClusters.
MIN_JACCARD = 1 / 15
N_STARTS = 10
# The unpruned overlap holds several hundred entries a cell, so it is built for this many cells at a time.
GRAPH_BLOCK_ROWS = 20_000


def seurat_leiden(
    adata: AnnData,
    resolution: float = 0.8,
    *,
    n_top_genes: int = 2000,
    n_pcs: int = 10,
    n_neighbors: int = 20,
    layer: str | None = None,
    key_added: str = "seurat_leiden",
    random_state: int = 0,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells by Seurat's recipe, as a baseline.

    The steps are: the genes of highest dispersion, scaling, principal components, a graph weighted by the
    Jaccard overlap of neighbourhoods with its weak edges pruned, and the best of ten runs of Leiden on
    modularity.

    Parameters
    ----------
    adata
        Cells by genes, in memory, on a log scale. Counts, TPM and FPKM are first normalised to 10,000 a cell
        and logged, without changing `X`.
    resolution
        Higher values give more clusters.
    n_top_genes
        Number of genes to keep. Data with negative values has no dispersion, so there variance ranks the
        genes.
    n_pcs
        Number of principal components.
    n_neighbors
        Size of a neighbourhood, the cell itself included.
    layer
        Read this layer in place of `X`.
    key_added
        Where the result is written.
    random_state
        Seed.
    copy
        Return a changed copy and leave `adata` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. `obs[key_added]` holds the clusters as "0", "1", ... by falling size,
        and `uns[key_added]` holds `params` and `n_clusters`. What an earlier run left under that key is
        removed.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme(transform="identity")
    >>> cesme.tl.seurat_leiden(adata)
    >>> adata.uns["seurat_leiden"]["n_clusters"]
    4
    """
    require_writable(adata, key_added, LABELS, [("layers", layer)])
    require_non_negative("resolution", resolution)
    counts = {"n_top_genes": n_top_genes, "n_pcs": n_pcs, "n_neighbors": n_neighbors}
    for name, value in counts.items():
        require_count(name, value, 1)
    require_count("random_state", random_state, 0)

    components = principal_components(adata, layer=layer, n_top_genes=n_top_genes, n_pcs=n_pcs)
    graph = shared_neighbor_graph(components, min(n_neighbors, adata.n_obs))
    labels = as_categorical(by_falling_size(_leiden(graph, resolution, random_state)))

    params = {"resolution": resolution, **counts, "random_state": random_state}
    record = {"params": params, "n_clusters": len(labels.categories)}
    return write(adata, key_added, {"obs": {"{}": labels}, "uns": {"{}": record}}, copy=copy)


def shared_neighbor_graph(points: np.ndarray, n_neighbors: int) -> sparse.csr_array:
    """Return the upper triangle of the pruned Jaccard overlaps between neighbourhoods."""
    from sklearn.neighbors import kneighbors_graph

    neighbors = sparse.csr_array(kneighbors_graph(points, n_neighbors, include_self=True))
    transposed = neighbors.T.tocsr()
    blocks = []
    for start in range(0, len(points), GRAPH_BLOCK_ROWS):
        overlap = neighbors[start : start + GRAPH_BLOCK_ROWS] @ transposed
        overlap.data /= 2 * n_neighbors - overlap.data
        overlap.data[overlap.data < MIN_JACCARD] = 0
        overlap.eliminate_zeros()
        blocks.append(sparse.triu(overlap, k=start + 1, format="csr"))
    return sparse.vstack(blocks, format="csr")


def _leiden(upper: sparse.csr_array, resolution: float, random_state: int) -> np.ndarray:
    """Return the partition of highest modularity over several starts."""
    import igraph

    edges = upper.tocoo()
    graph = igraph.Graph(n=upper.shape[0], edges=np.column_stack([edges.row, edges.col]))
    graph.es["weight"] = edges.data
    # igraph draws from Python's global generator unless it is handed another.
    igraph.set_random_number_generator(random.Random(int(random_state)))
    try:
        runs = [graph.community_leiden("modularity", "weight", resolution) for _ in range(N_STARTS)]
    finally:
        igraph.set_random_number_generator(random)
    return np.array(max(runs, key=lambda run: run.quality).membership)

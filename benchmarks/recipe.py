"""scanpy's Leiden recipe at its fastest, which the tools are timed against."""

from collections.abc import Callable
from functools import partial

import scanpy as sc
from anndata import AnnData
from timing import measure

from cesme.benchmark import _protocol

# Past this many cells the exact search is many times slower, and is not tried.
EXACT_CELLS = 50_000
RESOLUTIONS = (1.0, 2.0)


def exact_graph(scratch: AnnData) -> AnnData:
    """Add the neighbours that scikit-learn finds."""
    sc.pp.neighbors(scratch, n_neighbors=_protocol.N_NEIGHBORS, transformer="sklearn")
    return scratch


def leiden(
    adata: AnnData, graph: Callable[[AnnData], AnnData], resolutions: tuple[float, ...] = (1.0,)
) -> list:
    """Return the recipe's labels at each resolution, without scaling."""
    scratch = graph(_protocol._components(adata, scale=False))
    return [_protocol._leiden(scratch, resolution) for resolution in resolutions]


def fastest(adata: AnnData) -> tuple[float, Callable[[AnnData], AnnData]]:
    """Return the recipe's warm seconds with the faster search for neighbours, and that search."""
    graphs = [_protocol._graph, exact_graph][: 1 + (adata.n_obs <= EXACT_CELLS)]
    return min(
        ((measure(partial(leiden, adata, graph)).warm, graph) for graph in graphs), key=lambda pair: pair[0]
    )


def with_markers(adata: AnnData, graph: Callable[[AnnData], AnnData]) -> None:
    """Run two resolutions on one graph, and Wilcoxon's test for the clusters of the first."""
    scratch = AnnData(adata.X)
    scratch.obs["leiden"] = leiden(adata, graph, RESOLUTIONS)[0].astype(str)
    sc.tl.rank_genes_groups(scratch, "leiden", method="wilcoxon")

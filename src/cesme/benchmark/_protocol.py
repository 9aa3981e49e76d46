"""How a labelled dataset is prepared for scoring, and the scanpy baselines."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from .._core.data.blocks import dense
from .._core.data.values import FEW_FEATURES
from .._slots.matrices import Input, read_matrix

# The settings of scanpy's clustering tutorial.
MIN_CELLS = 3
N_TOP_GENES = 2000
MAX_SCALED_VALUE = 10
N_COMPONENTS = 50
N_NEIGHBORS = 15
#: The resolutions that tuned Leiden chooses among.
RESOLUTIONS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.8, 1.0, 1.5)


def labelled_files(folder: str | PathLike[str]) -> dict[str, Path]:
    """Return the h5ad files of a folder by name, or raise if there is none or one has no labels."""
    files = {path.stem: path for path in sorted(Path(folder).glob("*.h5ad"))}
    if not files:
        raise FileNotFoundError(f"{folder} is not a folder with .h5ad files in it.")
    for path in files.values():
        with h5py.File(path) as file:
            if "obs/label" not in file:
                raise ValueError(f"{path} has no obs['label'] to score against.")
    return files


def dense_values(adata: AnnData) -> np.ndarray:
    """Return `X` as a dense array, which the caller must not alter."""
    X: Any = adata.X
    return dense(X)


def shuffled(adata: AnnData, seed: int) -> AnnData:
    """Return the values, gene names and labels in a random order of the cells."""
    if "label" not in adata.obs:
        raise ValueError("adata has no obs['label'] to score against.")
    order = np.random.default_rng(seed).permutation(adata.n_obs)
    result = AnnData(read_matrix(adata)[order], var=pd.DataFrame(index=adata.var_names))
    result.obs["label"] = adata.obs["label"].array[order]
    return result


def prepare(adata: AnnData, *, shuffle: int = 0) -> AnnData:
    """Shuffle the cells, drop their names, and put the values on a log scale.

    Counts, TPM and FPKM get scanpy's `filter_genes(min_cells=3)`, `normalize_total` and `log1p`. They are
    told from log values as the tools tell them.

    Parameters
    ----------
    adata
        Cells by genes, with the true classes in `obs["label"]`. It is not changed.
    shuffle
        Seed of the order of the cells.

    Returns
    -------
    anndata.AnnData
        `X`, the gene names and `obs["label"]`, and nothing else.

    Examples
    --------
    >>> prepared = cesme.benchmark.prepare(cesme.datasets.simulate_mdgmm(100, 20))
    >>> list(prepared.obs)
    ['label']
    """
    prepared = shuffled(adata, shuffle)
    if Input.read(prepared).values().is_unlogged:
        sc.pp.filter_genes(prepared, min_cells=MIN_CELLS)
        sc.pp.normalize_total(prepared)
        sc.pp.log1p(prepared)
    return AnnData(prepared.X, obs=prepared.obs, var=prepared.var[[]])


def _components(adata: AnnData, *, scale: bool) -> AnnData:
    """Return a scratch AnnData with the recipe's components."""
    scratch = AnnData(read_matrix(adata))
    if scratch.n_vars > N_TOP_GENES:
        with np.errstate(invalid="ignore"):  # a constant gene's variance can round to just below zero
            sc.pp.highly_variable_genes(scratch, n_top_genes=N_TOP_GENES)
        scratch = scratch[:, scratch.var["highly_variable"].to_numpy()].copy()
    if scratch.n_vars <= FEW_FEATURES:
        scratch.obsm["X_pca"] = dense_values(scratch)
    else:
        if scale:
            scratch = AnnData(dense_values(scratch).copy())
            sc.pp.scale(scratch, max_value=MAX_SCALED_VALUE)
        sc.pp.pca(scratch, n_comps=min(N_COMPONENTS, min(scratch.shape) - 1))
    return scratch


def _graph(scratch: AnnData) -> AnnData:
    """Add the recipe's neighbour graph to its components."""
    sc.pp.neighbors(scratch, n_neighbors=N_NEIGHBORS)
    return scratch


def _leiden(graph: AnnData, resolution: float) -> np.ndarray:
    sc.tl.leiden(graph, resolution=resolution, flavor="igraph", n_iterations=2)
    return graph.obs["leiden"].cat.codes.to_numpy()


def scanpy_recipe(adata: AnnData, *, scale: bool = True, resolution: float = 1.0) -> np.ndarray:
    """Cluster by Leiden, on 15 neighbours in 50 components of 2,000 highly variable genes.

    Up to 100 features go straight to the neighbours.

    Parameters
    ----------
    adata
        Cells by genes, on a log scale. It is not changed.
    scale
        Scale each gene to unit variance, clipped at 10. Accuracy is scored with it, and time without.
    resolution
        Leiden's resolution.

    Returns
    -------
    numpy.ndarray
        The cluster of each cell.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_mdgmm(100, 60)
    >>> cesme.benchmark.scanpy_recipe(adata, scale=False).shape
    (100,)
    """
    return _leiden(_graph(_components(adata, scale=scale)), resolution)


def leiden_sweep(adata: AnnData, resolutions: Sequence[float] = RESOLUTIONS) -> np.ndarray:
    """Run :func:`scanpy_recipe` at several resolutions on one graph. The best of them is tuned Leiden.

    Parameters
    ----------
    adata
        Cells by genes, on a log scale. It is not changed.
    resolutions
        Leiden's resolutions.

    Returns
    -------
    numpy.ndarray
        A row of labels for each resolution.

    Examples
    --------
    >>> cesme.benchmark.leiden_sweep(cesme.datasets.simulate_mdgmm(100, 60)).shape
    (8, 100)
    """
    graph = _graph(_components(adata, scale=True))
    return np.array([_leiden(graph, resolution) for resolution in resolutions])

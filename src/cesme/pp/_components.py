"""Seurat's route from a matrix to its principal components."""

from dataclasses import replace

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.data.blocks import dense
from .._core.data.rows import Rows
from .._core.data.values import Kind
from .._slots.matrices import Input, Matrix, read_matrix
from ._prepare import log_normalized

# Seurat's defaults: the scale factor of NormalizeData, and scale.max of ScaleData.
TARGET_SUM = 10_000
MAX_SCALED_VALUE = 10


def principal_components(
    adata: AnnData, *, n_top_genes: int, n_pcs: int, layer: str | None = None
) -> np.ndarray:
    """Return the leading components of the logged, scaled variable genes, without densifying large data."""
    from sklearn.decomposition import PCA

    matrix = read_matrix(adata, layer)
    source = replace(Input.read(adata, layer), rows=Rows.of(matrix))
    judged, genes = source.values(), source.of_main_type()
    judged.require_known(way_out="Normalise and log all cells alike first, as cesme.pp.log_normalize does.")
    if judged.kind is Kind.COUNTS:
        matrix, _ = log_normalized(source, judged, TARGET_SUM)
    matrix = matrix if genes.all() else matrix[:, genes]
    values = (
        sparse.csr_array(matrix, dtype=np.float64) if sparse.issparse(matrix) else matrix.astype(np.float64)
    )
    values = values[:, _variable_genes(values, n_top_genes)]
    means, variances = _moments(values)
    deviations = np.sqrt(variances)
    # Seurat caps only the upper side, which leaves zeros as they are; PCA does the centring.
    caps = means + MAX_SCALED_VALUE * deviations
    if isinstance(values, np.ndarray):
        values = np.minimum(values, caps) / deviations
    else:
        values.data = np.minimum(values.data, caps[values.indices]) / deviations[values.indices]
    if min(values.shape) <= n_pcs:  # ARPACK cannot give every component
        return PCA(svd_solver="full").fit_transform(dense(values))
    return PCA(n_pcs, svd_solver="arpack", random_state=0).fit_transform(values)


def _moments(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's mean and sample variance."""
    from sklearn.utils.sparsefuncs import mean_variance_axis

    n_obs = values.shape[0]
    if sparse.issparse(values):
        means, variances = mean_variance_axis(values, axis=0)
    else:
        means, variances = values.mean(axis=0), values.var(axis=0)
    return means, variances * n_obs / (n_obs - 1)


def _variable_genes(values: Matrix, n_top_genes: int) -> np.ndarray:
    """Return the positions of the genes with the highest variance-to-mean ratio once the log is undone."""
    lowest, highest = dense(values.min(axis=0)), dense(values.max(axis=0))
    varying = np.flatnonzero(highest > lowest)
    if not len(varying):
        raise ValueError("At least two cells that differ are needed, but no gene varies between these cells.")
    if len(varying) <= n_top_genes:
        return varying
    if lowest.min() < 0:
        dispersions = _moments(values)[1][varying]
    else:
        means, variances = _moments(np.expm1(values))
        dispersions = variances[varying] / means[varying]
    return np.sort(varying[np.argsort(-dispersions, kind="stable")[:n_top_genes]])

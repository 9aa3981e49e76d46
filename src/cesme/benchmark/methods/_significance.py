"""Significance analysis of hierarchical clustering (Grabski, Street and Irizarry 2023; Kimes et al. 2017)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, stats
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA

from ._gram import as_matrix

#: The sizes of sc-SHC's embedding and of its null sample.
N_GENES = 2500
N_COMPONENTS = 30
N_SIMULATIONS = 50
#: Fewer cells than this say too little about their covariance to be tested.
MIN_CELLS = 10


def _split_share(points: np.ndarray) -> float:
    """Return the share of the total sum of squares that the top split of Ward's tree explains."""
    heights = hierarchy.ward(points)[:, 2]
    return heights[-1] ** 2 / np.sum(heights**2)


def _p_value(points: np.ndarray, rng: np.random.Generator) -> float:
    """Compare the top split with those of single Gaussians that have the same covariance."""
    spreads = linalg.svdvals(points - points.mean(axis=0))
    null = [
        _split_share(spreads * rng.normal(size=(len(points), len(spreads)))) for _ in range(N_SIMULATIONS)
    ]
    return stats.norm.sf(_split_share(points), np.mean(null), np.std(null, ddof=1))


def significance_clustering(X: ArrayLike, *, alpha: float = 0.05, random_state: int = 0) -> np.ndarray:
    """Descend Ward's tree for as long as each split is significant.

    Parameters
    ----------
    X
        Dense matrix of cells by genes, on a log scale.
    alpha
        Family-wise error rate over all splits.
    random_state
        Seed of the null samples.

    Returns
    -------
    numpy.ndarray
        The cluster of each cell.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs((30, 40), n_features=20, random_state=0)
    >>> sorted(np.bincount(significance_clustering(X)).tolist())
    [30, 40]
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}.")
    X, rng = as_matrix(X), np.random.default_rng(random_state)
    variable = X[:, np.argsort(-X.var(axis=0))[:N_GENES]]
    points = PCA(svd_solver="full").fit_transform(variable)[:, :N_COMPONENTS]
    labels = np.zeros(len(X), dtype=int)
    pending = [hierarchy.to_tree(hierarchy.ward(points))]
    while pending:
        node = pending.pop()
        level = alpha * (node.count - 1) / (len(X) - 1)
        if node.count >= MIN_CELLS and node.dist > 0 and _p_value(points[node.pre_order()], rng) < level:
            labels[node.right.pre_order()] = labels.max() + 1
            pending += [node.left, node.right]
    return labels

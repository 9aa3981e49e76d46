"""A second look at continuous data, where a few features may carry the clusters and the rest drown them."""

import numpy as np
from scipy import special, stats

from ..data.sketch import Sketch
from ..numeric.components import principal_components
from ..numeric.kmeans import between_squares
from ..runtime.parallel import for_spans
from .embedding import MIN_COMPONENTS

# Among a few chosen features, correlated noise can outrank a real direction, so this many are kept.
FEATURE_COMPONENTS = 10
# Cells that suffice to see which features depend on others.
DEPENDENCE_CELLS = 2000
# Robust deviations above the median at which a feature's dependence stands out.
OUTLYING = 3
# Values that a thread works on at a time, so that they and their temporaries stay in its cache.
CACHED_VALUES = 400_000


def _column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", matrix, matrix).astype(np.float64) + 1e-30


def normal_scores(sketch: Sketch) -> np.ndarray:
    """Return the centred normal scores of the variable genes."""
    columns = sketch.centered(sketch.variable_genes).T
    levels = (np.arange(2 * len(sketch) + 1) - 1).clip(0.5) / (2 * len(sketch))
    table = special.ndtri(levels).astype(np.float32)  # by twice the middle rank, which is an integer

    def score(part: slice) -> None:
        columns[part] = table[(2 * stats.rankdata(columns[part], axis=1)).astype(int)]

    for_spans(score, len(columns), columns.size / CACHED_VALUES)
    return (columns - columns.mean(axis=1, keepdims=True)).T


def dependent_features(scores: np.ndarray) -> np.ndarray:
    """Return the features whose correlations with the others stand out, as those that carry clusters do."""
    sample = scores[-DEPENDENCE_CELLS:]
    sample = sample / np.sqrt(_column_squares(sample)).astype(np.float32)

    def dependence(part: slice) -> np.ndarray:
        squares = (sample[:, part].T @ sample) ** 2
        return np.einsum("ij,ij->i", squares, squares) - 1

    total = np.concatenate(for_spans(dependence, sample.shape[1], sample.shape[1] ** 2 / CACHED_VALUES))
    outlying = total > np.median(total) + OUTLYING * stats.median_abs_deviation(total, scale="normal")
    return np.argsort(-total, kind="stable")[: max(outlying.sum(), MIN_COMPONENTS)]


def feature_points(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the components of a few chosen features' normal scores."""
    return principal_components(scores, FEATURE_COMPONENTS, rng)


def feature_gains(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return what each feature gains in log-likelihood from a partition, less its price by BIC."""
    explained = between_squares(scores, labels) / _column_squares(scores)
    return -len(scores) / 2 * np.log(np.maximum(1 - explained, 1e-6)) - labels.max() / 2 * np.log(len(scores))


def total_gain(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the gains of the features that have one, less the cost of writing the labels down."""
    entropy = special.entr(np.bincount(labels) / len(labels)).sum()
    return np.maximum(feature_gains(scores, labels), 0).sum() - len(labels) * entropy

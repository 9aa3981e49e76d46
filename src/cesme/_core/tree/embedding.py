"""The low-dimensional pictures of the cells in which starts are found."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special, stats

from ..data.batches import align
from ..data.sketch import MAX_TIED, Sketch
from ..numeric.components import MAX_COMPONENTS, principal_components
from ..numeric.neighbors import neighbor_graph
from ..runtime.parallel import for_spans
from .groups import MIN_CLUSTER_CELLS, islands

# With no more features than this (a PCA, a cytometry panel), they need no components.
FEW_FEATURES = 64
# Enough components to draw a tree in.
MIN_COMPONENTS = 3
# Leaves in which islands are counted: more than there are components, and each with a spread to measure.
ISLAND_LEAVES = 60
CELLS_PER_LEAF = 30
# One direction leads to an island, and one more to the types within it.
COMPONENTS_PER_ISLAND = 2
# Among a few chosen features, correlated noise can outrank a real direction, so more are kept.
MIN_FEATURE_COMPONENTS = 10
# As in scanpy's and Seurat's scaling, so that one wild value cannot make a component.
MAX_DEVIATIONS = 10
# Neighbours that judge a gene. Few cells get fewer, so that neighbours stay within one type.
SMOOTHING_NEIGHBORS = 10
CELLS_PER_NEIGHBOR = 8
# Floors on a gene's relative deviation and on its agreement, so that no weight is huge or zero.
MIN_DEVIATION = 1e-3
MIN_AGREEMENT = 1e-4
# Cells that suffice to see which features depend on others.
DEPENDENCE_CELLS = 2000
# Robust deviations above the median at which a feature's dependence stands out.
OUTLYING = 3
# Values that a thread works on at a time, so that they and their temporaries stay in its cache.
CACHED_VALUES = 400_000


@dataclass(frozen=True)
class Embedding:
    """Centred coordinates, and whether any direction stands above the noise."""

    points: np.ndarray
    has_signal: bool
    #: The clearly separated groups among all leading components, where they were counted.
    n_islands: int = 1

    @cached_property
    def shrunk(self) -> np.ndarray:
        """The points with far cells drawn in, since depth and quality mostly stretch a cell outward."""
        squares = np.einsum("ij,ij->i", self.points, self.points)[:, None]
        return self.points / np.sqrt(squares + 2 * np.median(squares) + 1e-30)


def noise_edge(variances: np.ndarray, n_cells: int) -> float:
    """Return the largest eigenvalue that independent features with these variances would give.

    This is the upper edge of the generalised Marchenko-Pastur law, plus twice the scale on which the largest
    eigenvalue fluctuates. It stands in for permuting the data, at no cost and with no randomness.
    """
    trials = variances.max() * (1 + np.geomspace(1e-3, 1e3, 120))
    edge = (trials * (1 + (variances / (trials[:, None] - variances)).sum(axis=1) / n_cells)).min()
    short, long = sorted([n_cells, len(variances)])
    aspect = np.sqrt(short / long)
    return edge * (1 + 2 * aspect * (short * (1 + aspect)) ** (-2 / 3))


def has_depth(sketch: Sketch, genes: np.ndarray) -> bool:
    """Tell whether the genes are many and often undetected, so that a cell's depth shows in all of them."""
    return len(genes) > FEW_FEATURES and np.median(sketch.tied[genes]) > MAX_TIED


def _column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", matrix, matrix).astype(np.float64)


def _rank(matrix: np.ndarray, scores: np.ndarray) -> int:
    edge = noise_edge(_column_squares(matrix) / len(matrix), len(matrix) - 1)
    return int((_column_squares(scores) / len(matrix) > edge).sum())


def _finish(points: np.ndarray, sketch: Sketch, has_signal: bool) -> Embedding:
    points = np.ascontiguousarray(points / (np.sqrt(np.mean(points.astype(float) ** 2)) + 1e-300), np.float32)
    return Embedding(align(points, sketch.batches) if sketch.batches.any() else points, has_signal)


def _count_islands(scores: np.ndarray, sketch: Sketch, rank: int) -> int:
    """Count the islands in all leading components, unless the cells are too few for it to matter."""
    n_leaves = min(ISLAND_LEAVES, len(scores) // CELLS_PER_LEAF)
    if n_leaves <= rank:
        return 1
    labels = islands(_finish(scores, sketch, has_signal=True).shrunk, n_leaves)
    return int(np.count_nonzero(np.bincount(labels) >= MIN_CLUSTER_CELLS))


def _reweigh(matrix: np.ndarray, factors: np.ndarray, level: np.ndarray | None) -> None:
    """Scale each gene in place, then remove each cell's component along `level`, its overall expression."""
    matrix *= factors.astype(np.float32)
    if level is not None:
        direction = (level / np.linalg.norm(level)).astype(np.float32)
        along = matrix @ direction

        def remove(genes: slice) -> None:
            matrix.T[genes] -= np.outer(direction[genes], along)

        for_spans(remove, len(direction), matrix.size / CACHED_VALUES)


def _neighbor_agreement(matrix: np.ndarray, points: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Return each gene's correlation between cells and their neighbours: those in other batches, if any."""
    count = max(min(SMOOTHING_NEIGHBORS, len(points) // CELLS_PER_NEIGHBOR), 1)
    graph = neighbor_graph(points, 2 * count if batches.any() else count)
    if batches.any():
        graph.data *= batches[graph.indices] != np.repeat(batches, np.diff(graph.indptr))
        graph.eliminate_zeros()

    def agreement(genes: slice) -> np.ndarray:
        part = np.ascontiguousarray(matrix[:, genes])
        return np.einsum("ij,ij->j", graph @ part, part) / (_column_squares(part) + 1e-30)

    totals = np.concatenate(for_spans(agreement, matrix.shape[1], matrix.size / CACHED_VALUES))
    return totals * len(points) / max(graph.nnz, 1)


def _agreement_weights(matrix: np.ndarray, view: Embedding, sketch: Sketch) -> np.ndarray:
    return np.sqrt(np.maximum(_neighbor_agreement(matrix, view.shrunk, sketch.batches), MIN_AGREEMENT))


def weighted_view(
    matrix: np.ndarray, sketch: Sketch, genes: np.ndarray, rng: np.random.Generator
) -> Embedding:
    """Embed centred columns (used up), weighting each by how well neighbouring cells agree on it."""
    deviations = np.sqrt(_column_squares(matrix) / len(matrix)) + 1e-30
    limits = (MAX_DEVIATIONS * deviations).astype(np.float32)
    np.clip(matrix, -limits, limits, out=matrix)
    matrix -= matrix.mean(axis=0)
    if len(genes) <= FEW_FEATURES:
        factors = _agreement_weights(matrix, _finish(matrix, sketch, has_signal=True), sketch)
        return _finish(matrix * factors, sketch, has_signal=True)
    # Halfway between no scaling, which hears only loud genes, and unit variance, which amplifies noise.
    weights = 1 / np.sqrt(np.maximum(deviations, MIN_DEVIATION * deviations.mean()) * deviations.mean())
    counted = has_depth(sketch, genes)
    _reweigh(matrix, weights, weights if counted else None)
    scores = principal_components(matrix, MAX_COMPONENTS, rng)
    rank = _rank(matrix, scores)
    if not rank:
        return _finish(scores[:, :MIN_COMPONENTS], sketch, has_signal=False)
    # Many types lift the noise edge by their own variance. Islands that outnumber the rank give that away.
    n_islands = _count_islands(scores, sketch, rank)
    kept = max(COMPONENTS_PER_ISLAND * n_islands if n_islands > rank else rank, MIN_COMPONENTS)
    factors = _agreement_weights(matrix, _finish(scores[:, :kept], sketch, has_signal=True), sketch)
    _reweigh(matrix, factors, weights * factors if counted else None)
    view = _finish(principal_components(matrix, kept, rng, guess=scores), sketch, has_signal=True)
    return replace(view, n_islands=n_islands)


def expression_view(sketch: Sketch, rng: np.random.Generator) -> Embedding:
    """Return the weighted view of the variable genes."""
    return weighted_view(sketch.centered(sketch.variable_genes), sketch, sketch.variable_genes, rng)


def normal_scores(sketch: Sketch) -> np.ndarray | None:
    """Return the normal scores of the variable genes if they are many and continuous."""
    genes = sketch.variable_genes
    if len(genes) <= FEW_FEATURES or has_depth(sketch, genes):
        return None
    columns = sketch.centered(genes).T
    levels = (np.arange(2 * len(sketch) + 1) - 1).clip(0.5) / (2 * len(sketch))
    table = special.ndtri(levels).astype(np.float32)  # by twice the middle rank, which is whole

    def score(part: slice) -> None:
        columns[part] = table[(2 * stats.rankdata(columns[part], axis=1)).astype(int)]

    for_spans(score, len(genes), columns.size / CACHED_VALUES)
    return (columns - columns.mean(axis=1, keepdims=True)).T


def dependent_features(scores: np.ndarray) -> np.ndarray:
    """Return the features whose correlations with the others stand out, as those that carry clusters do."""
    sample = scores[-DEPENDENCE_CELLS:]
    sample = sample / np.sqrt(_column_squares(sample) + 1e-30).astype(np.float32)

    def dependence(part: slice) -> np.ndarray:
        squares = (sample[:, part].T @ sample) ** 2
        return np.einsum("ij,ij->i", squares, squares) - 1

    total = np.concatenate(for_spans(dependence, sample.shape[1], sample.shape[1] ** 2 / CACHED_VALUES))
    outlying = total > np.median(total) + OUTLYING * stats.median_abs_deviation(total, scale="normal")
    return np.argsort(-total, kind="stable")[: max(outlying.sum(), MIN_COMPONENTS)]


def feature_view(scores: np.ndarray, sketch: Sketch, rng: np.random.Generator) -> Embedding:
    """Return the components of a few chosen features' normal scores."""
    components = principal_components(scores, MAX_COMPONENTS, rng)
    rank = _rank(scores, components)
    return _finish(components[:, : max(rank, MIN_FEATURE_COMPONENTS)], sketch, rank > 0)

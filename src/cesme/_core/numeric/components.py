"""Principal components, of a dense matrix or of one that is known only by its products."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from ..runtime.parallel import product

# Up to here, the eigenvectors of the smaller Gram matrix cost less than subspace iteration.
EXACT_SIZE = 500
# With these spare directions, four iterations find every component that stands clear of the noise.
ITERATIONS = 4
EXTRA_DIRECTIONS = 14
# As many as scanpy keeps by default.
MAX_COMPONENTS = 50
# Coordinates of a model with one cluster: enough for a neighbour graph.
N_PRINCIPAL_AXES = 10
# Directions with less than this share of the largest one's squared length are rounding noise.
ROUNDING = 1e-10
# Above the rounding errors of float32 cosines, so that their matrix stays positive definite.
JITTER = 1e-4
# Multiples of the largest variance, among which the noise edge's minimum is sought.
EDGE_TRIALS = 1 + np.geomspace(1e-3, 1e3, 40)

Product = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Components:
    """Orthonormal directions (genes by components), the cells' scores and their variances, largest first."""

    directions: np.ndarray
    scores: np.ndarray
    variances: np.ndarray


def _eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


def _cosines(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosines between columns, and one over their lengths; 0 for a column of zeros."""
    products = (vectors.T @ vectors).astype(np.float64)
    lengths = np.sqrt(np.diag(products))
    factors = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
    return products * factors * factors[:, None], factors


def orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Return a float32 basis of the columns' span."""
    vectors = vectors.astype(np.float64)
    cosines, factors = _cosines(vectors)
    values, rotation = _eigen(cosines)
    kept = values >= ROUNDING * values[0]
    return (vectors @ (factors[:, None] * rotation[:, kept] / np.sqrt(values[kept] + 1e-300))).astype(
        np.float32
    )


def _conditioned(vectors: np.ndarray) -> np.ndarray:
    """Return nearly orthonormal columns of the same span, in a fifth of the time."""
    cosines, factors = _cosines(vectors)
    lower = np.linalg.cholesky(cosines + JITTER * np.eye(len(cosines)))
    return vectors @ (linalg.lapack.dtrtri(lower, lower=True)[0] * factors).T.astype(np.float32)


def subspace_iteration(
    times: Product, transposed_times: Product, scores: np.ndarray, steps: int
) -> Components:
    """Find the leading components of a centred matrix, from a guess at the cells' scores."""
    for _ in range(steps - 1):
        scores = times(_conditioned(transposed_times(scores)))
    basis = orthonormal(transposed_times(scores))
    scores = times(basis)
    squares, rotation = _eigen(scores.T @ scores)
    rotation = rotation.astype(np.float32)
    return Components(basis @ rotation, scores @ rotation, squares / len(scores))


def random_scores(n_cells: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Return a start for `subspace_iteration`."""
    return rng.standard_normal((n_cells, min(width, n_cells)), np.float32)


def principal_components(matrix: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the cells' scores on the leading singular directions of a dense matrix."""
    count = min(count, *matrix.shape)
    if min(matrix.shape) > EXACT_SIZE:
        start = random_scores(len(matrix), count + EXTRA_DIRECTIONS, rng)
        found = subspace_iteration(partial(product, matrix), partial(product, matrix.T), start, ITERATIONS)
        return found.scores[:, :count]
    wide = len(matrix) <= matrix.shape[1]
    values, vectors = _eigen(matrix @ matrix.T if wide else matrix.T @ matrix)
    vectors = vectors[:, :count].astype(np.float32)
    return vectors * np.sqrt(values[:count], dtype=np.float32) if wide else matrix @ vectors


def exact_components(values: np.ndarray) -> Components:
    """Return all components of a few dense features."""
    vectors, sizes, directions = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    return Components(directions.T, vectors * sizes, sizes**2 / len(values))


def principal_axes(columns: np.ndarray) -> np.ndarray:
    """Return the leading principal directions of values given as genes by cells."""
    axes = principal_components(columns, N_PRINCIPAL_AXES, np.random.default_rng(0)).astype(np.float64)
    axes *= np.where(axes.max(axis=0) < -axes.min(axis=0), -1, 1)
    return axes / (np.linalg.norm(axes, axis=0) + 1e-300)


def noise_edge(variances: np.ndarray, n_cells: int) -> float:
    """Return the largest eigenvalue that independent features with these variances would give.

    This is the upper edge of the generalised Marchenko-Pastur law. It stands in for permuting the data, at
    no cost and with no randomness.
    """
    trials = variances.max() * EDGE_TRIALS
    return float((trials * (1 + (variances / (trials[:, None] - variances)).sum(axis=1) / n_cells)).min())

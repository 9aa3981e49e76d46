"""Principal components of a dense, centred matrix."""

import numpy as np
from scipy import linalg

from ..runtime.parallel import product

# Up to here, the eigenvectors of the smaller Gram matrix cost less than subspace iteration.
EXACT_SIZE = 500
# With these spare directions, four iterations find every component that stands clear of the noise.
ITERATIONS = 4
EXTRA_DIRECTIONS = 10
# As many as scanpy keeps by default.
MAX_COMPONENTS = 50
# Coordinates of a model with one cluster: enough for a neighbour graph.
N_PRINCIPAL_AXES = 10


def _leading_subspace(matrix: np.ndarray, scores: np.ndarray, iterations: int) -> np.ndarray:
    """Return the cells' scores on a basis found by subspace iteration."""
    for _ in range(iterations):
        directions = (scores / (np.linalg.norm(scores, axis=0) + 1e-30)).astype(np.float32, copy=False)
        basis = linalg.qr(product(matrix.T, directions), mode="economic", check_finite=False)[0]
        scores = product(matrix, basis)
    return scores


def principal_components(
    matrix: np.ndarray, count: int, rng: np.random.Generator, guess: np.ndarray | None = None
) -> np.ndarray:
    """Return the cells' scores on the leading singular directions; good scores to `guess` halve the work."""
    count = min(count, *matrix.shape)
    if min(matrix.shape) > EXACT_SIZE:
        if guess is None:
            start = rng.standard_normal((len(matrix), count + EXTRA_DIRECTIONS), np.float32)
            matrix = _leading_subspace(matrix, start, ITERATIONS)
        else:
            matrix = _leading_subspace(matrix, guess[:, : count + EXTRA_DIRECTIONS], ITERATIONS // 2)
    wide = len(matrix) <= matrix.shape[1]
    gram = matrix @ matrix.T if wide else matrix.T @ matrix
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    values, vectors = np.maximum(values[::-1][:count], 0), vectors[:, ::-1][:, :count].astype(np.float32)
    return vectors * np.sqrt(values, dtype=np.float32) if wide else matrix @ vectors


def principal_axes(columns: np.ndarray) -> np.ndarray:
    """Return the leading principal directions of values given as genes by cells."""
    axes = principal_components(columns, N_PRINCIPAL_AXES, np.random.default_rng(0)).astype(np.float64)
    axes *= np.where(axes.max(axis=0) < -axes.min(axis=0), -1, 1)
    return axes / (np.linalg.norm(axes, axis=0) + 1e-300)

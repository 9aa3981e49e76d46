"""Coordinate descent for the penalised discriminants, on a covariance that need not be formed."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...data.blocks import csr_of
from ...data.columns import centered_columns
from ...numeric.lanes import collect, padded, spread
from ...numeric.products import sparse_product
from ...runtime.parallel import gram, kernel

# Largest violation of the optimality conditions that is accepted, as a share of the penalty.
TOLERANCE = 1e-2
MAX_SWEEPS = 200
# Steps that have not shrunk for this many sweeps are float32's rounding of large coefficients.
IDLE_SWEEPS = 6


@dataclass(frozen=True)
class Penalty:
    """`ridge`/2 times the squared coefficients plus `strength` times their lasso or per-gene group norm."""

    #: A lasso may have one for each discriminant.
    strength: float | np.ndarray
    ridge: float
    grouped: bool

    @property
    def least(self) -> float:
        """The weakest strength."""
        return float(np.min(self.strength))

    def excess(self, gradient: np.ndarray) -> np.ndarray:
        """Return by how much each gene's gradient exceeds what the penalty can hold at zero."""
        sizes = np.linalg.norm(gradient, axis=1, keepdims=True) if self.grouped else np.abs(gradient)
        return (sizes - self.strength).max(axis=1)


@dataclass(frozen=True)
class Covariance:
    """The float32 matrix `left @ right.T`, whose factors have a row for each gene."""

    left: sparse.csr_array
    right: sparse.csr_array

    @classmethod
    def of(cls, values: sparse.csc_array, count: int, factors: np.ndarray, weights: np.ndarray) -> Covariance:
        """Return `values.T @ values / count + factors.T * weights @ factors`.

        It is formed only if a gene has more values than there are genes. Else the factors are more cells.
        """
        (n_cells, n_genes), rank = values.shape, len(factors)
        if values.nnz > n_genes**2:
            columns = centered_columns(values, np.arange(n_genes), np.zeros(n_genes))
            formed = gram(columns) / count + factors.T * weights @ factors
            return cls(
                sparse.eye_array(n_genes, dtype=np.float32, format="csr"),
                sparse.csr_array(formed.astype(np.float32)),
            )
        ends, pointers = (
            np.repeat(values.indptr[1:], rank),
            values.indptr + rank * np.arange(n_genes + 1, dtype=np.int32),
        )
        cells = np.insert(values.indices, ends, np.tile(np.arange(n_cells, n_cells + rank), n_genes))
        right = np.insert(values.data, ends, factors.T.ravel())
        left = right * np.r_[np.full(n_cells, 1 / count), weights].astype(np.float32)[cells]
        return cls(
            csr_of(left, cells, pointers, n_cells + rank), csr_of(right, cells, pointers, n_cells + rank)
        )

    @property
    def diagonal(self) -> np.ndarray:
        """Each gene's variance."""
        if self.left.indices is not self.right.indices:
            return self.right.diagonal()
        return np.add.reduceat(self.left.data * self.right.data, self.left.indptr[:-1])


@kernel
def _sweep(
    left: tuple[np.ndarray, np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray, np.ndarray],
    order: np.ndarray,
    diagonal: np.ndarray,
    targets: np.ndarray,
    coefficients: np.ndarray,
    points: np.ndarray,
    strengths: np.ndarray,
    ridge: float,
    grouped: bool,
) -> float:
    """Update each gene once, and return the largest step. `points` follows `right.T @ coefficients`."""
    largest, work = 0.0, np.empty(targets.shape[1], np.float32)
    for gene in order:
        own, first, last, squares, moved = diagonal[gene], left[2][gene], left[2][gene + 1], 0.0, 0.0
        for column in range(len(work)):
            work[column] = -targets[gene, column] - own * coefficients[gene, column]
        collect(left[0][first:last], left[1][first:last], points, work)
        for column in range(len(work)):
            squares += work[column] ** 2
        for column in range(len(work)):
            size, strength = np.sqrt(squares) if grouped else abs(work[column]), strengths[column]
            new = -work[column] * (1 - strength / size) / (own + ridge) if size > strength else 0.0
            work[column], coefficients[gene, column] = new - coefficients[gene, column], new
            moved = max(moved, abs(work[column]))
        if moved:
            first, last, largest = right[2][gene], right[2][gene + 1], max(largest, moved * (own + ridge))
            spread(right[0][first:last], right[1][first:last], points, work)
    return largest


def minimize(covariance: Covariance, targets: np.ndarray, start: np.ndarray, penalty: Penalty) -> np.ndarray:
    """Minimise tr(½ Γ'ΣΓ − Γ'D) plus the penalty."""
    coefficients, wanted, diagonal = padded(start).copy(), padded(targets), covariance.diagonal
    left, right = ((own.data, own.indices, own.indptr) for own in (covariance.left, covariance.right))
    points = sparse_product(covariance.right.T, coefficients)
    strengths = padded(np.full((1, targets.shape[1]), penalty.strength), np.float64)[0]
    terms = strengths, float(penalty.ridge), penalty.grouped
    # In one fixed order, genes that rise together take three times as many sweeps.
    rng = np.random.default_rng(0)
    steps: list[float] = []
    for _ in range(MAX_SWEEPS):
        order = rng.permutation(len(targets))
        steps.append(_sweep(left, right, order, diagonal, wanted, coefficients, points, *terms))
        if steps[-1] < TOLERANCE * penalty.least / 4 or len(steps) - np.argmin(steps) > IDLE_SWEEPS:
            break
    return coefficients[:, : targets.shape[1]]

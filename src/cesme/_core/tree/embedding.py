"""The low-dimensional picture of the cells in which the tree is found."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from ..data.alignment import Alignment, align
from ..data.blocks import csr_of
from ..numeric.components import (
    MAX_COMPONENTS,
    Components,
    exact_components,
    noise_edge,
    orthonormal,
    random_scores,
    subspace_iteration,
)
from ..numeric.products import sparse_product
from .genes import Genes

# As in scanpy's and Seurat's scaling, so that one wild value cannot make a component.
MAX_DEVIATIONS = 10
# Few cells cannot show many directions, and a tree needs some to be drawn in.
CELLS_PER_COMPONENT = 5
MIN_COMPONENTS = 3
# A gene's weight is this power of the share of its variance that it has in common with other genes.
SHARED_POWER = 0.25
# A component's spread is this power of its deviation, so that the widest differences do not drown the rest.
SPREAD_POWER = 0.6
# Cells are drawn inward from this many times their median distance to the centre, or the furthest that noise
# reaches if that is more: else a rare type would fall into the rim of a single cloud.
FAR = 2
# Of a few features, such as 50 principal components, the directions past this many are taken for noise.
MAX_FEATURE_COMPONENTS = 40
# Rounds of taking the components out of the noise, and the least share of a gene's variance left to it.
EDGE_ROUNDS = 3
MIN_NOISE = 0.05
# Noise alone does not give a component this share of signal.
CLEAR_SHARE = 0.1


@dataclass(frozen=True)
class Effort:
    """How many components are kept and iterated on, and the steps before the genes are weighted and after."""

    count: int
    width: int
    steps: int
    more_steps: int = 0


#: With these spare directions and steps, every component that stands clear of the noise is found.
TISSUE = Effort(MAX_COMPONENTS, 64, 4, 4)
TISSUE_HALF = Effort(MAX_COMPONENTS // 2, 39, 4)
#: A type holds fewer differences than a tissue, and a tissue's effort finds no better subtypes.
TYPE = Effort(24, 32, 3, 3)
TYPE_HALF = Effort(16, 32, 4)


@dataclass(frozen=True)
class Placement:
    """The steps from a cell's scores on the components to its coordinates."""

    alignment: Alignment | None
    #: The mean of the aligned scores, and the map from them to scaled components.
    center: np.ndarray
    scaling: np.ndarray
    #: The distance from the centre at which cells are drawn inward.
    radius: float

    def __call__(self, scores: np.ndarray, batches: np.ndarray) -> np.ndarray:
        """Return float32 coordinates."""
        scores = scores if self.alignment is None else self.alignment(scores, batches)
        return _drawn_in((scores - self.center) @ self.scaling, self.radius)


@dataclass(frozen=True)
class Embedding:
    """Centred float32 coordinates, and the map that gave them."""

    points: np.ndarray
    #: A cell's scores are its clipped genes times `directions`, less `origin`.
    directions: np.ndarray
    origin: np.ndarray
    placement: Placement

    @property
    def loadings(self) -> np.ndarray:
        """Genes by coordinates: the linear part of the map."""
        return self.directions @ self.placement.scaling


@dataclass(frozen=True)
class _Clipped:
    """Genes clipped at `MAX_DEVIATIONS`, which are centred and weighted only inside products."""

    by_cell: sparse.csr_array
    by_gene: sparse.csr_array
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, genes: Genes) -> _Clipped:
        low, high = (
            (genes.mean + sign * MAX_DEVIATIONS * genes.deviation).astype(np.float32) for sign in (-1, 1)
        )
        own, counts = genes.by_gene, np.diff(genes.by_gene.indptr)
        values = np.minimum(np.maximum(own.data, np.repeat(low, counts)), np.repeat(high, counts))
        by_gene = csr_of(values, own.indices, own.indptr, own.shape[0])
        by_cell = by_gene.T.tocsr()
        mean, squares = (
            np.add.reduceat(values, by_gene.indptr[:-1], dtype=np.float64) / by_cell.shape[0]
            for values in (by_gene.data, by_gene.data**2)
        )
        return cls(by_cell, by_gene, mean.astype(np.float32), np.maximum(squares - mean**2, 1e-30))

    def components(
        self, weights: np.ndarray, ignored: np.ndarray, guess: np.ndarray, steps: int
    ) -> Components:
        """Find the components of the weighted genes, outside the span of the `ignored` directions."""
        weights = weights.astype(np.float32)[:, None]

        def times(directions: np.ndarray) -> np.ndarray:
            directions = directions * weights
            return sparse_product(self.by_cell, directions) - self.mean @ directions

        def transposed_times(scores: np.ndarray) -> np.ndarray:
            sums = weights * (sparse_product(self.by_gene, scores) - np.outer(self.mean, scores.sum(axis=0)))
            return sums - ignored @ (ignored.T @ sums)

        return subspace_iteration(times, transposed_times, guess, steps)


def _depth_directions(genes: Genes, weights: np.ndarray) -> np.ndarray:
    """Return the direction in which depth moves a cell, if it has one, as a column.

    A gene that counting misses in a share q of the cells gains q log(1/q) of them per unit of log depth. In
    amplified reads the detected genes also follow the cell's state, so only its overall level is taken out.
    """
    if not genes.have_dropouts:
        return np.zeros((len(weights), 0), np.float32)
    gains = 1 if genes.are_amplified else special.entr(1 - genes.detected) * genes.mean / genes.detected
    return orthonormal((weights * gains)[:, None])


def _shares_above(edge: float, variances: np.ndarray) -> np.ndarray:
    totals = variances + 1e-30
    return np.maximum(1 - min(edge, (1 - MIN_NOISE) * totals[:MIN_COMPONENTS].min()) / totals, 0)


def signal_shares(found: Components, variances: np.ndarray) -> np.ndarray:
    """Return the share of each component's variance that lies above the noise of features with `variances`.

    Many types lift the noise edge by their own variance, so what the components explain is taken out of it.
    """
    n_cells, noise, totals = len(found.scores), variances, found.variances + 1e-30
    for _ in range(EDGE_ROUNDS):
        explained = found.directions**2 @ np.maximum(totals - noise_edge(noise, n_cells), 0)
        noise = np.maximum(variances - explained, MIN_NOISE * variances)
    return _shares_above(noise_edge(noise, n_cells), found.variances)


def _count(found: Components, most: int) -> int:
    return int(np.clip(len(found.scores) // CELLS_PER_COMPONENT, MIN_COMPONENTS, most))


def _leading(found: Components, most: int) -> Components:
    count = _count(found, most)
    return Components(found.directions[:, :count], found.scores[:, :count], found.variances[:count])


def _factors(variances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.sqrt(shares) * (variances + 1e-30) ** ((SPREAD_POWER - 1) / 2)


def _drawn_in(points: np.ndarray, radius: float) -> np.ndarray:
    return (points / np.sqrt(np.einsum("ij,ij->i", points, points)[:, None] + radius**2)).astype(np.float32)


def finish(
    found: Components, shares: np.ndarray, clipped: _Clipped, weights: np.ndarray, batches: np.ndarray
) -> Embedding:
    """Align the batches, scale the components, and draw in the cells that depth and quality stretch out."""
    directions, center, rotation = (
        found.directions * weights[:, None],
        np.zeros(len(shares)),
        np.eye(len(shares)),
    )
    aligned = align(found.scores, _factors(found.variances, shares), batches)
    if aligned is not None:
        # A component that held a batch effect is now noise, so all are found and weighed again.
        edge, center = ((1 - shares) * found.variances)[shares > 0].max(), aligned.points.mean(axis=0)
        found = exact_components(aligned.points)
        shares, rotation = _shares_above(edge, found.variances), found.directions
    kept = shares > 0
    factors = _factors(found.variances, shares)[kept]
    points, noise = found.scores[:, kept] * factors, ((1 - shares) * found.variances)[kept] * factors**2
    usual = max(
        np.median(np.einsum("ij,ij->i", points, points)), 2 * np.log(len(points)) * noise.max(), 1e-30
    )
    placement = Placement(
        aligned.alignment if aligned else None, center, rotation[:, kept] * factors, FAR * usual**0.5
    )
    return Embedding(_drawn_in(points, placement.radius), directions, clipped.mean @ directions, placement)


def _even_weights(genes: Genes) -> np.ndarray:
    # Without dropouts a gene's variance says how much it matters, so it is only half evened out.
    return genes.deviation ** (-1 if genes.have_dropouts else -0.5)


def embed_halves(
    genes: Genes, batches: np.ndarray, effort: Effort, rng: np.random.Generator
) -> list[Embedding]:
    """Return two quick embeddings, which share no gene."""
    weights, halves = _even_weights(genes), []
    depth = _depth_directions(genes, weights)
    for first in range(2):
        clipped, own = _Clipped.of(genes.half(first)), weights[first::2]
        ignored = orthonormal(depth[first::2]) if depth.size else depth[first::2]
        start = random_scores(len(batches), effort.width, rng)
        found = _leading(clipped.components(own, ignored, start, effort.steps), effort.count)
        half = finish(found, signal_shares(found, clipped.variance * own**2), clipped, own, batches)
        directions = np.zeros((len(weights), half.directions.shape[1]))
        directions[first::2] = half.directions
        halves.append(replace(half, directions=directions))
    return halves


def embed(genes: Genes, batches: np.ndarray, rng: np.random.Generator, effort: Effort = TISSUE) -> Embedding:
    """Return the components of the genes, each weighted by how much it shares with the others."""
    clipped = _Clipped.of(genes)
    if genes.are_few:
        found = exact_components(clipped.by_cell.toarray())
        noise = found.variances[_count(found, MAX_FEATURE_COMPONENTS) :].max(initial=0) * (1 - MIN_NOISE)
        shares = np.maximum(1 - noise / (found.variances + 1e-30), 0)
        return finish(found, shares, clipped, np.ones(len(genes.mean)), batches)
    weights = _even_weights(genes)
    start = random_scores(len(batches), effort.width, rng)
    rough = clipped.components(weights, _depth_directions(genes, weights), start, effort.steps)
    found = _leading(rough, effort.count)
    if genes.have_dropouts:
        shares = signal_shares(found, clipped.variance * weights**2)
        if np.count_nonzero(shares > CLEAR_SHARE) < MIN_COMPONENTS:
            # The weight would go to a few genes, whose single counts would then cut the cells into islands.
            return finish(found, shares, clipped, weights, batches)
    shared = found.directions**2 @ (found.variances - found.variances[-1]) / (clipped.variance * weights**2)
    weights = weights * np.maximum(shared, 1e-4) ** SHARED_POWER
    found = _leading(
        clipped.components(weights, _depth_directions(genes, weights), rough.scores, effort.more_steps),
        effort.count,
    )
    return finish(found, signal_shares(found, clipped.variance * weights**2), clipped, weights, batches)

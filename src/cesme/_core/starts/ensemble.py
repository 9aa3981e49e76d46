"""The ensemble start (MDGMM paper, section 2.5.4), with no cells-by-cells matrix on large data."""

import numpy as np
from scipy import sparse

from ..data.knots import PlacedGenes
from ..runtime.parallel import for_spans, kernel

# As in scikit-learn's mixtures: EM stops once the log-likelihood gains less than this per cell.
TOLERANCE = 1e-3
MAX_STEPS = 100
KMEANS_STEPS = 10
# Least variance of a component, relative to the feature's, so that a tie does not make a spike.
MIN_VARIANCE = 1e-3
# Odds this far below the best component's, in logs, are not worth an exponential.
NEGLIGIBLE_GAP = 15


@kernel
def _univariate(points: np.ndarray, counts: np.ndarray, best: np.ndarray, n_components: int) -> None:
    """Fit a mixture to a histogram, from K-means, and write the MAP component of each point to `best`."""
    total = first = second = 0.0
    for place in range(len(points)):
        total, first = total + counts[place], first + counts[place] * points[place]
    for place in range(len(points)):
        second += counts[place] * (points[place] - first / total) ** 2
    deviation = np.sqrt(second / total) + 1e-300
    means, precisions, constants = np.empty(n_components), np.ones(n_components), np.zeros(n_components)
    sums, terms = np.empty((n_components, 3)), np.empty(n_components)
    for component in range(n_components):
        start = points[int((component + 0.5) / n_components * len(points))] if component else points[0]
        means[component] = (start - first / total) / deviation
    previous = -np.inf
    for step in range(KMEANS_STEPS + MAX_STEPS):
        for component in range(n_components):
            sums[component, 0], sums[component, 1], sums[component, 2] = 1e-100, 0.0, 0.0
        likelihood = 0.0
        for place in range(len(points)):
            value, winner = (points[place] - first / total) / deviation, 0
            for component in range(n_components):
                terms[component] = (
                    constants[component] - precisions[component] * (value - means[component]) ** 2
                )
                if terms[component] > terms[winner] + 1e-9:
                    winner = component
            best[place], highest, mass = winner, terms[winner], 0.0
            for component in range(n_components):
                if step < KMEANS_STEPS or terms[component] < highest - NEGLIGIBLE_GAP or component == winner:
                    terms[component] = component == winner
                else:
                    terms[component] = np.exp(terms[component] - highest)
                mass += terms[component]
            likelihood += counts[place] * (highest + np.log(mass)) / total
            for component in range(n_components):
                weight = counts[place] * terms[component] / mass
                sums[component, 0] += weight
                sums[component, 1] += weight * value
                sums[component, 2] += weight * value * value
        if step >= KMEANS_STEPS:
            if likelihood - previous < TOLERANCE:
                break
            previous = likelihood
        for component in range(n_components):
            size = sums[component, 0]
            if size > 1e-50:
                means[component] = sums[component, 1] / size
            if step >= KMEANS_STEPS - 1:
                variance = max(sums[component, 2] / size - means[component] ** 2, MIN_VARIANCE)
                precisions[component], constants[component] = 0.5 / variance, np.log(size / np.sqrt(variance))


def feature_partitions(matrix: sparse.csc_array, n_components: int) -> np.ndarray:
    """Return each feature's MAP labels, features by cells. EM runs on the knots, at a cost free of N."""
    placed = PlacedGenes(matrix)
    knots, stored = placed.knots, np.diff(matrix.indptr)
    counts = np.bincount(placed.nearest, minlength=len(knots.values)).astype(np.float64)
    counts[placed.zero_knots] += placed.n_cells - stored
    best = np.empty(len(counts), np.int16)

    def fit(genes: slice) -> None:
        for gene in range(genes.start, genes.stop):
            own = slice(knots.starts[gene], knots.starts[gene + 1])
            _univariate(knots.values[own], counts[own], best[own], n_components)

    for_spans(fit, placed.n_genes, 2)
    labels = np.repeat(best[placed.zero_knots], placed.n_cells).reshape(placed.n_genes, -1)
    labels[np.repeat(np.arange(placed.n_genes), stored), matrix.indices] = best[placed.nearest]
    return labels


def co_association(labels: np.ndarray) -> np.ndarray:
    """Count the features in which each pair of cells shares a component: HH', for H the one-hot labels."""

    def count(components: slice) -> np.ndarray:
        total = np.zeros((labels.shape[1],) * 2, np.float32)
        for component in range(components.start, components.stop):
            members = (labels == component).astype(np.float32)
            total += members.T @ members
        return total

    return sum(for_spans(count, int(labels.max()) + 1, 2), np.zeros((), np.float32))

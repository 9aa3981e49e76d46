"""Flagging cells unlike any cluster. One cell says little, so similar cells pool their evidence."""

import numpy as np

from ..data.anchors import nearest_anchors
from ..data.columns import centered_columns, gather
from ..data.rows import Rows
from ..data.sampling import Survey
from ..numeric.components import principal_components
from ..numeric.neighbors import neighbor_graph
from .profile import Profile

# Cells whose neighbourhoods are scored; every other cell follows the nearest of them.
N_ANCHORS = 3000
# Neighbourhoods are those of a usual cell graph; a small query gets one neighbour for every ten cells.
N_COMPONENTS = 15
N_NEIGHBORS = 20
CELLS_PER_NEIGHBOR = 10
# A type is known by its markers: the score is the mean over this many genes, or 5% of a small panel.
N_MARKERS = 20
GENES_PER_MARKER = 20
# Standard errors of a neighbourhood's mean that are put down to chance.
CHANCE = 2.0
# A neighbourhood is novel when its markers lie this many deviations, beyond chance, from its cluster.
NOVEL_DEVIATIONS = 1.0


def _scores(residuals: np.ndarray, points: np.ndarray, cluster_sizes: np.ndarray) -> np.ndarray:
    """Return the mean of the largest deviations, beyond chance, of each cell's neighbourhood."""
    count = min(N_NEIGHBORS, len(points) // CELLS_PER_NEIGHBOR)
    sums = residuals + neighbor_graph(points, count) @ residuals if count else residuals
    pooled = np.abs(sums) / (count + 1)
    markers = int(np.clip(pooled.shape[1] // GENES_PER_MARKER, 1, N_MARKERS))
    largest = np.partition(pooled, -markers, axis=1)[:, -markers:].mean(axis=1)
    return largest - CHANCE * np.sqrt(1 / (count + 1) + 1 / cluster_sizes)


def is_novel(
    rows: Rows, genes: np.ndarray, profile: Profile, labels: np.ndarray, batches: np.ndarray | None
) -> np.ndarray:
    """Return each cell's flag. With `batches`, each batch's mean departure from the reference is allowed."""
    cells = Survey.of(rows, np.isin(np.arange(rows.shape[1]), genes)).sample(N_ANCHORS, seed=0).cells
    values = gather(rows, cells)[:, genes]
    mean = values.mean(axis=0)
    centered = np.ascontiguousarray(centered_columns(values, np.arange(len(genes)), mean).T)
    points = principal_components(centered, N_COMPONENTS, np.random.default_rng(0))

    variances, own = profile.variances[:, genes], labels[cells]
    residuals = centered - (profile.means[:, genes] - mean).astype(np.float32)[own]
    if batches is not None:
        for batch in np.unique(batches[cells]):
            residuals[batches[cells] == batch] -= residuals[batches[cells] == batch].mean(axis=0)
    # Adding the usual variance keeps a gene that is silent in a cluster from deciding alone.
    usual = np.mean(profile.sizes @ variances) / profile.sizes.sum()
    residuals /= np.sqrt(variances + usual + 1e-30).astype(np.float32)[own]
    novel = _scores(residuals, points, profile.sizes[own]) > NOVEL_DEVIATIONS
    if len(cells) == rows.shape[0]:
        return novel[np.argsort(cells)]
    loadings = (centered.T @ points / ((points**2).sum(axis=0) + 1e-30)).astype(np.float64)
    return novel[nearest_anchors(rows, genes, loadings, values @ loadings)]

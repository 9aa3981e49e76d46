"""The papers' starting partitions, which both models share."""

from dataclasses import dataclass

import numpy as np

from ..data.batches import center_batches
from ..data.sketch import Sketch
from ..numeric.components import MAX_COMPONENTS, principal_components
from ..numeric.kmeans import hartigan, kmeans, lloyd, nearest_center
from ..numeric.partitions import compact
from ..numeric.ward import EXACT_WARD_CELLS, ward, ward_from_gram
from ..runtime.memory import require_memory
from .ensemble import co_association, feature_partitions

# Algorithm 2's alpha_1, which the paper leaves open.
SPECTRAL_DAMPING = 0.05
# K-means restarts run on this many components per cluster, and the best is finished on the genes.
COMPONENTS_PER_CLUSTER = 2


@dataclass(frozen=True)
class Starts:
    """Each named method returns one or more partitions of the sketch into `n_clusters`."""

    sketch: Sketch
    genes: np.ndarray
    rng: np.random.Generator
    #: Whether K-means is the papers' plain one.
    published: bool

    def _values(self) -> np.ndarray:
        values = self.sketch.centered(self.genes)
        values /= np.float32(np.sqrt(self.sketch.variance[self.genes].mean()))
        return center_batches(values, self.sketch.batches)

    def spectral(self, n_clusters: int) -> list[np.ndarray]:
        """Run steps 1 to 3 of Algorithm 2 on the centred values."""
        scores = principal_components(self._values(), n_clusters, self.rng)
        eigenvalues = (scores**2).sum(axis=0)
        return [
            kmeans(scores / np.sqrt(eigenvalues + SPECTRAL_DAMPING * eigenvalues[0]), n_clusters, self.rng)
        ]

    def kmeans(self, n_clusters: int) -> list[np.ndarray]:
        """Run K-means: once from random cells as R does, or the best of several on the leading components."""
        values = self._values()
        if self.published:
            distinct = np.unique(values @ self.rng.standard_normal(values.shape[1]), return_index=True)[1]
            seeds = self.rng.permutation(distinct)[:n_clusters]
            return [hartigan(values, nearest_center(values, values[seeds]))]
        scores = principal_components(values, COMPONENTS_PER_CLUSTER * n_clusters, self.rng)
        return [lloyd(values, kmeans(scores, n_clusters, self.rng))]

    def hierarchical(self, n_clusters: int) -> list[np.ndarray]:
        """Run Ward's method: exactly, or on micro-clusters in the leading components when cells are many."""
        values = self._values()
        if len(values) > EXACT_WARD_CELLS:
            values = principal_components(values, max(MAX_COMPONENTS, n_clusters), self.rng)
        return [ward(values, n_clusters)]

    def ensemble(self, n_clusters: int) -> list[np.ndarray]:
        """Run Ward's method on the one-hot table H of per-feature labels, whose HH' is the co-association."""
        labels = feature_partitions(self.sketch.columns(self.genes), n_clusters)
        if len(self.sketch) <= EXACT_WARD_CELLS:
            return [ward_from_gram(co_association(labels), n_clusters)]
        require_memory(5 * n_clusters * labels.size, "The ensemble", "Pass fewer genes with mask_var.")
        table = np.vstack([labels == component for component in range(n_clusters)])
        table = table[table.any(axis=1)].astype(np.float32)
        table -= table.mean(axis=1, keepdims=True)
        return [
            ward(principal_components(table.T, COMPONENTS_PER_CLUSTER * n_clusters, self.rng), n_clusters)
        ]

    def random(self, n_clusters: int) -> list[np.ndarray]:
        """Deal the cells out evenly, in a random order."""
        return [compact(self.rng.permutation(len(self.sketch)) % n_clusters)]

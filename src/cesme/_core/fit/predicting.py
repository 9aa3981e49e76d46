"""Labelling a query. A sample shows its shift, neighbourhoods and novel groups; one pass does the rest."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ..data.blocks import Block
from ..data.columns import gather
from ..data.refusals import ConstantError
from ..data.rows import MAX_BLOCK_ROWS, Rows
from ..data.sketch import Sampler, Sketch
from ..models.cesme.conditional import without_lost_genes
from ..models.classifier import Classifier
from ..models.model import Model
from ..models.shifts import is_shifted, with_new_batches
from ..numeric.communities import communities
from ..numeric.kmeans import nearest_center
from ..numeric.neighbors import neighbor_graph, shared_neighbors
from ..runtime.parallel import side_by_side, spans
from ..tree.drafts import SEED
from ..tree.embedding import embed
from ..tree.genes import Genes
from ..tree.projection import Projection
from .hierarchy import Assignment, Hierarchy
from .novelty import Comparison
from .profile import Profile

# Cells in the sample: this many, or so many for each batch, up to the last.
SAMPLE_CELLS = 4000
CELLS_PER_BATCH = 200
MAX_SAMPLE_CELLS = 20_000
# A small query gets the square root of its size as the number of neighbours.
NEIGHBORS = 10
# Groups finer than a type, so that a new one has some to itself.
RESOLUTION = 3
# The weight of its neighbours' probabilities beside a cell's own: enough to settle a doubt, not to overrule.
NEIGHBORS_SAY = 0.7
# An average is flatter than its parts, though more often right. This power makes up for that.
SHARPENING = 1.2
# With more novel cells than this, which pass their own difference off as the shift, it is estimated again.
NOVEL_SHARE = 0.05


@dataclass(frozen=True)
class Reference:
    """What a query is held against."""

    hierarchy: Hierarchy
    #: Of the types, in the first genes; and the mean of all genes, for the rest.
    profile: Profile
    means: np.ndarray
    #: The genes that tell the types apart.
    genes: np.ndarray
    #: For labels that were given, classes weigh alike and neighbours have a say. A fit's rule defines its
    #: clusters, and is left alone.
    is_trained: bool


class Prediction(NamedTuple):
    """Each cell's label and flag, and whether an undeclared shift was found."""

    assignment: Assignment
    novel: np.ndarray
    shifted: bool


@dataclass(frozen=True)
class _Sample:
    """Some of the query's cells, and their neighbours in its own embedding."""

    sketch: Sketch

    @cached_property
    def genes(self) -> Genes:
        return Genes.of(self.sketch)

    @cached_property
    def _embedded(self) -> tuple[np.ndarray, Projection]:
        embedding = embed(self.genes, self.sketch.batches, np.random.default_rng(SEED))
        return embedding.points, Projection.of(self.sketch, self.genes, embedding)

    @cached_property
    def graph(self) -> sparse.csr_array:
        return neighbor_graph(self._embedded[0], min(NEIGHBORS, int(np.sqrt(len(self.sketch)))))

    @cached_property
    def groups(self) -> np.ndarray:
        return communities(shared_neighbors(self.graph), RESOLUTION, np.random.default_rng(SEED))

    def nearest(self, rows: Rows, batches: np.ndarray) -> np.ndarray:
        """Return the place of the sampled cell that is nearest to each of all."""
        if len(self.sketch) == rows.shape[0]:
            return np.argsort(self.sketch.cells)
        return rows.stack(partial(_nearest, *self._embedded), batches)


def _nearest(points: np.ndarray, projection: Projection, block: Block, batches: np.ndarray) -> np.ndarray:
    return nearest_center(projection(block, batches)[:, : points.shape[1]], points)


@dataclass(frozen=True)
class _Labeller:
    """The reference's rules in the `shared` genes, with the `block` of some `cells` to align them on."""

    reference: Reference
    shared: np.ndarray
    rows: Rows
    batches: np.ndarray
    block: Block
    cells: np.ndarray
    declared: bool

    @cached_property
    def _classifier(self) -> Classifier:
        def of_shared(model: Model) -> Model:
            kept = self.shared[model.genes]
            return without_lost_genes(model, kept) if self.reference.is_trained else model.with_genes(kept)

        return self.reference.hierarchy.classifier.changed(of_shared)

    @cached_property
    def _latent(self) -> Block:
        return self._classifier.stages[0].model.latent(self.block)

    @cached_property
    def shifted(self) -> bool:
        """Whether the query is a new batch, though it was not said to be."""
        return not (self.declared or self.batches.any()) and is_shifted(
            self._classifier.stages[0].model, self._latent
        )

    def assign(self, weights: np.ndarray) -> Assignment:
        """Align the new batches on the weighted cells, and label all."""
        batches = self.batches + self.shifted
        classifier = with_new_batches(
            self._classifier, self.block, self._latent, batches[self.cells], weights, batches.max() + 1,
            balanced=self.reference.is_trained,
        )  # fmt: skip
        return replace(self.reference.hierarchy, classifier=classifier).assign(self.rows, batches)[0]


def _with_neighbors(table: sparse.csr_array, sample: _Sample, nearest: np.ndarray) -> Assignment:
    around = sample.graph @ table[sample.sketch.cells] / (sample.graph.nnz / len(sample.sketch))
    table = normalize((table + NEIGHBORS_SAY * around[nearest]).power(SHARPENING), "l1")
    parts = spans(len(nearest), len(nearest) / MAX_BLOCK_ROWS)
    return Assignment(np.concatenate([table[part].toarray().argmax(axis=1) for part in parts]), table)


def _comparison(
    reference: Reference, sample: _Sample, leaves: np.ndarray, confidence: np.ndarray, shared: np.ndarray
) -> Comparison:
    """Set the sample's groups beside the types that their cells were given."""
    groups, types = sample.groups, reference.profile
    profile = Profile.read(sample.sketch.rows, groups, groups.max() + 1)
    table = np.zeros((len(profile.sizes), len(types.sizes)))
    np.add.at(table, (groups, reference.hierarchy.types[leaves]), 1)
    shares, genes = table / profile.sizes[:, None], reference.genes[shared[reference.genes]]
    others = np.setdiff1d(sample.sketch.variable_genes, genes)
    described = others < types.means.shape[1]
    expected = np.tile(reference.means[others], (len(shares), 1))
    expected[:, described] = shares @ types.means[:, others[described]]
    sureness = np.bincount(groups, confidence) / profile.sizes
    return Comparison(
        types.of_genes(genes), profile.of_genes(genes), shares, sureness, profile.of_genes(others), expected
    )


def predict_rows(
    reference: Reference, rows: Rows, batches: np.ndarray, shared: np.ndarray, *, declared: bool
) -> Prediction:
    """Label rows that have the reference's genes, of which the query has those in the mask `shared`.

    `batches` numbers the reference's batches and then the new ones. If they were not `declared`, the query
    is one more batch if it shows a shift.
    """
    rows, own = rows.held(), np.unique(batches, return_inverse=True)[1]
    size = int(np.clip(CELLS_PER_BATCH * (own.max() + 1), SAMPLE_CELLS, MAX_SAMPLE_CELLS))
    try:
        sample = _Sample(Sampler(rows, shared, own, SEED).draw(size, own if own.any() else None))
    except ConstantError:
        first = np.zeros(1, dtype=int)
        labeller = _Labeller(reference, shared, rows, batches, gather(rows, first), first, declared)
        return Prediction(labeller.assign(np.ones(1)), np.zeros(len(batches), dtype=bool), shifted=False)
    sketch = sample.sketch
    labeller = _Labeller(reference, shared, rows, batches, sketch.by_cell, sketch.cells, declared)
    groups, assignment = side_by_side(lambda: sample.groups, lambda: labeller.assign(sketch.weights))

    def judge() -> np.ndarray:
        leaves, confidence = assignment.leaves, assignment.confidence(reference.hierarchy.types)
        found = _comparison(reference, sample, leaves[sketch.cells], confidence[sketch.cells], shared)
        return found.are_novel(have_dropouts=sample.genes.have_dropouts)[groups]

    nearest, novel = side_by_side(partial(sample.nearest, rows, own), judge)
    if NOVEL_SHARE < np.average(novel, weights=sketch.weights) < 1:
        assignment = labeller.assign(sketch.weights * ~novel)
    if reference.is_trained:
        assignment = _with_neighbors(assignment.probabilities, sample, nearest)
    return Prediction(assignment, novel[nearest], labeller.shifted)

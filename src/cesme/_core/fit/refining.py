"""From a fit's clusters to a hierarchy: how they relate, how far they reach, and their subtypes."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..data.batches import members_of
from ..data.rows import Rows
from ..data.sketch import Labelled
from ..models.classifier import Classifier
from ..models.reach import Reach
from ..numeric.ward import ward_merges
from ..runtime.parallel import side_by_side
from ..tree.drafts import SEED
from ..tree.embedding import TISSUE_HALF, embed_halves
from ..tree.genes import Genes
from ..tree.nodes import Nodes
from ..tree.relations import relate
from ..tree.subtypes import MIN_SUBTYPE_CELLS, divide
from ..tree.support import Witness
from .fitting import Fit
from .hierarchy import Hierarchy
from .sizes import large_clusters


def _with_every_cluster(labels: np.ndarray, count: int) -> np.ndarray:
    """Lend a cell of the largest cluster to each that a sample has missed."""
    sizes, labels = np.bincount(labels, minlength=count), labels.copy()
    missed = np.flatnonzero(sizes == 0)
    labels[np.flatnonzero(labels == sizes.argmax())[: len(missed)]] = missed
    return labels


def _types(fit: Fit, cells: Labelled, *, given: bool) -> Hierarchy:
    """Return the hierarchy whose leaves are the fit's own clusters."""
    count, (sketch, rows) = len(fit.model.means), cells.thinned(fit.plan.sketch_size)
    genes, rng, labels = Genes.of(sketch), np.random.default_rng(SEED), cells.labels[rows]
    halves, axes = [], np.eye(len(genes.mean))
    if not genes.are_few:
        halves = embed_halves(genes, sketch.batches, TISSUE_HALF, rng)
        axes = np.hstack([half.loadings for half in halves]) * genes.deviation[:, None]
    reach = Reach.of(Labelled(sketch, labels), fit.model.transform, sketch.variable_genes, axes)
    judge = fit.blind_choice
    points, votes = judge.tree.points, judge.tree.votes_between(cells.labels)
    witness = Witness(points[rows], [half.points for half in halves] if genes.have_dropouts else None)
    chosen = given or count <= judge.best(None)
    # Ward's method, so that a coarse cut holds the main groups.
    lineage = relate(Nodes(ward_merges(points, cells.labels)), witness, labels, votes, chosen=chosen)
    return Hierarchy(Classifier.of(fit.model, reach), np.arange(count), lineage)


def _subtypes(
    fit: Fit, rows: Rows, batches: np.ndarray, cells: Labelled, places: np.ndarray
) -> Hierarchy | None:
    """Return the hierarchy inside the type whose cells stand at `places` among the fit's, if it has one."""
    sketch, plan = cells.cluster(places), fit.plan
    if sketch is None or (division := divide(sketch)) is None:
        return None
    assert plan.nested is not None
    population = Labelled(sketch, division.labels)
    model = plan.nested(population, sketch.variable_genes, fit.model.transform, plan.sketch_size)
    if plan.min_cluster_size > 1 and sketch.weights.sum() > len(sketch):
        inside = fit.labels == fit.labels[sketch.cells[0]]
        rows, batches = rows.of_cells(inside), batches[inside]
    else:
        rows, batches = sketch.rows, sketch.batches
    kept, _ = large_clusters(model, rows, batches, max(plan.min_cluster_size, MIN_SUBTYPE_CELLS))
    if len(kept) < 2:
        return None
    lineage, sizes = division.lineage.of_leaves(kept), np.bincount(division.labels)[kept]
    votes = fit.blind_choice.tree.votes_between(division.labels, places)[np.ix_(kept, kept)]
    left, right = lineage.nodes.members[lineage.nodes.children.T] * sizes
    vote = ((left @ votes) * right).sum(axis=1) / left.sum(axis=1) / right.sum(axis=1)
    lineage = replace(lineage, splits=replace(lineage.splits, vote=vote))
    return Hierarchy(Classifier.of(model.with_clusters(kept)), np.zeros(len(kept), dtype=int), lineage)


def refine(fit: Fit, rows: Rows, batches: np.ndarray, *, given: bool = False) -> Hierarchy:
    """Describe a fit of these rows and, if its plan has a way to, divide each of its clusters.

    Clusters that were `given`, and not found in these cells, are taken to be real.
    """
    count = len(fit.model.means)
    cells = Labelled(fit.cells, _with_every_cluster(fit.labels[fit.cells.cells], count))
    if fit.plan.nested is None:
        return _types(fit, cells, given=given)
    jobs = (partial(_subtypes, fit, rows, batches, cells, places) for places in members_of(cells.labels))
    types, *found = side_by_side(partial(_types, fit, cells, given=given), *jobs)
    branches = {cluster: branch for cluster, branch in enumerate(found) if branch is not None}
    sizes = [len(branches[cluster].types) if cluster in branches else 1 for cluster in range(count)]
    return types.with_branches(branches, np.repeat(np.arange(count), sizes))

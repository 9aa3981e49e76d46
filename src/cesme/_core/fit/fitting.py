"""A whole fit: sketch, number of clusters, start, EM and labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.rows import Rows
from ..data.sketch import Labelled, Sampler, Sketch
from ..models.engine import Convergence, Engine, Run
from ..models.model import Model
from ..models.transform import Scaling, Transform
from ..numeric.partitions import compact
from ..runtime.progress import progress
from ..starts.named import Starts
from ..tree.choice import Choice, choose
from ..tree.sampling import tree_sketch
from .sizes import large_clusters
from .starting import TreeStarts, start_labels

# Scores are kept up to twice the sum of this and the tree's number of clusters.
RUNNERS_UP = 3


@dataclass(frozen=True)
class Plan:
    """What a fit is asked to do."""

    engine: Callable[[Sketch, np.ndarray], Engine]
    #: The allowed numbers of clusters, ascending; None for any.
    candidates: np.ndarray | None
    #: A start's name, or each cell's starting cluster.
    init: str | np.ndarray
    #: "tree", or "criterion" to fit every candidate and compare the engine's scores.
    selection: str
    #: Whether all genes are fitted and the starts are the papers' own.
    published: bool
    sketch_size: int
    seed: int
    min_cluster_size: int
    #: Makes the model of one type's subtypes; None for a flat fit.
    nested: Callable[[Labelled, np.ndarray, Transform | Scaling, int], Model] | None = None

    def starts_from(self, name: str) -> bool:
        """Tell whether the start is the one of this name."""
        return isinstance(self.init, str) and self.init == name

    @property
    def needs_tree(self) -> bool:
        """Whether the tree chooses the number of clusters or, for a given number, offers a start."""
        if self.selection != "tree":
            return False
        given = self.candidates is not None and len(self.candidates) == 1
        return not given or self.starts_from("tree") or (self.starts_from("ensemble") and not self.published)


@dataclass(frozen=True)
class Selection:
    """The score of each candidate number of clusters."""

    criterion: str
    n_clusters: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class _Outcome:
    """A model that has not yet labelled the cells."""

    model: Model
    convergence: Convergence
    #: The cells that the model was fitted on, and those that the tree saw, if one was grown.
    sketch: Sketch
    cells: Sketch
    choice: Choice | None
    selection: Selection


@dataclass(frozen=True)
class Fit(_Outcome):
    """A model, with how it was reached."""

    plan: Plan
    labels: np.ndarray

    @cached_property
    def blind_choice(self) -> Choice:
        """A tree of the cells that did not know how many clusters were wanted."""
        if self.choice is None or (self.choice.is_rough and self.plan.candidates is not None):
            return choose(self.cells, None)
        return self.choice

    @property
    def selected(self) -> np.ndarray:
        """The mask of the genes that the rule uses."""
        return np.isin(np.arange(len(self.sketch.mean)), self.model.genes) & (len(self.model.means) > 1)


def _best_run(engine: Engine, starts: Starts, init: str | np.ndarray, n_clusters: int) -> Run | None:
    """Fit from each partition that the start offers, and keep the best."""
    if n_clusters == 1:
        return None
    if isinstance(init, str):
        partitions = getattr(starts, init)(n_clusters)
    else:
        partitions = [compact(init[starts.sketch.cells])]
    runs = [engine.run(labels) for labels in partitions if len(np.unique(labels)) == n_clusters]
    if not runs:
        raise ValueError(
            f"The start holds fewer than {n_clusters} distinct groups of cells. Lower n_clusters."
        )
    return max(runs, key=lambda run: (run.step.fills_clusters, run.step.criterion))


def _finish(engine: Engine, run: Run | None, sampler: Sampler) -> tuple[Model, Convergence]:
    """Return a run's model; no run stands for one cluster."""
    if run is None:
        return engine.single(), Convergence()
    return engine.model(run, sampler.rows, sampler.batches)


def _by_criterion(sampler: Sampler, plan: Plan) -> _Outcome:
    """Fit every candidate number of clusters, and compare the engine's scores."""
    assert plan.candidates is not None
    sketch = sampler.draw(plan.sketch_size)
    genes, rng = sketch.genes if plan.published else sketch.variable_genes, np.random.default_rng(plan.seed)
    engine, starts = plan.engine(sketch, genes), Starts(sketch, genes, rng, plan.published)
    if plan.starts_from("tree"):
        starts = TreeStarts(sketch, genes, rng, plan.published, choose(sketch, plan.candidates).labels)
    best, scores = None, {}
    for n_clusters in progress(plan.candidates.tolist()):
        run = _best_run(engine, starts, plan.init, n_clusters)
        if run is not None and not run.step.fills_clusters and len(plan.candidates) > 1:
            continue
        scores[n_clusters] = 0.0 if run is None else run.step.criterion
        if scores[n_clusters] >= max(scores.values()):
            best = run
    if not scores:
        raise ValueError(
            "A cluster emptied under every candidate number of clusters. Try the default preset."
        )
    criterion = "Criterion Cr" if plan.selection == "criterion" else "Fit's score"
    numbers, values = np.array(list(scores)), np.array(list(scores.values()))
    return _Outcome(
        *_finish(engine, best, sampler), sketch, sketch, None, Selection(criterion, numbers, values)
    )


def _by_tree(sampler: Sampler, plan: Plan) -> _Outcome:
    """Let the tree choose the number of clusters, and fit a sketch that holds each of them."""
    cells, candidates = tree_sketch(sampler, plan.sketch_size), plan.candidates
    choice = choose(cells, candidates)
    best, numbers = choice.best(candidates), np.arange(1, len(choice.scores) + 1)
    if candidates is not None and len(candidates) > 1:
        numbers = numbers[np.isin(numbers, candidates)]
    else:  # the scores of hundreds of leaves would hide the decision
        numbers = numbers[: 2 * (max(best, choice.best(None)) + RUNNERS_UP)]
    selection = Selection(choice.criterion, numbers, choice.scores[numbers - 1])

    population = Labelled(
        cells, start_labels(cells, choice, best, plan.min_cluster_size if candidates is not None else 1)
    )
    sketch, places = population.thinned(plan.sketch_size)
    genes = sketch.genes[plan.published | np.isin(sketch.genes, choice.genes)]
    engine, init = plan.engine(sketch, genes), plan.init
    if plan.starts_from("ensemble") and not plan.published:
        # Another partition into the tree's number of clusters would not hold the types that it counted.
        init = "tree" if candidates is None else "votes_and_tree"
    from_types = isinstance(init, str) and init == "tree" and not (choice.is_rough or plan.published)
    if from_types and population.labels.max() + 1 == best > 1:
        # Types are not Gaussian, so EM would spend a small type's component on a large type's tail.
        model = engine.trained(population.labels[places], population)
        return _Outcome(model, Convergence(), sketch, cells, choice, selection)
    starts = TreeStarts(
        sketch, genes, np.random.default_rng(plan.seed), plan.published, lambda _: population.labels[places]
    )
    run = _best_run(engine, starts, init, best)
    return _Outcome(*_finish(engine, run, sampler), sketch, cells, choice, selection)


def _by_size(model: Model, rows: Rows, batches: np.ndarray, plan: Plan) -> tuple[Model, np.ndarray]:
    """Order a model's clusters by falling size, dropping small ones if the number that is left is allowed."""
    kept, labels = large_clusters(model, rows, batches, plan.min_cluster_size)
    if plan.candidates is not None and len(kept) not in plan.candidates:
        least = (
            "any cell" if plan.min_cluster_size == 1 else f"min_cluster_size={plan.min_cluster_size} cells"
        )
        raise ValueError(
            f"Only {len(kept)} of {len(model.means)} clusters kept {least}. "
            "Lower n_clusters, or try another init."
        )
    return model.with_clusters(kept), labels


def require_few_batches(batches: np.ndarray, sketch_size: int) -> None:
    """Refuse more batches than a sketch can hold two cells of."""
    if batches.any() and 2 * (batches.max() + 1) > min(len(batches), sketch_size):
        raise ValueError(
            f"{batches.max() + 1:,} batches are too many: a fit needs two cells a batch, and sees "
            f"{min(len(batches), sketch_size):,}. batch_key must name groups, not a measurement."
        )


def fit(rows: Rows, plan: Plan, mask: np.ndarray, batches: np.ndarray) -> Fit:
    """Fit a model to the genes in `mask`; `batches` numbers each cell's batch from 0."""
    require_few_batches(batches, plan.sketch_size)
    outcome = (_by_tree if plan.needs_tree else _by_criterion)(Sampler(rows, mask, batches, plan.seed), plan)
    model, labels = outcome.model, np.zeros(rows.shape[0], int)
    if len(model.means) > 1:
        model, labels = _by_size(model, rows, batches, plan)
    return Fit(**{**vars(outcome), "model": model}, plan=plan, labels=labels)


def train(rows: Rows, plan: Plan, mask: np.ndarray, batches: np.ndarray, labels: np.ndarray) -> Fit:
    """Return the flat model of given labels, which stay as they are."""
    require_few_batches(batches, plan.sketch_size)
    sketch = Sampler(rows, mask, batches, plan.seed).draw(plan.sketch_size, labels)
    engine, own = plan.engine(sketch, sketch.variable_genes), labels[sketch.cells]
    model = engine.trained(own, Labelled(sketch, own)) if labels.any() else engine.single()
    selection = Selection("", np.array([len(model.means)]), np.zeros(1))
    return Fit(model, Convergence(), sketch, sketch, None, selection, replace(plan, nested=None), labels)

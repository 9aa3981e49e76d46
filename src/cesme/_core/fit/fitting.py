"""A whole fit: sketch, number of clusters, start, EM and labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data.rows import Rows
from ..data.sketch import Labelled, Sampler, Sketch
from ..models.engine import Convergence, Engine, Run
from ..models.model import Model
from ..numeric.partitions import compact
from ..runtime.parallel import serial_blas
from ..runtime.progress import progress
from ..starts.named import Starts
from ..tree.choice import choose
from ..tree.sampling import tree_sketch
from .starting import TreeStarts

# Partitions kept on each side of the chosen one.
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
    """The score of each candidate number of clusters, and the partitions near the chosen one."""

    criterion: str
    n_clusters: np.ndarray
    scores: np.ndarray
    #: The positions of some cells, and their labels by number of clusters.
    cells: np.ndarray
    partitions: dict[int, np.ndarray]


@dataclass(frozen=True)
class Fit:
    """A model, with how it was reached."""

    model: Model
    labels: np.ndarray
    sketch: Sketch
    selection: Selection
    convergence: Convergence

    @property
    def selected(self) -> np.ndarray:
        """The mask of the genes that the rule uses."""
        return np.isin(np.arange(len(self.sketch.mean)), self.model.genes) & (len(self.model.means) > 1)


@dataclass(frozen=True)
class _Outcome:
    """A model that has not yet labelled the cells."""

    model: Model
    convergence: Convergence
    sketch: Sketch
    selection: Selection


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
    engine, starts = plan.engine(sketch, genes), Starts(sketch, genes, rng)
    if plan.starts_from("tree"):
        starts = TreeStarts(sketch, genes, rng, choose(sketch, plan.candidates), np.arange(len(sketch)))
    best, scores, partitions = None, {}, {}
    for n_clusters in progress(plan.candidates.tolist(), "Comparing numbers of clusters"):
        run = _best_run(engine, starts, plan.init, n_clusters)
        if run is not None and not run.step.fills_clusters and len(plan.candidates) > 1:
            continue
        scores[n_clusters] = 0.0 if run is None else run.step.criterion
        if run is not None and plan.selection == "criterion":
            partitions[n_clusters] = run.step.labels
        if scores[n_clusters] >= max(scores.values()):
            best = run
    if not scores:
        raise ValueError(
            "A cluster emptied under every candidate number of clusters. Try the default preset."
        )
    criterion = "Criterion Cr" if plan.selection == "criterion" else "Fit's score"
    numbers, values = np.array(list(scores)), np.array(list(scores.values()))
    selection = Selection(criterion, numbers, values, sketch.cells, partitions)
    return _Outcome(*_finish(engine, best, sampler), sketch, selection)


def _by_tree(sampler: Sampler, plan: Plan) -> _Outcome:
    """Let the tree choose the number of clusters, and fit a sketch that holds each of them."""
    cells, candidates = tree_sketch(sampler, plan.sketch_size), plan.candidates
    choice = choose(cells, candidates)
    best, numbers = choice.best(candidates), np.arange(1, len(choice.scores) + 1)
    near = numbers[(abs(numbers - best) <= RUNNERS_UP) & (numbers > 1)].tolist()
    if candidates is not None and len(candidates) > 1:
        numbers = numbers[np.isin(numbers, candidates)]
    else:  # the scores of hundreds of leaves would hide the decision
        numbers = numbers[: 2 * (max(best, choice.best(None)) + RUNNERS_UP)]
    partitions = {number: choice.labels(number) for number in near}
    selection = Selection(choice.criterion, numbers, choice.scores[numbers - 1], cells.cells, partitions)

    whole = Labelled(cells, choice.labels(best))
    sketch, places = whole.thinned(plan.sketch_size)
    genes = sketch.genes[plan.published | np.isin(sketch.genes, choice.genes)]
    engine, init = plan.engine(sketch, genes), plan.init
    if plan.starts_from("ensemble") and not plan.published:
        # Another partition into the tree's number of clusters would not hold the types that it counted.
        init = "tree" if candidates is None else "votes_and_tree"
    from_types = isinstance(init, str) and init == "tree" and not (choice.is_rough or plan.published)
    if from_types and whole.labels.max() + 1 == best > 1:
        # Types are not Gaussian, so EM would spend a small type's component on a large type's tail.
        return _Outcome(engine.trained(whole.labels[places], whole), Convergence(), sketch, selection)
    starts = TreeStarts(sketch, genes, np.random.default_rng(plan.seed), choice, places)
    return _Outcome(*_finish(engine, _best_run(engine, starts, init, best), sampler), sketch, selection)


def _by_size(model: Model, labels: np.ndarray, candidates: np.ndarray | None) -> tuple[Model, np.ndarray]:
    """Order a model's clusters by falling size, dropping empty ones if that number is allowed."""
    sizes = np.bincount(labels, minlength=len(model.means))
    n_kept = np.count_nonzero(sizes)
    if candidates is not None and n_kept not in candidates:
        raise ValueError(
            f"Only {n_kept} of {len(sizes)} clusters kept any cell. Lower n_clusters, or try another init."
        )
    order = np.argsort(-sizes, kind="stable")
    return model.with_clusters(order[:n_kept]), np.argsort(order)[labels]


def fit(rows: Rows, plan: Plan, mask: np.ndarray, batches: np.ndarray) -> Fit:
    """Fit a model to the genes in `mask`; `batches` numbers each cell's batch from 0."""
    if batches.any() and 2 * (batches.max() + 1) > min(len(batches), plan.sketch_size):
        raise ValueError(
            f"{batches.max() + 1:,} batches are too many: a fit needs two cells a batch, and sees "
            f"{min(len(batches), plan.sketch_size):,}. batch_key must name groups, not a measurement."
        )
    with serial_blas():
        outcome = (_by_tree if plan.needs_tree else _by_criterion)(
            Sampler(rows, mask, batches, plan.seed), plan
        )
        model, labels = outcome.model, np.zeros(rows.shape[0], int)
        if len(model.means) > 1:
            model, labels = _by_size(model, rows.stack(model.labels, batches), plan.candidates)
    return Fit(model, labels, outcome.sketch, outcome.selection, outcome.convergence)

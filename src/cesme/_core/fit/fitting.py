"""A whole fit: sketch, number of clusters, start, EM and labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data.rows import Rows
from ..data.sketch import Sketch, draw_sketch
from ..models.engine import Convergence, Engine, Run
from ..models.model import Model
from ..numeric.partitions import compact
from ..runtime.parallel import serial_blas
from ..runtime.progress import progress
from ..tree.choice import Chooser
from .starting import AllStarts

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


@dataclass(frozen=True)
class Selection:
    """The score of each candidate number of clusters, and the partitions near the chosen one."""

    criterion: str
    n_clusters: np.ndarray
    scores: np.ndarray
    #: Labels of the sketch's cells, by number of clusters.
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


def _best_run(engine: Engine, starts: AllStarts, init: str | np.ndarray, n_clusters: int) -> Run | None:
    """Fit from each partition that the start offers, and keep the best. One cluster needs no run."""
    if n_clusters == 1:
        return None
    if isinstance(init, str):
        partitions = getattr(starts, init)(n_clusters)
    else:
        partitions = [compact(init[starts.sketch.cells])]
    runs = [engine.run(labels) for labels in partitions if labels.max() + 1 == n_clusters]
    if not runs:
        raise ValueError(
            f"The start holds fewer than {n_clusters} distinct groups of cells. Lower n_clusters."
        )
    return max(runs, key=lambda run: (run.step.fills_clusters, run.step.criterion))


def _by_criterion(engine: Engine, starts: AllStarts, plan: Plan) -> tuple[Run | None, Selection]:
    assert plan.candidates is not None
    best, scores, partitions = None, {}, {}
    for n_clusters in progress(plan.candidates.tolist(), "Comparing numbers of clusters"):
        run = _best_run(engine, starts, plan.init, n_clusters)
        if run is not None and not run.step.fills_clusters and len(plan.candidates) > 1:
            continue
        scores[n_clusters] = 0.0 if run is None else run.step.criterion
        if run is not None:
            partitions[n_clusters] = run.step.labels
        if scores[n_clusters] >= max(scores.values()):
            best = run
    if not scores:
        raise ValueError(
            "A cluster emptied under every candidate number of clusters. Try the default preset."
        )
    return best, Selection(
        "Criterion Cr", np.array(list(scores)), np.array(list(scores.values())), partitions
    )


def _by_tree(engine: Engine, starts: AllStarts, plan: Plan) -> tuple[Run | None, Selection]:
    candidates, starts_from_tree = plan.candidates, isinstance(plan.init, str) and plan.init == "tree"
    if candidates is not None and len(candidates) == 1 and not starts_from_tree:
        run = _best_run(engine, starts, plan.init, int(candidates[0]))
        return run, Selection("Fit's score", candidates, np.array([run.step.criterion if run else 0.0]), {})
    choice = starts.chooser.choice
    best = choice.best(candidates)
    numbers = np.arange(1, len(choice.scores) + 1)
    near = numbers[(abs(numbers - best) <= RUNNERS_UP) & (numbers > 1)]
    if candidates is not None and len(candidates) > 1:
        numbers = numbers[np.isin(numbers, candidates)]
    partitions = {int(number): choice.labels(int(number)) for number in near}
    criterion = "Summed margin of the splits" if choice.evidence is None else "Evidence"
    selection = Selection(criterion, numbers, choice.scores[numbers - 1], partitions)
    return _best_run(engine, starts, plan.init, best), selection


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
        sketch = draw_sketch(rows, mask, batches, plan.sketch_size, plan.seed)
        genes = sketch.genes if plan.published else sketch.variable_genes
        rng = np.random.default_rng(plan.seed)
        engine = plan.engine(sketch, genes)
        starts = AllStarts(sketch, genes, rng, Chooser(sketch, plan.candidates, rng), plan.published)
        run, selection = (_by_tree if plan.selection == "tree" else _by_criterion)(engine, starts, plan)
        if run is None:
            return Fit(engine.single(), np.zeros(rows.shape[0], dtype=int), sketch, selection, Convergence())
        model, convergence = engine.model(run, rows, batches)
        model, labels = _by_size(model, rows.stack(model.labels, batches), plan.candidates)
    return Fit(model, labels, sketch, selection, convergence)

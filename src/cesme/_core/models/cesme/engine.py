"""From a starting partition to a CESME model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...data.columns import centered_columns, within_deviations
from ...data.rows import Rows
from ...data.sketch import Labelled, Sketch
from ...numeric.components import principal_axes
from ...numeric.partitions import fills_every_cluster, one_hot
from ...numeric.softmax import softmax
from ...runtime.parallel import side_by_side
from ..calibration import fit_temperature
from ..engine import Convergence, Run
from ..projection import Projected
from ..transform import Scaling, Transform
from .alternation import Alternation, Settings
from .discriminant import CenteredLatent
from .marginals import Latent, Learned, RankedGenes
from .model import CesmeModel, LinearRule
from .step import Learner, Step

# EM steps in the discriminant space, over all cells, after a fit on a sketch.
REFINING_STEPS = 3
# Added to a latent variance within one type, where the transform can be flat.
LEAST_VARIANCE = 1e-6
# The genes that differ most between subtypes, which their rule chooses among. More label no better.
SUBTYPE_GENES = 500


@dataclass(frozen=True)
class CesmeEngine:
    """CESME on some genes of a sketch."""

    sketch: Sketch
    genes: np.ndarray
    settings: Settings

    @cached_property
    def _alternation(self) -> Alternation:
        sketch = self.sketch
        return Alternation(
            sketch.columns(self.genes), sketch.variance[self.genes], sketch.batches, self.settings
        )

    def run(self, labels: np.ndarray) -> Run[Step]:
        """Run Algorithm 1."""
        return self._alternation.run(labels)

    def _transform(self, learn: Learner, deviations: np.ndarray) -> Transform:
        """Learn the final transform for every gene, given the `deviations` of the fitted ones."""
        own = np.ones(len(self.sketch.mean))
        own[self.genes] = deviations
        return learn(RankedGenes(self.sketch.columns()), own).transform

    def single(self) -> CesmeModel:
        """Return the model of one cluster."""
        labels, ranked = np.zeros(len(self.sketch), dtype=int), RankedGenes(self.sketch.columns())
        latent = self._alternation.learner(one_hot(labels))(ranked, np.ones(ranked.n_genes))
        genes = self.sketch.variable_genes
        own = Latent(latent.values[:, genes], latent.mean[genes], latent.variance[genes])
        data = CenteredLatent(own, self.sketch.batches, labels)
        axes = principal_axes(centered_columns(latent.values, genes, latent.mean))
        rule = LinearRule(np.zeros((len(genes), 1)), np.zeros(1))
        return CesmeModel(
            latent.transform,
            genes,
            data.all_centers(self.sketch.n_batches),
            np.zeros((1, len(genes))),
            axes,
            rule,
        )

    def _model(self, step: Step, transform: Transform | Scaling) -> CesmeModel:
        rule = step.rule
        used = np.flatnonzero(rule.discriminants.any(axis=1))
        used = used[np.argsort(self.genes[used])]
        discriminants, points = rule.discriminants[used], step.data.project(rule.discriminants)
        return CesmeModel(
            transform=transform,
            genes=self.genes[used],
            centers=step.data.all_centers(self.sketch.n_batches, used),
            means=step.mixture.means[:, used],
            axes=discriminants @ Projected.fit(points, step.memberships).rotation,
            rule=LinearRule(discriminants @ rule.slopes, rule.intercepts),
            temperature=fit_temperature(rule.logits(points), step.fold_logits),
        )

    def trained(self, labels: np.ndarray, population: Labelled) -> CesmeModel:
        """Learn the discriminants on the sketch, and the clusters' places along them from `population`."""
        alternation = self._alternation

        def rule() -> CesmeModel:
            # The rule does not read the transform of the other genes, so it need not wait for it.
            return self._model(alternation.first_step(labels), Scaling(np.ones(len(self.sketch.mean))))

        learn, deviations = alternation.learner(one_hot(labels)), alternation.first_deviations(labels)
        model, transform = side_by_side(rule, partial(self._transform, learn, deviations))
        return _placed(replace(model, transform=transform), population, len(labels))

    def nested(self, labels: np.ndarray, population: Labelled, transform: Transform | Scaling) -> CesmeModel:
        """Do as `trained` does, under the transform of a model of more cells."""
        latent = Latent.under(transform.subset(self.genes), self._alternation.matrix)
        scales = np.ones(len(self.sketch.mean))
        scales[self.genes] = (latent.variance + LEAST_VARIANCE) ** -0.5
        step = self._alternation.step_under(
            latent.scaled(scales[self.genes]), one_hot(labels), scales[self.genes], None
        )
        model = self._model(step, transform)
        own = scales[model.genes]
        rule = replace(model.rule, coefficients=model.rule.coefficients * own[:, None])
        model = replace(
            model,
            centers=model.centers / own,
            means=model.means / own,
            axes=model.axes * own[:, None],
            rule=rule,
        )
        return _placed(model, population, len(labels))

    def model(self, run: Run[Step], rows: Rows, batches: np.ndarray) -> tuple[CesmeModel, Convergence]:
        """Calibrate a run and, if the sketch is a sample, refit its mixture to all cells."""
        transformed = run.step.transformed
        if len(self.genes) == len(self.sketch.mean) and isinstance(
            latent := transformed.data.latent, Learned
        ):
            transform = latent.transform.subset(np.argsort(self.genes))
        else:
            transform = self._transform(transformed.learn, transformed.deviations)
        model = self._model(run.step, transform)
        if rows.shape[0] > len(self.sketch):
            model = _refitted(model, rows.stack(model.coordinates, batches))
        return model, run.convergence


def _placed(model: CesmeModel, population: Labelled, n_seen: int) -> CesmeModel:
    """Refit the mixture to the labels of `population`, if the model saw only a sample of the cells."""
    cells = population.sketch
    if cells.weights.sum() == n_seen:
        return model
    points = cells.rows.stack(model.coordinates, cells.batches)
    return _with_mixture(
        model, replace(Projected.fit(points, one_hot(population.labels)), weights=population.shares)
    )


def nested_model(
    settings: Settings,
    population: Labelled,
    genes: np.ndarray,
    transform: Transform | Scaling,
    sketch_size: int,
) -> CesmeModel:
    """Return the model of one type's subtypes, under the types' transform."""
    sketch, places = population.thinned(sketch_size)
    explained = 1 - within_deviations(
        sketch.columns(genes), sketch.variance[genes], population.labels[places]
    ) ** 2 / (sketch.variance[genes] + 1e-300)
    genes = genes[
        np.sort(np.argsort(-explained * (sketch.variance[genes] > 0), kind="stable")[:SUBTYPE_GENES])
    ]
    return CesmeEngine(sketch, genes, settings).nested(population.labels[places], population, transform)


def _with_mixture(model: CesmeModel, projected: Projected) -> CesmeModel:
    """Replace a model's rule by that of a mixture in its coordinates."""
    rule = LinearRule(model.axes @ projected.slopes, projected.intercepts)
    return replace(model, axes=model.axes @ projected.rotation, rule=rule)


def _refitted(model: CesmeModel, points: np.ndarray) -> CesmeModel:
    """Run EM on all cells' coordinates, since a sketch favours unusual cells and overfits its projection."""
    logits = points @ np.linalg.lstsq(model.axes, model.rule.coefficients)[0] + model.rule.intercepts
    for _ in range(REFINING_STEPS):
        projected = Projected.fit(points, softmax(logits)[0])
        logits = projected.logits(points)
        if not fills_every_cluster(logits.argmax(axis=1), logits.shape[1]):
            return model
    return _with_mixture(model, projected)

"""CESME's rule for labels that are given: equation 4 fitted as it stands, by its conditional likelihood.

Cell types are not Gaussian with one covariance. Once the labels are known that assumption is not needed, and
a rule that does without it keeps more of the small and the related types.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse

from ...data.sketch import MAX_TIED, Labelled
from ...numeric.partitions import indicator, one_hot
from ...numeric.products import sparse_product
from ...numeric.softmax import softmax
from ..model import Model
from .discriminant import CenteredLatent
from .marginals import RankedGenes
from .model import CesmeModel, LinearRule

# The ridge penalty on the mean loss, for features whose variances add up to 1. A third or three times as much
# loses under 0.01 of macro F1.
RIDGE = 1e-4
# A gene is scaled by this power of the share of its variance that the classes explain.
RELEVANCE_POWER = 0.25
# The intercepts are not penalised. At this scale they converge as fast as the coefficients.
INTERCEPT_SCALE = 0.07
# The fit ends when a step lowers the loss by less than this, or after this many.
TOLERANCE = 1e-3
MAX_STEPS = 100
# A quarter of the cells is held out to set the temperature, in turn until this many have been.
N_FOLDS = 4
ENOUGH_CELLS = 500
LOG_TEMPERATURES = (-2.0, 3.0)


@dataclass(frozen=True)
class _Features:
    """Scaled latent values, which stay sparse because each batch's centre is taken off their products."""

    by_cell: sparse.csr_array
    by_gene: sparse.csr_array
    centers: np.ndarray
    batches: np.ndarray

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """Apply coefficients whose last row holds the intercepts."""
        offsets = INTERCEPT_SCALE * weights[-1] - self.centers @ weights[:-1]
        return sparse_product(self.by_cell, weights[:-1]) + offsets[self.batches]

    def gradient(self, errors: np.ndarray) -> np.ndarray:
        """Apply the transpose of `logits`."""
        totals = indicator(self.batches, len(self.centers)) @ errors
        by_gene = sparse_product(self.by_gene, errors) - self.centers.T @ totals
        return np.vstack([by_gene, INTERCEPT_SCALE * totals.sum(axis=0)])


def _balanced(labels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Weigh the cells in a mask so that every class counts the same, and all add up to 1."""
    shares = seen / np.maximum(np.bincount(labels, seen), 1)[labels]
    return shares / shares.sum()


def _minimize(features: _Features, labels: np.ndarray, seen: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the weights that give the cells in a mask their labels with the least penalised loss."""
    shares, cells = _balanced(labels, seen), np.arange(len(labels))
    # In these units the penalty has a curvature of 1, which suits the solver's first step.
    unit = RIDGE**-0.5

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = flat.reshape(start.shape)
        logits = features.logits(unit * scaled)
        errors, log_totals = softmax(logits)
        errors[cells, labels] -= 1
        gradient = unit * features.gradient(errors * shares[:, None])
        gradient[:-1] += scaled[:-1]
        return shares @ (log_totals - logits[cells, labels]) + (scaled[:-1] ** 2).sum() / 2, gradient.ravel()

    options = {"maxiter": MAX_STEPS, "ftol": TOLERANCE, "maxcor": 5}
    found = optimize.minimize(loss, start.ravel() / unit, jac=True, method="L-BFGS-B", options=options)
    return unit * found.x.reshape(start.shape)


def _temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the temperature at which held-out cells are right as often as they are sure."""
    # One imagined error: a finite sample cannot show certainty.
    accuracy = np.count_nonzero(logits.argmax(axis=1) == labels) / (len(labels) + 1)

    def miss(log_temperature: float) -> float:
        return (softmax(logits / np.exp(log_temperature))[0].max(axis=1).mean() - accuracy) ** 2

    return float(np.exp(optimize.minimize_scalar(miss, bounds=LOG_TEMPERATURES, method="bounded").x))


def _fit(features: _Features, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights, and their temperature."""
    place = np.empty(len(labels), dtype=int)
    place[np.argsort(labels, kind="stable")] = np.arange(len(labels))
    folds = np.where(np.bincount(labels)[labels] > 1, place % N_FOLDS, -1)
    weights = zeros = np.zeros((features.by_gene.shape[0] + 1, labels.max() + 1))
    count, held_out = (
        min(math.ceil(N_FOLDS * ENOUGH_CELLS / len(labels)), N_FOLDS),
        np.zeros((len(labels), zeros.shape[1])),
    )
    for fold in range(count):
        weights = _minimize(features, labels, folds != fold, zeros)
        held_out[folds == fold] = features.logits(weights)[folds == fold]
    tested = (folds >= 0) & (folds < count)
    temperature = _temperature(held_out[tested], labels[tested]) if tested.any() else 1.0
    return _minimize(features, labels, np.ones(len(labels), dtype=bool), weights), temperature


def conditional_model(cells: Labelled, genes: np.ndarray, relevance: np.ndarray) -> CesmeModel:
    """Learn the transform of equation 3 and the rule, as a model of just these genes."""
    sketch, labels = cells.sketch, cells.labels
    ranked, n_genes = RankedGenes(sketch.columns(genes), exact_cells=0), len(relevance)
    raw = ranked.conditional(labels, np.bincount(labels) / len(labels), mid_ranks=True, truncation=None)
    latent = ranked.standardized(raw, np.ones(n_genes), 0.0)
    data = CenteredLatent(latent, sketch.batches, labels)
    means = data.maximize(one_hot(labels)).means
    # Halfway to unit variance, as in the tree, so that a gene seen in a few cells is not as loud as the rest.
    deviations = np.sqrt(sketch.variance[genes])
    spreads = np.where(sketch.tied[genes] > MAX_TIED, deviations, np.median(deviations))
    scales = relevance**RELEVANCE_POWER * spreads**0.5
    scales = scales / np.sqrt(scales**2 @ latent.variance + 1e-300)
    values = latent.scaled(scales).values
    features = _Features(values.tocsr(), values.T, data.centers * scales, sketch.batches)
    weights, temperature = _fit(features, labels)
    rule = LinearRule((weights[:-1] * scales[:, None]).astype(np.float32), INTERCEPT_SCALE * weights[-1])
    return CesmeModel(
        latent.transform,
        np.arange(n_genes),
        data.all_centers(sketch.n_batches).astype(np.float32),
        means.astype(np.float32),
        np.zeros((n_genes, 0), np.float32),
        rule,
        temperature,
    )


def without_lost_genes(model: Model, kept: np.ndarray) -> Model:
    """Keep some genes of such a model. Its genes mostly agree, so those that are left speak for the rest."""
    signal = np.maximum(
        ((model.means - model.means.mean(axis=0)) * model.rule.coefficients.T).sum(axis=0), 1e-30
    )
    return replace(model.with_genes(kept), temperature=model.temperature * signal[kept].sum() / signal.sum())

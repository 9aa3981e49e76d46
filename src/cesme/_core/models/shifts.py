"""The shift of new cells against those that a model was fitted on: whether there is one, and its size."""

from dataclasses import replace

import numpy as np

from ..data.blocks import Block, dense
from ..numeric.partitions import indicator
from .classifier import Classifier, Stage
from .model import Model

# Rounds of labelling a new batch and estimating its shift.
ROUNDS = 4
# A cluster shows a shift with this many cells, and fully with the second number.
LEAST_CELLS = 10
ENOUGH_CELLS = 100
# A shift is real if the clusters share this much of it, in latent variances, and this many standard errors.
LEAST_SHIFT = 0.003
CHANCE = 4
# In a balanced estimate, clusters past this size count the same.
EQUAL_CELLS = 50


def is_shifted(model: Model, latent: Block) -> bool:
    """Tell whether cells of several clusters depart from their means in the same way.

    What one cluster shows alone may as well be a new type, or a state.
    """
    labels = model.latent_logits(latent, np.zeros(latent.shape[0], dtype=int)).argmax(axis=1)
    sizes = np.bincount(labels, minlength=len(model.means))
    if (seen := sizes >= LEAST_CELLS).sum() < 2 or not len(model.genes):
        return False
    residuals = dense(indicator(labels, len(sizes)) @ latent)[seen] / sizes[seen, None]
    residuals = residuals - model.means[seen] - model.centers[0]
    weights = np.minimum(sizes[seen], ENOUGH_CELLS)
    pairs = np.outer(weights, weights) * (1 - np.eye(len(weights)))
    shared = (pairs * (residuals @ residuals.T)).sum() / pairs.sum() / len(model.genes)
    error = (
        np.sqrt(2 * (pairs**2 / np.outer(sizes[seen], sizes[seen])).sum() / len(model.genes)) / pairs.sum()
    )
    return bool(shared > max(LEAST_SHIFT, CHANCE * error))


def _evened(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Scale the weights of each group down to those of `EQUAL_CELLS` cells, if it has more."""
    return weights * EQUAL_CELLS / np.maximum(np.bincount(groups, weights), EQUAL_CELLS)[groups]


def _recentered[M: Model](
    model: M,
    latent: Block,
    batches: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    known: int,
    imagined: float,
) -> M:
    """Centre each new batch so that its cells lie at their clusters' means, on average."""
    members = indicator(batches, len(model.centers)).multiply(weights).tocsr()[known:]
    sums = dense(members @ latent) - dense(members @ indicator(labels, len(model.means)).T) @ model.means
    centers = model.centers[:known]
    new = (sums + imagined * centers.mean(axis=0)) / (members.sum(axis=1)[:, None] + imagined)
    return replace(model, centers=np.vstack([centers, new]))


def with_new_batches(
    classifier: Classifier,
    block: Block,
    first_latent: Block,
    batches: np.ndarray,
    weights: np.ndarray,
    count: int,
    *,
    balanced: bool,
) -> Classifier:
    """Estimate the centres of the batches from the known ones up to `count`, on a weighted sample of cells.

    `first_latent` is the block under the first stage. If `balanced`, each cluster with enough cells counts
    the same, so that a large one cannot shift the rest.
    """
    known, groups = len(classifier.stages[0].model.centers), np.zeros(len(batches), dtype=int)
    stages: list[Stage] = []
    if count <= known:
        return classifier
    padded = classifier.changed(
        lambda model: replace(model, centers=np.pad(model.centers, ((0, count - known), (0, 0)), "mean"))
    )
    for start, stage in zip(padded.starts, padded.stages, strict=False):
        rows = np.flatnonzero(np.isin(groups, stage.takes))
        own, model, reach = block[rows] if stages else block, stage.model, stage.reach
        # A later stage may get few cells of a batch, so it imagines one at the usual centre.
        latent, imagined = (model.latent(own), 1) if stages else (first_latent, 1e-9)
        for _ in range(ROUNDS):
            labels = model.latent_logits(latent, batches[rows]).argmax(axis=1)
            says = _evened(weights[rows], labels * count + batches[rows]) if balanced else weights[rows]
            model = _recentered(model, latent, batches[rows], labels, says, known, imagined)
        if reach is not None:
            reach = _recentered(reach, reach.latent(own), batches[rows], labels, weights[rows], known, 1)
        groups[rows] = start + model.latent_logits(latent, batches[rows]).argmax(axis=1)
        stages.append(Stage(stage.takes, model, reach))
    return replace(classifier, stages=tuple(stages))

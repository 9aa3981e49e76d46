"""The model of labels that are given, for labelling other cells."""

from dataclasses import dataclass

import numpy as np

from ..data.rows import Rows
from ..data.sketch import N_VARIABLE_GENES, Labelled, Sampler, Sketch
from ..models.cesme.conditional import conditional_model
from ..models.classifier import Classifier
from .fitting import require_few_batches
from .hierarchy import Hierarchy
from .profile import Profile

# The cells that the rule is learned from, drawn evenly from the classes: this many, or so many for each.
MIN_CELLS = 6000
CELLS_PER_CLASS = 200
# This share of the usual variance is added to each gene's, so that stray counts do not make it relevant.
ADDED_VARIANCE = 0.2
# Every feature of a small panel is kept, with at least this relevance.
LEAST_RELEVANCE = 1e-4


def relevance(profile: Profile) -> np.ndarray:
    """Return the share of each gene's variance that lies between classes, beyond chance.

    A class weighs as the root of its size: small ones count, and their noise does not take over.
    """
    weights, sizes = np.sqrt(profile.sizes) / np.sqrt(profile.sizes).sum(), profile.sizes[:, None]
    pooled = profile.sizes @ profile.variances / sizes.sum()
    own = (profile.variances + pooled) / 2
    between = np.maximum(weights @ ((profile.means - weights @ profile.means) ** 2 - own / sizes), 0)
    added = ADDED_VARIANCE * np.median(pooled[profile.varying])
    return np.maximum(between / (between + weights @ own + added + 1e-300), LEAST_RELEVANCE)


@dataclass(frozen=True)
class Trained:
    """A model that numbers only its own `genes`."""

    hierarchy: Hierarchy
    #: Of the model's genes.
    profile: Profile
    genes: np.ndarray
    #: The mask of all genes that are not constant.
    varying: np.ndarray
    #: Of all genes, to read their scale from.
    sample: Sketch


def _relevant_genes(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the best genes in a mask. Those that tie with the first one left out are left out too."""
    if mask.sum() <= N_VARIABLE_GENES:
        return np.flatnonzero(mask)
    better = mask & (scores > np.sort(scores[mask])[-N_VARIABLE_GENES - 1])
    return np.flatnonzero(better if better.any() else mask)


def train_model(rows: Rows, mask: np.ndarray, batches: np.ndarray, labels: np.ndarray) -> Trained:
    """Learn labels with no gaps from the most relevant genes in `mask`."""
    size = max(MIN_CELLS, CELLS_PER_CLASS * (count := labels.max() + 1))
    require_few_batches(batches, size)
    sketch = Sampler(rows, mask, batches, seed=0).draw(size, labels)
    profile = Profile.read(rows, labels, count)
    scores = relevance(profile)
    genes = _relevant_genes(scores, np.isin(np.arange(len(mask)), sketch.genes))
    # By rising mean, as in the sketch, so that the order of the genes changes no sum.
    genes = sketch.genes[np.isin(sketch.genes, genes)]
    model = conditional_model(Labelled(sketch, labels[sketch.cells]), genes, scores[genes])
    own = profile.of_genes(genes)
    small = Profile(
        own.sizes, own.means.astype(np.float32), own.variances.astype(np.float32), own.fractions, own.depths
    )
    return Trained(
        Hierarchy(Classifier.of(model), np.arange(count), None), small, genes, profile.varying, sketch
    )

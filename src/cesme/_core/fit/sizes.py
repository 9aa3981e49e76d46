"""Keeping clusters above a least size."""

import numpy as np

from ..data.rows import Rows
from ..models.model import Model


def large_clusters(
    model: Model, rows: Rows, batches: np.ndarray, minimum: int
) -> tuple[np.ndarray, np.ndarray]:
    """Drop the smallest cluster until all have `minimum` cells.

    Return the rest by falling size, and each cell's place among them.
    """
    labels = rows.stack(model.labels, batches)
    kept, logits = np.unique(labels), None
    while (sizes := np.bincount(labels)[kept]).min() < minimum and len(kept) > 1:
        logits = rows.stack(model.logits, batches) if logits is None else logits
        kept = np.delete(kept, sizes.argmin())
        labels = kept[logits[:, kept].argmax(axis=1)]
    order = np.argsort(-sizes, kind="stable")
    return kept[order], np.argsort(order)[np.searchsorted(kept, labels)]

"""Finding, for all cells, the nearest of a few points in a linear projection."""

from functools import partial

import numpy as np

from ..numeric.kmeans import nearest_center
from ..numeric.products import block_product
from .blocks import Block, take_columns
from .rows import Rows

# Cells whose distances to the anchors fit in the processor's cache.
CACHED_CELLS = 500


def _nearest(genes: np.ndarray, loadings: np.ndarray, anchors: np.ndarray, block: Block) -> np.ndarray:
    center = anchors.mean(axis=0)
    points = (block_product(take_columns(block, genes), loadings) - center).astype(np.float32)
    anchors = (anchors - center).astype(np.float32)
    parts = np.array_split(points, len(points) // CACHED_CELLS + 1)
    return np.concatenate([nearest_center(part, anchors) for part in parts])


def nearest_anchors(rows: Rows, genes: np.ndarray, loadings: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the position of the anchor nearest to each cell's `genes` times `loadings`, in one pass."""
    return rows.stack(partial(_nearest, genes, loadings.astype(np.float64), anchors))

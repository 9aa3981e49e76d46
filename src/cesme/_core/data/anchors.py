"""Finding, for all cells, the nearest of a few points in a linear projection."""

from functools import partial

import numpy as np

from ..numeric.kmeans import nearest_center
from ..numeric.products import block_product
from .blocks import Block, take_columns
from .rows import Rows


def _nearest(genes: np.ndarray, loadings: np.ndarray, anchors: np.ndarray, block: Block) -> np.ndarray:
    center = anchors.mean(axis=0)
    points = (block_product(take_columns(block, genes), loadings) - center).astype(np.float32)
    return nearest_center(points, (anchors - center).astype(np.float32))


def nearest_anchors(rows: Rows, genes: np.ndarray, loadings: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the position of the anchor nearest to each cell's `genes` times `loadings`, in one pass."""
    return rows.stack(partial(_nearest, genes, loadings.astype(np.float64), anchors))

"""Plots of a clustering. Each takes `ax` and `show` as scanpy's do."""

from ._confusion import confusion
from ._markers import markers
from ._selection import selection
from ._transforms import transforms
from ._tree import tree
from ._umap_comparison import umap_comparison

__all__ = ["confusion", "markers", "selection", "transforms", "tree", "umap_comparison"]

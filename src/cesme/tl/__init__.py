"""Tools, which write their results into an AnnData."""

from ._cluster import cluster, mdgmm
from ._cut import cut
from ._predict import predict
from ._seurat_leiden import seurat_leiden
from ._train import train

__all__ = ["cluster", "cut", "mdgmm", "predict", "seurat_leiden", "train"]

"""The variable genes of a sketch, in the form that the tree reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..data.sketch import MAX_TIED, Sketch
from ..data.values import FEW_FEATURES

# A faint gene that is detected has one count in 40% to 95% of the cases in UMI data, and under 35% in reads.
MIN_SINGLE_COUNTS = 0.4
# Two counts lie further above one than this, at any usual depth.
SAME_COUNT = 1.05


@dataclass(frozen=True)
class Genes:
    """Values above each gene's lowest, so that scaled genes are as sparse as logged ones."""

    #: Float32, cells by genes, in units of the usual deviation.
    by_gene: sparse.csc_array
    mean: np.ndarray
    deviation: np.ndarray
    #: Each gene's share of cells above its lowest value.
    detected: np.ndarray
    #: Whether the genes were shifted one by one, as scaling does.
    are_shifted: bool

    @classmethod
    def of(cls, sketch: Sketch) -> Genes:
        """Take the sketch's variable genes."""
        genes = sketch.variable_genes
        values, deviation = sketch.columns(genes), np.sqrt(sketch.variance[genes])
        stored, unit = np.diff(values.indptr), float(np.median(deviation))
        lowest = np.where(stored == len(sketch), np.minimum.reduceat(values.data, values.indptr[:-1]), 0)
        if lowest.any():
            values.data -= np.repeat(lowest, stored)
        values.data = (values.data / unit).astype(np.float32)
        values.eliminate_zeros()
        mean, detected = (sketch.mean[genes] - lowest) / unit, 1 - sketch.tied[genes]
        return cls(values, mean, deviation / unit, detected, bool(np.median(lowest) < 0))

    def half(self, first: int) -> Genes:
        """Return every second gene, from the `first`. Genes stand by their mean, so the halves are alike."""
        own = slice(first, None, 2)
        return Genes(
            self.by_gene[:, own], self.mean[own], self.deviation[own], self.detected[own], self.are_shifted
        )

    @property
    def are_few(self) -> bool:
        """Whether the features need no selection and no components."""
        return len(self.mean) <= FEW_FEATURES

    @cached_property
    def have_dropouts(self) -> bool:
        """Whether the genes are many and often undetected, so that they can be on or off, and show depth."""
        return not self.are_few and bool(np.median(self.detected) < 1 - MAX_TIED)

    @cached_property
    def are_amplified(self) -> bool:
        """Whether the values surely do not count molecules: few of a cell's faint genes tie at its lowest."""
        faint = self.by_gene[:, self.detected <= np.median(self.detected)]
        lowest = np.full(faint.shape[0], np.inf, np.float32)
        np.minimum.at(lowest, faint.indices, faint.data)
        singles = np.mean(faint.data <= SAME_COUNT * lowest[faint.indices])
        return not self.are_shifted and bool(singles < MIN_SINGLE_COUNTS)

    @cached_property
    def usual_level(self) -> float:
        """The usual value of a gene where it is detected."""
        return float(np.median(self.mean / self.detected))

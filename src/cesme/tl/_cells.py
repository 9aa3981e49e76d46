"""The cells that a clustering tool labels, as it reads them."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._core.data.depth import Prepared
from .._core.data.rows import Rows
from .._core.data.scale import Scale
from .._core.data.sketch import Sketch
from .._core.data.values import Values
from .._core.fit.outputs import require_room
from .._errors import require_choice
from .._slots.matrices import Input, read_mask
from .._slots.reading import read_batches
from ._options import Options


@dataclass(frozen=True)
class Cells:
    """A matrix, normalised if need be, with its genes to fit and its batches."""

    source: Input
    values: Values
    prepared: Prepared
    mask: np.ndarray
    batches: np.ndarray
    batch_names: np.ndarray

    @classmethod
    def read(
        cls, adata: AnnData, options: Options, keep: np.ndarray | None = None, target: float = np.nan
    ) -> Cells:
        """Check the options, and read the cells in a mask. Counts go to `target`, or to their median."""
        require_choice("latent", options.latent, (True, False))
        if options.use_rep is not None and options.mask_var is not None:
            raise ValueError("mask_var selects genes, so it cannot be combined with use_rep.")
        source = Input.read(adata, options.layer, options.use_rep)
        mask = read_mask(adata, options.mask_var, source)
        batches, batch_names = read_batches(adata, options.batch_key, keep)
        require_room(source.rows, latent=options.latent)
        as_they_are = options.use_rep is not None and options.normalize == "auto"
        values = source.values(mask, keep)
        prepared = source.prepared(values, False if as_they_are else options.normalize, keep, target)
        return cls(source, values, prepared, mask, batches, batch_names)

    @property
    def rows(self) -> Rows:
        """The values that are fitted."""
        return self.prepared.rows

    def scale(self, sketch: Sketch) -> Scale:
        """Return the scale of a sketch of these cells."""
        return Scale.of(self.values, self.prepared, sketch, self.source.target_sum)

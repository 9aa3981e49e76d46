"""The cells that a clustering tool labels, as it reads them."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._core.data.rows import Rows
from .._core.data.scale import Scale
from .._core.data.sketch import Sketch
from .._core.fit.outputs import require_room
from .._errors import require_choice
from .._slots.reading import Input, read_batches, read_mask
from ._options import Options


@dataclass(frozen=True)
class Cells:
    """A matrix, normalised if need be, with its genes to fit and its batches."""

    source: Input
    rows: Rows
    #: The total that the cells were normalised to here, or NaN.
    target: float
    mask: np.ndarray
    batches: np.ndarray
    batch_names: np.ndarray

    @classmethod
    def read(
        cls, adata: AnnData, options: Options, keep: np.ndarray | None = None, target: float = np.nan
    ) -> "Cells":
        """Check the options, and read the cells in a mask. Counts go to `target`, or to their median."""
        require_choice("latent", options.latent, (True, False))
        if options.use_rep is not None and options.mask_var is not None:
            raise ValueError("mask_var selects genes, so it cannot be combined with use_rep.")
        source = Input.read(adata, options.layer, options.use_rep)
        mask = read_mask(adata, options.mask_var, len(source.features))
        batches, batch_names = read_batches(adata, options.batch_key, keep)
        require_room(source.rows, latent=options.latent)
        as_they_are = options.use_rep is not None and options.normalize == "auto"
        with source.naming_errors():
            rows, target = source.normalized(False if as_they_are else options.normalize, keep, target)
        return cls(source, rows, target, mask, batches, batch_names)

    def scale(self, sketch: Sketch) -> Scale:
        """Return the scale of a sketch of these cells."""
        return Scale.of(sketch, self.source.target_sum if np.isnan(self.target) else self.target)

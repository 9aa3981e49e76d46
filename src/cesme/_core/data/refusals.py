"""Values that cannot be fitted. The errors hold positions, which the tools turn into names."""

from typing import Any

import numpy as np

from .blocks import Block, as_csr, stored


class ConstantError(ValueError):
    """Cells that do not differ in any gene."""


class EmptyCellsError(ValueError):
    """Cells at the positions `args[0]` have no counts."""

    def __str__(self) -> str:
        return (
            f"Rows with no counts cannot be normalised by depth, such as {self.args[0][:5].tolist()}. Remove "
            "them first, as sc.pp.filter_cells does, or pass normalize=False."
        )


class NonFiniteError(ValueError):
    """The matrix holds NaN or infinity at `cell` and `gene`."""

    def __init__(self, cell: Any, gene: Any) -> None:
        super().__init__(cell, gene)
        self.cell, self.gene = cell, gene

    def __str__(self) -> str:
        return (
            f"Cell {self.cell!r} has NaN or inf for gene {self.gene!r}. Remove or fill in such values first."
        )


def refuse_non_finite(block: Block, cells: np.ndarray) -> None:
    """Raise for the first NaN or infinity in a block whose rows are numbered `cells`."""
    finite = np.isfinite(stored(block))
    if not finite.all():
        block, entry = as_csr(block), finite.argmin()
        row = np.searchsorted(block.indptr, entry, side="right") - 1
        raise NonFiniteError(int(cells[row]), int(block.indices[entry]))

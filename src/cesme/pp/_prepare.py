"""Gene filtering and log-normalisation, checked in full before anything is changed."""

from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from .._core.data.blocks import Block, detected, stored
from .._core.data.rows import Rows
from .._core.data.values import Kind, Values
from .._errors import name_a_few, refuse_empty_cells, require_count
from .._slots.matrices import Input, Matrix, read_matrix

COUNTS = "counts"
NEGATIVE = (
    "The matrix has negative values, so it was scaled or corrected and does not hold counts. "
    "Start from the counts, or cluster it as it is."
)


def filter_genes(adata: AnnData, min_cells: int = 3, *, copy: bool = False) -> AnnData | None:
    """Drop the genes that are detected in few cells.

    Parameters
    ----------
    adata
        Cells by genes, not scaled.
    min_cells
        A gene is kept when it is above zero in at least this many cells.
    copy
        Return a changed copy and leave `adata` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. The rare genes are gone from every slot but `.raw`, and
        `var["n_cells"]` holds the number of cells that each remaining gene is detected in.

    Examples
    --------
    >>> adata = anndata.AnnData(np.array([[1, 0], [2, 5], [4, 0]]))
    >>> cesme.pp.filter_genes(adata)
    >>> adata.shape
    (3, 1)
    """
    keep, n_cells = _common_genes(read_matrix(adata), min_cells)
    adata = _with_genes(adata, keep, n_cells, copy=copy)
    return adata if copy else None


def log_normalize(
    adata: AnnData, target_sum: float | None = None, *, layer: str | None = None, copy: bool = False
) -> AnnData | None:
    """Scale every cell to one total, and take log(1 + value).

    Counts, TPM and FPKM are accepted, and a correction's slightly negative values become zero. Scaled and
    logged values are refused; they are told as the tools tell them. With antibodies or other
    `var["feature_types"]` beside the genes, a cell's total is that of its genes.

    Parameters
    ----------
    adata
        Cells by genes, in memory.
    target_sum
        The total of each cell before the logarithm. The default is the median total.
    layer
        Normalise this layer in place of `X`. The layer `"counts"` is never replaced: its result goes to `X`.
    copy
        Return a changed copy and leave `adata` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. `X` holds the result as float32, `layers["counts"]` the input,
        `uns["log_normalize"]["target_sum"]` the total, and `uns["log1p"]` scanpy's note of the logarithm.
        For another layer, the result replaces that layer, the input moves to `layers[f"{layer}_counts"]`,
        and `uns` is not touched. A layer that holds other values is never overwritten with the input.

    Examples
    --------
    >>> adata = anndata.AnnData(np.array([[1, 3], [4, 4], [20, 0]]))
    >>> cesme.pp.log_normalize(adata)
    >>> adata.uns["log_normalize"]
    {'target_sum': 8.0}
    """
    counts = read_matrix(adata, layer)
    source = Input.read(adata, layer)
    logged, target_sum = log_normalized(source, source.values(), target_sum)
    destination = None if layer == COUNTS else layer
    _refuse_to_lose_counts(adata, counts, destination)
    adata = adata.copy() if copy else adata
    _write(adata, logged, target_sum, source=layer, destination=destination)
    return adata if copy else None


def prepare(
    adata: AnnData, *, min_cells: int = 3, target_sum: float | None = None, copy: bool = False
) -> AnnData | None:
    """Run :func:`filter_genes` and then :func:`log_normalize`; if either would refuse, change nothing.

    Parameters
    ----------
    adata
        Cells by genes, as counts, TPM or FPKM.
    min_cells
        A gene is kept when it is above zero in at least this many cells.
    target_sum
        The total of each cell before the logarithm. The default is the median total over the kept genes.
    copy
        Return a changed copy and leave `adata` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. The rare genes are gone, and `X`, `layers["counts"]`,
        `var["n_cells"]`, `uns["log_normalize"]` and `uns["log1p"]` are written as by the two functions.

    Examples
    --------
    >>> adata = anndata.AnnData(np.array([[1, 3, 0], [4, 4, 9], [19, 1, 0]]))
    >>> cesme.pp.prepare(adata)
    >>> adata.shape, adata.uns["log_normalize"]
    ((3, 2), {'target_sum': 8.0})
    """
    counts = read_matrix(adata)
    keep, n_cells = _common_genes(counts, min_cells)
    source = Input.read(adata)
    kept = (
        source
        if keep.all()
        else replace(
            source, rows=Rows.of(counts[:, keep]), features=source.features[keep], types=source.types[keep]
        )
    )
    values = kept.values()
    if (emptied := values.census.detected == 0).any():
        refuse_empty_cells(adata.obs_names[source.values().census.detected == 0])
        raise ValueError(
            f"These cells hold only rare genes: {name_a_few(adata.obs_names[emptied])}. "
            "Run cesme.pp.filter_genes, and then sc.pp.filter_cells(adata, min_genes=1)."
        )
    logged, target_sum = log_normalized(kept, values, target_sum)
    _refuse_to_lose_counts(adata, counts, destination=None)
    adata = _with_genes(adata, keep, n_cells, copy=copy)
    _write(adata, logged, target_sum, source=None, destination=None)
    return adata if copy else None


def log_normalized(source: Input, values: Values, target_sum: float | None) -> tuple[Matrix, float]:
    """Return a log-normalised float32 copy of counts, and the total that was used."""
    if target_sum is not None and not 0 < target_sum < np.inf:
        raise ValueError(f"target_sum must be a positive number, or None for the median, not {target_sum!r}.")
    if values.kind is Kind.SCALED:
        raise ValueError(NEGATIVE)
    by_hand = "If no cell is logged, call sc.pp.normalize_total and sc.pp.log1p yourself."
    values.require_known(way_out=by_hand)
    if not values.is_unlogged:
        raise ValueError(
            f"The matrix looks logged already: {values.verdict.reason}. Cluster it as it is. {by_hand}"
        )
    target_sum = float(np.median(values.census.totals) if target_sum is None else target_sum)
    return source.prepared(values, True, None, target_sum).rows.in_memory().source, target_sum


def _detections(block: Block) -> np.ndarray:
    """Count the cells of a block in which each gene is above zero."""
    return detected(block).sum(axis=0).astype(int)


def _common_genes(matrix: Matrix, min_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the genes to keep, and the number of cells that each gene is detected in."""
    require_count("min_cells", min_cells, 0)
    rows = Rows(matrix)
    if stored(matrix).min(initial=0) < 0 and Values.of(rows).kind is Kind.SCALED:
        raise ValueError(NEGATIVE)
    n_cells = rows.total(_detections)
    keep = n_cells >= min_cells
    if not keep.any():
        raise ValueError(
            f"No gene is detected in {min_cells} cells; set min_cells to {n_cells.max()} or less."
        )
    return keep, n_cells


def _with_genes(adata: AnnData, keep: np.ndarray, n_cells: np.ndarray, *, copy: bool) -> AnnData:
    if copy:
        adata = adata[:, keep].copy()
    else:
        adata._inplace_subset_var(keep)  # as scanpy's filters do: anndata has no other way
    adata.var["n_cells"] = n_cells[keep]
    return adata


def _counts_layer(destination: str | None) -> str:
    return COUNTS if destination is None else f"{destination}_{COUNTS}"


def _refuse_to_lose_counts(adata: AnnData, counts: Matrix, destination: str | None) -> None:
    """Refuse when the layer that would keep the input already holds something else."""
    name = _counts_layer(destination)
    if name in adata.layers and (read_matrix(adata, name) != counts).sum():
        raise ValueError(
            f"layers[{name!r}] is where the input would be kept, but it holds other values. Rename or delete "
            f"that layer, or normalise it with cesme.pp.log_normalize(adata, layer={name!r})."
        )


def _write(
    adata: AnnData, logged: Matrix, target_sum: float, *, source: str | None, destination: str | None
) -> None:
    # The layer is written first: that turns a view into a copy, where setting X would write into its parent.
    name = _counts_layer(destination)
    kept_from = name if name in adata.layers else source
    counts: Any = adata.X if kept_from is None else adata.layers[kept_from]
    adata.layers[name] = counts.copy() if adata.is_view else counts
    if destination is None:
        adata.X = logged
        adata.uns["log1p"] = {"base": None}
        adata.uns["log_normalize"] = {"target_sum": target_sum}
    else:
        adata.layers[destination] = logged

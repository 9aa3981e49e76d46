"""Several labellings of the same cells on one UMAP."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._core.numeric.partitions import cross_table
from .._labels import best_matching, names_of
from .._slots.names import ancestors, find_source
from .._slots.reading import read_labels
from ..metrics import score
from ..pp._components import principal_components
from ._canvas import Canvas, add_legend
from ._colors import MISSING_COLOR, distinct_colors

# The usual scanpy recipe for an embedding.
UMAP_GENES = 2000
UMAP_COMPONENTS = 50
UMAP_NEIGHBORS = 15
# UMAP's spectral start needs more cells than its three eigenvectors.
UMAP_MIN_CELLS = 4
# Dots share this area, in square points, within limits that keep one visible and a few from merging.
TOTAL_DOT_AREA = 8000
DOT_AREA_RANGE = (0.3, 24)


def umap_comparison(
    adata: AnnData,
    keys: str | Sequence[str],
    *,
    truth: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Draw one UMAP with a panel for each labelling, as in Figure 1 of the CESME paper.

    A cluster takes the colour of the group it is matched with in the first panel; a cluster with no match
    gets a colour of its own. The first panel keeps the colours that scanpy has stored for it.

    Parameters
    ----------
    adata
        If it has no `obsm["X_umap"]`, one is computed and stored there: from the batch-corrected embedding
        of the fit behind the first of `keys` that has one, or else from `X`. Nothing else is written.
    keys
        The columns of `obs` to compare.
    truth
        A column of known classes. It is drawn first, and the other titles state their accuracy against it.
    ax
        Axes to draw on, one for each panel.
    show
        Show the figure. The default follows `scanpy.settings.autoshow`.

    Returns
    -------
    list of matplotlib.axes.Axes or None
        The panels, unless the figure was shown.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> keys = ["louvain", "phase"]
    >>> panels = cesme.pl.umap_comparison(adata, keys, truth="bulk_labels", show=False)
    >>> len(panels)
    3
    """
    keys = [keys] if isinstance(keys, str) else list(keys)
    embedded, keys = keys, keys if truth is None else [truth, *keys]
    if not keys:
        raise ValueError("keys must name at least one column of adata.obs.")
    labellings = [read_labels(adata, key) for key in keys]
    has_umap = "X_umap" in adata.obsm
    points = np.asarray(adata.obsm["X_umap"]) if has_umap else _compute_umap(adata, embedded)
    canvas = Canvas(ax, len(keys))
    if not has_umap:
        adata.obsm["X_umap"] = points

    palettes = _matched_colors(labellings, _stored_colors(adata, keys[0]))
    for index, (panel, key, labels) in enumerate(zip(canvas.axes, keys, labellings, strict=True)):
        n_groups = len(labels.categories)
        if truth is not None and index == 0:
            summary = f"{n_groups} known class{'es' * (n_groups > 1)}"
        else:
            summary = f"{n_groups} cluster{'s' * (n_groups > 1)}"
            if truth is not None:
                summary += f", accuracy {score(labellings[0], labels)['accuracy']:.1%}"
        panel.set_title(f"{key}\n{summary}", parse_math=False)
        _draw_cells(panel, points, labels, palettes[index])
    return None if canvas.finish(show) else canvas.axes


def _embedding(adata: AnnData, keys: Sequence[str]) -> np.ndarray:
    """Return the embedding of the first fit that a column comes from, or else the usual components."""
    for key in keys:
        source = find_source(adata, key, read_labels(adata, key))
        for fit in ancestors(adata, key if source is None else source.key):
            # Format 1 kept discriminant coordinates there, and a restricted fit places only its own cells.
            if {f"X_{fit}", f"{fit}_discriminant"} <= set(adata.obsm):
                points = np.asarray(adata.obsm[f"X_{fit}"])
                if np.isfinite(points).all():
                    return points
    return principal_components(adata, n_top_genes=UMAP_GENES, n_pcs=UMAP_COMPONENTS)


def _compute_umap(adata: AnnData, keys: Sequence[str]) -> np.ndarray:
    if adata.n_obs < UMAP_MIN_CELLS:
        raise ValueError(f"A UMAP needs at least {UMAP_MIN_CELLS} cells, but adata has {adata.n_obs}.")
    scratch = AnnData(_embedding(adata, keys))
    # Exact neighbours: the approximate search compiles for longer than these take on most data.
    sc.pp.neighbors(scratch, n_neighbors=min(UMAP_NEIGHBORS, adata.n_obs - 1), transformer="sklearn")
    sc.tl.umap(scratch)
    return np.asarray(scratch.obsm["X_umap"])


def _stored_colors(adata: AnnData, key: str) -> list[str]:
    """Return scanpy's colours for a column if each group has its own; past 102 groups all are grey."""
    colors = list(adata.uns.get(f"{key}_colors", ()))
    return colors if len(set(colors)) == len(colors) == adata.obs[key].nunique() else []


def _matched_colors(labellings: Sequence[pd.Categorical], first: Sequence[str]) -> list[np.ndarray]:
    """Return each labelling's colours, one for each of its categories."""
    reference = labellings[0]
    n_used = len(reference.categories)
    choices = []
    for labels in labellings:
        table = cross_table(reference.codes, labels.codes)
        rows, columns = best_matching(table)
        choice = np.full(len(labels.categories), -1)
        choice[columns] = np.where(table[rows, columns] > 0, rows, -1)
        unmatched = np.flatnonzero(choice < 0)
        choice[unmatched] = n_used + np.arange(len(unmatched))
        n_used += len(unmatched)
        choices.append(choice)
    colors = np.array(distinct_colors(n_used, first))
    return [colors[choice] for choice in choices]


def _draw_cells(ax: Axes, points: np.ndarray, labels: pd.Categorical, colors: np.ndarray) -> None:
    names = names_of(labels)
    if labels.isna().any():  # their code is -1, which picks the last colour
        names, colors = [*names, "missing"], np.append(colors, MISSING_COLOR)
    # Shuffled, so that in data sorted by class the last class does not hide the others.
    order = np.random.default_rng(0).permutation(len(points))
    area = np.clip(TOTAL_DOT_AREA / len(points), *DOT_AREA_RANGE)
    fills = to_rgba_array(colors)[labels.codes[order]]
    ax.scatter(points[order, 0], points[order, 1], s=area, c=fills, linewidths=0, rasterized=True)
    ax.set(xlabel="UMAP1", ylabel="UMAP2", xticks=[], yticks=[])
    add_legend(ax, [Line2D([], [], marker="o", linestyle="", color=color) for color in colors], names)

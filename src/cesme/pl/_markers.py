"""A heatmap or a dot plot of each label's marker genes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._errors import name_a_few, require_choice, require_count
from ._canvas import Canvas, draw_heatmap, heatmap_size
from ._dotplot import dotplot

# Gene names stand upright, so a column needs little more than the height of small text.
GENE_EMS = 1.2
# A few near-perfect markers would wash out the rest, so the colours end at this quantile of the effects.
COLOR_QUANTILE = 0.98
# By default each label gets up to five genes, and fewer once they would not fit across a page.
MOST_GENES = 5
PAGE_GENES = 60


def _heatmap(table: pd.DataFrame, genes: list[str], title: str, ax: Axes | None) -> Canvas:
    effects = table.pivot(index="cluster", columns="gene", values="effect_size")[genes]
    limit = np.nanquantile(np.abs(effects), COLOR_QUANTILE)
    canvas = Canvas(ax, size=heatmap_size(effects.shape, GENE_EMS))
    clusters = [str(cluster) for cluster in effects.index]
    draw_heatmap(
        canvas.axes[0],
        effects.to_numpy(),
        clusters,
        genes,
        "effect size",
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
    )
    canvas.axes[0].set_ylabel(title, parse_math=False)
    return canvas


def markers(
    adata: AnnData,
    key: str = "cesme",
    n_genes: int | None = None,
    *,
    kind: str = "heatmap",
    against: str | Sequence[str] = "rest",
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw each label's top genes in every label.

    Parameters
    ----------
    adata
        Cells by genes. Nothing is written.
    key
        Any column of labels.
    n_genes
        Number of genes from each label, by the score of :func:`cesme.get.markers`. A gene is drawn once. The
        default is five, or fewer for more than twelve labels.
    kind
        `"heatmap"` of the effect sizes, or scanpy's `"dotplot"` of the means and the shares of cells.
    against, layer
        As in :func:`cesme.get.markers`.
    ax
        Axes to draw on.
    show
        Show the figure. The default follows `scanpy.settings.autoshow`.

    Returns
    -------
    matplotlib.axes.Axes or None
        The main axes, unless the figure was shown.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> ax = cesme.pl.markers(adata, n_genes=3, show=False)
    """
    require_choice("kind", kind, ("heatmap", "dotplot"))
    require_count("n_genes", 1 if n_genes is None else n_genes, 1)
    table = get.markers(adata, key, against=against, layer=layer)
    if n_genes is None:
        n_genes = int(np.clip(PAGE_GENES // max(table["cluster"].nunique(), 1), 1, MOST_GENES))
    genes = top_genes(table, n_genes)
    if kind == "dotplot" and not (isinstance(against, str) and against == "rest"):
        table = get.markers(adata, key, layer=layer)  # the labels that were only compared against, too
    table = table[table["gene"].isin(genes)]
    repeated = table["gene"][table.duplicated(["cluster", "gene"])].unique()
    if len(repeated):
        raise ValueError(
            f"Several genes share the name of a marker: {name_a_few(repeated)}. "
            "Call adata.var_names_make_unique() and cluster again."
        )
    canvas = Canvas(dotplot(table, genes, key, ax)) if kind == "dotplot" else _heatmap(table, genes, key, ax)
    return None if canvas.finish(show) else canvas.axes[0]


def top_genes(table: pd.DataFrame, n_genes: int) -> list[str]:
    """Return the first genes of each cluster in a table of markers, in cluster order and without repeats."""
    if table.empty:
        raise ValueError(
            "Markers need at least two clusters, and this run has one. Ask for more with n_clusters."
        )
    top = table.groupby("cluster", observed=True).head(n_genes).sort_values("cluster", kind="stable")
    return list(top["gene"].unique())

"""The cross-table of known classes and clusters."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._core.numeric.partitions import cross_table
from .._labels import best_matching, names_of
from .._slots.reading import read_labels
from ..metrics import score
from ._canvas import ROW_EMS, Canvas, draw_heatmap, heatmap_size

# The width of a digit of small text.
DIGIT_EMS = 0.55
# Past this share the blue is too dark for black text.
DARK_SHARE = 0.55


def confusion(
    adata: AnnData, key: str = "cesme", *, truth: str, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Draw the number of cells of each known class in each cluster, with matched pairs along the diagonal.

    Parameters
    ----------
    adata
        Annotated cells. Nothing is written.
    key
        The column of `obs` that holds the clusters.
    truth
        The column of `obs` that holds the classes. Cells with no class are left out and counted in the title.
    ax
        Axes to draw on.
    show
        Show the figure. The default follows `scanpy.settings.autoshow`.

    Returns
    -------
    matplotlib.axes.Axes or None
        The axes, unless the figure was shown.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> ax = cesme.pl.confusion(adata, "louvain", truth="bulk_labels", show=False)
    """
    classes, clusters = read_labels(adata, truth), read_labels(adata, key)
    names = names_of(clusters)
    codes = np.where(clusters.isna(), len(names), clusters.codes.astype(int))
    names.append("missing")
    table = cross_table(classes.codes, codes)
    matched = best_matching(table)[1]
    order = [*matched, *np.setdiff1d(np.arange(table.shape[1]), matched)]
    table = table[:, order]
    shares = table / table.sum(axis=1, keepdims=True)

    column_ems = max(ROW_EMS, 1 + DIGIT_EMS * len(str(table.max())))
    canvas = Canvas(ax, size=heatmap_size(table.shape, column_ems))
    (ax,) = canvas.axes
    columns = [names[cluster] for cluster in order]
    draw_heatmap(ax, shares, names_of(classes), columns, "share of the class", cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(table):
        color = "white" if shares[row, column] > DARK_SHARE else "black"
        ax.text(column, row, str(table[row, column]), ha="center", va="center", size="small", color=color)

    scores = score(classes, clusters)
    title = f"accuracy {scores['accuracy']:.1%}, ARI {scores['ari']:.2f}"
    if n_missing := scores.attrs["n_missing"]:
        title += f"\n{n_missing:,} with no class left out"
    ax.set_title(title, size="medium")
    ax.set_xlabel(key, parse_math=False)
    ax.set_ylabel(truth, parse_math=False)
    return None if canvas.finish(show) else ax

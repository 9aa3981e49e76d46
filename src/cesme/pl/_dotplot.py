"""Scanpy's dot plot, drawn from a table of markers so that it needs no matrix."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from matplotlib.axes import Axes

# In ems: the side of a dot's square, the room around the whole, and the width of the legends.
DOT_EMS = 1.35
PAD_EMS = 1.0
LEGEND_EMS = 9.0
#: Each legend's bottom and height, and the height of all with their titles.
LEGENDS = {"color_legend_ax": (1.5, 0.8), "size_legend_ax": (6.6, 2.4)}
LEGENDS_HEIGHT_EMS = 12


def _lay_out(axes: dict[str, Axes], shape: tuple[int, int], em: float) -> None:
    """Size the figure to square cells and whole labels; scanpy's own leaves the labels outside it."""
    main = axes["mainplot_ax"]
    figure, outer = main.get_figure(root=True), main.get_tightbbox() or main.bbox
    assert figure is not None
    corner = np.subtract(main.bbox.min, outer.min) / figure.dpi / em + PAD_EMS
    panel = (np.array(shape[::-1]) + 0.6) * DOT_EMS
    size = corner + panel + [LEGEND_EMS + 3 * PAD_EMS, PAD_EMS]
    size[1] = max(size[1], LEGENDS_HEIGHT_EMS + 2 * PAD_EMS)
    corner[1] = size[1] - PAD_EMS - panel[1]
    figure.set_size_inches(*size * em)
    main.set_position((*corner / size, *panel / size))
    left, base = corner[0] + panel[0] + 1.5 * PAD_EMS, size[1] - PAD_EMS - LEGENDS_HEIGHT_EMS
    for name, (bottom, height) in LEGENDS.items():
        if name in axes:
            axes[name].set_position(
                tuple(np.array([left, base + bottom, LEGEND_EMS, height]) / np.tile(size, 2))
            )


def dotplot(table: pd.DataFrame, genes: list[str], title: str, ax: Axes | None) -> Axes:
    """Draw some genes of `get.markers`, and return the main axes."""
    means, fractions = (
        table.pivot(index="cluster", columns="gene", values=name)[genes].rename(index=str)
        for name in ("mean_in", "fraction_in")
    )
    has_fractions = bool(fractions.notna().to_numpy().all())
    floor = 0 if has_fractions else means.min()
    colors = (means - floor) / (means.max() - floor).replace(0, 1)
    labels, em = list(means.index), plt.rcParams["font.size"] / 72
    obs = pd.DataFrame({"label": pd.Categorical(labels, labels)}, index=labels)
    scratch = AnnData(means.to_numpy(), obs=obs, var=pd.DataFrame(index=genes))
    with plt.rc_context({"text.parse_math": False}):
        plot = sc.pl.DotPlot(
            scratch,
            genes,
            "label",
            ax=ax,
            vmin=0,
            vmax=1,
            dot_color_df=colors,
            dot_size_df=fractions.fillna(1),
        )
        plot.style(cmap="Reds", dot_min=0, dot_max=1, largest_dot=(0.85 * DOT_EMS * em * 72) ** 2)
        plot.legend(
            colorbar_title="mean, as a share\nof the highest"
            if has_fractions
            else "mean, from lowest\nto highest",
            size_title="cells with\nthe gene (%)",
            show_size_legend=has_fractions,
        )
        plot.make_figure()
        axes = plot.get_axes()
        axes["mainplot_ax"].set_ylabel(title)
        plt.setp(axes["mainplot_ax"].get_xticklabels(), style="italic")
    if ax is None:
        _lay_out(axes, means.shape, em)
    return axes["mainplot_ax"]

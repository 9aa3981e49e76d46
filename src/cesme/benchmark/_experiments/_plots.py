"""The kinds of figure that the experiments share."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: One distinct colour for each of the nine methods in the fullest figure.
COLORS = ("#D62728", "#0072B2", "#009E73", "#E69F00", "#F781BF", "#56B4E9", "#6A00A8", "#999999", "#6B3E00")
#: Methods often tie, so each also has its own hollow marker.
MARKERS = "osD^v+<x>"
#: Inches of one panel in a grid.
PANEL_SIZE = (3.1, 2.5)
#: More entries than this in a row would run past a grid of two panels.
LEGEND_COLUMNS_PER_PANEL = 1.5


def _grid(n_rows: int, n_columns: int, title: str, *, sharex: bool = False) -> tuple[Figure, np.ndarray]:
    size = (PANEL_SIZE[0] * max(n_columns, 2), PANEL_SIZE[1] * n_rows + 1.2)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, sharex=sharex, sharey=True)


def _legend(figure: Figure, ax: Axes, n_columns: int) -> None:
    columns = int(LEGEND_COLUMNS_PER_PANEL * max(n_columns, 2))
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)


def curves(
    rows: pd.DataFrame,
    x: str,
    y: str,
    *,
    panels: tuple[str, str],
    title: str,
    level: tuple[str, Callable[[str], float]] | None = None,
) -> Figure:
    """Draw the mean of `y` against `x` for each method, in a grid whose rows and columns `panels` names.

    `level` is the label of a dashed line, and a function that gives its height in each row of the grid.
    """
    downs, acrosses = (rows[column].unique() for column in panels)
    figure, axes = _grid(len(downs), len(acrosses), title, sharex=True)
    for (i, j), ax in np.ndenumerate(axes):
        here = rows[(rows[panels[0]] == downs[i]) & (rows[panels[1]] == acrosses[j])]
        styles = zip(COLORS, MARKERS, strict=True)
        for method in rows["method"].unique():
            means = here[here["method"] == method].groupby(x)[y].mean()
            color, marker = ("black", "") if method == "Bayes rule" else next(styles)
            ax.plot(means, label=method, color=color, marker=marker, markerfacecolor="none", linewidth=1.2)
        if level is not None:
            ax.axhline(level[1](downs[i]), label=level[0], color="black", linestyle="--", linewidth=1)
        ax.set_title(f"{downs[i]}, {acrosses[j]}", fontsize="medium")
        ax.set(xlabel=x, ylabel=y)
        ax.label_outer()
    _legend(figure, axes[0, 0], len(acrosses))
    return figure


def distributions(rows: pd.DataFrame, values: Sequence[str], *, title: str) -> Figure:
    """Draw a violin for each method, with its median, in a panel for each value."""
    groups = rows.groupby("method", sort=False)
    figure, axes = _grid(1, len(values), title)
    figure.set_figheight(1.4 + 0.35 * groups.ngroups)
    for value, ax in zip(values, axes[0], strict=True):
        samples = [sample.to_numpy() for _, sample in groups[value]]
        spread = [
            index for index, sample in enumerate(samples) if np.ptp(sample) > 0
        ]  # others have no density
        if spread:
            shown = [samples[index] for index in spread]
            ax.violinplot(shown, spread, orientation="horizontal", widths=0.85, showextrema=False)
        ax.plot(groups[value].median(), range(groups.ngroups), "|", color="black", markersize=14)
        ax.set_xlabel(value)
    axes[0, 0].set_yticks(range(groups.ngroups), rows["method"].unique())
    axes[0, 0].set_ylim(groups.ngroups - 0.4, -0.6)
    return figure


def times(rows: pd.DataFrame, *, title: str) -> Figure:
    """Draw the distribution of each method's time on a log scale."""
    return distributions(
        rows.assign(**{"log10 seconds": np.log10(rows["seconds"])}), ["log10 seconds"], title=title
    )


def heatmaps(tables: Mapping[str, pd.DataFrame], *, title: str, signed: bool = False) -> Figure:
    """Draw tables that share their rows side by side, with the value in each cell."""
    first = next(iter(tables.values()))
    figure, axes = _grid(1, len(tables), title)
    figure.set_size_inches(max(3 + len(tables) * (0.4 + 0.65 * first.shape[1]), 7), 2 + 0.3 * len(first))
    for (name, table), ax in zip(tables.items(), axes[0], strict=True):
        values = table.to_numpy(dtype=float)
        colors = "RdBu" if signed else "Blues"
        image = ax.imshow(values, cmap=colors, vmin=-1 if signed else 0, vmax=1, aspect="auto")
        for (i, j), value in np.ndenumerate(values):
            ax.text(
                j,
                i,
                f"{value:z.2f}",
                ha="center",
                va="center",
                color="white" if abs(value) > 0.6 else "black",
            )
        ax.set_xticks(
            range(table.shape[1]),
            table.columns,
            rotation=35,
            ha="right",
            rotation_mode="anchor",
            parse_math=False,
        )
        ax.set_title(name, fontsize="medium")
    axes[0, 0].set_yticks(range(len(first)), first.index, parse_math=False)
    figure.colorbar(image, ax=axes)
    return figure

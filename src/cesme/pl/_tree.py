"""The tree of types and subtypes."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from .._core.fit.markers import specificity, top_markers
from .._core.fit.profile import Profile
from .._core.tree.lineage import Lineage
from .._core.tree.support import CLEAR_SUPPORT
from .._errors import require_count
from .._slots.names import leaf_names, type_names
from .._slots.owning import read_tree
from .._slots.profiles import leaf_groups
from ._canvas import Canvas
from ._colors import distinct_colors

# The plot's coordinates are ems of its text, which is this much smaller than the usual.
TEXT_SCALE = 0.85
ROW_EMS = 1.45
# A branch is long enough for the number above it.
BRANCH_EMS = 2.3
GAP_EMS = 0.9
INK, FAINT_INK = "#222222", "#666666"
#: The columns of a level's table, with the style of each.
COLUMNS: tuple[dict[str, Any], ...] = ({"weight": "bold"}, {"ha": "right"}, {"style": "italic"})


def _width(text: str, style: dict[str, Any]) -> float:
    font = FontProperties(size=10, weight=style.get("weight", "normal"), style=style.get("style", "normal"))
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 10


@dataclass(frozen=True)
class _Table:
    """The names, sizes and markers of one level's clusters, under a row of headings."""

    rows: list[tuple[str, str, str]]

    @classmethod
    def of(
        cls,
        title: str,
        names: np.ndarray,
        profile: Profile,
        rivals: np.ndarray,
        genes: np.ndarray,
        count: int,
    ) -> _Table:
        best = top_markers(specificity(profile, rivals) * rivals.any(axis=1, keepdims=True), count)
        rows = zip(names, profile.sizes, best, strict=True)
        body = [(str(name), f"{size:,.0f}", ", ".join(genes[own])) for name, size, own in rows]
        return cls([(title, "cells", "markers"), *body])

    def of_rows(self, kept: np.ndarray) -> _Table:
        return _Table([self.rows[0], *(self.rows[1 + place] for place in kept)])

    def edges(self) -> np.ndarray:
        """Return where each column starts, and where the last one ends."""
        columns = zip(zip(*self.rows, strict=True), COLUMNS, strict=True)
        return np.cumsum(
            [GAP_EMS, *(max(_width(text, style) for text in own) + GAP_EMS for own, style in columns)]
        )

    def draw(self, ax: Axes, left: float, heights: np.ndarray, colors: np.ndarray, size: float) -> None:
        edges = left + self.edges()
        ax.scatter(
            np.full(len(heights), left), heights, s=(0.65 * size) ** 2, c=colors, linewidths=0, zorder=3
        )
        for row, height in zip(self.rows, [-1.3, *heights], strict=True):
            for text, x, style in zip(row, (edges[0], edges[2] - GAP_EMS, edges[2]), COLUMNS, strict=True):
                look = (
                    {**style, "style": "normal", "color": FAINT_INK}
                    if height < 0
                    else {**style, "color": INK}
                )
                ax.text(x, height, text, size=size, va="center_baseline", parse_math=False, **look)
        ax.plot([left, edges[-1] - GAP_EMS], [-0.75, -0.75], color=FAINT_INK, linewidth=0.5)


@dataclass(frozen=True)
class _Layout:
    """Where each node stands."""

    #: In rows, from the top.
    heights: np.ndarray
    #: Branches from a node to the furthest type below it or, inside a type, to the furthest leaf.
    steps: np.ndarray
    #: The type that holds the whole node, or -1.
    types: np.ndarray

    @classmethod
    def of(cls, lineage: Lineage, types: np.ndarray) -> _Layout:
        nodes = lineage.nodes
        count, members = nodes.n_leaves, nodes.members > 0
        firsts = members.argmax(axis=1)
        within = np.where((members <= (types == types[firsts, None])).all(axis=1), types[firsts], -1)
        heights, steps = np.zeros((2, len(members)))
        for node in range(len(members) - 1, count - 1, -1):
            upper, lower = sorted(nodes.children[node - count], key=firsts.__getitem__)
            heights[[upper, lower]] = heights[node], heights[node] + members[upper].sum()
        for node, children in enumerate(nodes.children, count):
            heights[node] = heights[children].mean()
            steps[node] = 1 + (steps[children] * (within[children] == within[node])).max()
        return cls(heights, steps, within)


def _draw_splits(
    ax: Axes, lineage: Lineage, layout: _Layout, ends: tuple[float, float], colors: np.ndarray, size: float
) -> None:
    """Draw each split with its support; `ends` are where the types' branches end, and the subtypes'."""
    x = np.where(layout.types < 0, *ends) - BRANCH_EMS * layout.steps
    lines, inks, dashes = [], [], []
    for node, (children, support) in enumerate(
        zip(lineage.nodes.children, lineage.splits.support, strict=True), lineage.nodes.n_leaves
    ):
        tips = np.where(layout.types[children] == layout.types[node], x[children], ends[0])
        rows = layout.heights[children]
        lines.append([(tips[0], rows[0]), (x[node], rows[0]), (x[node], rows[1]), (tips[1], rows[1])])
        inks.append(INK if layout.types[node] < 0 else colors[layout.types[node]])
        dashes.append("solid" if support >= CLEAR_SUPPORT else "dotted")
        ax.text(
            x[node] + 0.2,
            layout.heights[node],
            f"{support:.2f}",
            size=0.75 * size,
            color=FAINT_INK,
            va="center_baseline",
        )
    ax.add_collection(LineCollection(lines, colors=inks, linestyles=dashes or "solid", linewidths=size / 9))


def tree(
    adata: AnnData, key: str = "cesme", n_genes: int = 3, *, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Draw the tree of types and, to its right, each type's subtypes, with their sizes and markers.

    The number at a split is its `support` in :func:`cesme.get.splits`, and a split under 0.3 is dotted. The
    markers of a type are against all others, and those of a subtype against its siblings.

    Parameters
    ----------
    adata
        The result of :func:`cesme.tl.cluster` or :func:`cesme.tl.mdgmm`. Nothing is written.
    key
        The key of that run.
    n_genes
        Markers of each type and subtype.
    ax
        Axes to draw on. The text shrinks to fit them.
    show
        Show the figure. The default follows `scanpy.settings.autoshow`.

    Returns
    -------
    matplotlib.axes.Axes or None
        The axes, unless the figure was shown.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> ax = cesme.pl.tree(adata, show=False)
    """
    require_count("n_genes", n_genes, 1)
    saved, lineage = read_tree(adata, key)
    types, groups, names = (
        saved.hierarchy.types,
        leaf_groups(adata, key, saved),
        type_names(adata, key, saved),
    )
    layout, divided = _Layout.of(lineage, types), np.flatnonzero(np.bincount(types)[types] > 1)
    coarse = _Table.of(
        "type", names, groups.profile.merged(types), 1 - np.eye(len(names)), groups.genes, n_genes
    )
    siblings = (types[:, None] == types) - np.eye(len(types))
    fine = _Table.of(
        "subtype", leaf_names(adata, key, saved), groups.profile, siblings, groups.genes, n_genes
    )
    fine = fine.of_rows(divided)

    depths = [BRANCH_EMS * layout.steps[own].max(initial=0) for own in (layout.types < 0, layout.types >= 0)]
    first = max(depths[0], 2 * BRANCH_EMS) + GAP_EMS
    between = first + coarse.edges()[-1]
    second = between + depths[1] + GAP_EMS
    extent = np.array([second + fine.edges()[-1] if len(divided) else between, (len(types) + 1.5) * ROW_EMS])
    canvas, size = Canvas(ax, size=tuple(extent * TEXT_SCALE)), TEXT_SCALE * plt.rcParams["font.size"]
    if ax is not None:
        size = min(size, *(np.array(ax.bbox.size) * 72 / ax.figure.dpi / extent))
    (ax,) = canvas.axes

    palette = adata.uns.get(f"{key}_colors", ()) if list(names) == list(saved.type_names) else ()
    colors = np.array(distinct_colors(len(names), list(palette)))
    tops = np.array([np.flatnonzero(layout.types == own)[-1] for own in range(len(names))])
    _draw_splits(ax, lineage, layout, (first, second), colors, size)
    coarse.draw(ax, first, layout.heights[tops], colors, size)
    if len(names) > 1:
        ax.text(
            first - GAP_EMS, -1.3, "support", size=size, color=FAINT_INK, ha="right", va="center_baseline"
        )
    if len(divided):
        roots = tops[tops >= len(types)]
        stems = layout.heights[roots], between, second - BRANCH_EMS * layout.steps[roots]
        ax.hlines(*stems, colors=list(colors[layout.types[roots]]), linewidths=size / 9)
        fine.draw(ax, second, layout.heights[divided], colors[types[divided]], size)
    ax.set(xlim=(0, extent[0]), ylim=(len(types) - 0.5, -2))
    ax.set_axis_off()
    return None if canvas.finish(show) else ax

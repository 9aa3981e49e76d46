"""The score of each candidate number of clusters."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._canvas import Canvas, add_legend

# The view spans this many of the best candidates, since far worse ones would flatten the decision.
N_CONTENDERS = 6
MARGIN = 0.15


def selection(
    adata: AnnData, key: str = "cesme", *, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Draw the scores of the best numbers of clusters, and mark the chosen one. Higher is better.

    A flat top is a close choice. For the tree, each step is the vote for one more split, from -1 to 1.

    Parameters
    ----------
    adata
        The result of :func:`cesme.tl.cluster` or :func:`cesme.tl.mdgmm`. Nothing is written.
    key
        The key of that run.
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
    >>> adata = cesme.datasets.simulate_cesme()
    >>> cesme.tl.cluster(adata)
    >>> ax = cesme.pl.selection(adata, show=False)
    """
    if "selection" not in adata.uns.get(key, {}):
        raise KeyError(
            f"adata.uns[{key!r}] holds no candidates' scores. Run cesme.tl.cluster or cesme.tl.mdgmm first, "
            "and pass its key_added as key."
        )
    candidates, chosen = adata.uns[key]["selection"], adata.uns[key]["n_clusters"]
    canvas = Canvas(ax)
    (ax,) = canvas.axes
    (scores,) = ax.plot(
        candidates["n_clusters"], candidates["score"], marker="o", markersize=4, color="tab:blue"
    )
    choice = ax.axvline(chosen, linestyle="--", color="tab:red", zorder=1)
    best = np.argsort(-candidates["score"], kind="stable")[:N_CONTENDERS]
    numbers, values = np.r_[candidates["n_clusters"][best], chosen], candidates["score"][best]
    if len(candidates["score"]) > N_CONTENDERS and (reach := MARGIN * np.ptp(values)):
        ax.set(
            xlim=(numbers.min() - 0.6, numbers.max() + 0.6), ylim=(values.min() - reach, values.max() + reach)
        )
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set_xlabel("number of clusters")
    ax.set_ylabel(str(candidates["criterion"]), parse_math=False)
    ax.set_title(key, parse_math=False)
    add_legend(ax, [scores, choice], ["candidates", f"chosen: {chosen}"])
    return None if canvas.finish(show) else ax

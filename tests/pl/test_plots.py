import pickle
import random
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex, to_rgba_array
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score

from cesme import datasets, get, pl
from cesme.pl._colors import distinct_colors

# As mathtext, the first of these would raise an error when drawn.
NAMES = ["$a^$ and a long name to clip", "CD4/CD8 é", "_third"]
GENES = ["$g_$", "B", "C", "D"]
EFFECTS = np.array([[3.0, 1, -1, -2], [-1, -2, 0.5, 4], [-2, 2, 3, -1]])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def adata():
    obs = pd.DataFrame(
        {
            "$t_$": pd.Categorical(
                np.repeat([*NAMES, None], [50, 40, 20, 10]), categories=[*NAMES, "unused"]
            ),
            "cesme": pd.Categorical(np.repeat(["2", "3", "0", "1"], [45, 5, 40, 30])),
            "many": np.arange(120) % 110,
        },
        index=np.arange(120).astype(str),
    )
    selection = {"n_clusters": np.arange(1, 6), "score": np.array([0, 2, 3, 5, 1.0]), "criterion": "fit"}
    umap = np.random.default_rng(0).normal(size=(120, 2))
    return AnnData(obs=obs, obsm={"X_umap": umap}, uns={"cesme": {"n_clusters": 4, "selection": selection}})


@pytest.fixture
def marker_table(monkeypatch):
    """Known tables in place of a fitted model's."""
    table = pd.DataFrame(
        {
            "cluster": pd.Categorical(np.repeat(["0", "1", "2"], 4)),
            "gene": GENES * 3,
            "score": 10 * EFFECTS.ravel(),
            "effect_size": EFFECTS.ravel(),
            "mean_in": EFFECTS.ravel() + 2,
            "fraction_in": (EFFECTS.ravel() + 2) / 6,
        }
    ).sort_values(["cluster", "score"], ascending=[True, False])

    def curves(adata, genes, key):
        rows = [(gene, x, 2 * x) for x in (0, 1) for gene in genes]
        return pd.DataFrame(rows, columns=["gene", "value", "latent"])

    monkeypatch.setattr(get, "markers", lambda adata, key, **options: table)
    monkeypatch.setattr(get, "transforms", curves)
    return table


def texts(artists):
    return [artist.get_text() for artist in artists]


def legend_colors(ax):
    legend = ax.get_legend()
    return dict(
        zip(texts(legend.texts), [to_hex(line.get_color()) for line in legend.legend_handles], strict=True)
    )


def assert_legible(figure):
    figure.canvas.draw()
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    for box in boxes:
        assert figure.bbox.contains(*box.min)
        assert figure.bbox.contains(*box.max)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    for ax in figure.axes:
        assert min(ax.bbox.size) / figure.dpi > 1.5
        for group in (ax.get_xticklabels(), ax.get_yticklabels(), ax.texts):
            extents = [text.get_window_extent() for text in group]
            assert not any(first.overlaps(second) for first, second in combinations(extents, 2))


PLOTS = {
    "umap": lambda adata, **options: pl.umap_comparison(adata, "$t_$", **options),
    "confusion": lambda adata, **options: pl.confusion(adata, truth="$t_$", **options),
    "selection": pl.selection,
    "markers": pl.markers,
    "transforms": pl.transforms,
}


@pytest.mark.usefixtures("marker_table")
@pytest.mark.parametrize("name", PLOTS)
class TestEveryPlot:
    def test_is_legible(self, adata, name):
        PLOTS[name](adata, show=False)
        assert_legible(plt.gcf())

    def test_draws_on_given_axes_and_shows_by_default(self, adata, name, monkeypatch):
        shown = []
        monkeypatch.setattr(plt, "show", lambda: shown.append(True))
        figure, ax = plt.subplots(figsize=(5, 3))
        assert PLOTS[name](adata, ax=ax, show=False) in (ax, [ax])
        assert ax.has_data()
        assert (plt.get_fignums(), tuple(figure.get_size_inches()), shown) == ([figure.number], (5, 3), [])
        assert PLOTS[name](adata, ax=ax) is None
        assert shown == [True]


@pytest.mark.parametrize(("n_colors", "gap"), [(30, 0.1), (150, 0.03)])
def test_colours_stay_apart(n_colors, gap):
    assert pdist(to_rgba_array(distinct_colors(n_colors))).min() > gap


def test_umap_titles_and_matched_colours(adata):
    truth, clusters, many = pl.umap_comparison(adata, ["cesme", "many"], truth="$t_$", show=False)
    assert truth.get_title() == "$t_$\n3 known classes"
    assert clusters.get_title() == "cesme\n4 clusters, accuracy 95.5%"
    known, found = legend_colors(truth), legend_colors(clusters)
    assert list(known) == [*NAMES, "missing"]
    assert [found["2"], found["0"], found["1"]] == [known[name] for name in NAMES]
    assert found["3"] not in known.values()
    assert len(set(legend_colors(many).values())) == 110
    assert_legible(plt.gcf())

    (dots,) = truth.collections
    drawn = {
        tuple(point): to_hex(fill)
        for point, fill in zip(dots.get_offsets(), dots.get_facecolors(), strict=True)
    }
    expected = [known.get(name, known["missing"]) for name in adata.obs["$t_$"]]
    assert [drawn[tuple(point)] for point in adata.obsm["X_umap"]] == expected


def test_umap_keeps_scanpys_colours_unless_they_repeat(adata):
    adata.uns["cesme_colors"] = ["#000001", "#000002", "#000003", "#000004"]
    adata.uns["many_colors"] = ["grey"] * 110
    assert (
        list(legend_colors(*pl.umap_comparison(adata, "cesme", show=False)).values())
        == adata.uns["cesme_colors"]
    )
    assert len(set(legend_colors(*pl.umap_comparison(adata, "many", show=False)).values())) == 110


def test_a_missing_umap_is_computed():
    adata = datasets.simulate_mdgmm(45, 101, n_clusters=2, separation=3)
    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    pl.umap_comparison(adata, "label", show=False)
    assert silhouette_score(adata.obsm["X_umap"], adata.obs["label"]) > 0.5
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before  # noqa: NPY002


def test_confusion_puts_matches_on_the_diagonal(adata):
    ax = pl.confusion(adata, truth="$t_$", show=False)
    assert (texts(ax.get_yticklabels()), texts(ax.get_xticklabels())) == (NAMES, ["2", "0", "1", "3"])
    counts = {text.get_position(): text.get_text() for text in ax.texts}
    assert counts == {(0, 0): "45", (3, 0): "5", (1, 1): "40", (2, 2): "20"}
    assert "10 with no class" in ax.get_title()


def test_selection_shows_the_decision_among_far_worse_scores(adata):
    scores = np.r_[0, 900, 999, 1000, 999.5, 998, 997, 996, 500, 0]
    adata.uns["cesme"]["selection"] |= {"n_clusters": np.arange(1, 11), "score": scores}
    low, high = pl.selection(adata, show=False).get_ylim()
    assert 990 < low < 996 < 1000 < high < 1005


@pytest.mark.usefixtures("marker_table")
def test_the_dot_plot_keeps_its_text_whole_and_shows_the_table(adata):
    ax = pl.markers(adata, n_genes=2, kind="dotplot", show=False)
    ax.figure.canvas.draw()
    assert texts(ax.get_xticklabels()) == ["$g_$", "B", "D", "C"]
    for drawn in (own for own in ax.figure.axes if own.has_data()):
        assert ax.figure.bbox.contains(*drawn.get_tightbbox().min)
        assert ax.figure.bbox.contains(*drawn.get_tightbbox().max)
    sizes = ax.collections[0].get_sizes()
    assert np.corrcoef(sizes, (EFFECTS[:, [0, 1, 3, 2]].ravel() + 2) ** 1.5)[0, 1] > 0.999


@pytest.mark.parametrize("given", [False, True])
def test_the_tree_names_both_levels_and_no_text_overlaps(nested, given):
    nested.obs["cesme"] = nested.obs["cesme"].cat.rename_categories(NAMES)
    ax = pl.tree(nested, ax=plt.subplots(figsize=(4, 2))[1] if given else None, show=False)
    ax.figure.canvas.draw()
    table = get.splits(nested)
    wanted = {*NAMES, "0,0", "0,1", *(f"{support:.2f}" for support in table["support"])}
    assert wanted <= set(texts(ax.texts))
    assert ", ".join(table["left_markers"].iloc[-1][:3]) in texts(ax.texts)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*box.max) and ax.figure.bbox.contains(*box.min) for box in boxes)


def test_selection_draws_the_scores_and_the_choice(adata):
    scores, choice = pl.selection(adata, show=False).lines
    assert scores.get_xydata().tolist() == [[1, 0], [2, 2], [3, 3], [4, 5], [5, 1]]
    assert set(choice.get_xdata()) == {4}


@pytest.mark.usefixtures("marker_table")
def test_markers_are_the_top_genes_of_each_cluster(adata):
    ax = pl.markers(adata, n_genes=2, show=False)
    assert texts(ax.get_xticklabels()) == ["$g_$", "B", "D", "C"]
    np.testing.assert_array_equal(ax.images[0].get_array(), EFFECTS[:, [0, 1, 3, 2]])


def test_markers_refuses_ambiguous_names_and_a_single_cluster(adata, marker_table, monkeypatch):
    marker_table["gene"] = marker_table["gene"].replace("C", "B")
    with pytest.raises(ValueError, match=r"'B'.*var_names_make_unique"):
        pl.markers(adata)
    monkeypatch.setattr(get, "markers", lambda *_, **__: marker_table[:0])
    with pytest.raises(ValueError, match="at least two clusters"):
        pl.markers(adata)


@pytest.mark.usefixtures("marker_table")
def test_transforms_draws_each_top_marker(adata):
    ax = pl.transforms(adata, show=False)
    assert list(legend_colors(ax)) == ["$g_$", "D", "C"]
    assert [list(line.get_ydata()) for line in ax.lines] == [[0, 2]] * 3
    assert len({line.get_color() for line in ax.lines}) == 3


@pytest.mark.parametrize(
    ("plot", "error", "message"),
    [
        (lambda adata: pl.umap_comparison(adata, ["cesme", "mdgmm"]), KeyError, "no column 'mdgmm'"),
        (lambda adata: pl.umap_comparison(adata, []), ValueError, "at least one"),
        (lambda adata: pl.umap_comparison(adata, "depth"), TypeError, "measurements"),
        (lambda adata: pl.umap_comparison(adata, "cesme", ax=[]), ValueError, "ax must hold 1"),
        (lambda adata: pl.confusion(adata, truth="empty"), ValueError, "no label"),
        (lambda adata: pl.selection(adata, "mdgmm"), KeyError, "Run cesme.tl.cluster"),
        (lambda adata: pl.markers(adata, n_genes=0), ValueError, "n_genes"),
        (lambda adata: pl.transforms(adata, []), ValueError, "at least one gene"),
    ],
)
def test_bad_input_opens_no_figure(adata, plot, error, message):
    adata.obs["depth"], adata.obs["empty"] = np.linspace(0, 1, adata.n_obs), np.nan
    with pytest.raises(error, match=message):
        plot(adata)
    assert not plt.get_fignums()

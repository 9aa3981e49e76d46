import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from batches import embedding_scores, fitted
from scipy import sparse
from scoring import scores
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score
from suites import with_batches

import cesme
from cesme._core.data.rows import Rows
from cesme._core.data.sketch import Sampler
from cesme._core.tree.choice import choose


def with_effect(adata, batches, spread=0.8, seed=1):
    """Multiply each gene in each batch but the first by its own factor."""
    rng, codes = np.random.default_rng(seed), np.unique(batches, return_inverse=True)[1]
    factors = (
        rng.lognormal(0, spread, (codes.max() + 1, adata.n_vars)) ** (np.arange(codes.max() + 1) > 0)[:, None]
    )
    adata.X, adata.obs["batch"] = (
        rng.poisson(adata.X.toarray() * factors[codes]),
        np.asarray(batches).astype(str),
    )
    return adata


@pytest.mark.parametrize(
    ("shares", "spread"), [((0.5, 0.5, 0.5), 0.8), ((0.8, 0.3, 0.0), 0.8), ((0.5, 0.5, 0.5), 2)]
)
def test_clusters_cut_across_batches_of_any_composition(tool, make_counts, shares, spread):
    adata = make_counts((300, 200, 150))
    second = np.random.default_rng(1).random(650) < np.array(shares)[adata.obs["label"].cat.codes]
    tool(with_effect(adata, second, spread))
    assert adjusted_rand_score(adata.obs["label"], adata.obs["k"]) < 0.9
    tool(adata, batch_key="batch")
    assert adjusted_rand_score(adata.obs["label"], adata.obs.get("k_fine", adata.obs["k"])) > 0.97
    assert adata.uns["k"]["diagnostics"]["batch_nmi"] == pytest.approx(
        normalized_mutual_info_score(second, adata.obs["k"])
    )
    np.testing.assert_allclose(
        adata.varm["k_latent_mean"][:, 1], adata.layers["k_latent"][second].mean(axis=0), atol=1e-4
    )
    cesme.tl.predict(adata, adata, key="k")
    assert list(adata.obs["k_predicted"]) == list(adata.obs["k"])


@pytest.mark.parametrize(("count", "spread"), [(2, 0.3), (2, 0.8), (5, 0.3), (5, 0.8)])
def test_one_type_in_several_batches_is_one_cluster(make_counts, count, spread):
    adata = with_effect(make_counts((500,)), np.arange(500) % count, spread)
    assert fitted(adata, batch_key="batch").obs["cesme_fine"].nunique() == 1


@pytest.mark.parametrize("spread", [0, 0.3])
def test_a_type_that_fills_a_batch_by_itself_is_kept(make_counts, spread):
    adata = make_counts((200, 200, 200, 150))
    with_effect(adata, np.where(adata.obs["label"] == "3", 2, np.arange(750) % 2), spread)
    assert adjusted_rand_score(adata.obs["label"], fitted(adata, batch_key="batch").obs["cesme"]) > 0.97


def test_a_subtype_that_one_batch_lacks_is_kept(make_nested):
    adata = make_nested((500, 300, 200, 120))
    adata.X *= 2
    with_effect(adata, np.where(adata.obs["subtype"] == "1", 0, np.arange(adata.n_obs) % 2), 0.15, seed=0)
    assert adjusted_rand_score(adata.obs["subtype"], fitted(adata, batch_key="batch").obs["cesme_fine"]) > 0.8


def test_batches_with_no_effect_leave_the_embedding_alone(make_counts):
    adata = make_counts((400, 300, 200))
    adata.obs["batch"] = np.random.default_rng(0).random(900) < np.where(adata.obs["label"] == "1", 0.95, 0.4)
    plain, told = fitted(adata), fitted(adata, batch_key="batch")
    np.testing.assert_array_equal(told.obsm["X_cesme"], plain.obsm["X_cesme"])
    assert told.obs["cesme"].equals(plain.obs["cesme"])


def test_several_columns_of_two_technologies_that_never_meet(tool, make_counts, tmp_path):
    adata, rng = make_counts((400, 300, 200)), np.random.default_rng(0)
    obs, factors = adata.obs, (rng.lognormal(0, spread, (3, 300)) for spread in (1.2, 0.25))
    obs["kit"], obs["donor"] = rng.integers(2, size=900), pd.Categorical(rng.choice(["a", "b", "c"], 900))
    adata.X = rng.poisson(
        adata.X.toarray() * next(factors)[obs["kit"]] * next(factors)[obs["donor"].cat.codes]
    )
    tool(adata, batch_key=["kit", "donor"])
    assert adjusted_rand_score(obs["label"], obs["k"]) > 0.97
    assert adata.varm["k_latent_mean"].shape == (300, 6)
    adata.write_h5ad(tmp_path / "a.h5ad")
    read = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert (cesme.get.splits(read, "k")["batch"] < 0.1).all()
    query = cesme.tl.predict(read[read.obs["donor"] != "a"].copy(), read, key="k", copy=True).obs
    np.testing.assert_allclose(query["k_predicted_confidence"], query["k_confidence"], atol=1e-5)
    cesme.tl.cluster(read, restrict_to=("k", ["0"]))
    assert read.obs["cesme"].nunique() == 3
    with pytest.raises(KeyError, match="'none'"):
        tool(adata, batch_key=["kit", "none"])


def test_cells_outside_the_sample_are_corrected_too(make_counts):
    adata = with_effect(make_counts((2000, 1200, 800)), np.arange(4000) % 3)
    points = fitted(adata, batch_key="batch", sketch_size=300).obsm["X_cesme"]
    found = embedding_scores(points, adata.obs)
    assert found["classifier F1"] > 0.99
    assert found["mixing"] > 0.8


@pytest.mark.parametrize(("n_clusters", "init"), [(None, "auto"), (1, "auto"), (3, "kmeans")])
def test_a_batch_that_the_sample_misses(tool, make_counts, n_clusters, init):
    adata = make_counts((2000, 1500, 1000), seed=1)
    adata.obs["batch"] = np.where(np.arange(4500) == 7, 2, np.arange(4500) % 2)
    tool(adata, n_clusters, init=init, batch_key="batch", sketch_size=200)
    assert adata.obs["k"].nunique() == (n_clusters or 3)
    assert adata.obs["k_confidence"].iloc[7] > 0.9


@pytest.mark.parametrize("shift", [0, -1, 1e6])
def test_the_projection_gives_the_trees_own_points(cells, shift):
    X = cells.X.toarray().astype(float)
    X[0, 70] = 60
    sketch = Sampler(Rows.of(X + shift), np.ones(300, bool), np.zeros(270, int), 0).draw(1000)
    choice = choose(sketch, None)
    np.testing.assert_allclose(
        choice.projection(X[sketch.cells] + shift, sketch.batches), choice.tree.points, atol=1e-3
    )


def test_the_embedding_does_not_see_forced_labels(tool):
    noise = AnnData(np.random.default_rng(0).poisson(0.5, (300, 1000)))
    forced = tool(noise, 3, copy=True)
    np.testing.assert_array_equal(forced.obsm["X_k"], tool(noise, copy=True).obsm["X_k"])
    assert silhouette_score(forced.obsm["X_k"], forced.obs["k"]) < 0.35
    assert tool(noise[:, :1].copy(), copy=True).obsm["X_k"].shape == (300, 2)


def test_the_umap_is_drawn_from_the_corrected_embedding(make_counts):
    adata = with_effect(make_counts((60, 50, 40)), np.arange(150) % 2)
    cesme.tl.cluster(adata, batch_key="batch")
    adata.obs["named"], adata.X = adata.obs["cesme"].map(lambda name: f"type {name}"), None
    cesme.pl.umap_comparison(adata, ["batch", "named"], show=False)
    assert silhouette_score(adata.obsm["X_umap"], adata.obs["batch"]) < 0.05


def test_memory_follows_the_genes_that_are_used(tool):
    rng = np.random.default_rng(0)
    values = sparse.random_array((1200, 100_000), density=0.001, format="csr", rng=rng, dtype=np.float32)
    adata = AnnData(values, obs={"batch": (np.arange(1200) % 300).astype(str)})
    tracemalloc.start()
    tool(adata, batch_key="batch")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 100_000 * 8  # one dense table of batches by genes
    expected = adata.layers["k_latent"][adata.obs["batch"].to_numpy() == "0"].mean(axis=0)
    np.testing.assert_allclose(adata.varm["k_latent_mean"][:, 0].toarray().ravel(), expected, atol=1e-5)


def test_stimulated_and_control_cells_mix(tool, shared_data):
    adata = anndata.read_h5ad(shared_data / "other" / "kang_stim.h5ad")
    tool(adata, batch_key="label")
    assert adata.uns["k"]["n_clusters"] >= 5
    assert adjusted_rand_score(adata.obs["label"], adata.obs["k"]) < 0.02


def test_the_batch_suite(shared_data):
    rows = []
    for name, adata in with_batches(shared_data):
        result = fitted(adata, batch_key="batch")
        rows.append(scores("", adata.obs["label"], result.obs["cesme"].cat.codes))
        if name == "kang_ifnb":
            assert cesme.get.splits(result)["batch"].max() < 0.6
    assert pd.DataFrame(rows)["ARI"].mean() >= 0.8
    assert pd.DataFrame(rows)["type F1"].mean() >= 0.84

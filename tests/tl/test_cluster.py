import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import cesme


def test_slots(tool, cells, capsys):
    assert tool(cells) is None
    assert capsys.readouterr().out == ""
    assert list(cells.obs["k"].value_counts(sort=False).items()) == [("0", 120), ("1", 90), ("2", 60)]
    assert cells.obs["k_confidence"].between(0.5, 1).all()
    np.testing.assert_array_equal(cells.obsm["k_proba"].argmax(axis=1), cells.obs["k"].cat.codes)
    np.testing.assert_allclose(cells.obsm["k_proba"].sum(axis=1), 1, rtol=1e-5)
    assert cells.obsm["k_discriminant"].shape == (270, 2)
    latent = cells.layers["k_latent"]
    np.testing.assert_array_equal(latent.indices, cells.X.indices)
    np.testing.assert_allclose(cells.varm["k_latent_mean"][:, 0], latent.toarray().mean(axis=0), atol=1e-4)
    assert cells.var["k_selected"].iloc[:60].all()
    assert not cells.var["k_selected"].all()
    record = cells.uns["k"]
    assert (record["n_clusters"], record["converged"], record["model"]["format_version"]) == (3, True, 2)
    assert record["selection"]["n_clusters"][record["selection"]["score"].argmax()] == 3


def test_em_runs_from_the_tree_only_under_the_paper_preset(cells):
    default, paper = (cesme.MDGMM(3, init="tree", preset=name).fit(cells.X) for name in ("default", "paper"))
    assert default.n_iter_ == 1 < paper.n_iter_


def test_latent_units(cells):
    cesme.tl.cluster(cells)
    cesme.tl.mdgmm(cells)
    np.testing.assert_allclose(cells.layers["cesme_latent"].toarray().std(axis=0, ddof=1), 1, rtol=1e-3)
    values = pd.DataFrame(cells.layers["mdgmm_latent"].toarray())
    residuals = values - values.groupby(cells.obs["mdgmm"].to_numpy()).transform("mean")
    np.testing.assert_allclose(residuals.std(ddof=0), 1, rtol=1e-3)


def test_layer_mask_and_use_rep(tool, cells):
    cells.layers["logged"], cells.obsm["genes"] = cells.X, cells.X[:, :60].toarray()
    cells.var["keep"] = np.arange(300) >= 40
    subset = tool(cells[:, cells.var["keep"]].copy(), copy=True)
    cells.X = cells.X * 0
    tool(cells, layer="logged", mask_var="keep")
    pd.testing.assert_series_equal(cells.obs["k"], subset.obs["k"])
    assert not cells.var["k_selected"].iloc[:40].any()
    assert cells.layers["k_latent"][:, :40].sum() > 0
    tool(cells, use_rep="genes")
    cesme.tl.predict(cells, cells, key="k")
    assert adjusted_rand_score(cells.obs["label"], cells.obs["k_predicted"]) == 1


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"layer": "none"}, KeyError),
        ({"use_rep": "none"}, KeyError),
        ({"batch_key": "none"}, KeyError),
        ({"mask_var": "none"}, KeyError),
        ({"restrict_to": ("label", ["none"])}, ValueError),
        ({"normalize": "none"}, ValueError),
        ({"key_added": "none/"}, ValueError),
    ],
)
def test_bad_arguments_are_named(tool, cells, options, error):
    with pytest.raises(error, match="none"):
        tool(cells, **options)


def test_no_latent_layer_when_it_is_not_wanted(tool, cells):
    expected = tool(cells, copy=True)
    tool(cells)
    tool(cells, latent=False)
    assert {"k_latent", "k_latent_mean"}.isdisjoint([*cells.layers, *cells.varm])
    pd.testing.assert_frame_equal(cells.obs, expected.obs)
    np.testing.assert_allclose(cells.obsm["k_discriminant"], expected.obsm["k_discriminant"], atol=1e-5)


def test_no_cluster_is_under_the_least_size(tool, make_counts):
    adata = make_counts((200, 150, 100, 20))
    assert tool(adata, copy=True).obs["k"].value_counts().min() == 20
    assert tool(adata, min_cluster_size=21, copy=True).obs["k"].nunique() == 3
    sizes = tool(adata, 4, init="tree", min_cluster_size=30, copy=True).obs["k"].value_counts()
    assert (len(sizes), sizes.min() >= 30) == (4, True)
    for options in (
        {"n_clusters": 4, "min_cluster_size": 115},
        {"min_cluster_size": 471},
        {"min_cluster_size": 0},
    ):
        with pytest.raises(ValueError, match="min_cluster_size"):
            tool(adata, **options)


def test_pbmc_markers_are_the_known_ones(tool):
    bundled = sc.datasets.pbmc68k_reduced()
    adata = AnnData(bundled.raw.X, obs=bundled.obs[["bulk_labels"]], var=bundled.raw.var[[]])
    tool(adata)
    markers = cesme.get.markers(adata, "k")
    known = {
        "CD19+ B": {"CD79A", "MS4A1"},
        "CD56+ NK": {"NKG7", "GNLY"},
        "CD14+ Monocyte": {"FCGR3A", "LYZ", "S100A8"},
    }
    for kind, genes in known.items():
        cluster = adata.obs.loc[adata.obs["bulk_labels"] == kind, "k"].mode()[0]
        assert genes & set(markers.loc[markers["cluster"] == cluster, "gene"].head(10))


def test_the_papers_sets_are_clustered_accurately(shared_data):
    scores = []
    for path in (shared_data / "paper").glob("*.h5ad"):
        adata = anndata.read_h5ad(path)
        cesme.tl.cluster(adata)
        scores.append(cesme.metrics.score(adata.obs["label"], adata.obs["cesme"])["accuracy"])
    assert np.mean(scores) >= 0.82


def test_dozens_of_types_in_a_few_families_are_found(tool):
    rng, n_types, n_genes = np.random.default_rng(0), 40, 1500

    def effects(count, share, size):
        return np.exp(rng.normal(0, size, (count, n_genes)) * (rng.random((count, n_genes)) < share))

    families = effects(5, 0.1, 1.5)[np.arange(n_types) % 5]
    rates = rng.lognormal(-1, 1.3, n_genes) * families * effects(n_types, 0.04, 1.5)
    truth = rng.integers(n_types, size=4000)
    labels = tool(AnnData(rng.poisson(rates[truth])), copy=True).obs["k"]
    assert adjusted_rand_score(truth, labels) > 0.9


def test_umi_data_with_every_gene_scaled(shared_data):
    adata = cesme.benchmark.prepare(anndata.read_h5ad(shared_data / "panel" / "zheng_sorted3774.h5ad"))
    adata.X = adata.X.toarray()
    sc.pp.scale(adata, max_value=10)
    cesme.tl.cluster(adata)
    assert adjusted_rand_score(adata.obs["label"], adata.obs["cesme"]) > 0.5


def test_components_that_are_mostly_noise(tool, shared_data):
    adata = anndata.read_h5ad(shared_data / "paper" / "ting.h5ad")
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    adata.obsm["components"] = PCA(50, svd_solver="full").fit_transform(adata.to_df())
    tool(adata, use_rep="components")
    assert cesme.metrics.score(adata.obs["label"], adata.obs["k"])["accuracy"] > 0.9


@pytest.mark.parametrize("name", ["buettner", "schlitzer", "treutlein"])
def test_algorithm_1_iterates_converges_and_keeps_the_true_labels(shared_data, name):
    adata = cesme.benchmark.prepare(anndata.read_h5ad(shared_data / "paper" / f"{name}.h5ad"))
    model = cesme.CESME(preset="paper", init=adata.obs["label"].to_numpy()).fit(adata.X)
    assert model.converged_ and model.n_iter_ > 1
    assert cesme.metrics.score(adata.obs["label"], model.labels_)["accuracy"] >= 0.9

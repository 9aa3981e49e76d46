"""Floors under the accuracy of one default call. Those on real suites are the project's targets."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from scipy import sparse
from scoring import labels_of, node_f1s, scores
from sklearn.metrics import adjusted_rand_score
from suites import labelled

import cesme


def tissue(sizes, families, *, seed=0, share=0.06, family_share=0.1, n_genes=2000):
    """Overdispersed counts at uneven depths. A family alters some genes, and each type `share` of them."""
    rng = np.random.default_rng(seed)

    def effects(count, share):
        return rng.lognormal(0, 1.5, (count, n_genes)) ** (rng.random((count, n_genes)) < share)

    rates = rng.lognormal(-1.5, 1.3, n_genes) * effects(max(families) + 1, family_share)[families]
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rates = (rates * effects(len(sizes), share))[truth] * rng.lognormal(0, 0.4, (len(truth), 1))
    return sparse.csr_matrix(rng.poisson(rates * rng.gamma(4, 1 / 4, rates.shape)), dtype=np.float32), truth


UNEVEN = np.geomspace(1500, 25, 20).astype(int), np.arange(20) % 4


@pytest.mark.parametrize("seed", range(2))
def test_small_and_related_types_of_a_simulated_tissue(tool, seed):
    X, truth = tissue(*UNEVEN, seed=seed)
    found = scores("", truth, labels_of(X, tool=tool))
    assert found["type F1"] > 0.95
    assert found["ARI"] > 0.98


def test_two_types_stay_apart_whatever_else_is_there():
    X, truth = tissue([400, 300, *[300] * 12], [0, 0, *range(1, 13)], share=0.02, family_share=0.5)
    pair = truth < 2
    for labels in (labels_of(X[pair]), labels_of(X)[pair]):
        assert adjusted_rand_score(truth[pair], labels) > 0.97


def test_an_atlas_with_more_types_than_components():
    X, truth = tissue([60] * 80, np.arange(80) % 4, family_share=0.3, share=0.05, n_genes=3000)
    assert scores("", truth, labels_of(X))["type F1"] > 0.95


def test_small_types_are_found_among_many_times_the_cells_of_a_sketch(tool):
    X, truth = tissue([9000, 6000, 4000, *[80] * 6], np.arange(9) % 3, n_genes=1000, share=0.12)
    assert scores("", truth, labels_of(X, tool=tool, sketch_size=1000))["type F1"] > 0.95


@pytest.mark.parametrize(("n_cells", "seed"), [(5000, 4), (25_000, 0)])
def test_a_rare_type_that_only_adds_genes_to_a_single_cloud(n_cells, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(-1, 1.5, 1000), (n_cells, 1000))
    counts[:50, :20] += rng.poisson(5, (50, 20))
    assert adjusted_rand_score(np.arange(n_cells) < 50, labels_of(counts)) > 0.95


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_cells", [50, 1000])
def test_one_type_at_uneven_depths_is_one_cluster(n_cells, seed):
    assert not labels_of(tissue([n_cells], [0], seed=seed)[0], column="k_fine").any()


def test_the_bundled_blood_cells(tool):
    bundled = sc.datasets.pbmc68k_reduced()
    found = scores("", bundled.obs["bulk_labels"], labels_of(bundled.raw.X, tool=tool))
    assert found["type F1"] > 0.62
    assert found["ARI"] > 0.49


def test_rounding_and_the_seed_change_nothing():
    X = sc.datasets.pbmc68k_reduced().raw.X.toarray()
    nudged = X.copy()
    nudged.flat[::100] = np.nextafter(X.flat[::100], np.float32("inf"))
    assert adjusted_rand_score(labels_of(X), labels_of(nudged, random_state=1)) > 0.99


@cache
def suite_scores(data, suite, tool):
    rows = {}
    for _, name, adata in labelled(data, suite):
        truth, fitted = adata.obs["label"], tool(AnnData(adata.X), key_added="k", latent=False, copy=True)
        rows[name] = scores(suite, truth, fitted.obs["k"].cat.codes.to_numpy())
        if "k_fine" in fitted.obs:
            fine, nodes = scores(suite, truth, fitted.obs["k_fine"].cat.codes), node_f1s(fitted, truth, "k")
            rows[name] |= {
                "leaves": fine["K"],
                "fine F1": fine["named F1"],
                "tree F1": nodes.mean(),
                "worst node": nodes.min(),
            }
    return pd.DataFrame(rows).T


def test_the_fine_level_and_the_tree(shared_data):
    tissues = suite_scores(shared_data, "tissues", cesme.tl.cluster)
    assert tissues["fine F1"].mean() >= 0.7
    assert tissues["leaves"].mean() <= 35
    assert tissues["tree F1"].mean() >= 0.74
    assert tissues.loc["pbmc3k", "worst node"] >= 0.7
    assert suite_scores(shared_data, "atlas", cesme.tl.cluster)["tree F1"].mean() >= 0.66


@pytest.mark.parametrize(
    ("suite", "ari", "type_f1"),
    [("tissues", 0.55, 0.66), ("atlas", 0.52, 0.57), ("features", 0.58, 0.63), ("panel", 0.72, 0.82)],
)
def test_real_suites(shared_data, suite, ari, type_f1):
    found = suite_scores(shared_data, suite, cesme.tl.cluster).mean()
    assert found["ARI"] >= ari
    assert found["type F1"] >= type_f1


def test_no_tissue_is_far_below_the_recipe(shared_data):
    recipe = pd.read_csv(shared_data / "baselines.tsv", sep="\t", index_col=["suite", "name"])[
        "recipe_type_f1"
    ]
    found = suite_scores(shared_data, "tissues", cesme.tl.cluster)["type F1"]
    assert (found - recipe["tissues"]).min() >= -0.07


def test_the_diagonal_mixture_on_tissues(shared_data):
    assert suite_scores(shared_data, "tissues", cesme.tl.mdgmm)["type F1"].mean() >= 0.6

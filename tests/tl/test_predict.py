from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score

import cesme

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format_1.h5ad"


def predicted(query, reference, **options):
    return cesme.tl.predict(query, reference, key="k", key_added="p", copy=True, **options).obs


@pytest.mark.parametrize("raw", [True, False])
def test_training_cells_get_their_own_results(tool, make_counts, raw):
    reference = make_counts(n_markers=3)
    if not raw:
        cesme.pp.log_normalize(reference)
    tool(reference, 3)
    obs = predicted(reference, reference)
    assert list(obs["p"]) == list(obs["k"])
    np.testing.assert_allclose(obs["p_confidence"], obs["k_confidence"], atol=1e-5)
    assert obs["p_novel"].dtype == bool


@pytest.mark.parametrize("target_sum", [None, 1e4, 50])
def test_any_depth_gives_the_same_answer(tool, make_counts, target_sum):
    reference, query = tool(make_counts(n_markers=3), 3, copy=True), make_counts(seed=1, n_markers=3)
    logged = cesme.pp.log_normalize(query, target_sum=target_sum, copy=True)
    del logged.uns["log_normalize"]
    expected, found = predicted(query, reference), predicted(logged, reference)
    assert (expected["p"] == found["p"]).mean() > 0.98
    np.testing.assert_allclose(expected["p_confidence"], found["p_confidence"], atol=0.05)


def test_a_reference_of_few_genes_normalises_over_all(tool, make_counts):
    full = cesme.pp.log_normalize(make_counts(), copy=True)
    reference = tool(full[:, :30].copy(), 3, copy=True)
    obs = predicted(make_counts(), reference)
    np.testing.assert_allclose(obs["p_confidence"], reference.obs["k_confidence"], atol=1e-5)


def test_genes_are_matched_by_name(tool, make_counts):
    reference, query = tool(make_counts(), copy=True), make_counts(seed=1)
    expected, order = predicted(query, reference), np.random.default_rng(0).permutation(300)
    extra = AnnData(
        query.X[:, :50] * 9, obs=query.obs[[]], var=pd.DataFrame(index=[f"x{j}" for j in range(50)])
    )
    shuffled = predicted(anndata.concat([query[:, order], extra], axis=1), reference)
    pd.testing.assert_frame_equal(shuffled, expected.drop(columns="label"), atol=1e-5)
    assert adjusted_rand_score(query.obs["label"], predicted(query[:, order[:220]], reference)["p"]) == 1
    with pytest.raises(ValueError, match="at least half"):
        predicted(query[:, order[:60]], reference)


@pytest.mark.parametrize("scale", [1, 15])
def test_a_new_type_is_novel(tool, make_counts, scale):
    query = make_counts(scale * np.array([100, 100, 100, 40]), seed=1)
    obs = predicted(query, tool(make_counts(), copy=True))
    new = obs["label"] == "3"
    assert obs["p_novel"][new].mean() >= 0.9
    assert obs["p_novel"][~new].mean() <= 0.05


def test_one_cell_is_a_query(tool, make_counts):
    reference = tool(make_counts(), copy=True)
    obs = predicted(make_counts()[:1], reference)
    assert (obs["p"].iloc[0], obs["p_novel"].iloc[0]) == (reference.obs["k"].iloc[0], False)


def test_a_new_batch_is_aligned(tool):
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    centers = rng.normal(size=(3, 10)) * 2
    X = centers[truth] + rng.normal(size=(600, 10))
    reference = tool(AnnData(X[:300]), copy=True)
    query = AnnData(X[300:] + 0.45 * (centers[1] - centers[0]))
    query.obs["batch"] = "new"
    assert adjusted_rand_score(truth[300:], cesme.CESME().fit(X[:300]).predict(query.X)) < 0.9
    for batch_key in (None, "batch"):
        cesme.tl.predict(query, reference, key="k", batch_key=batch_key)
        assert adjusted_rand_score(truth[300:], query.obs["k_predicted"]) > 0.98
        assert not query.obs["k_predicted_novel"].any()
        assert query.uns["k_predicted"]["shifted"] == (batch_key is None)


def test_names_follow_merging_and_reordering(tool, cells):
    tool(cells)
    cells.obs["k"] = pd.Categorical(cells.obs["k"].map({"0": "T", "1": "B", "2": "T"}))
    obs = predicted(cells, cells)
    assert list(obs["p"]) == list(obs["k"])
    assert list(cesme.get.markers(cells, "k")["cluster"].cat.categories) == ["B", "T"]


def _curated(adata):
    adata.obs.loc[adata.obs_names[adata.obs["k"] == "T"][:5], "k"] = "B"
    return adata


def _slimmed(adata):
    adata.obsm.clear()
    return adata


REFERENCES = {
    "as it is": lambda adata: adata,
    "curated": _curated,
    "slimmed": _slimmed,
    "subset": lambda adata: adata[adata.obs["k"] != "NK"].copy(),
    "joined": lambda adata: anndata.concat([adata[:100], adata[100:]], uns_merge="first"),
    "joined without uns": lambda adata: anndata.concat([adata[:100], adata[100:]]),
}


@pytest.mark.parametrize("change", REFERENCES)
@pytest.mark.parametrize("names", [("T", "B", "NK"), ("T", "B", "T"), ("2", "0", "1")])
def test_new_cells_get_the_names_that_the_reference_has_now(cells, make_counts, names, change):
    cesme.tl.cluster(cells, key_added="k")
    cells.obs["k"] = pd.Categorical(np.array(names)[cells.obs["k"].cat.codes])
    reference = REFERENCES[change](cells) if "T" in names or change != "curated" else cells
    query = make_counts(seed=1)
    expected = np.array(names)[query.obs["label"].cat.codes]
    known = np.isin(expected, reference.obs["k"])
    assert list(predicted(query, reference)["p"][known]) == list(expected[known])


def test_names_that_nothing_proves_are_refused(cells):
    cesme.tl.cluster(cells, key_added="k")
    cells.obs["k"] = cells.obs["k"].map({"0": "2", "1": "0", "2": "1"})
    with pytest.raises(ValueError, match="does not provably rename"):
        predicted(cells, AnnData(obs=cells.obs, uns=cells.uns))


def test_both_levels_and_any_cut_are_predicted(nested, make_nested):
    query = make_nested(seed=1)
    obs = cesme.tl.predict(query, nested, key_added="p", copy=True).obs
    assert adjusted_rand_score(query.obs["subtype"], obs["p_fine"]) > 0.85
    assert list(obs["p_fine"].str.split(",").str[0]) == list(obs["p"])
    own = cesme.tl.predict(nested, nested, key_added="p", copy=True).obs
    assert own["p_fine"].equals(own["cesme_fine"])
    np.testing.assert_allclose(own["p_fine_confidence"], own["cesme_fine_confidence"], atol=1e-5)
    cesme.tl.cut(nested, split=["0"])
    nested.obs["named"] = nested.obs["cesme_cut"].map({"0,0": "a", "0,1": "b", "1": "b", "2": "c"})
    cesme.tl.predict(nested, nested, key="named")
    assert list(nested.obs["named_predicted"]) == list(nested.obs["named"])


def test_subtypes_are_predicted_in_a_new_batch(nested, make_nested):
    query = make_nested(seed=1)
    query.X = np.random.default_rng(0).poisson(
        query.X.toarray() * np.random.default_rng(1).lognormal(0, 0.3, 600) * 3
    )
    query.obs["batch"] = "new"
    cesme.tl.predict(query, nested, key_added="p", batch_key="batch")
    assert adjusted_rand_score(query.obs["subtype"], query.obs["p_fine"]) > 0.8


@pytest.mark.parametrize("method", ["cluster", "mdgmm"])
@pytest.mark.parametrize("case", ["batches", "rep", "one"])
def test_format_1_gives_the_labels_that_it_gave(method, case):
    saved, key = anndata.read_h5ad(FIXTURE.with_name("format_1_options.h5ad")), f"{method}_{case}"
    saved.obs["batch"] = saved.obs["batch"].cat.rename_categories({"y": "new"})
    cesme.tl.predict(saved, saved, key=key, key_added="p")
    assert list(saved.obs["p"]) == list(saved.obs[f"{key}_predicted"])
    np.testing.assert_allclose(saved.obs["p_confidence"], saved.obs[f"{key}_predicted_confidence"], atol=1e-5)
    assert saved.obs["p_novel"].equals(saved.obs[f"{key}_predicted_novel"])
    assert set(cesme.get.markers(saved, key)["gene"]) == (set() if case == "one" else set(saved.var_names))
    with pytest.raises(ValueError, match="Fit again"):
        cesme.tl.cut(saved, 1, key=key)


def test_mismatched_scales_are_refused(tool, cells, make_counts):
    scaled = AnnData(cells.X.toarray() - 1, var=cells.var)
    few_genes = cells[:, :30].copy()
    for query, reference in ((scaled, cells), (scaled, few_genes), (make_counts(), scaled), (cells, scaled)):
        with pytest.raises(ValueError, match="reference was fitted on"):
            predicted(query, tool(reference, copy=True))


@pytest.mark.parametrize("key", ["cesme", "mdgmm"])
def test_format_1_opens_whole(key):
    saved = anndata.read_h5ad(FIXTURE)
    cesme.tl.predict(saved, saved, key=key, key_added="p")
    assert list(saved.obs["p"]) == list(saved.obs[key])
    np.testing.assert_allclose(saved.obs["p_confidence"], saved.obs[f"{key}_confidence"], atol=1e-5)
    assert set(cesme.get.markers(saved, key)["gene"].head(2)) == {"gene0", "gene1"}
    assert cesme.get.transforms(saved, "gene0", key)["latent"].is_monotonic_increasing
    saved.uns[key]["model"]["format_version"] = 3
    with pytest.raises(ValueError, match="Upgrade cesme"):
        cesme.tl.predict(saved, saved, key=key)


def test_format_2_opens_whole():
    saved = anndata.read_h5ad(FIXTURE.with_name("format_2.h5ad"))
    trained = AnnData(uns={"label": saved.uns["trained"]})
    for reference, key, column in [
        (saved, "cesme", "cesme"), (saved, "cesme_fine", "cesme_fine"), (saved, "mdgmm", "mdgmm"),
        (trained, "label", "label_predicted"),
    ]:  # fmt: skip
        cesme.tl.predict(saved, reference, key=key, key_added="p")
        assert list(saved.obs["p"]) == list(saved.obs[column])
        np.testing.assert_allclose(saved.obs["p_confidence"], saved.obs[f"{column}_confidence"], atol=1e-3)
    cesme.tl.cut(saved, 2, key_added="again")
    assert list(saved.obs["again"]) == list(saved.obs["cesme_cut"])
    assert list(cesme.get.splits(saved)["level"]) == ["type", "type", "subtype"]

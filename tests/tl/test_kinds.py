"""Any usual form of counts gives the counts' clusters, or a refusal that names the cause."""

from functools import cache

import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData, concat, read_h5ad
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import cesme


def simulated(seed=0, n_cells=400):
    """Four types with 25 markers each, at uneven depths; no count reaches 50."""
    rates = np.tile(np.random.default_rng(0).gamma(0.8, 0.375, 300), (4, 1))
    for kind in range(4):
        rates[kind, 25 * kind : 25 * kind + 25] = (rates[kind, 25 * kind : 25 * kind + 25] + 0.15) * 6
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=n_cells)
    return rng.poisson(rates[truth] * rng.lognormal(0, 0.5, (n_cells, 1))).clip(0, 49).astype(float), truth


def at_depth(X, total):
    return X / X.sum(axis=1, keepdims=True) * total


def logged(X, total=1e4, base=np.e):
    return np.log1p(at_depth(X, total)) / np.log(base)


def fitted(X, tool=cesme.tl.cluster, uns=None, **options):
    return tool(AnnData(X.astype(np.float32), uns=uns), **{"key_added": "k", **options}, copy=True)


def labels(X, **options):
    return fitted(X, latent=False, **options).obs["k"]


CORRECTIONS = {
    "none": lambda X, rng: X,
    "fractional": lambda X, rng: X * rng.uniform(0.9, 1, X.shape),
    "ambient": lambda X, rng: X - 0.03 * X.mean(axis=0),
}


@cache
def source(path, subset):
    """Return counts, the mask of a subset of their genes, and that subset's clusters."""
    X = simulated()[0] if path is None else read_h5ad(path).to_df().to_numpy(float)
    X = X[:, (X > 0).sum(axis=0) >= 3]
    genes = np.random.default_rng(0).random(X.shape[1]) < (0.7 if subset else 1)
    return X, genes, labels(X[:, genes])


FORMS = {
    "correction": st.sampled_from(list(CORRECTIONS)),
    "total": st.sampled_from([None, *10.0 ** np.arange(7)]),
    "base": st.sampled_from([None, np.e, 2, 10]),
    "recorded": st.booleans(),
    "corrupted": st.lists(st.sampled_from([-1e-6, -3.0, 0.5, 1e4]), max_size=3),
    "subset": st.booleans(),
    "seed": st.integers(0, 9),
}


def check_form(path, correction, total, base, recorded, corrupted, subset, seed):
    (X, genes, clean), rng = source(path, subset), np.random.default_rng(seed)
    X = CORRECTIONS[correction](X, rng)
    if total or base:
        X = np.maximum(X, 0)
        X = at_depth(X, total or np.median(X.sum(axis=1)))
    X = (X if base is None else np.log1p(X) / np.log(base))[:, genes].copy()
    X.flat[rng.integers(X.size, size=len(corrupted))] = corrupted
    uns = {"log1p": {"base": base}} if recorded and base else None
    assert adjusted_rand_score(clean, labels(X, uns=uns)) > 0.9


@settings(max_examples=60)
@given(**FORMS)
def test_any_form_of_simulated_counts_gives_their_clusters(**form):
    check_form(None, **form)


@settings(max_examples=10)
@given(**FORMS)
def test_any_form_of_real_counts_gives_their_clusters(shared_data, **form):
    check_form(shared_data / "panel" / "baron_mouse1.h5ad", **form)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: at_depth(X, 1),
        lambda X: at_depth(X, 1e6),
        lambda X: logged(X, 1),
        lambda X: logged(X, 1e6, 2),
        lambda X: np.where(np.arange(X.size).reshape(X.shape) == np.argmin(X), -1e-6, X),
    ],
)
def test_counts_that_can_be_recovered_give_the_same_forced_clusters(tool, form):
    X = simulated()[0]
    expected, found = (fitted(own, tool, n_clusters=6).obs for own in (X, form(X)))
    assert adjusted_rand_score(expected["k"], found["k"]) > 0.98
    assert np.abs(expected["k_confidence"] - found["k_confidence"]).mean() < 0.01


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_tpm_gives_the_result_of_log_normalize(tool, make_counts, container):
    reads = make_counts().X.toarray() / np.random.default_rng(0).uniform(1, 5, 300)
    tpm = AnnData(container(at_depth(reads, 1e6)))
    expected = tool(cesme.pp.log_normalize(tpm, copy=True), copy=True)
    tool(tpm)
    assert tpm.uns["k"]["params"]["normalized"]
    np.testing.assert_allclose(tpm.obsm["k_discriminant"], expected.obsm["k_discriminant"], atol=1e-4)
    for reference in (tpm, expected):
        found = cesme.tl.predict(tpm, reference, key="k", copy=True).obs
        np.testing.assert_allclose(found["k_predicted_confidence"], tpm.obs["k_confidence"], atol=1e-4)


def test_measurements_are_not_normalised(tool):
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    whole = fitted(np.rint(100 + 40 * truth[:, None] + rng.normal(0, 8, (300, 12))), tool)
    assert adjusted_rand_score(truth, whole.obs["k"]) == 1
    assert not fitted(rng.lognormal(3, size=(60, 20)), tool).uns["k"]["params"]["normalized"]


@pytest.mark.parametrize("form", [np.rint, lambda X: at_depth(X, 1e6)])
def test_bulk_abundances_without_zeros_are_normalised(form):
    rng = np.random.default_rng(0)
    X = form(1 + rng.lognormal(5, 2, 500) * rng.lognormal(0, 0.4, (40, 500)))
    assert fitted(X).uns["k"]["params"]["normalized"]


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("form", [lambda X: X, lambda X: at_depth(X / np.linspace(1, 5, 300), 1e6)])
def test_counts_and_logs_in_one_matrix_are_refused(share, form):
    X = form(simulated()[0])
    X[: int(share * 400)] = logged(X[: int(share * 400)])
    with pytest.raises(
        ValueError, match=r"counts in some cells and logged values in others.*normalize=False"
    ):
        fitted(X)
    for call in (cesme.pp.log_normalize, cesme.tl.seurat_leiden):
        with pytest.raises(ValueError, match="counts in some cells"):
            call(AnnData(X))
    assert "k" in fitted(X, normalize=False).obs


def test_a_stale_record_yields_to_whole_numbers_and_is_refused_for_others():
    (X, truth), stale = simulated(), {"log1p": {"base": None}}
    assert fitted(X, uns=stale).uns["k"]["params"]["normalized"]
    X *= np.random.default_rng(0).uniform(0.9, 1, X.shape)
    with pytest.raises(ValueError, match=r"uns\['log1p'\].*normalize=True"):
        fitted(X, uns=stale)
    assert adjusted_rand_score(truth, labels(X, uns=stale, normalize=True)) > 0.9


def test_the_decision_is_logged(monkeypatch):
    lines = []
    monkeypatch.setattr(sc.logging, "info", lambda message, **_: lines.append(message))
    fitted(simulated()[0])
    assert any("read counts, since its values are whole numbers; normalised" in line for line in lines)


def test_one_negative_among_logs_leaves_the_fractions():
    X = logged(simulated()[0], 300)
    X[0, np.argmin(X[0])] = -1e-6
    for normalize in ("auto", False):
        assert cesme.get.markers(fitted(X, normalize=normalize), "k")["fraction_in"].notna().all()


@pytest.mark.parametrize(
    ("estimator", "tool"), [(cesme.CESME, cesme.tl.cluster), (cesme.MDGMM, cesme.tl.mdgmm)]
)
def test_the_estimators_read_counts_as_the_tools_do(estimator, tool):
    X = simulated()[0]
    model = estimator(6).fit(X)
    np.testing.assert_array_equal(model.labels_, labels(X, tool=tool, n_clusters=6).cat.codes)
    np.testing.assert_array_equal(model.predict(X[:7]), model.labels_[:7])
    assert np.mean(model.predict(logged(X, 1e6, 2)) == model.labels_) > 0.99


def test_antibodies_neither_set_the_depth_nor_are_fitted(tool):
    X, rng = simulated()[0], np.random.default_rng(0)
    tags = rng.poisson(rng.lognormal(6, 1.5, (400, 1)) * rng.dirichlet(np.ones(10), 400))
    genes = np.arange(310) >= 10
    adata = AnnData(
        np.c_[tags, X], var={"feature_types": np.where(genes, "Gene Expression", "Antibody Capture")}
    )
    expected = fitted(X, tool, n_clusters=6).obs
    for mask in (None, genes):
        found = cesme.tl.predict(adata, tool(adata, 6, mask_var=mask, copy=True), key="k", copy=True).obs
        assert found["k_predicted"].equals(expected["k"])
    assert tool(adata, mask_var=~genes, copy=True).uns["k"]["model"]["scale"]["target"] == np.median(
        tags.sum(axis=1)
    )
    logs = cesme.pp.log_normalize(adata, 100, copy=True).X
    np.testing.assert_allclose(logs[:, genes], logged(X, 100), rtol=1e-5)


SCALES = st.tuples(st.sampled_from([1, 100, 1e4, 1e6]), st.sampled_from([np.e, 2, 10]))


@given(SCALES, SCALES, st.sampled_from(["all", "query", "reference", "both"]), st.booleans())
def test_a_query_on_another_scale_is_converted(own, other, subset, as_counts):
    def prepared(X, scale, name):
        adata = AnnData((X if scale is None else logged(X, *scale)).astype(np.float32))
        return adata[:, np.arange(300) % 4 > 0].copy() if subset in (name, "both") else adata

    reference = cesme.tl.cluster(prepared(simulated()[0], own, "reference"), latent=False, copy=True)
    expected, found = (
        cesme.tl.predict(prepared(simulated(1)[0], scale, "query"), reference, copy=True).obs
        for scale in (own, None if as_counts else other)
    )
    assert (expected["cesme_predicted"] == found["cesme_predicted"]).mean() > 0.98


def test_a_base_that_cannot_be_told_is_refused_until_it_is_recorded():
    lengths = np.random.default_rng(0).uniform(1, 5, 300)
    reference, query = (
        AnnData(logged(simulated(seed)[0] / lengths, 1e3, base))[:, 75:190].copy()
        for seed, base in ((0, 2), (1, np.e))
    )
    with pytest.raises(ValueError, match="base of their logarithm cannot be told"):
        cesme.tl.predict(query, cesme.tl.cluster(reference, copy=True))
    reference.uns["log1p"], query.uns["log1p"] = {"base": 2}, {"base": None}
    cesme.tl.cluster(reference)
    alike = AnnData(query.X / np.log(2), var=query.var, uns={"log1p": {"base": 2}})
    expected, found = (cesme.tl.predict(own, reference, copy=True).obs for own in (alike, query))
    assert found["cesme_predicted"].nunique() > 1
    assert found["cesme_predicted"].equals(expected["cesme_predicted"])


def test_the_genes_that_a_join_left_untyped_are_fitted(make_counts):
    first, second = make_counts()[:, :200].copy(), make_counts()[:, 200:].copy()
    second.var["feature_types"] = "Gene Expression"
    joined = cesme.tl.cluster(concat([first, second], axis=1, join="outer"), copy=True)
    assert joined.var["cesme_selected"].iloc[:200].any()

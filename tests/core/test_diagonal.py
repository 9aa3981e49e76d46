import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from cesme import MDGMM
from cesme._core.numeric.ward import ward, ward_from_gram
from cesme._core.starts.ensemble import co_association, feature_partitions


def blobs(seed, n=200, p=12, zeros=0.0):
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % 3
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, (3, p))[truth] + rng.normal(size=(3, p))[truth]
    return X * (rng.random((n, p)) >= zeros), np.where(rng.random(n) < 0.4, rng.integers(3, size=n), truth)


@pytest.mark.parametrize(("zeros", "container"), [(0, np.array), (0.8, sparse.csr_array)])
def test_matches_scikit_learn_from_the_same_start(zeros, container):
    X, start = blobs(0, n=600, zeros=zeros)
    groups = [X[start == k] for k in range(3)]
    theirs = GaussianMixture(
        3, covariance_type="diag", reg_covar=0, tol=0, max_iter=2,
        weights_init=np.bincount(start) / len(X),
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=[1 / group.var(axis=0) for group in groups],
    )  # fmt: skip
    with pytest.warns(ConvergenceWarning):
        theirs.fit(X)
    with pytest.warns(ConvergenceWarning):
        ours = MDGMM(preset="paper", init=start, max_iter=3).fit(container(X))
    rule, genes = ours.model_.rule, ours.model_.genes
    mine, other = np.argsort(rule.weights), np.argsort(theirs.weights_)
    np.testing.assert_allclose(rule.weights[mine], theirs.weights_[other], rtol=1e-8)
    np.testing.assert_allclose(rule.means[mine], theirs.means_[other][:, genes], atol=1e-8)
    np.testing.assert_allclose(rule.variances[mine], theirs.covariances_[other][:, genes], rtol=1e-7)
    assert ours.objectives_[-1] / len(X) == pytest.approx(theirs.score(X), rel=1e-9)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.8]), st.sampled_from(["default", "paper"]))
def test_penalised_objective_never_falls(seed, zeros, preset):
    X, start = blobs(seed, zeros=zeros)
    X[:, :3] += 3 * (np.arange(len(X)) % 3)[:, None]
    objectives = np.array(MDGMM(preset=preset, init=start).fit(X).objectives_)
    assert len(objectives) > 1
    assert (np.diff(objectives) >= -1e-7 * abs(objectives[1:])).all()


def test_float32_far_from_zero_does_not_cancel():
    X = np.round(blobs(1)[0] * 8) / 8
    near, far = (MDGMM(3).fit((X + shift).astype(np.float32)) for shift in (0, 1e4))
    assert adjusted_rand_score(near.labels_, far.labels_) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_exact_ensemble_is_ward_on_the_naive_co_association(seed):
    X = blobs(seed, n=80, p=30)[0]
    labels = feature_partitions(sparse.csc_array(X), 3)
    naive = np.array([[(labels[:, a] == labels[:, b]).sum() for b in range(80)] for a in range(80)])
    np.testing.assert_array_equal(co_association(labels), naive)
    expected = fcluster(linkage(squareform(np.sqrt(2 * (30 - naive))), "ward"), 3, "maxclust")
    assert adjusted_rand_score(ward_from_gram(co_association(labels), 3), expected) == 1


@pytest.mark.parametrize("n", [300, 3000])
def test_univariate_mixtures_agree_with_scikit_learn(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n) + 6 * rng.choice(3, n, p=[0.5, 0.3, 0.2])
    expected = GaussianMixture(3, random_state=0).fit_predict(x[:, None])
    assert adjusted_rand_score(feature_partitions(sparse.csc_array(x[:, None]), 3)[0], expected) > 0.97


def test_ward_on_micro_clusters_agrees_with_exact_ward():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5)) + 4 * rng.normal(size=(6, 5))[rng.integers(6, size=1500)]
    exact = fcluster(linkage(X, "ward"), 6, "maxclust")
    assert adjusted_rand_score(ward(X, 6), exact) == 1
    assert adjusted_rand_score(ward(X, 6, exact_cells=100), exact) > 0.97

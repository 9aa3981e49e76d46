"""The fast CESME path against dense NumPy written from the paper's equations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

from cesme._core.models.cesme.alternation import Alternation
from cesme._core.models.cesme.descent import Penalty
from cesme._core.models.cesme.discriminant import CenteredLatent
from cesme._core.models.cesme.marginals import RankedGenes
from cesme._core.models.cesme.penalties import GENES_PER_CELL, lasso_path
from cesme._core.models.cesme.step import targets
from cesme._presets import CESME_PRESETS

PAPER = CESME_PRESETS["paper"]


def problem(seed, n=90, p=40, k=3, zeros=0.4):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % k)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2
    X[:, :9] += 2 * rng.normal(size=(k, 9))[labels]
    X = np.round(X + 1, 1) * (rng.random((n, p)) > zeros)
    posterior = special.softmax(4 * np.eye(k)[labels] + rng.random((n, k)), axis=1)
    return X, labels, posterior


def latent_of(X, posterior, settings=PAPER, deviations=None):
    fit = Alternation(sparse.csc_array(X), X.var(axis=0), np.zeros(len(X), int), settings)
    latent = fit.learner(posterior)(fit.ranked, np.ones(X.shape[1]) if deviations is None else deviations)
    return fit, latent


def m_step(G, posterior):
    weights = posterior.mean(axis=0)
    means = posterior.T @ G / posterior.sum(axis=0)[:, None]
    covariance = sum((G - m).T * w @ (G - m) for m, w in zip(means, posterior.T, strict=True)) / len(G)
    return weights, means, covariance


@given(st.integers(0, 10_000), st.sampled_from([0, 0.5, 0.9]), st.booleans())
def test_transform_is_equation_3_standardised(seed, zeros, printed):
    X, labels, posterior = problem(seed, zeros=zeros)
    n, p = X.shape
    sigma = np.random.default_rng(seed).uniform(0.5, 2, p)
    g = np.zeros_like(X)
    for k, weight in enumerate(posterior.mean(axis=0)):
        own = X[labels == k][None]
        cdf = (own <= X[:, None]).mean(axis=1)
        delta = 1 / (4 * n**0.25 * np.sqrt(np.pi * np.log(n)))
        if not printed:
            cdf, delta = (cdf + (own < X[:, None]).mean(axis=1)) / 2, 0.01 / own.shape[1]
        g += sigma * weight * stats.norm.ppf(cdf.clip(delta, 1 - delta))
    epsilon = 0.1 * np.sqrt(np.log(n * p) / n) if printed else 1e-12
    expected = (g - g.mean(axis=0)) / (g.std(axis=0, ddof=1) + epsilon)

    latent = latent_of(X, posterior, CESME_PRESETS["paper" if printed else "default"], sigma)[1]
    np.testing.assert_allclose(latent.values.toarray() - latent.mean, expected, atol=1e-3)
    np.testing.assert_allclose(latent.transform(X), latent.values.toarray(), atol=1e-5)


@given(st.integers(0, 10_000))
def test_transform_on_quantile_knots_is_monotone_and_near_normal_scores(seed):
    X = np.random.default_rng(seed).lognormal(size=(1500, 2))
    latent = latent_of(X, np.ones((1500, 1)), CESME_PRESETS["default"])[1]
    for x, z in zip(X.T, (latent.values.toarray() - latent.mean).T, strict=True):
        assert (np.diff(z[np.argsort(x)]) >= -1e-6).all()
        assert np.abs(z - stats.norm.ppf((stats.rankdata(x) - 0.5) / 1500)).mean() < 0.03


def test_identity_marginals_only_standardise():
    X = np.random.default_rng(0).lognormal(size=(900, 5))
    latent = latent_of(X, np.ones((900, 1)), replace(PAPER, marginals="identity"))[1]
    np.testing.assert_allclose(latent.values.toarray() - latent.mean, stats.zscore(X, ddof=1), atol=1e-4)


def test_default_transform_keeps_a_rare_marker():
    labels = (np.arange(700) < 7).astype(int)
    X = np.c_[labels * np.linspace(1, 2, 700), np.arange(700.0)]
    ranked = RankedGenes(sparse.csc_array(X))
    raw = ranked.conditional(labels, np.bincount(labels) / 700, mid_ranks=True, truncation=None)
    assert ranked.standardized(raw, np.ones(2), 0.0).values.toarray()[:7, 0].min() > 5


@given(st.integers(0, 10_000), st.sampled_from([20, 100]), st.sampled_from([1, 4]))
def test_m_step(seed, p, n_batches):
    X, labels, posterior = problem(seed, p=p)
    latent = latent_of(X, posterior)[1]
    batches = np.arange(len(X)) % n_batches
    data = CenteredLatent(latent, batches, labels)
    weights, means, covariance = m_step(latent.values.toarray() - data.centers[batches], posterior)
    mixture = data.maximize(posterior)
    within = data.within(mixture, np.arange(p))
    np.testing.assert_allclose(mixture.weights, weights)
    np.testing.assert_allclose(mixture.means, means, atol=1e-5)
    np.testing.assert_allclose((within.left @ within.right.T).toarray(), covariance, atol=1e-5)
    np.testing.assert_allclose(within.diagonal, np.diag(covariance), atol=1e-5)


@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([40, 400]))
def test_discriminant_is_optimal_and_matches_proximal_gradient(seed, grouped, p):
    X, labels, posterior = problem(seed, p=p)
    latent = latent_of(X, posterior)[1]
    data = CenteredLatent(latent, np.zeros(len(X), int), labels)
    mixture, penalty = data.maximize(posterior), Penalty(0.2 if grouped else 0.45, 0.5, grouped)
    d = targets(mixture, grouped)
    found = data.solve(mixture, d, penalty, np.zeros(d.shape))

    def size(v):
        return np.linalg.norm(v, axis=1, keepdims=True) * np.ones_like(v) if grouped else np.abs(v)

    H = m_step(latent.values.toarray() - latent.mean, posterior)[2] + 0.5 * np.eye(p)
    gradient, active = d - H @ found, size(found) > 0
    assert 0 < active.sum() < active.size
    assert size(gradient)[~active].max() <= 1.02 * penalty.strength
    np.testing.assert_allclose(
        gradient[active], penalty.strength * found[active] / size(found)[active], atol=5e-3
    )
    expected, rate = np.zeros(d.shape), 1 / np.linalg.norm(H, 2)
    for _ in range(400):
        moved = expected + rate * (d - H @ expected)
        expected = moved * np.maximum(1 - rate * penalty.strength / np.maximum(size(moved), 1e-30), 0)
    np.testing.assert_allclose(found, expected, atol=2e-2)


@pytest.mark.parametrize("seed", range(4))
def test_e_step_is_equation_4(seed):
    X, labels, posterior = problem(seed, zeros=0)
    step = latent_of(X, posterior)[0].run(labels).step
    G = step.data.latent.values.toarray() - step.data.latent.mean
    weights, means, _ = m_step(G, step.memberships)
    gammas = np.c_[np.zeros(40), step.rule.discriminants].T
    terms = np.array(
        [w * np.exp(-(G - (m + means[0]) / 2) @ g) for w, m, g in zip(weights, means, gammas, strict=True)]
    )
    np.testing.assert_allclose(step.posterior, (terms / terms.sum(axis=0)).T, atol=1e-4)


def test_penalty_follows_the_schedule():
    X, labels, posterior = problem(0, zeros=0)
    fit = latent_of(X, posterior, replace(PAPER, max_iter=1))[0]
    multiplier = fit.run(labels).step.penalty.least / np.sqrt(np.log(X.size) / len(X)) - 0.8
    assert np.isclose(multiplier, 2.0 ** np.arange(-4, 5)).any()


def test_a_lasso_with_no_minimum_stays_at_the_end_of_its_path_while_the_others_go_on():
    X, labels, posterior = problem(0, n=30, p=600, zeros=0)
    X[labels == 2] += 3 * np.random.default_rng(0).normal(size=600)
    latent = latent_of(X, posterior)[1]
    data = CenteredLatent(latent, np.zeros(len(X), int), labels)
    mixture = data.maximize(np.eye(3)[labels])
    *_, (penalty, found) = lasso_path(data, mixture, None, 0.1, 0.1)
    assert penalty.strength[0] < penalty.strength[1]
    np.testing.assert_allclose(np.count_nonzero(found, axis=0), GENES_PER_CELL * len(X), rtol=0.3)
    H = m_step(latent.values.toarray() - latent.mean, np.eye(3)[labels])[2] + 0.1 * np.eye(600)
    gradient = targets(mixture, grouped=False) - H @ found
    np.testing.assert_allclose(np.abs(gradient).max(axis=0), penalty.strength, rtol=0.03)

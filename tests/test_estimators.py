import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import cesme
from cesme import CESME, MDGMM

STARTS = ["tree", "spectral", "kmeans", "hierarchical", "ensemble"]


@parametrize_with_checks([CESME(2), MDGMM(2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("init", STARTS)
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("estimator", [CESME, MDGMM])
def test_every_start_serves_both_models(estimator, preset, init):
    X, truth = make_blobs(150, 80, centers=3, cluster_std=4, random_state=0)
    model = estimator(3, preset=preset, init=init).fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), model.labels_)
    assert model.transform(X).shape == (150, 2)


@pytest.mark.parametrize("init", ["ensemble", "hierarchical", "random"])
def test_published_starts_label_every_cell_of_a_larger_set(init):
    X, truth = make_blobs(2600, 20, centers=2, random_state=0)
    assert (
        adjusted_rand_score(truth, MDGMM(2, preset="paper", init=init, sketch_size=2200).fit(X).labels_) == 1
    )


@pytest.mark.parametrize("covariance", ["aqd", "inverse_ar1"])
@pytest.mark.parametrize("transform", ["exp", "t", "cube", "identity"])
def test_simulation_is_solved_with_its_number_of_clusters(covariance, transform):
    adata = cesme.datasets.simulate_cesme(covariance=covariance, transform=transform)
    assert cesme.metrics.score(adata.obs["label"], CESME().fit(adata.X).labels_)["accuracy"] >= 0.98


def test_noise_features_do_not_drown_the_diagonal_mixture():
    adata = cesme.datasets.simulate_mdgmm()
    model = MDGMM(4).fit(adata.X)
    bayes = adjusted_rand_score(adata.obs["label"], adata.obs["bayes"])
    assert adjusted_rand_score(adata.obs["label"], model.labels_) > bayes - 0.03
    assert model.selected_.sum() < 120


@pytest.mark.parametrize("schedule", ["nested", "one-step"])
def test_em_repairs_a_poor_start(schedule):
    adata = cesme.datasets.simulate_cesme()
    rng, truth = np.random.default_rng(1), adata.obs["label"].cat.codes.to_numpy()
    start = np.where(rng.random(400) < 0.4, rng.integers(4, size=400), truth)
    assert adjusted_rand_score(truth, CESME(init=start, schedule=schedule).fit(adata.X).labels_) > 0.98


def test_an_inner_loop_that_runs_out_of_steps_keeps_its_progress():
    adata = cesme.datasets.simulate_cesme(
        covariance="aqd", scale="calibrated", transform="identity", random_state=2
    )
    labels = CESME(4, init="kmeans", schedule="nested").fit(adata.X).labels_
    assert cesme.metrics.score(adata.obs["label"], labels)["accuracy"] > 0.85


def test_a_range_limits_the_choice_and_the_best_score_wins():
    X = make_blobs(200, 10, centers=5, random_state=0)[0]
    for model in (CESME(range(2, 4)).fit(X), CESME(range(2, 5), preset="paper").fit(X), CESME().fit(X)):
        assert model.n_clusters_ == model.selection_.n_clusters[model.selection_.scores.argmax()]
    assert CESME(range(2, 4)).fit(X).n_clusters_ == 3


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "x"},
        {"init": "x"},
        {"init": [0, 1]},
        {"n_clusters": 2.5},
        {"ridge": -1},
        {"marginals": "x"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CESME(**options).fit(np.eye(9))


def test_a_random_start_does_not_lock_onto_noise_features():
    adata = cesme.datasets.simulate_mdgmm(600, 200, n_clusters=2, separation=1)
    assert adjusted_rand_score(adata.obs["label"], MDGMM(2, init="random").fit(adata.X).labels_) > 0.95

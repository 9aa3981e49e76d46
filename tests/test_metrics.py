from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, matthews_corrcoef

from cesme.metrics import score

labelled_cells = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=20)


def test_known_values():
    scores = score(list("aaabbb"), [1, 1, 0, 0, 0, 0])
    expected = {"ari": 12 / 37, "nmi": 0.478704, "accuracy": 5 / 6, "mcc": 2**-0.5, "error_rate": 1 / 6}
    expected |= {"type_f1": (4 / 5 + 6 / 7) / 2, "named_f1": (4 / 5 + 6 / 7) / 2}
    assert scores.to_dict() == pytest.approx(expected, abs=1e-6)
    assert scores.attrs["n_missing"] == 0


@given(labelled_cells)
def test_accuracy_is_the_best_over_all_matchings(cells):
    truth, labels = np.array(cells).T
    best = max((np.array(names)[labels] == truth).mean() for names in permutations(range(4)))
    assert score(truth, labels)["accuracy"] == pytest.approx(best)


@given(labelled_cells, st.permutations(range(4)))
def test_names_and_cell_order_do_not_matter(cells, names):
    truth, labels = np.array(cells).T
    pd.testing.assert_series_equal(score(truth, labels), score(truth[::-1], np.array(names)[labels][::-1]))


def test_the_f1_scores_notice_a_lost_small_class_but_not_a_tiny_one():
    truth = np.repeat(["large", "small", "tiny"], [971, 20, 9])
    merged, split = score(truth, truth == "tiny"), score(truth, np.r_[np.arange(971) % 2, np.full(29, 2)])
    assert merged["accuracy"] == 0.98
    assert merged["type_f1"] == pytest.approx((2 * 971 / (971 + 991) + 2 * 20 / (20 + 991)) / 2)
    assert merged["named_f1"] == pytest.approx(971 / (971 + 991))
    assert split["type_f1"] == pytest.approx((2 * 486 / (971 + 486) + 40 / 49) / 2)
    assert split["named_f1"] == pytest.approx((1 + 40 / 49) / 2)


@given(labelled_cells)
def test_named_f1_is_the_macro_f1_of_clusters_named_by_majority(cells):
    truth, labels = np.repeat(cells, 10, axis=0).T
    named = pd.Series(truth).groupby(labels).transform(lambda classes: classes.mode()[0])
    assert score(truth, labels)["named_f1"] == pytest.approx(f1_score(truth, named, average="macro"))


def test_an_unmatched_cluster_is_wrong():
    truth = [0, 0, 0, 1, 1, 1, 2, 2]
    scores = score(truth, list("bbdcccaa"))
    assert scores["accuracy"] == 7 / 8
    assert scores["mcc"] == pytest.approx(matthews_corrcoef(truth, [0, 0, 3, 1, 1, 1, 2, 2]))


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_missing_truth_is_left_out_and_counted(dtype):
    scores = score(pd.Series(["a", None, "b", "b", None], dtype=dtype), [0, 0, 1, 1, 1])
    assert (scores["accuracy"], scores["ari"], scores.attrs["n_missing"]) == (1, 1, 2)


def test_unlabelled_cells_do_not_flatter_a_clustering():
    assert score(list("aabb"), [0, 0, 1, None])["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("truth", "labels", "message"),
    [
        ([0, 1], [0], "one value per cell"),
        ("label", "cesme", "one value per cell"),
        ([None], [0], "no class"),
    ],
)
def test_bad_input(truth, labels, message):
    with pytest.raises(ValueError, match=message):
        score(truth, labels)

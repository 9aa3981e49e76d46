import numpy as np
import pandas as pd
import pytest

from cesme.benchmark._experiments._statistics import (
    compare_methods,
    frequency,
    improving_trend,
    interval,
    spearman,
)


def scores(**means):
    noise = np.linspace(-0.1, 0.1, 20)
    return pd.concat(
        [pd.DataFrame({"method": name, "score": mean + noise}) for name, mean in means.items()],
        ignore_index=True,
    )


def test_conover_names_the_winner():
    rows = scores(a=0.5, b=0.9, c=0.5)
    p_value, wins = compare_methods(rows, "score")
    assert p_value < 1e-6
    assert wins == ["b beats a, c"]
    assert compare_methods(rows, "score", higher_is_better=False)[1] == ["a beats b", "c beats b"]


def test_equal_methods_have_no_winner():
    rows = scores(a=0.5, b=0.5)
    assert compare_methods(rows, "score") == (pytest.approx(1), [])
    assert compare_methods(rows.assign(score=1.0), "score") == (1, [])


def test_the_trend_test_follows_the_direction_of_the_metric():
    rising = [np.arange(5.0) + 3 * step for step in range(3)]
    assert improving_trend(rising) < 0.01
    assert improving_trend(rising, higher_is_better=False) > 0.99
    assert improving_trend([np.ones(3)] * 3) == 1


def test_spearman_is_undefined_for_a_constant():
    x = pd.Series([1.0, 2, 3, 4])
    assert spearman(x, -(x**3))[0] == pytest.approx(-1)
    assert np.isnan(spearman(x, 0 * x)).all()


def test_intervals_match_the_textbook():
    assert interval(pd.Series([1.0, 2, 3, 4, 5])) == "3.000 ± 1.963"
    assert interval(pd.Series([0.5]), digits=1) == "0.5"
    assert frequency(pd.Series([True] * 5 + [False] * 15)) == "5 of 20 (0.11 to 0.47)"

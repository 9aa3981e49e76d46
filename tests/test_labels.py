import numpy as np

from cesme._core.numeric.partitions import cross_table
from cesme._labels import as_categorical, by_falling_size


def test_clusters_are_numbered_by_falling_size():
    assert by_falling_size(["x", "z", "z", "y", "z", "y"]).tolist() == [2, 0, 0, 1, 0, 1]


def test_equal_sizes_are_numbered_alike_in_any_cell_order():
    labels = np.array([7, 7, 3, 3, 5, 5])
    assert (
        by_falling_size(labels).tolist() == by_falling_size(labels[::-1])[::-1].tolist() == [2, 2, 0, 0, 1, 1]
    )


def test_categories_are_in_numeric_order():
    labels = as_categorical([11, -1, 2])
    assert list(labels.categories) == [str(code) for code in range(12)]
    assert (labels[0], labels[2]) == ("11", "2")
    assert labels.isna().tolist() == [False, True, False]


def test_cross_table_leaves_out_missing_codes():
    assert cross_table(np.array([0, 0, 1, -1]), np.array([1, 1, -1, 0])).tolist() == [[0, 2], [0, 0]]

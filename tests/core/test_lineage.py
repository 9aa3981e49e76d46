import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cesme._core.numeric.ward import ward_merges
from cesme._core.tree.lineage import Lineage, Splits
from cesme._core.tree.nodes import Nodes

seeds = st.integers(0, 10_000)


def lineage(count, rng, strength=None):
    nodes = Nodes(ward_merges(rng.normal(size=(count, 2)), np.arange(count)))
    strength = np.sort(rng.random(count - 1)) if strength is None else np.full(count - 1, strength)
    return Lineage(nodes, Splits(*rng.random((3, count - 1)), strength))


def support_between(tree):
    return tree.nodes.between_leaves(tree.splits.support, 0)


@given(seeds, st.integers(1, 12))
def test_a_subset_of_leaves_keeps_the_split_between_each_pair(seed, count):
    rng = np.random.default_rng(seed)
    tree, kept = lineage(count, rng), rng.permutation(count)[: rng.integers(1, count + 1)]
    np.testing.assert_allclose(
        support_between(tree.of_leaves(kept)), support_between(tree)[np.ix_(kept, kept)]
    )


@given(seeds, st.lists(st.integers(1, 5), min_size=1, max_size=6))
def test_grafts_keep_every_split_and_the_types_are_a_cut(seed, sizes):
    rng = np.random.default_rng(seed)
    trunk, branches = lineage(len(sizes), rng, np.inf), [lineage(size, rng) for size in sizes]
    types = np.repeat(np.arange(len(sizes)), sizes)
    tree, expected = trunk.grafted(branches, types), support_between(trunk)[np.ix_(types, types)]
    for place, branch in enumerate(branches):
        expected[np.ix_(types == place, types == place)] = support_between(branch)
    np.testing.assert_allclose(support_between(tree), expected)
    cut = tree.nodes.cut(len(sizes))
    np.testing.assert_array_equal(cut[:, None] == cut, types[:, None] == types)
    np.testing.assert_array_equal(tree.splits.strength, np.sort(tree.splits.strength))


@given(seeds, st.integers(2, 10))
def test_doubt_moves_cells_across_a_split_half_as_often_as_it_is_unreal(seed, count):
    tree = lineage(count, np.random.default_rng(seed))
    np.testing.assert_allclose(tree.doubts.sum(axis=1), 1)
    left, right = tree.nodes.members[tree.nodes.children[-1]] > 0
    np.testing.assert_allclose(tree.doubts[left][:, right].sum(axis=1), (1 - tree.splits.trust[-1]) / 2)

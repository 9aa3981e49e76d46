"""The parts of the tree, against plain formulas and on inputs with a known answer."""

from dataclasses import replace
from itertools import pairwise

import igraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from cesme._core.data.rows import Rows
from cesme._core.data.sampling import even_sample
from cesme._core.data.sketch import Sampler
from cesme._core.numeric.communities import communities, contract
from cesme._core.numeric.neighbors import neighbor_graph, shared_neighbors
from cesme._core.numeric.products import sparse_product
from cesme._core.tree import markers, splits
from cesme._core.tree.cuts import tidy
from cesme._core.tree.embedding import embed
from cesme._core.tree.genes import Genes
from cesme._core.tree.merging import average_linkage, contrast, isolation, merge_leaves
from cesme._core.tree.nodes import Nodes
from cesme._core.tree.sampling import tree_sketch
from cesme._core.tree.tree import Tree

seeds = st.integers(0, 10_000)
PAIR = Nodes(np.array([[0, 1]]))


def sampler(X):
    return Sampler(Rows.of(X), np.ones(X.shape[1], bool), np.zeros(X.shape[0], int), 0)


def logged(counts):
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / totals * np.median(totals))


def genes_of(X):
    """The genes of all cells, and each row's place in `X`."""
    sketch = sampler(X).draw(len(X))
    return Genes.of(sketch), sketch.cells


def points_of(X):
    genes, cells = genes_of(X)
    return embed(genes, np.zeros(len(X), int), np.random.default_rng(0)).points[np.argsort(cells)]


def random_nodes(rng, n_leaves):
    return Nodes(linkage(rng.normal(size=(n_leaves, 2)))[:, :2].astype(int))


@given(seeds)
def test_sparse_product(seed):
    rng = np.random.default_rng(seed)
    left = (rng.normal(size=(30, 20)) * (rng.random((30, 20)) < 0.3)).astype(np.float32)
    right = rng.normal(size=(20, 5))
    np.testing.assert_allclose(sparse_product(sparse.csr_array(left), right), left @ right, atol=1e-4)


@given(seeds)
def test_shared_neighbours_are_jaccard_overlaps(seed):
    graph = neighbor_graph(np.random.default_rng(seed).normal(size=(40, 3)), 5)
    near = graph.toarray()
    shared = (near + np.eye(40)) @ (near + np.eye(40)).T
    expected = shared / (12 - shared) * (near + near.T > 0)
    np.testing.assert_allclose(shared_neighbors(graph).toarray(), expected, atol=1e-6)
    members = np.eye(4)[np.arange(40) % 4]
    np.testing.assert_allclose(contract(graph, np.arange(40) % 4).toarray(), members.T @ near @ members)


@pytest.mark.parametrize("resolution", [1, 6])
def test_communities_reach_the_modularity_of_igraphs(resolution):
    rng = np.random.default_rng(0)
    graph = shared_neighbors(neighbor_graph(rng.normal(size=(1500, 5)), 12))
    edges = sparse.triu(graph).tocoo()
    theirs, options = igraph.Graph(1500, np.c_[edges.row, edges.col]), {"resolution": resolution}
    best = theirs.community_multilevel(edges.data.tolist(), **options).membership
    ours, peer = (
        theirs.modularity(labels, edges.data.tolist(), **options)
        for labels in (communities(graph, resolution, rng).tolist(), best)
    )
    assert ours > peer - 0.015


@given(seeds, st.integers(2, 12))
def test_average_linkage_is_scipys(seed, n_leaves):
    distances = pdist(np.random.default_rng(seed).normal(size=(n_leaves, 3)))
    nodes, heights = average_linkage(squareform(distances), np.ones(n_leaves))
    expected = squareform(cophenet(linkage(distances, "average")))
    np.testing.assert_allclose(nodes.between_leaves(heights, 0), expected)


@given(seeds, st.integers(2, 12))
def test_each_cut_splits_one_cluster_of_the_one_before(seed, n_leaves):
    nodes = random_nodes(np.random.default_rng(seed), n_leaves)
    cuts = [nodes.cut(number) for number in range(1, n_leaves + 1)]
    assert [cut.max() + 1 for cut in cuts] == list(range(1, n_leaves + 1))
    assert all(len(set(zip(coarse, fine, strict=True))) == fine.max() + 1 for coarse, fine in pairwise(cuts))


@given(seeds, st.floats(-1, 1))
def test_the_splits_above_a_level_are_the_best_cut_at_that_price(seed, price):
    rng = np.random.default_rng(seed)
    nodes, margins = random_nodes(rng, 10), rng.normal(size=9)

    def best(node):
        return (
            0 if node < 10 else max(0, margins[node - 10] - price + sum(map(best, nodes.children[node - 10])))
        )

    assert (margins - price)[nodes.levels(margins) > price].sum() == pytest.approx(best(18))


def test_isolation_and_contrast():
    assert isolation(np.array(100), np.array(300), np.array(9)) == 15
    others = np.array([[1, 0], [0, 1], [-1, 0], [3, 0]])
    np.testing.assert_allclose(contrast(np.array([1, 0]), others), [0, 1, 2, 0.4], atol=0.002)


def test_leaves_merge_by_their_links_and_by_where_they_lie():
    def first_pair(links, centers):
        return set(merge_leaves(np.array(links, float), np.array(centers, float), np.ones(3)).children[0])

    assert first_pair([[90, 1, 9], [1, 90, 1], [9, 1, 90]], np.eye(3)) == {0, 2}
    assert first_pair([[90, 5, 5], [5, 90, 5], [5, 5, 90]], [[1, 0], [0, 1], [0.1, 1]]) == {1, 2}


@pytest.mark.parametrize(("gap", "n_cells", "passes"), [(0, 2000, False), (5, 2000, True), (0, 30, False)])
def test_only_a_gap_is_wider_than_chance(gap, n_cells, passes):
    points = np.random.default_rng(0).normal(size=(n_cells, 30))
    points[::2, 0] += gap
    points -= points.mean(axis=0)
    halves = (points @ np.linalg.svd(points, full_matrices=False)[2][0] > 0).astype(int)
    assert (
        splits.Evidence.of(PAIR, halves, np.ones((2, 2)), points, np.ones(n_cells), None).separation[0] > 1
    ) == passes


def test_fold_changes_are_those_of_each_sides_best_genes(make_counts):
    adata = make_counts((150, 100))
    X, sides = logged(adata.X.toarray()), adata.obs["label"].cat.codes.to_numpy()
    genes, cells = genes_of(X)
    values, inverse = genes.by_gene.toarray(), (1 / 150 + 1 / 100) / 2
    groups = [values[sides[cells] == side] for side in (0, 1)]
    chance = markers.CHANCE * np.sqrt(sum(group.var(axis=0) for group in groups) * inverse)
    background = genes.usual_level * (markers.BACKGROUND + markers.BACKGROUND_CELLS * inverse)
    expected = [
        np.log(
            np.sort((own.mean(axis=0) - chance + background) / (other.mean(axis=0) + background))[-5:]
        ).mean()
        for own, other in (groups, groups[::-1])
    ]
    found = markers.Markers.of(genes, sides[cells], PAIR).folds[:, 0]
    np.testing.assert_allclose(found, sorted(expected), rtol=1e-3)
    assert found.min() > 1 > 0.2 > markers.Markers.of(genes, cells % 2, PAIR).folds.max()


def test_what_passes_the_test_of_a_split():
    def passes(isolation=100, contrast=1, separation=3, cells=500, fold=1):
        marks = markers.Markers(np.full((2, 1), fold), np.array([contrast]), 0.9)
        evidence = splits.Evidence(
            *np.array([[isolation], [contrast], [separation], [cells], [cells / 5000]]), marks
        )
        return evidence.margins(splits.STANDARD)[0] > 0

    assert passes()
    assert not any([passes(isolation=2), passes(contrast=0.1), passes(separation=0.9), passes(fold=0)])
    # Far from everything else, two types look alike; their own cells and markers still tell them apart.
    assert passes(contrast=0.01, fold=2)
    assert passes(contrast=0.01, fold=2, cells=20)
    assert not passes(contrast=0.01, fold=0.8, cells=20)
    assert not passes(contrast=0.01, isolation=10, fold=0.5, cells=1e6)


def test_depth_is_taken_out_of_counts():
    rng = np.random.default_rng(0)
    depths = rng.choice([1, 4], 1000)
    points = points_of(logged(rng.poisson(rng.lognormal(-1, 1.5, 1000) * depths[:, None])))
    assert np.abs(np.corrcoef(depths, points.T)[0, 1:]).max() < 0.6


def test_counts_are_told_from_amplified_reads():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-1, 1, 500), (300, 500))
    molecules, reads = logged(counts), logged(rng.poisson(counts * rng.gamma(2, 50, counts.shape)))
    scaled = (molecules - molecules.mean(axis=0)) / molecules.std(axis=0)
    assert [genes_of(X)[0].are_amplified for X in (molecules, scaled, reads)] == [False, False, True]


def test_the_embedding_keeps_a_direction_for_every_type(make_counts):
    adata = make_counts((40,) * 30, n_genes=1000, n_markers=8)
    points, truth = points_of(logged(adata.X.toarray())), adata.obs["label"].cat.codes.to_numpy()
    assert points.shape[1] >= 29
    assert (truth[neighbor_graph(points, 1).indices] == truth).mean() > 0.99


def test_tidying_moves_stray_cells_and_keeps_every_cluster():
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    points = rng.normal(size=(600, 2)) + 8 * truth[:, None]
    ragged = np.where(np.arange(600) < 30, 1 - truth, truth)
    np.testing.assert_array_equal(tidy(points, np.ones(600), ragged), truth)
    assert np.bincount(tidy(points, np.ones(600), np.where(np.arange(600) < 5, 2, truth)))[2] >= 5


def tree_of(types, families):
    """A tree with a leaf for each of five cells, given each leaf's type and family."""
    votes = np.where(np.not_equal.outer(types, types), 0.5, -1) + 0.4 * np.not_equal.outer(families, families)
    leaves = np.repeat(np.arange(len(types)), 5)
    return Tree.of(np.ones((len(leaves), 2), np.float32), np.ones(len(leaves)), leaves, votes)


def test_a_graft_replaces_one_family_and_leaves_the_rest():
    tree = tree_of([0, 0, 1, 2, 3, 4, 5], [0, 0, 0, 0, 1, 1, 2])
    assert sorted(map(len, tree.families(2))) in ([10, 20], [15, 20])
    branch = replace(tree_of([0, 1, 2, 3], [0, 0, 0, 0]), leaves=np.arange(20) % 4)
    grafted = tree.grafted(np.arange(20), branch)
    expected = np.r_[np.arange(20) % 4, np.repeat([4, 5, 6], 5)]
    assert grafted.n_types == 7
    assert adjusted_rand_score(grafted.nodes.cut(7)[grafted.leaves], expected) == 1
    assert grafted.points.sum(axis=1).tolist() == [4] * 20 + [2] * 15


@given(seeds, st.integers(5, 150))
def test_an_even_sample_takes_small_groups_whole(seed, size):
    groups = np.random.default_rng(seed).permutation(np.repeat(np.arange(4), [3, 20, 50, 100]))
    sample = even_sample(groups, size)
    taken = np.bincount(groups[sample.cells])
    assert size - 4 < taken.sum() <= size
    np.testing.assert_array_equal(taken, np.minimum([3, 20, 50, 100], taken.max()))
    np.testing.assert_allclose(np.bincount(groups[sample.cells], sample.weights), [3, 20, 50, 100])


def test_a_small_type_in_a_large_set_brings_most_of_its_cells(make_counts):
    adata = make_counts((20_000, 9_000, 300, 300, 300), n_markers=10)
    sketch = tree_sketch(sampler(logged(adata.X.toarray())), 1000)
    truth = adata.obs["label"].cat.codes.to_numpy()[sketch.cells]
    assert len(sketch) <= 3000
    assert np.bincount(truth).min() > 2 * 300 * 3000 / adata.n_obs
    np.testing.assert_allclose(np.bincount(truth, sketch.weights), [20_000, 9_000, 300, 300, 300], rtol=0.15)

"""The kernels that both models share, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from cesme._core.data.blocks import dense, take_columns
from cesme._core.data.columns import cross, gather
from cesme._core.data.knots import Knots
from cesme._core.data.moments import Moments
from cesme._core.data.rows import Rows
from cesme._core.models.transform import Transform
from cesme._core.numeric.neighbors import neighbor_graph
from cesme._core.runtime.parallel import gram

seeds = st.integers(0, 10_000)
containers = st.sampled_from([np.asarray, sparse.csr_array])


def values(rng, n_cells=40, n_genes=25):
    """Genes that range from empty to full."""
    return rng.normal(size=(n_cells, n_genes)) * (rng.random((n_cells, n_genes)) < np.linspace(0, 1, n_genes))


@given(seeds, st.sampled_from([3, 40, 700]), st.sampled_from([np.float32, np.float64]))
def test_a_transform_is_numpys_interpolation(seed, n_cells, dtype):
    rng = np.random.default_rng(seed)
    seen = values(rng, n_cells)
    knots = Knots.of(sparse.csc_array(seen))
    heights = rng.random(len(knots.values)).astype(np.float32)
    new = np.vstack([seen[:20], 2 * values(rng)]).astype(dtype)
    found = Transform(knots, heights)(new)
    for gene, own in enumerate(map(slice, knots.starts, knots.starts[1:])):
        expected = np.interp(new[:, gene], knots.values[own], heights[own])
        np.testing.assert_allclose(found[:, gene], expected, atol=1e-5)


@given(seeds, containers, st.integers(1, 25))
def test_taking_columns(seed, container, count):
    rng = np.random.default_rng(seed)
    X = values(rng)
    columns = rng.permutation(np.r_[np.arange(25), np.full(5, -1)])[:count]
    np.testing.assert_array_equal(dense(take_columns(container(X), columns)), X[:, columns] * (columns >= 0))


@given(seeds, containers)
def test_gathering_cells_and_multiplying_by_them(seed, container):
    rng = np.random.default_rng(seed)
    X, cells, right = values(rng), rng.permutation(40)[:15], rng.normal(size=(15, 3))
    gathered = gather(Rows.of(container(X)), cells)
    np.testing.assert_array_equal(gathered.toarray(), X[cells])
    np.testing.assert_allclose(cross(gathered.tocsc(), right), X[cells].T @ right, atol=1e-5)


@given(seeds, containers)
def test_moments(seed, container):
    rng = np.random.default_rng(seed)
    X, posterior = values(rng, 41), rng.dirichlet(np.full(3, 0.05), 41)
    moments = Moments.of(container(X), posterior, np.zeros(25))
    np.testing.assert_allclose(moments.sums, posterior.T @ X, atol=1e-9)
    np.testing.assert_allclose(moments.squares, posterior.T @ X**2, atol=1e-9)


@given(seeds, st.integers(1, 12))
def test_neighbours_are_the_nearest_other_points(seed, count):
    points = np.random.default_rng(seed).normal(size=(50, 4))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    found = np.take_along_axis(distances, neighbor_graph(points, count).indices.reshape(50, count), axis=1)
    np.testing.assert_allclose(found, np.sort(distances, axis=1)[:, 1 : count + 1], atol=1e-4)


@pytest.mark.parametrize("shape", [(5, 9), (300, 4001)])
def test_gram(shape):
    X = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(gram(X), X @ X.T, atol=1e-9)

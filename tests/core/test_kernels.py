"""The kernels that both models share, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from cesme._core.data.blocks import dense, take_columns
from cesme._core.data.columns import cross, gather
from cesme._core.data.knots import Knots
from cesme._core.data.logs import converted
from cesme._core.data.moments import Moments
from cesme._core.data.rows import Rows
from cesme._core.data.sketch import Sampler
from cesme._core.models.transform import Transform
from cesme._core.numeric.neighbors import neighbor_graph
from cesme._core.numeric.products import sparse_product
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
    for gene, own in enumerate(map(slice, knots.starts[:-1], knots.starts[1:], strict=True)):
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


@given(
    seeds, st.integers(1, 140), st.sampled_from([sparse.csr_array, sparse.csc_array]), st.sampled_from("fd")
)
def test_sparse_products_of_any_width(seed, width, container, dtype):
    rng = np.random.default_rng(seed)
    X, right = values(rng), rng.normal(size=(25, width))
    np.testing.assert_allclose(
        sparse_product(container(X), right, dtype), X @ right, atol=1e-4 if dtype == "f" else 1e-12
    )


@given(
    seeds,
    containers,
    st.sampled_from([0, 1, np.log(2)]),
    st.sampled_from([0, 1, np.log(10)]),
    st.sampled_from([0, 5]),
)
def test_converting_logarithms(seed, container, old, new, decimals):
    rng = np.random.default_rng(seed)
    X, factors = np.abs(values(rng, 5, 900)).round(decimals), rng.uniform(0.5, 2, 5)
    expected = (np.expm1(X * old) if old else X) / factors[:, None]
    np.testing.assert_allclose(
        dense(converted(container(X), old, factors, new)),
        np.log1p(expected) / new if new else expected,
        rtol=1e-5,
    )


@given(seeds, st.sampled_from([0, 1e6]))
def test_a_sketch_describes_its_genes(seed, offset):
    X = values(np.random.default_rng(seed)).round(1) + offset
    sketch = Sampler(Rows.of(X), np.ones(25, bool), np.zeros(40, int), 0).draw(100)
    ties = (X.min(axis=0) == X).sum(axis=0)
    np.testing.assert_allclose(sketch.mean, X.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(sketch.variance, X.var(axis=0), atol=1e-9)
    np.testing.assert_allclose(sketch.tied, (ties > 1) * ties / 40)


@given(seeds, st.integers(1, 12), st.sampled_from([50, 50, 1100]))
def test_neighbours_are_the_nearest_other_points(seed, count, size):
    points = np.random.default_rng(seed).normal(size=(size, 4))
    distances = cdist(points, points)
    found = np.take_along_axis(distances, neighbor_graph(points, count).indices.reshape(size, count), axis=1)
    np.testing.assert_allclose(found, np.sort(distances, axis=1)[:, 1 : count + 1], atol=1e-4)


@pytest.mark.parametrize("shape", [(5, 9), (300, 4001)])
def test_gram(shape):
    X = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(gram(X), X @ X.T, atol=1e-9)

"""Kinds of input that have broken clustering tools, for both tools."""

import random

import anndata
import numba
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import cesme
from cesme._core.runtime import memory


def run(tool, X, *args, **options):
    adata = AnnData(X)
    tool(adata, *args, **options)
    return adata.obs["k"].cat.codes.to_numpy()


def untouched(adata):
    return not any(
        "k" in name.split("_")
        for slot in ("obs", "var", "obsm", "varm", "uns", "layers")
        for name in getattr(adata, slot)
        if name
    )


def noise(kind, n, rng):
    rates = rng.lognormal(-0.5, 1.2, 400)
    if kind == "depths":
        return rng.poisson(rates * np.where(np.arange(n) % 2, 1, 4)[:, None])
    return rng.poisson(rates, (n, 400)) if kind == "poisson" else getattr(rng, kind)(size=(n, 400))


@pytest.mark.parametrize("n", [200, 2000])
@pytest.mark.parametrize("kind", ["normal", "poisson", "lognormal", "depths"])
def test_noise_and_depth_give_one_cluster(tool, kind, n):
    adata = AnnData(noise(kind, n, np.random.default_rng(0)))
    tool(adata)
    assert list(adata.obs["k"].cat.categories) == ["0"]
    assert adata.obsm["k_discriminant"].shape == (n, 10)
    assert cesme.get.markers(adata, "k").empty
    cesme.tl.predict(adata, adata, key="k")
    assert (adata.obs["k_predicted"] == "0").all()


@pytest.mark.parametrize(
    ("sizes", "sketch_size"), [((4950, 50), 6000), ((3000, 1950, 50), 6000), ((12000, 7960, 40), 2000)]
)
def test_a_rare_type_is_its_own_cluster(tool, make_counts, sizes, sketch_size):
    adata = make_counts(sizes)
    tool(adata, sketch_size=sketch_size)
    rare = adata.obs["label"] == str(len(sizes) - 1)
    assert adjusted_rand_score(rare, adata.obs["k"] == str(len(sizes) - 1)) > 0.95


@pytest.mark.parametrize("sketch_size", [150, 6000])
def test_order_and_threads_change_nothing(tool, make_counts, sketch_size):
    X, rng = make_counts((90, 90, 90), n_markers=4).X, np.random.default_rng(0)
    expected = run(tool, X, 5, sketch_size=sketch_size)
    rows, columns = rng.permutation(X.shape[0]), rng.permutation(X.shape[1])
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        shuffled = run(tool, X[rows][:, columns], 5, sketch_size=sketch_size)
    finally:
        numba.set_num_threads(threads)
    np.testing.assert_array_equal(shuffled, expected[rows])


def messy(X, dtype=np.float32):
    """Each value in two parts, in falling order of genes, with an explicit zero in each row."""
    rows = [
        (np.r_[row.data // 2, row.data - row.data // 2, 0][::-1], np.r_[row.indices, row.indices, 0][::-1])
        for row in X
    ]
    pointers = np.cumsum([0] + [len(values) for values, _ in rows])
    values, genes = map(np.concatenate, zip(*rows, strict=True))
    return sparse.csr_matrix((values.astype(dtype), genes, pointers), X.shape)


def read_only(X):
    X = X.copy()
    for array in (X,) if isinstance(X, np.ndarray) else (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    return X


def unsigned(X):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype(np.uint32), X.indptr.astype(np.uint64)
    return X


CONTAINERS = {
    "dense": lambda X: X.toarray(),
    "fortran": lambda X: X.toarray(order="F"),
    "csc": sparse.csc_matrix,
    "csr_array": sparse.csr_array,
    "csc_array": sparse.csc_array,
    "messy": messy,
    "messy integers": lambda X: messy(X, np.int64),
    "read-only": read_only,
    "read-only dense": lambda X: read_only(X.toarray()),
    "unsigned indices": unsigned,
    "unsigned csc": lambda X: unsigned(X.tocsc()),
    "float64": lambda X: X.astype(np.float64),
    "float16": lambda X: X.toarray().astype(np.float16),
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.toarray().astype(np.uint8),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_and_types_give_the_same_result_and_stay_unchanged(tool, make_counts, container):
    expected = make_counts(n_markers=5)
    adata = AnnData(CONTAINERS[container](expected.X), var=expected.var)
    before = adata.X.copy()
    tool(expected, 4)
    tool(adata, 4)
    np.testing.assert_array_equal(adata.obs["k"].to_numpy(), expected.obs["k"].to_numpy())
    latent = adata.layers["k_latent"]
    assert (latent.dtype, sparse.issparse(latent)) == (np.float32, sparse.issparse(before))
    np.testing.assert_allclose(
        sparse.csr_array(latent).toarray(), expected.layers["k_latent"].toarray(), atol=1e-4
    )
    for name in ("data", "indices") if sparse.issparse(before) else ("T",):
        np.testing.assert_array_equal(getattr(adata.X, name), getattr(before, name))
    cesme.tl.predict(adata, expected, key="k")
    np.testing.assert_array_equal(adata.obs["k_predicted"].to_numpy(), expected.obs["k"].to_numpy())


@pytest.mark.parametrize("change", [lambda X: X * 0.001, lambda X: X + 1e6], ids=["tiny", "offset"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_scale_and_offset_change_no_cluster(tool, cells, change, container):
    X = cells.X.toarray().astype(np.float64)
    assert adjusted_rand_score(run(tool, X), run(tool, container(change(X)), normalize=False)) == 1


@pytest.mark.parametrize("sketch_size", [150, 6000])
def test_raw_counts_give_the_result_of_log_normalize(tool, make_counts, sketch_size):
    raw = make_counts(n_markers=4)
    logged = cesme.pp.log_normalize(raw, copy=True)
    for adata in (raw, logged):
        tool(adata, 4, sketch_size=sketch_size)
    pd.testing.assert_series_equal(raw.obs["k"], logged.obs["k"])
    np.testing.assert_allclose(raw.layers["k_latent"].data, logged.layers["k_latent"].data, atol=1e-5)
    assert raw.uns["k"]["params"]["normalized"]
    assert not logged.uns["k"]["params"]["normalized"]


def test_scaled_data_is_clustered(tool, cells):
    X = cells.X.toarray()
    cells.X = (X - X.mean(axis=0)) / X.std(axis=0)
    tool(cells)
    assert adjusted_rand_score(cells.obs["label"], cells.obs["k"]) == 1
    assert cesme.get.markers(cells, "k")["fraction_in"].isna().all()
    with pytest.raises(ValueError, match="Negative"):
        tool(cells, normalize=True)


def test_a_shared_buffer_is_never_altered(tool, make_counts):
    adata = make_counts()
    adata.layers["same"], adata.raw, before = adata.X, adata, adata.X.toarray()
    tool(adata)
    adata.layers["k_latent"].indices[:] = 0
    for matrix in (adata.X, adata.layers["same"], adata.raw.X):
        np.testing.assert_array_equal(matrix.toarray(), before)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_constant_genes_are_left_out(tool, cells, preset):
    adata = AnnData(np.c_[cells.X.toarray(), np.full((270, 2), [0, 7.3])].astype(np.float32))
    tool(adata, 3, preset=preset)
    assert not adata.var["k_selected"].iloc[-2:].any()
    assert np.isfinite(adata.layers["k_latent"]).all()
    np.testing.assert_array_equal(adata.obs["k"].cat.codes, run(tool, cells.X, 3, preset=preset))


def test_one_added_count_moves_at_most_that_cell(tool, make_counts):
    adata = make_counts()
    X, first = adata.X.toarray(), np.flatnonzero(adata.obs["label"] == "0")
    X[first, 25] = 0
    before = run(tool, X.copy())
    X[first[0], 25] = 1
    assert set(np.flatnonzero(run(tool, X) != before)) <= {first[0]}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix])
def test_nan_and_infinity_are_named(tool, make_counts, value, container):
    adata, reference = make_counts(), tool(make_counts(), copy=True)
    X = adata.X.toarray()
    X[17, 33] = value
    adata.X = container(X)
    for call in (tool, lambda adata: cesme.tl.predict(adata, reference, key="k")):
        with pytest.raises(ValueError, match=r"'cell17'.*'gene33'"):
            call(adata)
    assert untouched(adata)


def test_cells_without_counts_are_named_and_judged_before_the_mask(tool, make_counts):
    adata = make_counts()
    X = adata.X.toarray()
    X[5, :100] = 0
    adata.X = X
    reference = tool(adata, mask_var=np.arange(300) < 100, copy=True)
    X[5] = 0
    for call in (tool, lambda adata: cesme.tl.predict(adata, reference, key="k")):
        with pytest.raises(ValueError, match=r"'cell5'.*sc\.pp\.filter_cells"):
            call(adata)
    assert untouched(adata)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (np.full((20, 5), 1.5), {}),
        (np.full((1, 5), 1.5), {}),
        (np.zeros((0, 5)), {}),
        (np.eye(5) / 2, {"n_clusters": 6}),
        (np.eye(5) / 2, {"n_clusters": 0}),
        (np.eye(5) / 2, {"mask_var": np.zeros(5, bool)}),
    ],
)
def test_too_little_input_states_the_minimum(tool, X, options):
    adata = AnnData(X)
    with pytest.raises(ValueError, match=r"(?i)at least \d"):
        tool(adata, **options)
    assert untouched(adata)


@pytest.mark.parametrize("shape", [(12, 500), (12, 7), (300, 7), (300, 1), (2, 3)])
@pytest.mark.parametrize("n_clusters", [None, 2])
def test_small_shapes_give_a_result(tool, shape, n_clusters):
    truth = np.arange(shape[0]) % 2
    labels = run(tool, np.random.default_rng(0).normal(size=shape) + 12 * truth[:, None], n_clusters)
    assert adjusted_rand_score(truth, labels) == 1 or (shape[0] == 2 and n_clusters is None)


def test_copies_share_a_label(tool, cells):
    labels = run(tool, cells.X[np.r_[np.arange(270), np.zeros(50, int)]], sketch_size=200)
    assert set(labels[270:]) == {labels[0]}


@pytest.mark.parametrize("n_clusters", [3, 8])
def test_a_given_number_is_kept(tool, n_clusters):
    assert len(set(run(tool, make_blobs(40, 3, centers=2, random_state=0)[0], n_clusters))) == n_clusters


@pytest.mark.parametrize("init", ["auto", "random"])
@pytest.mark.parametrize("n_clusters", [8, 25])
def test_more_clusters_than_distinct_cells_are_refused(tool, n_clusters, init):
    with pytest.raises(ValueError, match="n_clusters"):
        run(tool, np.tile(make_blobs(5, 3, centers=2, random_state=0)[0], (8, 1)), n_clusters, init=init)


def test_a_cluster_that_empties_is_an_error():
    with pytest.raises(ValueError, match=r"Only \d+ of 25 clusters.*n_clusters"):
        cesme.tl.mdgmm(AnnData(make_blobs(40, 3, centers=2, random_state=0)[0]), 25)


def test_duplicate_gene_names_fit_but_do_not_match(tool, cells):
    reference = tool(cells, copy=True)
    cells.var_names = ["gene1", *cells.var_names[1:]]
    tool(cells)
    pd.testing.assert_series_equal(cells.obs["k"], reference.obs["k"])
    for query, fitted in ((cells, reference), (reference, cells)):
        with pytest.raises(ValueError, match="'gene1'"):
            cesme.tl.predict(query, fitted, key="k")


def test_a_view_is_copied_on_write(tool, cells):
    view = cells[:200]
    with pytest.warns(anndata.ImplicitModificationWarning):
        tool(view)
    assert view.obs["k"].nunique() == 3
    assert untouched(cells)


@pytest.mark.parametrize("n_clusters", [14, 110])
def test_many_clusters_are_found_and_ordered(tool, n_clusters):
    X, truth = make_blobs(20 * n_clusters, 40, centers=n_clusters, random_state=0)
    adata = AnnData(X)
    tool(adata)
    assert list(adata.obs["k"].cat.categories) == [str(k) for k in range(n_clusters)]
    assert adjusted_rand_score(truth, adata.obs["k"]) > 0.99


def test_a_second_run_leaves_nothing_stale(tool, cells):
    tool(cells)
    cells.uns["k_colors"], cells.obsm["few"] = ["red"] * 3, cells.obsm["k_discriminant"].copy()
    tool(cells, 2, use_rep="few", init="kmeans")
    assert {"k_latent", "k_selected", "k_latent_mean", "k_colors"}.isdisjoint(
        [*cells.layers, *cells.var, *cells.varm, *cells.uns]
    )
    assert cells.obsm["k_latent"].shape == cells.obsm["k_proba"].shape == (270, 2)
    tool(cells)
    assert "k_latent" not in cells.obsm


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_clusters": 1},
        {"n_clusters": range(2, 5), "batch_key": "batch", "restrict_to": ("label", ["0", "1"])},
    ],
)
def test_saved_results_survive_and_predict_alike(tool, cells, tmp_path, kind, options):
    cells.obs["batch"] = pd.Categorical(["a/b", "$é$"] * 135)
    tool(cells, **options)
    cells.obs["k"] = cells.obs["k"].cat.rename_categories(lambda name: f"CD4/8 $é{name}")
    getattr(cells, f"write_{kind}")(tmp_path / f"a.{kind}")
    read = getattr(anndata, f"read_{kind}")(tmp_path / f"a.{kind}")
    np.testing.assert_equal(read.uns["k"], cells.uns["k"])
    assert list(read.obs["k"]) == list(cells.obs["k"])
    before, after = (cesme.tl.predict(cells, source, key="k", copy=True) for source in (cells, read))
    pd.testing.assert_frame_equal(before.obs, after.obs)
    assert after.obs["k_predicted"].str.startswith("CD4/8 $é").all()


def test_global_random_state_is_untouched(tool, cells):
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    for init in ("auto", "random", "kmeans"):
        tool(cells, 2, init=init, sketch_size=200)
    cesme.tl.predict(cells, cells, key="k", key_added="p")
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)  # noqa: NPY002


def test_a_job_that_cannot_fit_is_refused(tool, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1e8)
    adata = AnnData(np.broadcast_to(np.float32(1), (10_000, 100_000)))
    with pytest.raises(ValueError, match=r"about 4\.0 GB.*read_lazy"):
        tool(adata)


def test_a_measurement_is_no_batch_key(tool, cells):
    cells.obs["depth"] = np.arange(cells.n_obs) / 3
    with pytest.raises(ValueError, match="not a measurement"):
        tool(cells, batch_key="depth")


def test_habits_from_other_tools_get_advice(tool, cells):
    for call in (tool, cesme.pp.prepare, cesme.get.markers):
        with pytest.raises(TypeError, match="An AnnData is needed, not csr_matrix"):
            call(cells.X)
    for option, advice in {"resolution": "n_clusters", "use_raw": "to_adata", "maxiter": "max_iter"}.items():
        with pytest.raises(TypeError, match=advice):
            tool(cells, **{option: 1})

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari

from cesme import benchmark
from cesme._slots.matrices import Input


def with_kmeans(adata, n_classes):
    return benchmark.methods.kmeans(adata.X, n_classes).labels


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("unit", [1, 1000 / 7], ids=["counts", "tpm"])
def test_unlogged_values_are_filtered_normalised_and_logged(counts, container, unit):
    values = counts.X * unit
    counts.X = container(values)
    counts.obs["label"] = np.arange(counts.n_obs)
    prepared = benchmark.prepare(counts, shuffle=1)
    kept = values[prepared.obs["label"], 1:]
    depths = kept.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(prepared.to_df(), np.log1p(kept / depths * np.median(depths)), rtol=1e-5)
    np.testing.assert_array_equal(counts.to_df(), values)


def test_log_values_are_only_shuffled(counts):
    counts.X = np.log1p(counts.X)
    counts.obs["label"] = np.arange(counts.n_obs)
    prepared = benchmark.prepare(counts)
    assert not prepared.obs["label"].is_monotonic_increasing
    np.testing.assert_array_equal(prepared.X, counts.X[prepared.obs["label"]])


def test_the_scale_is_told_from_the_values_as_the_catalog_has_it(shared_data):
    catalog = pd.read_csv(shared_data / "catalog.tsv", sep="\t", index_col="file")["values"]
    for file, values in catalog[~catalog.index.str.startswith("other/")].items():
        assert Input.read(read_h5ad(shared_data / file)).values().is_unlogged == (values != "log"), file


def test_methods_see_no_trace_of_the_labels_or_of_each_other(folder):
    seen = []

    def spy(adata, n_classes):
        seen.append((list(adata.obs), adata.obs_names.str.isdigit().all(), adata.X.any()))
        adata.X[:] = 0
        return np.arange(adata.n_obs) // 30

    rows = benchmark.score_folder(folder, methods={"first": spy, "second": spy}, shuffles=2)
    assert seen == [([], True, True)] * 8
    assert rows["ari"].abs().max() < 0.1  # the files are sorted by label, in blocks of 30
    assert rows.groupby("dataset")["ari"].nunique().eq(2).all()


def test_rows_hold_scores_and_counts(folder):
    rows = benchmark.score_folder(folder, methods={"K-means": with_kmeans}, shuffles=1)
    expected = {"dataset": ["three", "two"], "n_classes": [3, 2], "n_clusters": [3, 2], "accuracy": [1, 1]}
    assert rows[list(expected)].to_dict("list") == expected


def test_several_labellings_are_tuned_on_the_truth(folder):
    def sweep(adata, n_classes):
        return [with_kmeans(adata, k) for k in (1, n_classes, 7)]

    rows = benchmark.score_folder(folder, methods={"tuned": sweep}, shuffles=1)
    assert rows[["ari", "error_rate", "n_clusters"]].to_numpy().tolist() == [[1, 0, 3], [1, 0, 2]]


def test_bad_folders_and_options_are_refused(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match="h5ad"):
        benchmark.score_folder(tmp_path / "missing")
    with pytest.raises(ValueError, match="shuffles"):
        benchmark.score_folder(folder, shuffles=0)
    with pytest.raises(ValueError, match="methods is empty"):
        benchmark.score_folder(folder, methods={})
    AnnData(np.ones((3, 3))).write_h5ad(folder / "unlabelled.h5ad")
    with pytest.raises(ValueError, match=r"unlabelled\.h5ad has no obs"):
        benchmark.score_folder(folder)


@pytest.mark.parametrize("scale", [True, False])
def test_the_recipe_finds_clear_types_and_leaves_its_input_alone(counts, scale):
    adata = benchmark.prepare(counts)
    before = adata.X.copy()
    assert ari(adata.obs["label"], benchmark.scanpy_recipe(adata, scale=scale)) == 1
    np.testing.assert_array_equal(adata.X, before)


def test_the_sweep_is_the_recipe_at_each_resolution(counts):
    adata = benchmark.prepare(counts)
    coarse, fine = benchmark.leiden_sweep(adata, [1, 8])
    np.testing.assert_array_equal(fine, benchmark.scanpy_recipe(adata, resolution=8))
    assert len(set(coarse)) < len(set(fine))

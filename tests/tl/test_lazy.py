import anndata
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import cesme
from cesme._core.data import rows

OPTIONS = {"sketch_size": 300, "batch_key": "batch"}


@pytest.fixture(params=["csr", "csc", "dense"])
def stored(request, make_counts, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_BLOCK_ROWS", 200)
    adata = make_counts((400, 300, 200), n_markers=5)
    adata.X = adata.X.toarray() if request.param == "dense" else adata.X.asformat(request.param)
    adata.obs["batch"] = ["a", "b"] * 450
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata.write_zarr(tmp_path / "a.zarr")
    return adata


def assert_same(found, expected):
    assert list(np.asarray(found.obs["k"])) == list(expected.obs["k"])
    latent = found.layers["k_latent"]
    latent = latent.compute() if isinstance(latent, da.Array) else latent
    assert abs(sparse.csr_array(latent) - sparse.csr_array(expected.layers["k_latent"])).max() < 1e-4
    cesme.tl.predict(found, expected, key="k", key_added="p")
    assert list(np.asarray(found.obs["p"])) == list(expected.obs["k"])


def test_backed(tool, stored, tmp_path):
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    tool(backed, **OPTIONS)
    assert_same(backed, tool(stored, copy=True, **OPTIONS))
    backed.file.close()


def test_lazy(tool, stored, tmp_path):
    lazy = anndata.experimental.read_lazy(tmp_path / "a.zarr")
    tool(lazy, **OPTIONS)
    tool(lazy, **OPTIONS)
    assert isinstance(lazy.layers["k_latent"], da.Array)
    assert_same(lazy, tool(stored, copy=True, **OPTIONS))


def test_passes_run_on_a_clients_workers(tool, make_counts):
    adata = make_counts((400, 300, 200))
    lazy = anndata.AnnData(da.from_array(adata.X.toarray(), chunks=(250, 100)), obs=adata.obs, var=adata.var)
    options = {"sketch_size": 300, "restrict_to": ("label", ["1", "2"])}
    cluster = LocalCluster(
        2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster):
        tool(lazy, **options)
        assert all(worker.state.executed_count for worker in cluster.workers.values())
    assert list(lazy.obs["k"]) == list(tool(adata, copy=True, **options).obs["k"])

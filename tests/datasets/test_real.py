import hashlib
import re
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import anndata
import numpy as np
import pandas as pd
import pytest
import rdata
import scanpy as sc

from cesme import datasets
from cesme.datasets import _real
from cesme.datasets._manifest import Source, read_manifest

MATRIX = pd.DataFrame({"V1": [2.0, 10.0, 2.0], "V2": [0.5, 0.0, 1.5], "V3": [3.0, 4.0, 5.0]})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.n_requests += 1
        self.send_response(503 if self.server.n_requests <= self.server.n_busy else self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.n_bytes_withheld))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with a tiny R data file, to which every dataset's manifest entry points."""
    rdata.write_rda(tmp_path / "tiny.rda", {"tiny": MATRIX})
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.body, server.status = (tmp_path / "tiny.rda").read_bytes(), 200
    server.n_requests = server.n_bytes_withheld = server.n_busy = 0
    server.cache = tmp_path / "cache"
    server.url = f"http://127.0.0.1:{server.server_port}/tiny.rda"
    source = Source(
        server.url, "label_column", [3, 2], [1, 2], "A study", hashlib.sha256(server.body).hexdigest()
    )
    unchecked = replace(source, sha256=None)
    server.manifest = {"ting": source, "deng": unchecked, "pollen_all_genes": unchecked}
    monkeypatch.setattr(_real, "read_manifest", lambda: server.manifest)
    monkeypatch.setenv("CESME_DATA_DIR", str(server.cache))
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def assert_refused(server, load):
    with pytest.raises(ValueError, match=f"{re.escape(server.url)}.*{re.escape(str(server.cache))}"):
        load()
    assert not list(server.cache.iterdir())


@pytest.mark.parametrize("load", [datasets.ting, datasets.deng, lambda: datasets.pollen(all_genes=True)])
def test_a_file_is_downloaded_once(server, load):
    load()
    adata = load()
    assert server.n_requests == 1
    assert adata.X.tolist() == [[0.5, 3], [0, 4], [1.5, 5]]
    assert list(adata.obs["label"]) == ["2", "10", "2"]
    assert list(adata.obs["label"].cat.categories) == ["2", "10"]
    assert adata.uns["source"] == {"url": server.url, "citation": "A study"}


def test_scanpy_setting_is_the_default_cache(server, tmp_path, monkeypatch):
    monkeypatch.delenv("CESME_DATA_DIR")
    usual, sc.settings.datasetdir = sc.settings.datasetdir, tmp_path / "scanpy"
    try:
        datasets.ting()
    finally:
        sc.settings.datasetdir = usual
    assert (tmp_path / "scanpy" / "tiny.rda").read_bytes() == server.body


@pytest.mark.parametrize("load", [datasets.ting, datasets.deng], ids=["checksum", "no checksum"])
class TestCache:
    def test_a_file_that_was_cut_short_is_fetched_again(self, server, load):
        load()
        (server.cache / "tiny.rda").write_bytes(server.body[:50])
        assert load().shape == (3, 2)
        assert (server.cache / "tiny.rda").read_bytes() == server.body

    def test_another_file_of_that_name_is_kept(self, server, load):
        server.cache.mkdir()
        (server.cache / "tiny.rda").write_bytes(b"mine")
        assert load().shape == load().shape == (3, 2)
        assert ((server.cache / "tiny.rda").read_bytes(), server.n_requests) == (b"mine", 1)

    def test_a_busy_server_is_asked_again(self, server, load):
        server.n_busy = 2
        assert load().shape == (3, 2)


@pytest.mark.parametrize("load", [datasets.ting, datasets.deng], ids=["checksum", "no checksum"])
class TestFailedDownload:
    def test_connection_cut_short(self, server, load):
        server.n_bytes_withheld = 100
        assert_refused(server, load)

    def test_half_a_file(self, server, load):
        server.body = server.body[: len(server.body) // 2]
        assert_refused(server, load)

    def test_a_web_page_in_its_place(self, server, load):
        server.body = b"<html>Please sign in to use this network</html>"
        assert_refused(server, load)

    def test_not_found(self, server, load):
        server.status = 404
        assert_refused(server, load)

    def test_no_network(self, server, load, monkeypatch):
        def unreachable(*args, **kwargs):
            raise OSError("Network is unreachable")

        monkeypatch.setattr("socket.socket.connect", unreachable)
        assert_refused(server, load)


@pytest.mark.parametrize("expected", [{"shape": [3, 9]}, {"class_sizes": [1, 1, 1]}])
def test_other_content_is_refused(server, expected):
    server.manifest["deng"] = replace(server.manifest["deng"], **expected)
    assert_refused(server, datasets.deng)


def test_manifest_is_pinned_and_consistent():
    manifest = read_manifest()
    assert {name for name, source in manifest.items() if not source.sha256} == {"deng", "pollen_all_genes"}
    for source in manifest.values():
        assert re.search("/[0-9a-f]{40}/", source.url)
        assert sum(source.class_sizes) == source.shape[0]


def test_unknown_cohort(server):
    server.manifest["tcga_brca"] = replace(server.manifest["ting"], layout="tcga")
    with pytest.raises(ValueError, match=r"'BRCA'.*'GBM'"):
        datasets.tcga("gbm")


@pytest.mark.parametrize(
    "name",
    [f"paper/{name}" for name in ["buettner", "pollen", "schlitzer", "ting", "treutlein"]]
    + [f"bulk/{name}" for name in read_manifest() if name.startswith("tcga")],
)
def test_real_files_give_the_reference_matrices(name, shared_data, monkeypatch):
    monkeypatch.setenv("CESME_DATA_DIR", str(shared_data / "sources"))
    function, _, cohort = name.split("/")[1].partition("_")
    adata = datasets.tcga(cohort) if cohort else getattr(datasets, function)()
    expected = anndata.read_h5ad(shared_data / f"{name}.h5ad")
    np.testing.assert_array_equal(adata.X, expected.X)
    assert adata.obs.astype(str).to_dict() == expected.obs.astype(str).to_dict()
    assert list(adata.var_names) == list(expected.var_names)

"""Fetching a dataset into the cache, and checking it against the manifest."""

import os
import zlib
from contextlib import suppress
from lzma import LZMAError
from pathlib import Path
from tempfile import TemporaryDirectory

import scanpy as sc
from anndata import AnnData

from . import _layouts
from ._manifest import Source

# What rdata and the decompressors raise for a file that is cut short, or is not R data at all.
READ_ERRORS = (EOFError, LookupError, LZMAError, NotImplementedError, OSError, ValueError, zlib.error)
# Further tries, after one second and then two, for a busy server or a broken connection.
RETRIES = 2
#: Inside the cache folder, for a download whose name another file has.
SPARE_FOLDER = "cesme_downloads"


class DownloadError(OSError, ValueError):
    """A dataset could not be fetched, or is not the file that the manifest describes."""


def _read(path: Path, source: Source) -> AnnData:
    """Read a file, if it is the one that the manifest describes."""
    import pooch

    if source.sha256 is not None and pooch.file_hash(path) != source.sha256:
        raise ValueError("its checksum is not the expected one.")
    adata = _layouts.read(path, source.layout)
    _verify(adata, source)
    return adata


def _fetch(source: Source, path: Path, spare: Path) -> AnnData:
    """Download to `path`, or to `spare` if that holds anything but the start of the same file."""
    import pooch

    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        registry, urls = {path.name: source.sha256}, {path.name: source.url}
        fetcher = pooch.create(scratch, "", registry=registry, urls=urls, retry_if_failed=RETRIES)
        fresh = Path(fetcher.fetch(path.name, progressbar=sc.settings.verbosity > 0))
        adata = _read(fresh, source)
        is_free = not path.exists() or (path.is_file() and fresh.read_bytes().startswith(path.read_bytes()))
        (path if is_free else spare).parent.mkdir(exist_ok=True)
        fresh.replace(path if is_free else spare)
    return adata


def _cached_or_fetched(source: Source, path: Path) -> AnnData:
    spare = path.parent / SPARE_FOLDER / path.name
    for cached in (spare, path):
        with suppress(*READ_ERRORS):
            return _read(cached, source)
    return _fetch(source, path, spare)


def load(source: Source) -> AnnData:
    """Return a dataset from the cache, downloading it first if need be. A bad download is not kept."""
    folder = Path(os.environ.get("CESME_DATA_DIR") or sc.settings.datasetdir).expanduser().resolve()
    path = folder / source.url.rpartition("/")[2]
    try:
        adata = _cached_or_fetched(source, path)
    except READ_ERRORS as error:
        raise DownloadError(
            f"Could not load {source.url} through the cache folder {folder}: {error}\nTry again, or save "
            f"that file as {path.name} in that folder yourself. CESME_DATA_DIR chooses another folder."
        ) from error
    adata.uns["source"] = {"url": source.url, "citation": source.citation}
    return adata


def _verify(adata: AnnData, source: Source) -> None:
    shape, sizes = list(adata.shape), sorted(adata.obs["label"].value_counts())
    if (shape, sizes) != (source.shape, source.class_sizes):
        raise ValueError(
            f"expected shape {source.shape} and class sizes {source.class_sizes}, not {shape} and {sizes}."
        )

"""The labelled suites that accuracy is scored on, and the two atlases that are made from them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import anndata
import numpy as np
import scanpy as sc
from scipy import sparse

from cesme.benchmark._protocol import prepare, shuffled

FOLDERS = ("tissues", "features", "panel", "paper")
ATLAS_PARTS = ("tissues/baron_human", "tissues/kang_ifnb", "tissues/vangalen_aml", "panel/zheng_sorted3774")
BATCH_SUITE = (
    "tissues/kang_ifnb", "tissues/baron_human", "tissues/pbmc_3chem", "other/onek1k_40donors",
    "features/hao_pbmc_pca", "features/jurkat_293t_pca",
)  # fmt: skip
SPLIT_TISSUES = ("baron_human", "kang_ifnb", "pbmc_3chem", "vangalen_aml", "snare_cortex")
LARGE_ATLAS_CELLS = 200_000
CHUNK = 20_000


def atlas(data: Path) -> anndata.AnnData:
    """Join the counts of four studies on their common gene symbols, keeping each study's classes apart."""
    parts = {name: anndata.read_h5ad(data / f"{name}.h5ad") for name in ATLAS_PARTS}
    for name, part in parts.items():
        part.var_names_make_unique()
        part.X = sparse.csr_matrix(part.X, dtype=np.float32)
        part.obs["label"] = [f"{Path(name).name} {label}" for label in part.obs["label"]]
    return anndata.concat(parts, index_unique="-")


def large_atlas(data: Path, n_cells: int = LARGE_ATLAS_CELLS) -> anndata.AnnData:
    """Draw each cell's Poisson counts from the mean of two atlas cells of one class."""
    real, rng = atlas(data), np.random.default_rng(0)
    classes = real.obs["label"].factorize()[0]
    sizes, first = np.bincount(classes), rng.integers(real.n_obs, size=n_cells)
    starts = (sizes.cumsum() - sizes)[classes[first]]
    second = np.argsort(classes, kind="stable")[starts + rng.integers(sizes[classes[first]])]
    blocks = []
    for start in range(0, n_cells, CHUNK):
        block = real.X[first[start : start + CHUNK]] + real.X[second[start : start + CHUNK]]
        block.data = rng.poisson(block.data / 2).astype(np.float32)
        block.eliminate_zeros()
        blocks.append(block)
    labels = real.obs["label"].to_numpy()[first]
    return anndata.AnnData(sparse.vstack(blocks, format="csr"), obs={"label": labels}, var=real.var)


def with_batches(data: Path, names: Sequence[str] = BATCH_SUITE) -> Iterator[tuple[str, anndata.AnnData]]:
    """Yield the name and prepared cells of each set of the batch suite, with `obs["batch"]`."""
    for name in names:
        adata = anndata.read_h5ad(data / f"{name}.h5ad")
        labels, batches = adata.obs["label"].array, adata.obs["batch"].array
        adata.obs["label"] = np.arange(adata.n_obs)  # shows the order that the cells are shuffled into
        prepared = shuffled(adata, 0) if name.startswith("features") else prepare(adata)
        order = prepared.obs["label"].to_numpy()
        prepared.obs["label"], prepared.obs["batch"] = labels[order], batches[order]
        yield Path(name).name, prepared


def labelled(data: Path, *suites: str, shuffle: int = 0) -> Iterator[tuple[str, str, anndata.AnnData]]:
    """Yield the suite, name and prepared cells of each set of some folders, "atlas" or "large atlas"."""
    made = {"atlas": atlas, "large atlas": large_atlas}
    for suite in suites:
        if suite in made:
            yield suite, suite, prepare(made[suite](data), shuffle=shuffle)
        for path in sorted((data / suite).glob("*.h5ad")):
            adata = anndata.read_h5ad(path)
            as_found = suite == "features"
            yield suite, path.stem, shuffled(adata, shuffle) if as_found else prepare(adata, shuffle=shuffle)


def donor_splits(
    data: Path, *, swapped: bool = False
) -> Iterator[tuple[str, anndata.AnnData, anndata.AnnData]]:
    """Yield each tissue's even batches, and the cells of its odd ones whose class those hold, per 10,000."""
    for name in SPLIT_TISSUES:
        adata = anndata.read_h5ad(data / "tissues" / f"{name}.h5ad")
        adata = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
        adata.X = sparse.csr_matrix(adata.X, dtype=np.float32)
        adata.var_names_make_unique()
        if not (adata.X.data % 1).any():
            sc.pp.normalize_total(adata, target_sum=1e4)
            sc.pp.log1p(adata)
        even, labels = adata.obs["batch"].cat.codes % 2 == swapped, adata.obs["label"]
        yield name, adata[even].copy(), adata[~even & labels.isin(labels[even])].copy()

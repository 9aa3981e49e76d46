"""The model of a column of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from numpy.typing import ArrayLike

from .._core.fit.training import train_model
from .._core.runtime.parallel import working
from .._saved.model import SavedModel
from .._saved.schema import to_plain
from .._slots.reading import read_labels
from ._cells import Cells
from ._options import Options, recorded_options

#: In `params["method"]`, for a model of labels that were given.
TRAINED = "train"


def trained(adata: AnnData, key: str, options: Options) -> tuple[SavedModel, dict[str, Any]]:
    """Return the model of a column, and the parameters to store with it."""
    labels = read_labels(adata, key)
    if len(labels.categories) < 2:
        raise ValueError(
            f"At least 2 labels are needed, but obs[{key!r}] holds only {labels.categories[0]!r}."
        )
    if 2 * len(labels.categories) > max((labelled := labels.codes >= 0).sum(), 100):
        raise ValueError(
            f"obs[{key!r}] has {len(labels.categories):,} labels for {labelled.sum():,} cells. It must name "
            "types, not cells."
        )
    start = sc.logging.info(f"training on obs[{key!r}]")
    with working("Training"):
        cells = Cells.read(adata, options, None if labelled.all() else labelled)
        with cells.source.naming_errors(cells.rows.keep):
            found = train_model(cells.rows, cells.mask, cells.batches, labels.codes[labelled].astype(int))
        # The rule's genes come first. The others only give a query its depth, and use_rep its width.
        others = np.flatnonzero(found.varying | (options.use_rep is not None))
        features = np.r_[found.genes, np.setdiff1d(others, found.genes)]
        scale = cells.scale(found.sample).of_genes(features)
    names, genes = labels.categories, np.arange(len(found.genes))
    saved = SavedModel(
        hierarchy=found.hierarchy,
        profile=found.profile,
        scale=scale,
        features=cells.source.features[features].astype(str).to_numpy(dtype=object),
        type_names=names.to_numpy()
        if names.dtype.kind in "biuf"
        else names.astype(str).to_numpy(dtype=object),
        batches=cells.batch_names,
        fitted=genes,
        variable=genes,
        selected=genes,
        has_fine_level=False,
    )
    sc.logging.info(f"    learned {len(names)} labels from {labelled.sum():,} cells", time=start)
    return saved, {"method": TRAINED, **recorded_options(options)}


def train(
    adata: AnnData,
    key: str = "cesme",
    *,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    batch_key: str | Sequence[str] | None = None,
    normalize: bool | str = "auto",
) -> AnnData:
    """Learn a column of labels, and return a small model that :func:`predict` takes as its reference.

    The labels stay as they are, and small classes count as much as large ones. Nothing is written to `adata`.

    Parameters
    ----------
    adata
        Cells by genes, as counts, TPM or log-normalised values: in memory, backed, or as Dask arrays.
    key
        Any column of labels in `obs`. Cells without a label are left out.
    layer, batch_key, normalize
        As in :func:`cluster`.
    mask_var
        The genes that the rule may use, such as those of a smaller panel that it is meant for.

    Returns
    -------
    anndata.AnnData
        An object with no cells, to be saved with `write_h5ad`. `var_names` are the rule's genes, and
        `uns[key]` holds `params`, `n_clusters` and the `model`, as plain arrays.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> model, query = cesme.tl.train(adata[:300], "label"), adata[300:].copy()
    >>> cesme.tl.predict(query, model, key="label")
    >>> query.obs["label_predicted"].nunique()
    4
    """
    if not isinstance(key, str) or "/" in key:
        raise ValueError(
            f"key must be the name of a column, without the '/' that files cannot hold, not {key!r}."
        )
    saved, params = trained(
        adata, key, Options(layer, None, mask_var, batch_key, None, normalize, latent=False)
    )
    params.pop("mask_var", None)
    record = {"params": params, "n_clusters": len(saved.type_names), "model": to_plain(saved)}
    return AnnData(var=pd.DataFrame(index=saved.features[saved.selected]), uns={key: record})

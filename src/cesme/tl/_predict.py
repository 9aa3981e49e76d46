"""Labelling new cells with a stored model."""

from functools import partial

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from .._core.data.blocks import Block
from .._core.data.refusals import refuse_non_finite
from .._core.fit.novelty import is_novel
from .._core.models.calibration import confidence
from .._core.models.model import Model
from .._core.runtime.parallel import serial_blas
from .._errors import name_a_few
from .._saved import SavedModel
from .._slots.names import cluster_names
from .._slots.owning import read_model, require_writable, write
from .._slots.reading import Input, read_batches

# With fewer of its genes than this, a rule is no longer the one that was fitted.
MIN_SHARED = 0.5


def _match_features(saved: SavedModel, features: pd.Index, *, by_name: bool) -> np.ndarray:
    """Return the query's column for each of the reference's features, or -1."""
    wanted = pd.Index(saved.features)
    if not by_name and len(features) != len(wanted):
        raise ValueError(f"The model was fitted on {len(wanted)} features, but use_rep has {len(features)}.")
    repeated = wanted[wanted.duplicated() & wanted.isin(features)].union(
        features[features.duplicated() & features.isin(wanted)]
    )
    if len(repeated):
        raise ValueError(
            f"Genes cannot be matched because these names are duplicated: {name_a_few(repeated.unique())}. "
            "Call var_names_make_unique() on the query, and on the reference before fitting it."
        )
    first = np.flatnonzero(~features.duplicated())
    columns = np.r_[first, -1][features[first].get_indexer(wanted)]
    present = columns[saved.model.genes] >= 0
    if present.mean() < MIN_SHARED:
        raise ValueError(
            f"The query has only {present.sum()} of the {len(present)} genes that the rule uses, and at "
            f"least half are needed; it lacks {name_a_few(wanted[saved.model.genes[~present]])}. Check that "
            "both use the same kind of gene name, or refit the reference with mask_var set to shared genes."
        )
    return columns


def _label(model: Model, block: Block, batches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    logits = model.logits(block, batches)
    return logits.argmax(axis=1), confidence(logits, model.temperature).astype(np.float32)


def predict(
    query: AnnData,
    reference: AnnData,
    *,
    key: str = "cesme",
    key_added: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Label new cells with the model stored in `reference`, and flag those unlike any of its clusters.

    Genes are matched by name. Counts and TPM are normalised to the reference's depth, and values logged at
    another depth are rescaled. A cell's label then depends on that cell alone, unless its batch is new;
    its novelty flag pools the evidence of similar cells in the query.

    Parameters
    ----------
    query
        The new cells.
    reference
        An AnnData on which :func:`cluster` or :func:`mdgmm` has run.
    key
        The key that the tool wrote to.
    key_added
        The key `p` of the results; by default `f"{key}_predicted"`.
    layer, use_rep, batch_key
        As in :func:`cluster`. Each defaults to the reference's, if the query has it. The shift of a batch
        that the reference lacks is estimated from the query.
    copy
        Return a changed copy and leave `query` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. `obs[p]` holds the reference's current names for the clusters,
        `obs[f"{p}_confidence"]` their calibrated probability, and `obs[f"{p}_novel"]` the flag.

    Examples
    --------
    >>> adata = cesme.datasets.simulate_cesme()
    >>> reference, query = adata[:300].copy(), adata[300:].copy()
    >>> cesme.tl.cluster(reference)
    >>> cesme.tl.predict(query, reference)
    >>> query.obs["cesme_predicted"].nunique()
    4
    """
    key_added = f"{key}_predicted" if key_added is None else key_added
    require_writable(query, key_added)
    saved, params = read_model(reference, key), reference.uns[key]["params"]
    if use_rep is not None and "use_rep" not in params:
        raise ValueError("The model was fitted on genes, so it cannot read use_rep. Leave use_rep out.")
    use_rep = use_rep or params.get("use_rep")
    if layer is None and params.get("layer", "") in query.layers:
        layer = params["layer"]
    if batch_key is None and params.get("batch_key", "") in list(query.obs):
        batch_key = params["batch_key"]
    source = Input.read(query, layer, use_rep)
    columns = _match_features(saved, source.features, by_name=use_rep is None)
    codes, batch_names = read_batches(query, batch_key)
    batches = pd.Index([*saved.batches, *batch_names]).unique().get_indexer(batch_names)[codes]

    start = sc.logging.info("predicting clusters")
    with source.naming_errors(), serial_blas():
        list(source.rows.map(refuse_non_finite, np.arange(query.n_obs)))
        rows = source.rows if use_rep else saved.scale.match(source.rows, columns, source.target_sum)
        rows = rows.with_columns(columns)
        model = saved.model.with_genes(columns[saved.model.genes] >= 0).with_new_batches(rows, batches)
        labels, confidences = map(
            np.concatenate, zip(*rows.map(partial(_label, model), batches), strict=True)
        )
        genes = saved.profile.variable[columns[saved.profile.variable] >= 0]
        novel = is_novel(rows, genes, saved.profile, labels, batches if len(model.centers) > 1 else None)

    names = cluster_names(reference, key, saved)
    obs = {
        "{}": pd.Categorical(names[labels], pd.unique(names)),
        "{}_confidence": confidences,
        "{}_novel": novel,
    }
    result = write(query, key_added, {"obs": obs}, copy=copy)
    sc.logging.info(f"    added obs[{key_added!r}], with {novel.sum()} novel cells", time=start)
    return result

"""Labelling new cells with a stored model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from .._core.fit.novelty import is_novel
from .._core.runtime.parallel import serial_blas
from .._errors import name_a_few, require_normalize
from .._saved.model import SavedModel
from .._slots.levels import level_columns
from .._slots.matrices import Input
from .._slots.names import find_source, proven_names
from .._slots.owning import (
    FINE_LEVEL,
    PREDICTION,
    has_model,
    read_model,
    require_no_fit,
    require_writable,
    write,
)
from .._slots.reading import batch_columns, read_batches, read_labels, require_anndata, stored_batch_key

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
    genes = saved.hierarchy.classifier.stages[0].model.genes
    present = columns[genes] >= 0
    if present.mean() < MIN_SHARED:
        raise ValueError(
            f"The query has only {present.sum()} of the {len(present)} genes that the rule uses, and at "
            f"least half are needed; it lacks {name_a_few(wanted[genes[~present]])}. Check that "
            "both use the same kind of gene name, or refit the reference with mask_var set to shared genes."
        )
    return columns


def _levels(reference: AnnData, key: str) -> tuple[str, SavedModel, dict[str, np.ndarray]]:
    """Return the key and the model of the fit behind a column, and its leaves' names at each level."""
    require_anndata(reference)
    if key in list(reference.obs) and not has_model(reference, key):
        labels = read_labels(reference, key)
        if (source := find_source(reference, key, labels)) is not None:
            return source.key, source.saved, {"{}": labels.categories.to_numpy(dtype=object)[source.groups]}
    saved = read_model(reference, key)
    types = saved.hierarchy.types
    if (names := proven_names(reference, key, key, saved, saved.type_names[types])) is None:
        raise ValueError(f"obs[{key!r}] no longer provably renames or merges the clusters of its fit.")
    if not saved.has_fine_level or has_model(reference, f"{key}_fine"):
        return key, saved, {"{}": names}
    fine = proven_names(reference, f"{key}_fine", key, saved, saved.leaf_names)
    return key, saved, {"{}": names} | ({} if fine is None else {"{}_fine": fine})


def predict(
    query: AnnData,
    reference: AnnData,
    *,
    key: str = "cesme",
    key_added: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    normalize: bool | str = "auto",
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
        The key that the tool wrote to, or a column that renames or merges its clusters, such as a cut.
    key_added
        The key `p` of the results; by default `f"{key}_predicted"`.
    layer, use_rep, batch_key
        As in :func:`cluster`. Each defaults to the reference's, if the query has it. The shift of a batch
        that the reference lacks is estimated from the query.
    normalize
        `"auto"` tells the kind of values. True takes them for counts, and False uses them as they are.
    copy
        Return a changed copy and leave `query` alone.

    Returns
    -------
    anndata.AnnData or None
        The copy, if one was asked for. `obs[p]` holds the reference's current names for the clusters,
        `obs[f"{p}_confidence"]` their calibrated probability, and `obs[f"{p}_novel"]` the flag. A fit's
        subtypes go to `obs[f"{p}_fine"]` and `obs[f"{p}_fine_confidence"]`.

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
    fit, saved, levels = _levels(reference, key)
    require_anndata(query)
    require_normalize(normalize)
    params, types = reference.uns[fit]["params"], saved.hierarchy.types
    if use_rep is not None and "use_rep" not in params:
        raise ValueError("The model was fitted on genes, so it cannot read use_rep. Leave use_rep out.")
    use_rep = use_rep or params.get("use_rep")
    if layer is None and params.get("layer", "") in query.layers:
        layer = params["layer"]
    if batch_key is None:
        batch_key = stored_batch_key(query, params)
    reads = [("obs", own) for own in batch_columns(batch_key)]
    require_writable(query, key_added, PREDICTION + FINE_LEVEL * (len(levels) > 1), reads)
    require_no_fit(query, key_added)
    source = Input.read(query, layer, use_rep)
    columns = _match_features(saved, source.features, by_name=use_rep is None)
    codes, batch_names = read_batches(query, batch_key)
    batches = pd.Index([*saved.batches, *batch_names]).unique().get_indexer(batch_names)[codes]

    start = sc.logging.info("predicting clusters")
    with source.naming_errors(), serial_blas():
        in_depth = np.isin(np.arange(len(source.features)), columns[~np.isnan(saved.scale.masses)])
        normalize = normalize if normalize != "auto" or use_rep is None else False
        rows = saved.scale.match(source.values(in_depth), columns, normalize, source.target_sum)
        classifier = saved.hierarchy.classifier.changed(
            lambda model: model.with_genes(columns[model.genes] >= 0)
        )
        classifier = classifier.with_new_batches(rows, batches)
        assignment, _ = replace(saved.hierarchy, classifier=classifier).assign(rows, batches)
        genes, has_batches = (
            saved.variable[columns[saved.variable] >= 0],
            len(classifier.stages[0].model.centers) > 1,
        )
        novel = is_novel(
            rows,
            genes,
            saved.profile.merged(types),
            types[assignment.leaves],
            batches if has_batches else None,
        )

    obs: dict[str, Any] = {}
    for level, names in levels.items():
        obs |= level_columns(level, assignment, names)
    obs["{}_novel"] = novel
    result = write(query, key_added, {"obs": obs, "uns": {"{}": {"params": {"key": key}}}}, copy=copy)
    sc.logging.info(f"    added obs[{key_added!r}], with {novel.sum()} novel cells", time=start)
    return result

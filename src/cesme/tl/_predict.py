"""Labelling new cells with a stored model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData

from .._core.fit.predicting import Prediction, Reference, predict_rows
from .._core.runtime.parallel import working
from .._errors import name_a_few, require_normalize
from .._saved.model import SavedModel
from .._slots.levels import level_columns
from .._slots.matrices import Input
from .._slots.owning import FINE_LEVEL, PREDICTION, require_no_fit, require_writable, write
from .._slots.reading import batch_columns, read_batches, stored_batch_key
from ._reference import Labeller, find_labeller
from ._train import TRAINED

# With less than this of its genes, and of their variance between clusters, a rule is another rule.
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
    model = saved.hierarchy.classifier.stages[0].model
    genes, signal = model.genes, model.means.var(axis=0)
    present = columns[genes] >= 0
    if present.mean() < MIN_SHARED and signal[present].sum() <= MIN_SHARED * signal.sum():
        raise ValueError(
            f"The query has only {present.sum()} of the {len(present)} genes that the rule uses, and at "
            f"least half are needed; it lacks {name_a_few(wanted[genes[~present]])}. Check that "
            "both use the same kind of gene name, or call cesme.tl.train with mask_var on shared genes."
        )
    return columns


@dataclass(frozen=True)
class _Query:
    """The arguments that say how a query is read."""

    adata: AnnData
    layer: str | None = None
    use_rep: str | None = None
    batch_key: str | Sequence[str] | None = None
    normalize: bool | str = "auto"

    def following(self, params: Mapping[str, Any]) -> _Query:
        """Fill in what was left out as the reference had it, if the query has that too."""
        if self.use_rep is not None and "use_rep" not in params:
            raise ValueError("The model was fitted on genes, so it cannot read use_rep. Leave use_rep out.")
        use_rep, layer = self.use_rep or params.get("use_rep"), params.get("layer", "")
        return _Query(
            self.adata,
            layer if self.layer is None and layer in self.adata.layers else self.layer,
            use_rep,
            stored_batch_key(self.adata, params) if self.batch_key is None else self.batch_key,
            False
            if use_rep is not None and self.normalize == "auto" and not params.get("normalized")
            else self.normalize,
        )

    def labelled_by(self, labeller: Labeller) -> Prediction:
        """Bring the cells to the model's genes and scale, and label them."""
        saved, source = labeller.saved, Input.read(self.adata, self.layer, self.use_rep)
        columns = _match_features(saved, source.features, by_name=self.use_rep is None)
        codes, names = read_batches(self.adata, self.batch_key)
        batches = pd.Index([*saved.batches, *names]).unique().get_indexer(names)[codes]
        in_depth = np.isin(np.arange(len(source.features)), columns[~np.isnan(saved.scale.masses)])
        reference = Reference(
            saved.hierarchy,
            saved.profile.merged(saved.hierarchy.types),
            saved.scale.levels[0],
            saved.variable,
            is_trained=labeller.params["method"] == TRAINED,
        )
        with source.naming_errors(), working("Predicting"):
            rows = saved.scale.match(source.values(in_depth), columns, self.normalize, source.target_sum)
            return predict_rows(reference, rows, batches, columns >= 0, declared=self.batch_key is not None)


def _own_leaves(reference: AnnData, labeller: Labeller) -> np.ndarray | None:
    """Label a reference that has lost its cells' leaves again; None if it lacks the values for that too."""
    with suppress(KeyError, TypeError, ValueError):
        return _Query(reference).following(labeller.params).labelled_by(labeller).assignment.leaves
    return None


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
    """Give new cells the labels of a reference, and flag those of a type that it lacks.

    Genes are matched by name, and values are brought to the reference's depth and base. A shift that the
    query's types share, as between donors or studies, is estimated and removed, so pass whole samples.

    Parameters
    ----------
    query
        The new cells.
    reference
        What :func:`train` returned, or any AnnData with labels.
    key
        The column of labels, or the key of the model. If the column provably renames or merges the clusters
        of a stored fit, that fit labels the cells. Otherwise :func:`train` learns the column first.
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
        The copy, if one was asked for. `obs[p]` holds the reference's labels,
        `obs[f"{p}_confidence"]` their calibrated probability, and `obs[f"{p}_novel"]` the flag. A fit's
        subtypes go to `obs[f"{p}_fine"]` and `obs[f"{p}_fine_confidence"]`. `uns[p]` says whether the model
        was `trained` on the column, and whether the query was `shifted` without a `batch_key`.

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
    require_normalize(normalize)
    require_writable(query, key_added, PREDICTION)
    require_no_fit(query, key_added)
    labeller = find_labeller(reference, key, use_rep, partial(_own_leaves, reference))
    cells = _Query(query, layer, use_rep, batch_key, normalize).following(labeller.params)
    reads = [("obs", own) for own in batch_columns(cells.batch_key)]
    require_writable(query, key_added, PREDICTION + FINE_LEVEL * (len(labeller.levels) > 1), reads)

    start = sc.logging.info("predicting labels")
    assignment, novel, shifted = cells.labelled_by(labeller)
    obs: dict[str, Any] = {}
    for level, names in labeller.levels.items():
        obs |= level_columns(level, assignment, names)
    record = {"params": {"key": key}, "trained": labeller.params["method"] == TRAINED, "shifted": shifted}
    result = write(query, key_added, {"obs": obs | {"{}_novel": novel}, "uns": {"{}": record}}, copy=copy)
    sc.logging.info(f"    added obs[{key_added!r}], with {novel.sum()} novel cells", time=start)
    return result

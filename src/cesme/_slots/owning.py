"""The slots that a run owns: recording them, guarding all others, and reading its model back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.tree.lineage import Lineage
from .._saved.model import SavedModel
from .._saved.schema import from_plain
from .reading import require_anndata

#: Slots are "place/name", with {} for the key. These are all that each kind of run may write.
LABELS = ("uns/{}", "obs/{}")
LEVEL = (*LABELS, "obs/{}_confidence")
FINE_LEVEL = ("obs/{}_fine", "obs/{}_fine_confidence")
PREDICTION = (*LEVEL, "obs/{}_novel")
_MIXTURE = (
    *LEVEL, "obsm/{}_proba", "obsm/X_{}", "obsm/{}_latent", "layers/{}_latent", "var/{}_selected",
    "varm/{}_latent_mean",
)  # fmt: skip
FIT = (*_MIXTURE, "obsm/{}_discriminant", "obsm/{}_leaf", "obsm/{}_leaf_proba")
#: Written by release 0.2.0 only.
_CANDIDATES = ("obsm/{}_candidates",)
#: Release 0.2.0 kept no record, and concatenating drops one. Slots that are all there prove which run wrote
#: them, and what else it did.
UNRECORDED = {
    ("obs/{}_confidence", "obsm/{}_proba"): (*FIT[1:], *_CANDIDATES),
    ("obs/{}_confidence", "obs/{}_novel"): PREDICTION[1:],
    ("obs/{}_confidence", "obsm/{}_leaf", *FINE_LEVEL): FINE_LEVEL,
    ("obs/{}_confidence", "obs/{}_novel", *FINE_LEVEL): FINE_LEVEL,
}


def has_record(adata: AnnData, key: str, field: str) -> bool:
    """Tell whether `uns[key]` is a dictionary with this field."""
    return isinstance(adata.uns.get(key), Mapping) and field in adata.uns[key]


def has_model(adata: AnnData, key: str) -> bool:
    """Tell whether `uns[key]` holds a model of this package's."""
    model = adata.uns[key]["model"] if has_record(adata, key, "model") else None
    return isinstance(model, Mapping) and "format_version" in model


def _present(adata: AnnData, key: str, slots: Iterable[str]) -> set[str]:
    return {slot for slot in slots if _name(slot, key)[1] in list(getattr(adata, _name(slot, key)[0]))}


def _name(slot: str, key: str) -> tuple[str, str]:
    place, name = slot.split("/")
    return place, name.replace("{}", key)


def _with_colors(slots: Iterable[str]) -> set[str]:
    """Add the colours that plots keep for the columns of labels."""
    slots = set(slots)
    return slots | {f"uns/{name}_colors" for name in ("{}", "{}_fine") if f"obs/{name}" in slots}


def _owned(adata: AnnData, key: str) -> set[str]:
    """Return the slots that the last run under a key wrote."""
    if has_record(adata, key, "slots_written"):
        return _with_colors(np.asarray(adata.uns[key]["slots_written"]).tolist())
    if has_model(adata, key):
        return _with_colors([*_MIXTURE, *_CANDIDATES])
    if has_record(adata, key, "n_clusters") and set(adata.uns[key]) == {"params", "n_clusters"}:
        return _with_colors(LABELS)
    proven = (slots for proof, slots in UNRECORDED.items() if _present(adata, key, proof) == set(proof))
    return _with_colors(slot for slots in proven for slot in slots)


def column_records(adata: AnnData) -> dict[str, Any]:
    """Return the `uns` of a new AnnData that takes over `obs`, so that each run still owns its columns."""
    records = {}
    for key in (column for column in adata.obs if isinstance(column, str)):
        if columns := sorted(slot for slot in _owned(adata, key) if slot.startswith("obs/")):
            records[key] = {"slots_written": np.array(["uns/{}", *columns], dtype=object)}
    return records


def require_writable(
    adata: AnnData, key: str, slots: Iterable[str], reads: Iterable[tuple[str, Any]] = ()
) -> None:
    """Refuse, before any work, to write `slots` over data that is not the key's, or that the run `reads`."""
    require_anndata(adata)
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added must be a non-empty string without '/', not {key!r}.")
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "A view of a backed AnnData cannot hold results. Use restrict_to, or call to_memory()."
        )
    slots, owned = _with_colors(slots), _owned(adata, key)
    for lost, why in (
        (
            {_name(slot, key) for slot in _present(adata, key, slots - owned)},
            "a run under that key did not write",
        ),
        ({_name(slot, key) for slot in slots | owned}.intersection(reads), "this run reads"),
    ):
        if lost:
            names = " and ".join(f"{place}[{name!r}]" for place, name in sorted(lost))
            raise ValueError(
                f"The key {key!r} would replace {names}, which {why}. Choose another key_added, or rename "
                "that first."
            )


def require_no_fit(adata: AnnData, key: str) -> None:
    """Refuse to put labels that come with no model in the place of a fit."""
    if has_model(adata, key):
        raise ValueError(
            f"key_added={key!r} would overwrite the labels and the model of a fit. Choose another."
        )


def _replace(adata: AnnData, key: str, values: Mapping[str, Any], stale: set[str]) -> None:
    adata.obs[key] = values["obs/{}"]  # first, because it turns a view into a copy
    for place, name in (_name(slot, key) for slot in _present(adata, key, stale - {"obs/{}"})):
        entries = getattr(adata, place)
        # A lazily read table deletes through its xarray dataset.
        is_lazy = place in ("obs", "var") and not isinstance(entries, pd.DataFrame)
        del (entries.ds if is_lazy else entries)[name]
    for slot, value in values.items():
        place, name = _name(slot, key)
        getattr(adata, place)[name] = value


def write(adata: AnnData, key: str, slots: Mapping[str, Mapping[str, Any]], *, copy: bool) -> AnnData | None:
    """Replace what the last run left under `key` with `slots`, whose names have {} for the key."""
    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    values = {f"{place}/{name}": value for place, entries in slots.items() for name, value in entries.items()}
    record = values.setdefault("uns/{}", {})
    record["slots_written"] = np.array(list(values), dtype=object)
    stale = _owned(adata, key)
    try:
        _replace(adata, key, values, stale)
    except KeyboardInterrupt:
        # Stopping halfway would leave one run's labels with another's model.
        _replace(adata, key, values, stale)
        raise
    return adata if copy else None


def read_model(adata: AnnData, key: str) -> SavedModel:
    """Return the model that a tool stored under `key`."""
    require_anndata(adata)
    if not has_model(adata, key):
        raise KeyError(
            f"uns[{key!r}] holds no model. Run cesme.tl.cluster or cesme.tl.mdgmm first, or pass its key."
        )
    return from_plain(adata.uns[key]["model"])


def read_tree(adata: AnnData, key: str) -> tuple[SavedModel, Lineage]:
    """Return a stored model, and its tree."""
    saved = read_model(adata, key)
    if saved.hierarchy.lineage is None:
        raise ValueError(
            f"The model in uns[{key!r}] has no tree: it was trained on labels, or stored by 0.2.0. Fit again."
        )
    return saved, saved.hierarchy.lineage

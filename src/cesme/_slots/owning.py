"""The slots that a tool owns: guarding them, replacing them, and reading its model back."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from .._core.tree.lineage import Lineage
from .._saved.model import SavedModel
from .._saved.schema import from_plain
from .reading import require_anndata

#: Every slot that a tool may write for a key, which a second run under that key removes.
SLOTS = {
    "obs": ("{}_confidence", "{}_novel"),
    "obsm": ("{}_proba", "X_{}", "{}_discriminant", "{}_latent", "{}_leaf", "{}_leaf_proba", "{}_candidates"),
    "layers": ("{}_latent",),
    "var": ("{}_selected",),
    "varm": ("{}_latent_mean",),
    "uns": ("{}", "{}_colors"),
}
#: The fine level's slots, which are removed only if a tool wrote them.
FINE_SLOTS = {"obs": ("{}_fine", "{}_fine_confidence"), "uns": ("{}_fine_colors",)}
#: No other program writes under the tools' default keys.
OWN_KEYS = ("cesme", "mdgmm", "seurat_leiden")


def has_record(adata: AnnData, key: str, field: str) -> bool:
    return isinstance(adata.uns.get(key), Mapping) and field in adata.uns[key]


def _owns_fine(adata: AnnData, key: str) -> bool:
    """Tell whether the column of the fine level is that of a run under `key`, and not a fit of its own."""
    if has_record(adata, f"{key}_fine", "model"):
        return False
    if has_record(adata, key, "model"):
        return bool(adata.uns[key]["model"].get("has_fine_level", False))
    # A prediction keeps no model, and concatenating drops a fit's. Two cuts can be named so too.
    was_run = key in OWN_KEYS or f"{key}_novel" in list(adata.obs) or f"{key}_leaf" in adata.obsm
    return was_run and f"{key}_fine_confidence" in list(adata.obs)


def _foreign_slots(adata: AnnData, key: str) -> list[str]:
    """Name the data that writing to `key` would destroy and no tool left, such as `X_pca` for "pca"."""
    # Concatenating or rebuilding an AnnData keeps only some of a run's slots, so several signs count.
    if (
        key.startswith(OWN_KEYS)
        or has_record(adata, key, "model")
        or f"{key}_latent_mean" in adata.varm
        or (f"{key}_proba" in adata.obsm and f"{key}_confidence" in list(adata.obs))
    ):
        return []
    places = [(slot, name.format(key)) for slot in ("obsm", "layers") for name in SLOTS[slot]]
    if key not in list(adata.obs) and not has_record(adata, key, "n_clusters"):
        places.append(("uns", key))
    return [f"{slot}[{name!r}]" for slot, name in places if name in getattr(adata, slot)]


def require_writable(adata: AnnData, key: str, *, fine: bool = False) -> None:
    """Refuse, before any work, a key or an AnnData that could not hold the results, or their `fine` level."""
    require_anndata(adata)
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added must be a non-empty string without '/', not {key!r}.")
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "A view of a backed AnnData cannot hold results. Use restrict_to, or call to_memory()."
        )
    foreign = _foreign_slots(adata, key)
    if fine and f"{key}_fine" in list(adata.obs) and not _owns_fine(adata, key):
        foreign.append(f"obs['{key}_fine']")
    if foreign:
        raise ValueError(
            f"The key {key!r} would replace {' and '.join(foreign)}, which a run under that key did not "
            "write. Choose another key_added, or delete that first."
        )


def _replace(
    adata: AnnData, key: str, slots: Mapping[str, Mapping[str, Any]], stale: Mapping[str, tuple[str, ...]]
) -> None:
    adata.obs[key] = slots["obs"]["{}"]  # first, because it turns a view into a copy
    for slot, names in stale.items():
        entries = getattr(adata, slot)
        if slot in ("obs", "var") and not isinstance(entries, pd.DataFrame):
            entries = entries.ds  # a lazily read table deletes through its xarray dataset
        for name in {name.format(key) for name in names}.intersection(entries):
            del entries[name]
    for slot, entries in slots.items():
        for name, value in entries.items():
            getattr(adata, slot)[name.format(key)] = value


def write(adata: AnnData, key: str, slots: Mapping[str, Mapping[str, Any]], *, copy: bool) -> AnnData | None:
    """Replace what an earlier run left under `key` with `slots`, whose names have {} for the key."""
    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    fine = FINE_SLOTS if _owns_fine(adata, key) else {}
    stale = {slot: names + fine.get(slot, ()) for slot, names in SLOTS.items()}
    try:
        _replace(adata, key, slots, stale)
    except KeyboardInterrupt:
        # Stopping halfway would leave one run's labels with another's model.
        _replace(adata, key, slots, stale)
        raise
    return adata if copy else None


def read_model(adata: AnnData, key: str) -> SavedModel:
    """Return the model that a tool stored under `key`."""
    require_anndata(adata)
    if not has_record(adata, key, "model"):
        raise KeyError(
            f"uns[{key!r}] holds no model. Run cesme.tl.cluster or cesme.tl.mdgmm first, or pass its key."
        )
    return from_plain(adata.uns[key]["model"])


def read_tree(adata: AnnData, key: str) -> tuple[SavedModel, Lineage]:
    """Return a stored model, and its tree."""
    saved = read_model(adata, key)
    if saved.hierarchy.lineage is None:
        raise ValueError(f"The model in uns[{key!r}] was stored before fits kept their tree. Fit again.")
    return saved, saved.hierarchy.lineage

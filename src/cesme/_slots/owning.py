"""The slots that a tool owns: guarding them, replacing them, and reading its model back."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from .._saved import SavedModel
from .reading import require_anndata

#: Every slot that a tool may write for a key, which a second run under that key removes.
SLOTS = {
    "obs": ("{}_confidence", "{}_novel"),
    "obsm": ("{}_proba", "X_{}", "{}_latent", "{}_candidates"),
    "layers": ("{}_latent",),
    "var": ("{}_selected",),
    "varm": ("{}_latent_mean",),
    "uns": ("{}", "{}_colors"),
}
#: No other program writes under the tools' default keys.
OWN_KEYS = ("cesme", "mdgmm", "seurat_leiden")


def has_record(adata: AnnData, key: str, field: str) -> bool:
    return isinstance(adata.uns.get(key), Mapping) and field in adata.uns[key]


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


def require_writable(adata: AnnData, key: str) -> None:
    """Refuse, before any work, a key or an AnnData that results could not be stored in."""
    require_anndata(adata)
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added must be a non-empty string without '/', not {key!r}.")
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "A view of a backed AnnData cannot hold results. Use restrict_to, or call to_memory()."
        )
    if foreign := _foreign_slots(adata, key):
        raise ValueError(
            f"The key {key!r} would replace {' and '.join(foreign)}, which cesme did not write. "
            "Choose another key_added, or delete that first."
        )


def _replace(adata: AnnData, key: str, slots: Mapping[str, Mapping[str, Any]]) -> None:
    adata.obs[key] = slots["obs"]["{}"]  # first, because it turns a view into a copy
    for slot, names in SLOTS.items():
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
    try:
        _replace(adata, key, slots)
    except KeyboardInterrupt:
        _replace(adata, key, slots)  # stopping halfway would leave one run's labels with another's model
        raise
    return adata if copy else None


def read_model(adata: AnnData, key: str) -> SavedModel:
    """Return the model that a tool stored under `key`."""
    require_anndata(adata)
    if not has_record(adata, key, "model"):
        raise KeyError(
            f"uns[{key!r}] holds no model. Run cesme.tl.cluster or cesme.tl.mdgmm first, or pass its key."
        )
    return SavedModel.from_plain(adata.uns[key]["model"])

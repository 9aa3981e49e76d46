"""The model behind a reference's column: a stored one if it provably serves, or else one trained now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from .._errors import name_a_few
from .._saved.model import SavedModel
from .._slots.matrices import has_x
from .._slots.names import cell_leaves, find_source, proven_names, writer
from .._slots.owning import has_model, read_model
from .._slots.reading import read_labels, require_anndata, stored_batch_key
from ._options import Options
from ._train import trained


@dataclass(frozen=True)
class Labeller:
    """A model, the parameters that made it, and its leaves' names at each level that it labels."""

    saved: SavedModel
    params: dict[str, Any]
    levels: dict[str, np.ndarray]


def _of_fit(reference: AnnData, key: str, leaves: np.ndarray | None) -> Labeller | None:
    """Use the fit under `key` for its own columns, as far as the cells' `leaves` prove their names."""
    saved = read_model(reference, key)
    types = saved.hierarchy.types
    if (names := proven_names(reference, key, leaves, types, saved.type_names[types])) is None:
        return None
    levels = {"{}": names}
    if saved.has_fine_level and not has_model(reference, f"{key}_fine"):
        fine = proven_names(reference, f"{key}_fine", leaves, types, saved.leaf_names)
        levels |= {} if fine is None else {"{}_fine": fine}
    return Labeller(saved, reference.uns[key]["params"], levels)


def _trained(reference: AnnData, key: str, use_rep: str | None) -> Labeller:
    """Train on a column, reading the cells as the fit that it is named after did."""
    params = {} if (fit := writer(reference, key)) is None else reference.uns[fit]["params"]
    use_rep = use_rep or (params["use_rep"] if params.get("use_rep", "") in reference.obsm else None)
    layer = params["layer"] if use_rep is None and params.get("layer", "") in reference.layers else None
    if not reference.n_obs or (use_rep is None and layer is None and not has_x(reference)):
        raise ValueError(
            f"obs[{key!r}] of the reference does not provably rename or merge the clusters of a stored fit, "
            "and there are no values to learn it from. Pass the whole reference, or what cesme.tl.train "
            "makes of it."
        )
    normalize = params.get("normalize", "auto") if params.get("use_rep") == use_rep else "auto"
    options = Options(
        layer, use_rep, None, stored_batch_key(reference, params), None, normalize, latent=False
    )
    saved, params = trained(reference, key, options)
    return Labeller(saved, params, {"{}": saved.type_names})


def find_labeller(
    reference: AnnData, key: str, use_rep: str | None, relabel: Callable[[Labeller], np.ndarray | None]
) -> Labeller:
    """Return the model of a column or a stored key. `relabel` finds the reference's own leaves again."""
    require_anndata(reference)
    if has_model(reference, key):
        leaves = cell_leaves(reference, key)
        if leaves is None and key in list(reference.obs):
            leaves = relabel(Labeller(read_model(reference, key), reference.uns[key]["params"], {}))
        if (labeller := _of_fit(reference, key, leaves)) is not None:
            return labeller
    elif key not in list(reference.obs):
        keys = [name for name in reference.uns if has_model(reference, name)] + list(reference.obs)
        raise KeyError(
            f"The reference has no model and no column {key!r}. Run cesme.tl.cluster on it, or choose "
            f"the key among: {name_a_few(list(dict.fromkeys(keys))) or 'none'}."
        )
    elif reference.n_obs:
        labels = read_labels(reference, key)
        if (source := find_source(reference, key, labels)) is not None:
            params, names = reference.uns[source.key]["params"], labels.categories.to_numpy(dtype=object)
            if use_rep is None or "use_rep" in params:
                return Labeller(source.saved, params, {"{}": names[source.groups]})
    return _trained(reference, key, use_rep)

"""Format 2: nested dictionaries of arrays, numbers and strings, each tagged with its "type".

Tags and keys are the format, and the attributes that they fill are free to change. A change of the format
needs a new version, and a step in `migrations`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.data.knots import Knots
from .._core.data.scale import Scale
from .._core.fit.hierarchy import Hierarchy
from .._core.fit.profile import Profile
from .._core.models.cesme.model import CesmeModel, LinearRule
from .._core.models.classifier import Classifier, Stage
from .._core.models.diagonal.em import Gaussians
from .._core.models.diagonal.model import DiagonalModel
from .._core.models.reach import Reach
from .._core.models.transform import Scaling, Transform
from .._core.tree.lineage import Lineage, Splits
from .._core.tree.nodes import Nodes
from .migrations import FORMAT_VERSION, migrated
from .model import SavedModel


def _keys(*same: str, **other: str) -> dict[str, str]:
    """Map each stored key to its attribute: one of the `same` name, or an `other`."""
    return {name: name for name in same} | other


_MIXTURE = _keys("transform", "genes", "centers", "means", "axes", "temperature")
SCHEMA: dict[str, tuple[type, dict[str, str]]] = {
    "model": (
        SavedModel,
        _keys(
            "hierarchy", "profile", "scale", "features", "type_names", "has_fine_level",
            batch_names="batches", fitted_genes="fitted", variable_genes="variable",
            selected_genes="selected",
        ),
    ),
    "hierarchy": (Hierarchy, _keys("classifier", leaf_types="types", tree="lineage")),
    "classifier": (Classifier, _keys("stages", leaf_groups="leaves")),
    "stage": (Stage, _keys("takes", "reach", mixture="model")),
    "cesme": (CesmeModel, _MIXTURE | _keys("rule")),
    "diagonal": (DiagonalModel, _MIXTURE | _keys("rule")),
    "reach": (Reach, _MIXTURE | _keys(radii="rule")),
    "linear rule": (LinearRule, _keys("coefficients", "intercepts")),
    "gaussians": (Gaussians, _keys("weights", "genes", "means", "variances")),
    "monotone transform": (Transform, _keys("knots", "heights")),
    "knots": (Knots, _keys("values", "starts")),
    "scaling": (Scaling, _keys("factors")),
    "tree": (Lineage, _keys("nodes", "splits")),
    "nodes": (Nodes, _keys("children")),
    "splits": (Splits, _keys("support", "vote", "trust", "strength")),
    "profile": (Profile, _keys("sizes", "means", "variances", "fractions", depth_histograms="depths")),
    "scale": (Scale, _keys("kind", "target", "masses", "log_scale", "divisor", "levels")),
}  # fmt: skip
TAGS = {kind: tag for tag, (kind, _) in SCHEMA.items()}
#: Many mixtures share one transform, so the model lists these once, and a mixture holds a "reference".
SHARED = (Transform, Scaling)


def to_plain(saved: SavedModel) -> dict[str, Any]:
    """Return nested dictionaries that h5ad and zarr can hold. An attribute that is None has no key."""
    shared: dict[int, tuple[int, Any]] = {}

    def record(value: Any) -> dict[str, Any]:
        tag = TAGS[type(value)]
        parts = {key: getattr(value, attribute) for key, attribute in SCHEMA[tag][1].items()}
        return {"type": tag} | {key: plain(part) for key, part in parts.items() if part is not None}

    def listed(records: list[Any]) -> dict[str, Any]:
        return {"type": "list"} | {str(place): part for place, part in enumerate(records)}

    def plain(value: Any) -> Any:
        if isinstance(value, SHARED):
            return {"type": "reference", "place": shared.setdefault(id(value), (len(shared), value))[0]}
        if isinstance(value, tuple):
            return listed(list(map(plain, value)))
        return record(value) if type(value) in TAGS else value

    model = record(saved)
    return model | {
        "format_version": FORMAT_VERSION,
        "transforms": listed([record(own) for _, own in shared.values()]),
    }


def _in_memory(value: Any) -> np.ndarray:
    """Load an array that may have been read lazily, with any text as Python strings."""
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind in "TU" else array


def from_plain(stored: Mapping[str, Any]) -> SavedModel:
    """Rebuild a model of this or any earlier format."""
    stored = migrated(stored)

    def build(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return _in_memory(value) if np.ndim(value) else value
        if value["type"] == "reference":
            return transforms[int(value["place"])]
        if value["type"] == "list":
            return tuple(build(value[str(place)]) for place in range(len(value) - 1))
        kind, attributes = SCHEMA[value["type"]]
        return kind(**{attribute: build(value.get(key)) for key, attribute in attributes.items()})

    transforms: tuple[Any, ...] = build(stored["transforms"])
    return build(stored)

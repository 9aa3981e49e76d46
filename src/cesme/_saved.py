"""The model as it is kept in `uns`: plain arrays, numbers and strings under a format version."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ._core.data.knots import Knots
from ._core.data.scale import Scale
from ._core.fit.profile import Profile
from ._core.models.cesme.model import CesmeModel, LinearRule
from ._core.models.diagonal.em import Gaussians
from ._core.models.diagonal.model import DiagonalModel
from ._core.models.model import Model
from ._core.models.transform import Scaling, Transform

# The stored keys are the field names of the classes below. Renaming a field changes the format, and then
# needs a new version here and a migration in `from_plain`.
FORMAT_VERSION = 1


def _plain(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return value


def _names(values: Any) -> np.ndarray:
    return np.array([str(value) for value in values], dtype=object)


@dataclass(frozen=True)
class SavedModel:
    """A model with all that is needed to apply it to other data and to describe it."""

    model: Model
    profile: Profile
    scale: Scale
    features: np.ndarray
    clusters: np.ndarray
    #: One name per batch; a single empty name without `batch_key`.
    batches: np.ndarray

    def to_plain(self) -> dict[str, Any]:
        """Return nested dictionaries that h5ad and zarr can hold."""
        names = {name: _names(getattr(self, name)) for name in ("features", "clusters", "batches")}
        return {"format_version": FORMAT_VERSION, **_plain(self), **names}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "SavedModel":
        """Rebuild a model, refusing a format from a later release."""
        if (version := int(plain["format_version"])) > FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {version}, and this release of cesme reads up to "
                f"{FORMAT_VERSION}. Upgrade cesme."
            )
        model = dict(plain["model"])
        if "knots" in (transform := model["transform"]):
            model["transform"] = Transform(Knots(**transform["knots"]), transform["heights"])
            model["rule"] = LinearRule(**model["rule"])
            fitted: Model = CesmeModel(**model)
        else:
            model["transform"], model["rule"] = Scaling(**transform), Gaussians(**model["rule"])
            fitted = DiagonalModel(**model)
        names = (_names(plain[name]) for name in ("features", "clusters", "batches"))
        return cls(fitted, Profile(**plain["profile"]), Scale(**plain["scale"]), *names)

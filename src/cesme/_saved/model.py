"""All that a fit leaves behind."""

from dataclasses import dataclass

import numpy as np

from .._core.data.scale import Scale
from .._core.fit.hierarchy import Hierarchy
from .._core.fit.profile import Profile


@dataclass(frozen=True)
class SavedModel:
    """A hierarchy with all that is needed to apply it to other data and to describe it."""

    hierarchy: Hierarchy
    #: Of the leaves.
    profile: Profile
    scale: Scale
    features: np.ndarray
    type_names: np.ndarray
    #: One name per batch; a single empty name without `batch_key`.
    batches: np.ndarray
    #: The features that the fit could use, those in which novelty is judged, and those of the types' rule.
    fitted: np.ndarray
    variable: np.ndarray
    selected: np.ndarray
    #: Whether subtypes were looked for.
    has_fine_level: bool

    @property
    def leaf_names(self) -> np.ndarray:
        """The names of the leaves, as the fit gave them."""
        return subtype_names(self.type_names, self.hierarchy.types)


def subtype_names(type_names: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Name the leaves of the type "3" as "3,0", "3,1" and so on; an only leaf gets its type's name."""
    places, counts = np.arange(len(types)) - np.searchsorted(types, types), np.bincount(types)
    names = (
        f"{type_names[own]},{place}" if counts[own] > 1 else type_names[own]
        for own, place in zip(types, places, strict=True)
    )
    return np.array(list(names), dtype=object)

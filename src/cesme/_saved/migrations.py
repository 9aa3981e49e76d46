"""Bringing a stored model of an earlier format to the present one, dictionary to dictionary."""

from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT_VERSION = 2


def _scale_of_format_1(scale: Mapping[str, Any], profile: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 does not hold the base, but it tried only e for even totals, and a target was its own."""
    is_natural = scale["kind"] == "even" or not np.isnan(scale["target"])
    shares = np.asarray(profile["sizes"]) / np.sum(np.asarray(profile["sizes"]))
    levels = np.array([shares @ np.asarray(profile[name]) for name in ("means", "fractions")])
    return {
        "type": "scale",
        **scale,
        "log_scale": 1.0 if is_natural else np.nan,
        "divisor": 1.0,
        "levels": levels,
    }


def _from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 holds one flat mixture, with no tags and no tree."""
    model, profile, count = old["model"], old["profile"], len(old["clusters"])
    transform = dict(model["transform"])
    if "knots" in transform:
        transform |= {"type": "monotone transform", "knots": {"type": "knots", **transform["knots"]}}
        mixture = {"type": "cesme", "rule": {"type": "linear rule", **model["rule"]}}
    else:
        transform |= {"type": "scaling"}
        mixture = {"type": "diagonal", "rule": {"type": "gaussians", **model["rule"]}}
    mixture = {**model, **mixture, "transform": {"type": "reference", "place": 0}}
    stages = {"type": "list", "0": {"type": "stage", "takes": np.zeros(1, dtype=int), "mixture": mixture}}
    classifier = {"type": "classifier", "stages": stages, "leaf_groups": 1 + np.arange(count)}
    return {
        "type": "model",
        "format_version": 2,
        "transforms": {"type": "list", "0": transform},
        "hierarchy": {"type": "hierarchy", "classifier": classifier, "leaf_types": np.arange(count)},
        "profile": {"type": "profile", **profile, "depth_histograms": np.zeros((count, 0), np.int32)},
        "scale": _scale_of_format_1(old["scale"], profile),
        "features": old["features"],
        "type_names": old["clusters"],
        "batch_names": old["batches"],
        "fitted_genes": profile["fitted"],
        "variable_genes": profile["variable"],
        "selected_genes": model["genes"],
        "has_fine_level": False,
    }


def migrated(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a model in the present format, refusing one from a later release."""
    if (version := int(stored["format_version"])) > FORMAT_VERSION:
        raise ValueError(
            f"This model has format version {version}, and this release of cesme reads up to "
            f"{FORMAT_VERSION}. Upgrade cesme."
        )
    return _from_format_1(stored) if version == 1 else stored

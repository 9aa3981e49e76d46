"""The parameter values that make each preset, and overriding them."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from ._core.models.cesme import alternation
from ._core.models.diagonal import em
from ._errors import require_choice, require_count, require_non_negative

# docs/presets.md gives the reason for each value.
CESME_PRESETS = {
    "default": alternation.Settings(
        marginals="conditional", schedule="one-step", mid_ranks=True, epsilon=0.0, penalty="group",
        ridge=None, tolerance=0.01, settled=0.02, max_iter=100,
    ),
    "paper": alternation.Settings(
        marginals="conditional", schedule="nested", mid_ranks=False, epsilon=0.1, penalty="lasso", ridge=0.1,
        tolerance=0.05, settled=None, max_iter=30,
    ),
}  # fmt: skip
MDGMM_PRESETS = {
    "default": em.Settings(
        floor=0.0, fix_tied=True, prior_cells=1.0, select_genes=True, tolerance=0.0, settled=0.0025,
        max_iter=300, full_steps=2,
    ),
    "paper": em.Settings(
        floor=1e-6, fix_tied=False, prior_cells=0.0, select_genes=False, tolerance=1e-8, settled=None,
        max_iter=1500, full_steps=None,
    ),
}  # fmt: skip
CHOICES = {
    "marginals": ("conditional", "identity"),
    "schedule": ("nested", "one-step"),
    "penalty": ("group", "lasso"),
    "select_genes": (True, False),
}


def resolve[Settings: (alternation.Settings, em.Settings)](
    presets: Mapping[str, Settings], params: Mapping[str, Any]
) -> Settings:
    """Return the values of `params["preset"]`, overridden by the parameters that are not None."""
    require_choice("preset", params["preset"], presets)
    preset = presets[params["preset"]]
    options = {field.name: value for field in fields(preset) if (value := params.get(field.name)) is not None}
    for name, value in options.items():
        if name in CHOICES:
            require_choice(name, value, CHOICES[name])
        elif name == "max_iter":
            require_count(name, value, 1)
        else:
            require_non_negative(name, value)
    return replace(preset, **options)

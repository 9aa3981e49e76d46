"""Refusals that several functions share, so that each is worded once."""

from collections.abc import Collection
from itertools import islice
from math import inf
from numbers import Integral
from typing import Any

# Enough names to find the cause by, few enough for one line.
MAX_NAMES_SHOWN = 5


def name_a_few(names: Collection) -> str:
    """List the first few names for a message, and count the rest."""
    shown = ", ".join(repr(str(name)) for name in islice(names, MAX_NAMES_SHOWN))
    hidden = len(names) - MAX_NAMES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def refuse_empty_cells(names: Collection) -> None:
    """Raise a ValueError that names the cells with no counts; do nothing when `names` is empty."""
    if len(names):
        raise ValueError(
            f"Cells with no counts cannot be normalised by depth: {name_a_few(names)}. "
            "Remove them first with sc.pp.filter_cells(adata, min_genes=1)."
        )


def require_count(name: str, value: Any, minimum: int) -> None:
    """Refuse an option that is not a whole number of at least `minimum`."""
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_non_negative(name: str, value: float) -> None:
    """Refuse an option that is negative or not finite."""
    if not 0 <= value < inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection) -> None:
    """Refuse an option that is not among `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_normalize(value: object) -> None:
    """Refuse a value that the option `normalize` does not take."""
    require_choice("normalize", value, ("auto", True, False))

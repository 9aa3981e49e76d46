"""Properties that are computed once, without making threads wait for each other."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


def _unlocked(function: Callable[[Any], T]) -> functools.cached_property[T]:
    """Take away Python 3.11's lock, which all instances share, so that only one thread could work on any."""
    cached = functools.cached_property(function)
    cached.lock = nullcontext()  # type: ignore[attr-defined]
    return cached


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    cached_property = _unlocked

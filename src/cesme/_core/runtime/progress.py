"""Progress bars that stay away from short fits."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

# Seconds after which a user starts to wonder whether anything is happening.
DELAY = 2.0
#: Asked before each bar. The package points it at the verbosity that its users set.
is_quiet: Callable[[], bool] = bool


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Show a bar once a loop has run for a while, unless the user has asked for quiet."""
    yield from tqdm(items, description, total, leave=False, delay=DELAY, disable=is_quiet())

"""One progress bar for a whole call, which stays away from short ones."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

# Seconds after which a user starts to wonder whether anything is happening.
DELAY = 2.0
#: Asked before each bar. The package points it at the verbosity that its users set.
is_quiet: Callable[[], bool] = bool

_bar: ContextVar[tqdm | None] = ContextVar("bar", default=None)


@contextmanager
def progress_bar(name: str) -> Iterator[None]:
    """Count the steps of this thread's loops once they have run for a while, unless asked for quiet."""
    with tqdm(
        desc=name,
        bar_format="{desc}: step {n} after {elapsed}",
        leave=False,
        delay=DELAY,
        miniters=1,
        disable=is_quiet(),
    ) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def progress[T](items: Iterable[T]) -> Iterator[T]:
    """Move the call's bar, if it has one, after each item."""
    for item in items:
        yield item
        if (bar := _bar.get()) is not None:
            bar.update()

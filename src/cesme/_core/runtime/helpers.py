"""Threads that share out maps. A map may run inside another, and no thread idles while any has items left."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from operator import contains
from threading import Condition, Thread
from typing import Any

_running: ContextVar["_Map | None"] = ContextVar("running", default=None)


@dataclass(eq=False)
class _Map:
    function: Callable
    items: Sequence
    #: The map of which this one is a part.
    outer: "_Map | None"
    begun: int = 0
    results: dict[int, Future] = field(default_factory=dict)
    is_closed: bool = False

    @property
    def is_abandoned(self) -> bool:
        return self.is_closed or (self.outer is not None and self.outer.is_abandoned)


class Helpers:
    """Some threads beside the callers, who work too."""

    def __init__(self, count: int) -> None:
        self._maps: list[_Map] = []
        self._changed, self._count, self._started, self._dismissed = Condition(), count, 0, False

    def dismiss(self) -> None:
        """Let each thread end once it has finished its item."""
        with self._changed:
            self._dismissed = True
            self._changed.notify_all()

    def _work(self, own: _Map | None, is_done: Callable[[], bool]) -> None:
        """Run the items of `own` and then of later maps, or for None those of any, until `is_done`."""
        while True:
            with self._changed:
                if is_done():
                    return
                maps = self._maps[0 if own is None else self._maps.index(own) :]
                found = next((each for each in maps if each.begun < len(each.items)), None)
                if found is None:
                    self._changed.wait()
                    continue
                place, found.begun = found.begun, found.begun + 1
            self._run(found, place)

    def _run(self, found: _Map, place: int) -> None:
        result: Future = Future()
        token = _running.set(found)
        try:
            result.set_result(found.function(found.items[place]))
        except BaseException as error:
            result.set_exception(error)
            if isinstance(error, KeyboardInterrupt):
                raise
        finally:
            _running.reset(token)
            with self._changed:
                found.results[place] = result
                self._changed.notify_all()

    def map(self, function: Callable, items: Sequence) -> Iterator[Any]:
        """Yield the results in order. After an error no more items are begun, at any depth."""
        own = _Map(function, items, _running.get())
        try:
            with self._changed:
                self._maps.append(own)
                self._changed.notify_all()
                while self._started < min(self._count, len(items) - 1):
                    Thread(target=self._work, args=(None, lambda: self._dismissed), daemon=True).start()
                    self._started += 1
            for place in range(len(items)):
                if own.is_abandoned:
                    raise CancelledError
                self._work(own, partial(contains, own.results, place))
                yield own.results.pop(place).result()
        finally:
            with self._changed:
                own.is_closed, self._maps = True, [each for each in self._maps if each is not own]

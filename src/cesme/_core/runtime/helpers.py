"""Threads that share out maps. A map may run inside another, and no thread idles while any has items left."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from operator import contains
from threading import Condition, Thread
from typing import Any

#: The map, and the place in it, that this thread is working on.
_running: ContextVar[tuple[_Map, int] | None] = ContextVar("running", default=None)


@dataclass(eq=False)
class _Map:
    function: Callable
    items: Sequence
    #: The item of which this map is a part.
    outer: tuple[_Map, int] | None
    #: Items from here on are not wanted, because an earlier one failed or the reader has left.
    end: int
    #: Items from here on wait for the reader, so that large results do not pile up.
    limit: float
    begun: int = 0
    results: dict[int, Future] = field(default_factory=dict)

    def wants(self, place: int) -> bool:
        return place < self.end and (self.outer is None or self.outer[0].wants(self.outer[1]))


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
                found = next((each for each in maps if each.begun < min(each.end, each.limit)), None)
                if found is None:
                    self._changed.wait()
                    continue
                place, found.begun = found.begun, found.begun + 1
            self._run(found, place)

    def _run(self, found: _Map, place: int) -> None:
        result: Future = Future()
        token = _running.set((found, place))
        try:
            result.set_result(found.function(found.items[place]))
        except BaseException as error:
            result.set_exception(error)
            found.end = min(found.end, place + 1)
            if isinstance(error, KeyboardInterrupt):
                raise
        finally:
            _running.reset(token)
            with self._changed:
                found.results[place] = result
                self._changed.notify_all()

    def map(self, function: Callable, items: Sequence, lead: float = math.inf) -> Iterator[Any]:
        """Yield the results in order, at most `lead` a thread ahead. An error ends all later items."""
        own = _Map(function, items, _running.get(), len(items), lead * (self._count + 1))
        try:
            with self._changed:
                self._maps.append(own)
                self._changed.notify_all()
                while self._started < min(self._count, len(items) - 1):
                    Thread(target=self._work, args=(None, lambda: self._dismissed), daemon=True).start()
                    self._started += 1
            for place in range(len(items)):
                if not own.wants(place):
                    raise CancelledError
                self._work(own, partial(contains, own.results, place))
                with self._changed:
                    own.limit += 1
                    self._changed.notify_all()
                yield own.results.pop(place).result()
        finally:
            with self._changed:
                own.end, self._maps = 0, [each for each in self._maps if each is not own]

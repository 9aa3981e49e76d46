"""Threads. Work is cut by the data's size alone, so results do not depend on the number of cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, reduce
from itertools import pairwise
from operator import add
from threading import Lock
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from .helpers import Helpers
from .progress import progress, progress_bar

# Entries of a dense product that repay a thread's start.
PRODUCT_ENTRIES = 1_000_000
# More parts than this make a product's pieces too thin for BLAS.
MAX_PARTS = 8

#: Kernels are serial and release the GIL: they compile in a fraction of the time of `parallel=True`, and are
#: safe inside Dask workers. Reordering sums lets them vectorise; NaN and infinity keep their meaning.
kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


def _n_threads() -> int:
    """Return numba's number of threads, without starting its pool: that would end a forked child's loops."""
    try:
        numba.threading_layer()
    except ValueError:
        return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return numba.get_num_threads()


def thread_map[T](function: Callable[[Any], T], items: Sequence, lead: float = np.inf) -> Iterator[T]:
    """Apply a function to each item on numba's number of threads, yielding results as `Helpers.map` does."""
    if min(_n_threads(), len(items)) <= 1:
        return progress(map(function, items))
    return progress(_shared_map(function, items, lead))


def _shared_map[T](function: Callable[[Any], T], items: Sequence, lead: float) -> Iterator[T]:
    # Inside a call nothing is entered, so that a map which an error leaves half read holds nothing.
    with _THREADS if (current := _THREADS.helpers) is None else nullcontext(current) as helpers:
        yield from helpers.map(function, items, lead)


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """Return the results of independent jobs, the longest first."""
    return list(thread_map(lambda job: job(), jobs))


def spans(length: int, parts: float) -> list[slice]:
    """Cut a range into about `parts` equal slices: one, or an even number so that two cores share them."""
    count = 1 if parts <= 1 else 2 * int(np.ceil(parts / 2))
    edges = np.linspace(0, length, max(min(count, length), 1) + 1).astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]


def for_spans[T](function: Callable[[slice], T], length: int, parts: float) -> list[T]:
    """Run a function on each of :func:`spans`."""
    return list(thread_map(function, spans(length, parts)))


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply two dense matrices on all threads."""
    result = np.empty((len(left), right.shape[1]), dtype=np.result_type(left, right))
    parts = min(left.size / PRODUCT_ENTRIES, MAX_PARTS)
    for_spans(lambda rows: np.matmul(left[rows], right, out=result[rows]), len(left), parts)
    return result


def gram(rows: np.ndarray) -> np.ndarray:
    """Return the inner products of a matrix's rows, on two threads and at half the cost of a product."""
    halves = for_spans(
        lambda part: rows[:, part] @ rows[:, part].T, rows.shape[1], min(rows.size / PRODUCT_ENTRIES, 2)
    )
    return reduce(add, halves)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


class _Threads:
    """Our helpers, and BLAS held to one thread: the whole process's, from the first user to the last."""

    def __init__(self) -> None:
        self._lock, self._users, self._limits = Lock(), 0, ExitStack()
        self.helpers: Helpers | None = None

    def __enter__(self) -> Helpers:
        with self._lock:
            if self.helpers is None:
                self._limits.enter_context(_controller().limit(limits=1, user_api="blas"))
                self.helpers = Helpers(_n_threads() - 1)
            self._users += 1
            return self.helpers

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users = max(self._users - 1, 0)
            if not self._users and self.helpers is not None:
                self.helpers.dismiss()
                self.helpers = None
                self._limits.close()

    def forget_other_threads(self) -> None:
        """Start afresh in a forked child, where the threads that were fitting do not exist."""
        self._lock, self._users, self.helpers = Lock(), 0, None
        self._limits.close()


_THREADS = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_THREADS.forget_other_threads)


@contextmanager
def working(name: str) -> Iterator[None]:
    """Hold the threads for a whole call, and show its progress.

    BLAS's own threads would compete with ours, and change the order of its sums.
    """
    with _THREADS, progress_bar(name):
        yield

"""Ctrl-C, sent at chosen lines. A timer would land somewhere else on every run, even inside a finaliser."""

import sys
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from unittest import mock

import numba
import numpy as np
import pytest
from scipy import sparse

from cesme._core.runtime import parallel
from cesme._slots import owning


def contents(adata):
    found = {"X": adata.X.toarray(), "uns": deepcopy(dict(adata.uns))}
    for slot in ("obs", "var", "obsm", "varm", "layers"):
        for name, value in getattr(adata, slot).items():
            values = np.array(value.toarray() if sparse.issparse(value) else value)
            found[slot, name] = values.astype(str) if values.dtype == object else values
    return found


@contextmanager
def watching(on_line):
    def trace(frame, event, _):
        if event == "line":
            on_line(frame)
        return trace if frame.f_globals.get("__name__", "").startswith("cesme.") else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def lines_run(call):
    """Return the module, code and number of each of the package's lines that a call runs on this thread."""
    lines = []
    with watching(lambda frame: lines.append((frame.f_globals["__name__"], frame.f_code, frame.f_lineno))):
        call()
    return list(dict.fromkeys(lines))


@contextmanager
def interrupted_at(code, number):
    def on_line(frame):
        if frame.f_code is code and frame.f_lineno == number:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), watching(on_line):
        yield


@pytest.fixture
def one_thread():
    """Keep every line on the thread that is traced; which blocks a helper takes differs between runs."""
    with mock.patch.object(parallel, "_n_threads", return_value=1):
        yield


@pytest.mark.usefixtures("one_thread")
def test_an_interrupt_at_any_stage_of_a_fit_changes_nothing(tool, make_counts):
    adata = make_counts()
    tool(adata, sketch_size=200)
    before = contents(adata)
    lines = lines_run(lambda: tool(adata, sketch_size=200, copy=True))
    stages = {module: line for module, *line in lines if module.startswith("cesme._core.")}
    assert len(stages) > 15
    for line in stages.values():
        with interrupted_at(*line):
            tool(adata, sketch_size=200)
        np.testing.assert_equal(contents(adata), before)


@pytest.mark.skipif(numba.get_num_threads() == 1, reason="needs worker threads")
def test_an_interrupt_while_waiting_for_threads_changes_nothing(tool, make_counts):
    adata = make_counts((3000, 3000), 1500)
    before = contents(adata)
    with pytest.raises(KeyboardInterrupt), mock.patch.object(Future, "result", side_effect=KeyboardInterrupt):
        tool(adata)
    np.testing.assert_equal(contents(adata), before)


def test_an_interrupt_while_storing_leaves_one_whole_result(tool, cells):
    old, new = tool(cells, 2, copy=True), tool(cells, 3, copy=True)
    lines = [line for _, *line in lines_run(lambda: tool(old.copy(), 3))]
    start = [code for code, _ in lines].index(owning.write.__code__)
    found = set()
    for line in lines[start:]:
        adata = old.copy()
        with interrupted_at(*line):
            tool(adata, 3)
        found.add(n_clusters := adata.obs["k"].nunique())
        np.testing.assert_equal(contents(adata), contents(old if n_clusters == 2 else new))
    assert found == {2, 3}

"""A fit is a good guest: of thread pools, forks and memory limits."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm

import cesme
from cesme._core.runtime import memory, progress
from cesme._core.runtime.helpers import Helpers

FORK = """
import multiprocessing, numba, numpy, cesme

@numba.njit(parallel=True)
def total(n):
    result = 0
    for i in numba.prange(n):
        result += i
    return result

def work():
    assert cesme.CESME().fit(X).n_clusters_ == 4 and total(5) == 10

X = cesme.datasets.simulate_cesme().X
cesme.CESME().fit(X)
child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join(120)
print(child.exitcode)
"""


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_overlapping_fits_restore_blas_threads(make_counts):
    data = [make_counts((size, size)) for size in (100, 1000, 100, 1500)]
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        list(pool.map(cesme.tl.cluster, data))
        assert blas_threads() == before
    assert [adata.obs["cesme"].nunique() for adata in data] == [2] * 4


@pytest.mark.parametrize("count", [0, 1, 5])
def test_nested_maps_keep_their_order_on_a_fixed_number_of_threads(count):
    helpers, threads = Helpers(count), set()

    def nested(path):
        threads.add(threading.get_ident())
        time.sleep(0.001 * (hash(path) % 3))
        return (
            [path]
            if len(path) == 3
            else list(chain(*helpers.map(nested, [(*path, place) for place in range(4)])))
        )

    assert nested(()) == list(product(range(4), repeat=3))
    assert min(count, 1) < len(threads) <= count + 1
    helpers.dismiss()


def test_helpers_wait_for_a_slow_reader():
    helpers, begun = Helpers(1), []
    for place, _ in enumerate(helpers.map(begun.append, range(20), lead=2)):
        time.sleep(0.005)
        assert len(begun) <= place + 5
    assert sorted(begun) == list(range(20))
    helpers.dismiss()


def test_an_error_ends_the_maps_beside_it():
    helpers, begun, ended, done = Helpers(1), threading.Event(), threading.Event(), []

    def job(fails):
        if fails:
            begun.wait(10)
            raise OSError("full")
        try:
            begun.set()
            done.extend(helpers.map(time.sleep, [0.01] * 1000))
        finally:
            ended.set()

    with pytest.raises(OSError, match="full"):
        list(helpers.map(job, [True, False]))
    assert ended.wait(30)
    assert len(done) < 1000
    helpers.dismiss()


@pytest.mark.parametrize("is_quiet", [False, True])
def test_a_long_call_has_one_bar_and_leaves_no_thread(make_counts, monkeypatch, capsys, is_quiet):
    bars, before = [], set(threading.enumerate())
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "is_quiet", lambda: is_quiet)
    monkeypatch.setattr(progress.tqdm, "monitor_interval", 0)
    monkeypatch.setattr(progress, "tqdm", lambda **options: bars.append(bar := tqdm(**options)) or bar)
    cesme.tl.cluster(make_counts((1500, 1500)))
    assert len(bars) == 1
    assert ("CESME: step" in capsys.readouterr().err) != is_quiet
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


@pytest.mark.skipif(sys.platform != "linux", reason="forking is the default only there")
def test_a_child_that_is_forked_after_a_fit_runs():
    assert subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True).stdout == "0\n"


@pytest.mark.parametrize(
    ("own", "limited"),
    [
        ("0::/", "memory.max"),
        ("0::/slurm/job_1/step_0", "slurm/job_1/memory.max"),
        ("5:cpu:/\n4:memory:/slurm/job_1/step_0", "memory/slurm/job_1/memory.limit_in_bytes"),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_control_group_is_seen(own, limited, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own)
    (tmp_path / "slurm/job_1/step_0").mkdir(parents=True)
    (tmp_path / "slurm/job_1/step_0/memory.max").write_text("max\n")
    (tmp_path / limited).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / limited).write_text(f"{psutil.Process().memory_info().rss + 10**8}\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    assert memory.available_memory() == pytest.approx(1e8, rel=0.1)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="the system has no such limit")
def test_a_limit_on_the_address_space_is_seen():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 3 * 10**8, before[1]))
    try:
        assert memory.available_memory() == pytest.approx(3e8, rel=0.1)
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)

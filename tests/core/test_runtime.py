"""A fit is a good guest: of thread pools, forks and memory limits."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import cesme
from cesme._core.runtime import memory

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

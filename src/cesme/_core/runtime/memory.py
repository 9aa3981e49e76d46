"""Refusing a job that cannot fit, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Below this, asking the system costs more than the allocation risks.
ALWAYS_FITS = 50e6
OWN_GROUPS = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")


def _group_limits() -> Iterator[int]:
    """Yield the limit of each control group, of either version, that holds this process."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name, group = "memory.limit_in_bytes" if controllers else "memory.max", Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((CONTROL_GROUPS / controllers / folder / name).read_text())


def available_memory() -> float:
    """Return the bytes that the machine, a container or batch job, and `ulimit -v` all leave free."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _group_limits())]
    if (
        hasattr(psutil, "RLIMIT_AS")
        and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY
    ):
        room.append(limit - used.vms)
    return max(min(room), 0)


def require_memory(needed: float, what: str, way_out: str) -> None:
    """Raise a ValueError with the estimate and the way out when `needed` bytes are not free."""
    if needed > ALWAYS_FITS and needed > (available := available_memory()):
        raise ValueError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB is free. "
            f"{way_out}"
        )

"""Refusing a job that cannot fit, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

# Below this, asking the system costs more than the allocation risks.
ALWAYS_FITS = 50e6
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> float:
    """Return the free bytes of the machine or, if that is less, of the container."""
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(available, int(CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return available


def require_memory(needed: float, what: str, way_out: str) -> None:
    """Raise a ValueError with the estimate and the way out when `needed` bytes are not free."""
    if needed > ALWAYS_FITS and needed > (available := available_memory()):
        raise ValueError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB is free. "
            f"{way_out}"
        )

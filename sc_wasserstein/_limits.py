"""Keep work within the machine: samples of large populations, and refusal of what cannot fit."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
import psutil

if TYPE_CHECKING:
    from collections.abc import Iterator

#: Where Linux lists the control groups of this process, and where it keeps their settings.
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: The measured peak for a matrix of distances: by each solver once, or by any in every sweep.
BYTES_PER_PAIR = {"bound": 6, "sinkhorn": 11, "exact": 40, "iterated": 38}


def sample(length: int, size: int, seed: int) -> np.ndarray:
    """Ascending positions: all of `range(length)`, or `size` of them drawn at random."""
    if length <= size:
        return np.arange(length)
    return np.sort(np.random.default_rng([seed, length]).choice(length, size, replace=False))


def even_sample(length: int, size: int) -> np.ndarray:
    """Ascending positions: all of `range(length)`, or `size` of them at even steps."""
    return np.linspace(0, length - 1, min(size, length)).round().astype(int)


def require_distances(n: int, what: str, method: str, remedy: str) -> None:
    """Refuse the distances between `n` cells or genes, if finding them by `method` would not fit."""
    require_memory(BYTES_PER_PAIR[method] * n**2, f"The distance matrix of {n:,} {what}", remedy)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse a request that is larger than the memory that this process may use."""
    limit = min([psutil.virtual_memory().total, *_group_limits(), *_job_limits()])
    if n_bytes > limit:
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB, and this process may use {limit / 1e9:,.1f} GB. "
            + remedy
        )


def _group_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, as containers set them."""
    for line in _read(OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "":  # version 2
            root, setting = GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, setting = GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        limits = (_read(root / folder / setting) for folder in (group, *group.parents))
        yield from (int(limit) for limit in limits if limit.isdigit())


def _job_limits() -> Iterator[int]:
    """What SLURM granted, which not every cluster enforces by a control group, and `ulimit -v`."""
    per_node, per_core, n_cores = (
        int(os.environ.get(f"SLURM_{name}") or 0) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_core * n_cores:
        yield megabytes * 2**20
    if psutil.LINUX:
        addresses, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if addresses != psutil.RLIM_INFINITY:
            yield addresses


def _read(setting: Path) -> str:
    return setting.read_text().strip() if os.access(setting, os.R_OK) else ""

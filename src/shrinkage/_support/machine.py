"""The cores and the memory that this process may use, which in a container are less than the machine's."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the limit, the use, and the part of it that is idle file cache.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def usable_cores() -> int:
    """The cores that this process may run on, and no more than its share of CPU time can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_cpu_quotas()])


def free_memory() -> int:
    """The bytes that this process can still allocate without being killed."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        for limit_file, use_file, idle in _MEMORY_FILES:
            limit, use = _words(group / limit_file), _words(group / use_file)
            if limit and use and limit[0].isdigit():
                statistics = _words(group / "memory.stat")
                cached = int(statistics[statistics.index(idle) + 1]) if idle in statistics else 0
                free = min(free, max(0, int(limit[0]) - int(use[0]) + cached))
    return free


@cache
def _cpu_quotas() -> list[int]:
    quotas = (
        _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        for group in _groups("cpu")
    )
    return [math.ceil(int(quota[0]) / int(quota[1])) for quota in quotas if quota and quota[0].isdigit()]


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, whose limits all apply."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_MOUNT / controllers / own for own in (group, *group.parents))


def _words(file: Path) -> list[str]:
    return _text(file).split()


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:  # another system, or no such limit
        return ""

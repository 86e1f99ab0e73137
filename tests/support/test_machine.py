"""Limits of containers, from a copy of the files that Linux's control groups show."""

import pytest

from shrinkage._support import machine
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError

VERSION_2 = {
    "membership": "0::/pod/job",
    "pod/memory.max": "900000000",
    "pod/memory.current": "700000000",
    "pod/memory.stat": "anon 5\ninactive_file 300000000",
    "pod/job/memory.max": "max",
    "pod/job/memory.current": "10",
    "pod/cpu.max": "max 100000",
    "pod/job/cpu.max": "250000 100000",
}
# Inside Docker the group's own folder is mounted at the top, under the host's name for it.
VERSION_1 = {
    "membership": "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n3:pids:/",
    "memory/memory.limit_in_bytes": "900000000",
    "memory/memory.usage_in_bytes": "700000000",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 300000000",
    "cpu,cpuacct/cpu.cfs_quota_us": "250000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(machine, "_MOUNT", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    machine._cpu_quotas.cache_clear()
    yield enter
    machine._cpu_quotas.cache_clear()


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1])
def test_a_container_limits_cores_and_memory(container, files):
    container(files)
    assert machine.usable_cores() == 3
    assert machine.free_memory() == 900_000_000 - 700_000_000 + 300_000_000
    with pytest.raises(InputError, match=r"needs 0\.8 GB, but 0\.5 GB is free"):
        require_memory(1e8, "It", "")


def test_without_limits_the_machine_is_ours(container):
    container({"membership": "1:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"})
    assert machine.usable_cores() == 64

"""The default thread count respects cgroup CPU quotas."""

import os

import pytest

from unrain.runtime.loader import get_cpu_count


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("", {}, 64),
        ("", {"cpu.max": "max 100000"}, 64),
        ("", {"cpu.max": "250000 100000"}, 3),
        ("", {"cpu.max": "10000 100000"}, 1),
        ("", {"cpu.max": "9900000 100000"}, 64),
        ("a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cpu_count_is_limited_by_the_quota(tmp_path, monkeypatch, group, files, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"0::/{group}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert get_cpu_count(tmp_path) == expected

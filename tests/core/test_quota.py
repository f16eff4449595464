import sys

import pytest

import visionops
from visionops._core import threads
from visionops._core.quota import read_quota

V1 = "5:memory:/a\n4:cpu,cpuacct:/docker/1\n3:cpuset:/\n"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "5000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, sys.maxsize),
        ("0::/pods/one\n", {"pods/cpu.max": "300000 100000", "pods/one/cpu.max": "800000 100000"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (V1, {"cpu/docker/1/cpu.cfs_quota_us": "-1\n", "cpu/docker/1/cpu.cfs_period_us": "100000\n"}, sys.maxsize),
        ("nonsense", {"cpu.max": "1 0"}, sys.maxsize),
        (None, {}, sys.maxsize),
    ],
)
def test_the_quota_of_either_version_of_control_groups(tmp_path, membership, files, cores):
    for name, text in (files | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_quota(str(tmp_path / "cgroup"), str(tmp_path)) == cores


def test_it_bounds_the_default_and_not_a_setting(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 1)
    assert visionops.get_num_threads() == 1
    visionops.set_num_threads(5)
    assert visionops.get_num_threads() == 5

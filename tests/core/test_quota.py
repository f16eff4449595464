import sys

import pytest

import visionops
from visionops._core import threads
from visionops._core.quota import read_quota

V1 = "5:memory:/a\n4:cpu,cpuacct:/docker/1\n3:cpuset:/\n"
BELOW = V1.replace("/docker/1", "/docker/1/a job")


def mount(top, folder, kind, options):
    return f"30 20 0:26 {top} ROOT/{folder} rw,nosuid shared:9 - {kind} cgroup rw,{options}\n"


def v1_limit(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": f"{microseconds}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


UNIFIED = mount("/", "", "cgroup2", "nsdelegate")
HOST = mount("/", "cpuset", "cgroup", "cpuset") + mount("/", "cpu", "cgroup", "cpu,cpuacct")
CONTAINER = mount("/docker/1", "cpu", "cgroup", "cpu,cpuacct")


@pytest.mark.parametrize(
    ("membership", "mounts", "files", "cores"),
    [
        ("0::/\n", UNIFIED, {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", UNIFIED, {"cpu.max": "5000 100000\n"}, 1),
        ("0::/\n", UNIFIED, {"cpu.max": "max 100000\n"}, sys.maxsize),
        ("0::/pods/one\n", UNIFIED, {"pods/cpu.max": "300000 100000", "pods/one/cpu.max": "800000 100000"}, 3),
        ("0::/\n", mount("/", r"my\040groups", "cgroup2", ""), {"my groups/cpu.max": "200000 100000"}, 2),
        (V1, CONTAINER, v1_limit("cpu", 400000), 4),
        (V1, HOST, v1_limit("cpu/docker/1", -1) | v1_limit("cpuset", 100000), sys.maxsize),
        (V1, HOST + UNIFIED, v1_limit("cpu/docker", 500000), 5),
        (BELOW, CONTAINER, v1_limit("cpu", 400000) | v1_limit("cpu/a job", 200000), 2),
        (V1, mount("/docker/1", "cpu,cpuacct", "cgroup", "cpu,cpuacct"), v1_limit("cpu,cpuacct", 300000), 3),
        ("nonsense", UNIFIED + "nonsense", {"cpu.max": "1 0"}, sys.maxsize),
        (None, None, {}, sys.maxsize),
    ],
)
def test_the_quota_of_either_version_of_control_groups(tmp_path, membership, mounts, files, cores):
    if membership is not None:
        files = files | {"cgroup": membership, "mountinfo": mounts.replace("ROOT", str(tmp_path).replace(" ", r"\040"))}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_quota(str(tmp_path / "cgroup"), str(tmp_path / "mountinfo")) == cores


def test_it_bounds_the_default_and_not_a_setting(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 1)
    assert visionops.get_num_threads() == 1
    visionops.set_num_threads(5)
    assert visionops.get_num_threads() == 5

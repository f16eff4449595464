"""Tests under core/ need NumPy alone; those that use torch or a peer skip without it."""

import importlib.util

import numpy as np
import pytest

import visionops
from visionops import _kernels
from visionops._core.jobs import switch_off

if importlib.util.find_spec("torchvision") is None:
    collect_ignore = ["plugin", "released", "with_torch"]


def pytest_addoption(parser):
    parser.addoption("--rounds", type=int, default=1, help="repeat each property test with this many seeds")


def pytest_generate_tests(metafunc):
    if "rng" in metafunc.fixturenames and (rounds := metafunc.config.getoption("rounds")) > 1:
        metafunc.parametrize("rng", range(rounds), indirect=True)


def pytest_itemcollected(item):
    if "rng" in item.fixturenames:
        item.add_marker("seeded")


@pytest.fixture
def rng(request):
    return np.random.default_rng(getattr(request, "param", 0))


def distinct_instruction_sets():
    """`avx512vbmi` runs every module of `avx512`, which would be tested twice."""
    names = _kernels.instruction_sets()
    return [name for name in names if name != "avx512" or "avx512vbmi" not in names]


@pytest.fixture(params=distinct_instruction_sets())
def isa(request, monkeypatch):
    """Runs a test on each instruction set that the host has."""
    monkeypatch.setattr(_kernels, "active", _kernels.Kernels(request.param))
    return request.param


@pytest.fixture(autouse=True)
def _default_settings():
    yield
    visionops.set_num_threads(None)
    switch_off(0)

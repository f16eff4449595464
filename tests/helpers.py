"""Inputs and checks that several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
# Memory limits and peaks mean nothing under a sanitizer or an emulator.
native_linux = pytest.mark.skipif(
    sys.platform != "linux" or "VISIONOPS_TEST_INSTRUMENTED" in os.environ, reason="needs Linux, uninstrumented"
)


def needs_memory(gigabytes):
    report = Path("/proc/meminfo").read_text() if sys.platform == "linux" else "MemAvailable: 0"
    available = 1024 * int(report.split("MemAvailable:")[1].split()[0])
    return pytest.mark.skipif(available < gigabytes * 1e9, reason=f"needs {gigabytes} GB of memory")


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_image(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.uniform(0, 255, shape).astype(dtype)
    return rng.integers(0, {"b": 2, "i": 128, "u": 256}[dtype.kind], shape).astype(dtype)


def restrided(rng, array):
    """The same values with random strides: permuted, padded, stepped, reversed."""
    order = rng.permutation(array.ndim)
    steps = [pick(rng, 1, 1, 1, 1, -1, 2) for _ in order]
    sizes = [array.shape[axis] * abs(step) for axis, step in zip(order, steps)]
    memory = np.ones([size + pick(rng, 0, 0, 1, 3) for size in sizes], array.dtype)
    view = memory[tuple(slice(size) for size in sizes)][tuple(slice(None, None, step) for step in steps)]
    view = view.transpose(np.argsort(order))
    view[...] = array
    view.flags.writeable = False
    return view


def random_boxes(rng, count, height, width, overhang=0.0):
    centres = rng.uniform(-overhang, 1 + overhang, (count, 2)) * (width, height)
    halves = np.exp(rng.uniform(np.log(0.02), np.log(0.5), (count, 2))) * (width, height)
    return np.hstack([centres - halves, centres + halves]).astype(np.float32)


def random_rois(rng, count, images, height, width, overhang=0.2):
    indices = rng.integers(0, images, (count, 1)).astype(np.float32)
    return np.hstack([indices, random_boxes(rng, count, height, width, overhang)])


def random_rotated(rng, count, height, width, overhang=0.0):
    """Rows of (cx, cy, w, h, degrees)."""
    low, high = np.split(random_boxes(rng, count, height, width, overhang), 2, axis=1)
    return np.hstack([(low + high) / 2, high - low, rng.uniform(-400, 400, (count, 1)).astype(np.float32)])


def run_python(*arguments, env=None, cwd=None, check=True):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_code(code, **options):
    return run_python("-c", textwrap.dedent(code), **options)


def peak_growth(setup, statement):
    """How many bytes a statement adds to the peak memory of a fresh process."""
    code = f"""
import re
def kilobytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
{textwrap.dedent(setup)}
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")
before = kilobytes("VmRSS")
{textwrap.dedent(statement)}
print(kilobytes("VmHWM") - before)
"""
    return 1024 * int(run_python("-c", code).stdout)

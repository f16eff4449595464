"""Runs a call on stock torchvision or Pillow and on the fast path, and compares the two."""

import contextlib
import math
import platform

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from pictures import PILLOW_SIMD
from PIL import Image
from torch.utils._pytree import tree_leaves

import transforms_plugin
from transforms_plugin._shared.targets import MISMATCH
from transforms_plugin._torchvision.precision import ARM_3X3
from visionops import _kernels

# Elsewhere compilers fuse steps as they like, so an op may rightly be left to its library.
X86 = (platform.system(), platform.machine()) == ("Linux", "x86_64")
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")
needs_torchscript = pytest.mark.skipif(not HAS_TORCHSCRIPT, reason="this torch has no TorchScript")


def has_onednn():
    """torch's macOS wheel has none, and its convolutions are then left to it."""
    return torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled


def outcome(call):
    """Return the call's result, or the type and message of its error."""
    try:
        return call()
    except Exception as error:
        return type(error), str(error)


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def stock(call):
    with transforms_plugin.disabled():
        return call()


def fast(call, *ops):
    """Fails unless each of these ops took the fast path every time."""
    transforms_plugin.stats(reset=True)
    result = call()
    counts = transforms_plugin.stats()
    for op in ops:
        assert op in counts, f"{op} was not counted, as happens below its floor"
        must_match = X86 and not PILLOW_SIMD and _kernels.active.name != "portable"
        if {MISMATCH, ARM_3X3} & set(counts[op]["fallback"]) and not must_match:
            pytest.skip(f"{op} is left to its library here")
        if "another kind of convolution" in counts[op]["fallback"] and not has_onednn():
            pytest.skip(f"{op} needs oneDNN")
        assert counts[op]["fast"] > 0, counts
        assert not counts[op]["fallback"], counts
    return result


def falls_back(call, op, reason):
    transforms_plugin.stats(reset=True)
    result = call()
    counts = transforms_plugin.stats()[op]
    assert counts["fast"] == 0
    assert list(counts["fallback"]) == [reason]
    return result


def _bits(tensor):
    """Any NaN is as good as another, but -0 is not 0."""
    if not tensor.is_floating_point():
        return tensor
    return tensor.detach().masked_fill(tensor.isnan(), math.nan).view(getattr(torch, f"int{8 * tensor.itemsize}"))


def _assert_same_picture(ours, theirs):
    for field in ("__class__", "mode", "size", "info", "readonly", "format"):
        assert getattr(ours, field) == getattr(theirs, field), field
    raw = "RGBX" if theirs.mode == "RGB" else theirs.mode  # the padding shows in it
    assert_array_equal(*(np.frombuffer(image.tobytes("raw", raw), "u1") for image in (ours, theirs)))


def assert_same(actual, expected):
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(theirs, Image.Image):
            _assert_same_picture(ours, theirs)
            continue
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        if not torch.equal(_bits(ours), _bits(theirs)):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)  # for its account of where
            raise AssertionError("the signs of zeros differ")
        assert ours.stride() == theirs.stride() or not theirs.numel()


def check(call, *ops):
    """The patched call equals stock's, and leaves the random generator in the same state."""
    torch.manual_seed(0)
    expected, state = stock(call), torch.get_rng_state()
    torch.manual_seed(0)
    actual = fast(call, *ops)
    assert torch.equal(torch.get_rng_state(), state)
    assert_same(actual, expected)
    return actual

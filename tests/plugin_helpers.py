"""Runs a call on stock torchvision and on the fast path, and compares the two."""

import platform

import torch
from torch.utils._pytree import tree_leaves

import transforms_plugin
from transforms_plugin import _probe

# Elsewhere torch's compiler fuses steps as it likes, so only agreement within rounding is promised.
X86 = platform.machine().lower() in ("x86_64", "amd64")


def stock(call):
    with transforms_plugin.disabled():
        return call()


def fast(call, *ops):
    """Fails unless each of these ops took the fast path every time."""
    transforms_plugin.stats(reset=True)
    result = call()
    counts = transforms_plugin.stats()
    for op in ops:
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


def assert_same(actual, expected, exactly=True):
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        if exactly:
            torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
        else:  # a rounding difference can move a nearest pixel or a bin's edge
            level = 1e-2 if ours.is_floating_point() else 1
            far = ~torch.isclose(ours.double(), theirs.double(), rtol=1e-3, atol=level, equal_nan=True)
            assert far.sum() <= 8 + far.numel() // 50


def warps_are_identical():
    return X86 or (_probe.finding().identical and _probe.finding(1).identical)


def check(call, *ops, exactly=None):
    """The patched call equals stock's, and leaves the random generator in the same state."""
    torch.manual_seed(0)
    expected, state = stock(call), torch.get_rng_state()
    torch.manual_seed(0)
    actual = fast(call, *ops)
    assert torch.equal(torch.get_rng_state(), state)
    assert_same(actual, expected, warps_are_identical() if exactly is None else exactly)
    return actual

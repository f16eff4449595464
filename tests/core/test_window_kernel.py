"""The kernel that copies a window, with its padding, its mirror and a table, against NumPy's own."""

import numpy as np
import pytest
from helpers import pick
from memory_guards import at_either_end, guarded, needs_mprotect
from numpy.testing import assert_array_equal

from visionops import _kernels
from visionops._core.views import View
from visionops._kernels.pixel import enums

torch = pytest.importorskip("torch")

OVERHANGS = {"constant": enums.FILL, "edge": enums.EDGE, "reflect": enums.REFLECT, "symmetric": enums.SYMMETRIC}
LEVELS = np.arange(256, dtype=np.float32)


def random_axis(rng, side, mode):
    """Return the kernel's description of an axis, and the source's index for each output, or -1 for the fill."""
    low = int(pick(rng, 0, rng.integers(side)))
    high = int(pick(rng, side, rng.integers(low, side) + 1))
    reach = high - low - 1 if mode in ("reflect", "symmetric") else 20
    padded = np.pad(np.arange(low, high), reach, mode, **({"constant_values": -1} if mode == "constant" else {}))
    first = int(pick(rng, reach, rng.integers(len(padded))))
    stop = int(pick(rng, len(padded), rng.integers(first, len(padded)) + 1))
    if rng.random() < 0.5:
        return (low - reach + first, 1, low, high), padded[first:stop]
    return (low - reach + stop - 1, -1, low, high), padded[first:stop][::-1]


def stored(rng, pixels, at_end):
    """Put [H, W, C] against a guard page, as an array or a tensor. Return a view, and that memory as [H, W, C]."""
    layout = pick(rng, "array", "interleaved", "planar")
    if layout == "planar":
        planes = guarded(pixels.transpose(2, 0, 1), at_end)
        return View(torch.from_numpy(planes)), planes.transpose(1, 2, 0)
    memory = guarded(pixels, at_end)
    return View(memory if layout == "array" else torch.from_numpy(memory).permute(2, 0, 1)), memory


@needs_mprotect
@at_either_end
def test_random_windows_agree_with_numpy(rng, isa, at_end):
    for _ in range(300):
        height, width, channels = rng.integers(1, 6), rng.integers(1, 90), pick(rng, 1, 2, 3, 3, 4, 4, 5)
        pixels, mode = rng.integers(0, 256, (height, width, channels), np.uint8), pick(rng, "constant", *OVERHANGS)
        (down, rows), (across, cols) = random_axis(rng, height, mode), random_axis(rng, width, mode)
        kept = pick(rng, 3, 4) if channels == 4 else channels  # as the fourth byte of a PIL image is dropped
        expected, table, line = pixels[rows][:, cols, :kept], None, None
        if rng.random() < 0.6:
            lines = np.tile(np.float32([0.5, 0, 0, 1]), (pick(rng, 1, kept), 1))
            lines[:, 2:] = rng.uniform(1, 2, (len(lines), 2))
            tables = (LEVELS * 0.5 - lines[:, 2:3]) / lines[:, 3:]
            tables[-1, 255] += rng.random() < 0.3  # the line is then a wrong guess
            table, line = tables.tobytes(), pick(rng, lines.tobytes(), lines.tobytes(), None)
            expected = tables[np.arange(kept) % len(tables), expected]
        fill = rng.integers(0, 256, pick(rng, 1, kept)).astype(expected.dtype)
        expected[rows < 0] = expected[:, cols < 0] = fill
        (source, _), (target, result) = stored(rng, pixels, at_end), stored(rng, np.zeros_like(expected), at_end)
        _kernels.active.pixel.Window(
            source, target, down, across, OVERHANGS[mode], fill.tobytes(), table, line
        ).complete()
        assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("across", "overhang"),
    [
        ((0, 1, 0, 5), enums.FILL),
        ((0, 2, 0, 4), enums.FILL),
        ((0, 1, -1, 4), enums.EDGE),
        ((0, 1, 2, 2), enums.EDGE),
        ((-4, 1, 0, 4), enums.REFLECT),
        ((8, -1, 0, 4), enums.SYMMETRIC),
    ],
)
def test_a_window_that_would_read_out_of_bounds_is_refused(isa, across, overhang):
    image = View(np.zeros((4, 4, 1), np.uint8))
    with pytest.raises(SystemError):
        _kernels.active.pixel.Window(image, image, (0, 1, 0, 4), across, overhang, b"0", None, None)

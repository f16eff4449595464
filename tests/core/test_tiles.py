"""A warp gives the same bits with tiles as without, and stays within its memory."""

import math

import numpy as np
import pytest
from helpers import pick
from memory_guards import guarded, guarded_outputs, needs_mprotect
from numpy.testing import assert_array_equal

import visionops
from visionops._core.jobs import SpecialPath, switch_off

PIXELS = [(1, "CHW", "u1"), (2, "CHW", "u1"), (3, "CHW", "u1"), (3, "HWC", "u1"), (4, "HWC", "u1"), (2, "CHW", "f4")]


def random_matrix(rng, height, width):
    """Turns, with scales about those at which a footprint stops fitting, and shifts that make ties or miss."""
    angle = math.radians(pick(rng, rng.uniform(-180, 180), rng.uniform(-180, 180), 0, 45, 90, -135, 180))
    scale_x = 1 / pick(rng, 1, 1, rng.uniform(0.3, 2.3), 1.26, 1.41, 4 / 3, 5 / 3, 2, 15 / 7)
    scale_y = pick(rng, scale_x, scale_x, -scale_x, 1)
    cosine, sine = math.cos(angle), math.sin(angle)
    linear = np.array([[cosine * scale_x, -sine * scale_y], [sine * scale_x, cosine * scale_y]])
    middle = np.array([width, height]) / 2
    shift = pick(rng, 0, 0, 0.5, rng.uniform(-30, 30, 2), 1e4, 1e9)
    return np.column_stack([linear, middle - linear @ middle + shift])


@needs_mprotect
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("channels, layout, dtype", PIXELS)
def test_tiles_change_no_bit(rng, isa, channels, layout, dtype, interpolation):
    for attempt in range(20 if isa == "portable" else 250):  # which has no tiles
        height, width = (int(rng.integers(1, pick(rng, 10, 20, 90, 90, 160))) for _ in range(2))
        shape = (channels, height, width) if layout == "CHW" else (height, width, channels)
        image = guarded(rng.integers(0, 256, shape).astype(dtype), at_end=attempt % 2)
        image = pick(rng, image, image, *(np.flip(image, axis) for axis in range(3)))
        matrix, size = random_matrix(rng, height, width), pick(rng, None, rng.integers(1, 70, 2))
        options = {"interpolation": interpolation, "fill": pick(rng, None, rng.integers(0, 256, channels))}
        with guarded_outputs(at_end=attempt % 2):
            switch_off(SpecialPath.TILING)
            expected = visionops.warp(image, matrix, size, layout=layout, **options)
            switch_off(0)
            result = visionops.warp(image, matrix, size, layout=layout, **options)
        assert_array_equal(result, expected, err_msg=f"{shape} to {size} by {matrix.tolist()}")

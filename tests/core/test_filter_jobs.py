"""The filter and pixel families' jobs, called through their engines."""

import numpy as np
import pytest
from helpers import random_image
from numpy.testing import assert_array_equal

from visionops import _kernels
from visionops._core.views import View
from visionops._filters import engine as filters
from visionops._kernels.filter import enums


def gaussian(count, sigma):
    weights = np.exp(-0.5 * ((np.arange(count) - count // 2) / sigma) ** 2)
    return (weights / weights.sum()).astype("f4")


def test_a_blur_whose_weights_underflow_ignores_numpys_error_settings(rng):
    image, weights = random_image(rng, (1, 30, 30), "u1"), gaussian(23, 0.9)
    expected, result = np.empty_like(image), np.empty_like(image)
    filters.convolve(View(image), View(expected), weights, weights)
    with np.errstate(all="raise"):
        filters.convolve(View(image), View(result), weights, weights)
    assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_wide_blur_comes_in_pieces_short_enough_for_ctrl_c(dtype):
    """A core does about 25 taps in a nanosecond, so a piece of 2**31 lasts under 0.1 s."""
    source, target = (View(np.empty((1080, 1920, 3), dtype).transpose(2, 0, 1)) for _ in range(2))
    vector = gaussian(301, 50)
    vectors = (View(vector), View(vector)) if dtype == "u1" else (None, None)
    job = _kernels.active.filter.Convolve(source, target, View(np.outer(vector, vector)), *vectors)
    taps = source.size * 301**2
    assert taps / job.units < 2**31
    assert job.nanoseconds > taps / 50  # or else many units would run as one piece


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_short_pieces_of_a_blur_give_what_long_ones_give(rng, isa, dtype):
    """Rows of many channels are slow enough to be done a few at a time, and those of one plane are not."""
    image, vector = random_image(rng, (27, 300, 40), dtype).transpose(2, 0, 1), gaussian(53, 20)
    result, plane = np.empty_like(image), np.empty((1, 27, 300), dtype)
    filters.convolve(View(image), View(result), vector, gaussian(101, 30))
    filters.convolve(View(image[:1].copy()), View(plane), vector, gaussian(101, 30))
    assert_array_equal(result[:1], plane)


def test_an_op_that_a_job_does_not_know_is_refused(isa):
    unknown = 99
    pixel, family = _kernels.active.pixel, _kernels.active.filter
    planes, grey = View(np.zeros((3, 4, 4), "f4")), View(np.zeros((4, 4, 1), "u1"))
    taps = family.torch_taps(enums.TRIANGLE_KERNEL, 4, 2, antialias=True, is_single=True, fuses=True)
    for build in (
        lambda: pixel.Elements(unknown, planes, planes, bytes(8), 0, False),
        lambda: pixel.Colours(unknown, planes, planes, 0, False, False),
        lambda: pixel.Pixels(unknown, grey, grey),
        lambda: family.resampling_taps(unknown, 4, 2, 0, 2, 2),
        lambda: family.FloatResize(planes, View(np.zeros((3, 2, 2), "f4")), taps, taps, unknown),
    ):
        with pytest.raises(SystemError, match="an unknown op"):
            build()

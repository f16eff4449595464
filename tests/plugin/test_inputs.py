"""Resizing without antialiasing, images with alpha, and NumPy arrays, against stock."""

import numpy as np
import pytest
import torch
from helpers import random_image
from plugin_helpers import check
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F2


@pytest.mark.parametrize(("before", "after"), [(4117, 4116), (4116, 4117), (30001, 29989), (1, 5), (2, 9), (9, 2)])
def test_bytes_without_antialiasing_where_float32_rounds_a_position_up(without_floors, rng, before, after):
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip("torch resizes bytes as floats here")
    image = torch.from_numpy(random_image(rng, (3, 9, before), "u1"))
    check(lambda: F2.resize(image, [9, after], antialias=False), "resize")
    check(lambda: F2.resize(image.mT.contiguous(), [after, 7], antialias=False), "resize")


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_blur_whose_weights_underflow_ignores_numpys_error_settings(rng, dtype):
    image = torch.from_numpy(random_image(rng, (3, 40, 50), dtype))
    with np.errstate(all="raise"):
        for sigma in (0.1, 0.9, 2.0):
            check(lambda sigma=sigma: v2.GaussianBlur(23, sigma)(image), "gaussian_blur")

"""PIL images with alpha or other pixels of four bytes, and NumPy arrays."""

import numpy as np
import pytest
import torch
from helpers import pick, random_image, run_code
from pictures import random_side
from PIL import Image
from plugin_helpers import assert_same, check, falls_back, outcome, stock
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

with_alpha = pytest.mark.parametrize("mode", ["RGBA", "LA"])
NEAREST, BILINEAR, BICUBIC = Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


def random_cutout(rng, mode):
    """Its alpha is noise, or mostly clear and opaque."""
    pixels = random_image(rng, (random_side(rng), random_side(rng), len(mode)), "u1")
    if rng.random() < 0.5:
        pixels[..., -1] = rng.choice([0, 0, 1, 128, 255, 255, 255], pixels.shape[:2])
    image = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    image.info["dpi"] = (9, 9)
    return image


@with_alpha
def test_resize(rng, isa, mode):
    for _ in range(100):
        image, resample = random_cutout(rng, mode), pick(rng, *[each for each in Image.Resampling if each])
        size = random_side(rng) + image.width, random_side(rng)
        box = pick(rng, None, (0.3, 0.2, image.width - 0.1, image.height))
        check(lambda: image.resize(size, resample, box), "resize")
        top, left = image.height // 3, image.width // 4
        crop = top, left, image.height - top, image.width - left, size[::-1]
        check(lambda: F1.resized_crop(image, *crop, InterpolationMode.BICUBIC), "resize")


@with_alpha
def test_every_level_under_every_alpha(isa, mode):
    """Doubling one axis with a box filter copies, so this shows the two conversions alone."""
    levels, alphas = np.mgrid[:256, :256].astype("u1")
    image = Image.frombytes(mode, (256, 256), np.dstack([*[levels] * (len(mode) - 1), alphas]).tobytes())
    check(lambda: image.resize((512, 256), Image.Resampling.BOX), "resize")
    for level in range(0, 256, 5):  # a fill is not premultiplied, so it can exceed its alpha
        fill = (*[level] * (len(mode) - 1), level * 7 % 256)
        check(lambda: image.crop((0, 0, 9, 9)).rotate(45, BILINEAR, fillcolor=fill), "rotate")


@with_alpha
@pytest.mark.parametrize("resample", [NEAREST, BILINEAR, BICUBIC])
def test_warps(rng, isa, mode, resample):
    for _ in range(60):
        image, angle = random_cutout(rng, mode), rng.uniform(-180, 180)
        fill = pick(rng, None, tuple(rng.integers(0, 256, len(mode)).tolist()), 7, "orange")
        check(lambda: image.rotate(angle, resample, True, fillcolor=fill), "rotate")
        shear = (1, 0.5, -3, 0, 1, 0)
        check(lambda: image.transform(image.size, Image.Transform.AFFINE, shear, resample, fillcolor=fill), "affine")
        tilt = (1, 0.1, 0, 0.2, 1, -2, 0.002, 0.001)
        check(lambda: image.transform((50, 40), Image.Transform.PERSPECTIVE, tilt, resample), "perspective")


@pytest.mark.parametrize("mode", ["CMYK", "F", "HSV", "I", "LAB", "RGBX", "YCbCr"])
def test_nearest_warps_of_every_mode_of_four_bytes(rng, isa, mode):
    image = Image.frombytes(mode, (53, 41), rng.bytes(53 * 41 * 4))
    for fill in [None, 7, *[0.0, -0.0, 1.5] * (mode == "F")]:
        check(lambda: image.rotate(31, expand=True, fillcolor=fill), "rotate")
    falls_back(lambda: outcome(lambda: image.rotate(31, BILINEAR)), "rotate", f"mode {mode}")


@with_alpha
def test_conversions_to_tensors(rng, isa, mode):
    for _ in range(40):
        image = random_cutout(rng, mode)
        check(lambda: F1.to_tensor(image), "to_tensor")
        check(lambda: [F1.pil_to_tensor(image), F2.to_image(image)], "pil_to_tensor")


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("channels", [3, 4])
def test_arrays(rng, isa, dtype, channels):
    for _ in range(30):
        array = random_image(rng, (random_side(rng) + 3, random_side(rng) + 3, channels), dtype)
        array = pick(rng, array, array[1:, :-1], array[::2])
        check(lambda: F1.to_tensor(array), "to_tensor")
        check(lambda: F2.to_image(array), "to_image")
        if (dtype, channels) == ("u1", 3):
            check(lambda: F1.to_pil_image(array), "to_pil_image")


@pytest.mark.parametrize("convert", [F1.to_tensor, F2.to_image, F1.to_pil_image])
def test_other_arrays_keep_stocks_results_and_errors(rng, convert):
    array = random_image(rng, (70, 80, 3), "u1")
    others = [array[..., ::-1], array[::-1], array[..., 0], array[..., :1], array[..., :2], array[None], array[:0]]
    others += [array.astype(dtype) for dtype in ("f8", "i2", ">f4", "O")]
    others += [np.asfortranarray(array), array.reshape(1, -1, 3), array.reshape(-1, 1, 3)]
    for other in others:
        assert_same(outcome(lambda: convert(other)), stock(lambda: outcome(lambda: convert(other))))


def test_one_channel_still_shares_its_memory():
    array = np.zeros((70, 80), "f4")
    assert F1.to_tensor(array).data_ptr() == F2.to_image(array).data_ptr() == torch.from_numpy(array).data_ptr()


@pytest.mark.subprocess
def test_a_read_only_array_keeps_torchs_warning():
    result = run_code("""
        import numpy as np, transforms_plugin
        from torchvision.transforms.functional import to_tensor
        to_tensor(np.frombuffer(bytes(30000), "u1").reshape(100, 100, 3))
        assert transforms_plugin.stats()["to_tensor"]["fast"] == 1
    """)
    assert "not writable" in result.stderr

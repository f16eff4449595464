"""Seeded calls on PIL images give Pillow's bytes, on the fast path."""

import numpy as np
import pytest
import torch
from helpers import pick
from pictures import random_picture, random_side
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from plugin_helpers import assert_same, check, stock
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin

FILTERS = [each for each in Image.Resampling if each]
WARP_FILTERS = [Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]
by_name = {"ids": lambda each: getattr(each, "name", None) or each.__name__}


def random_fill(rng, image):
    levels = tuple(rng.integers(0, 256, len(image.mode)).tolist())
    return pick(rng, None, levels, levels, levels[0], "orange")


@pytest.mark.parametrize("resample", FILTERS, **by_name)
def test_resize(rng, isa, resample):
    for _ in range(120):
        image = random_picture(rng)
        size = tuple(pick(rng, *[random_side(rng)] * 4, side, 2 * side, side // 2 or 1) for side in image.size)
        (left, right), (top, bottom) = (np.sort(rng.uniform(0, side, 2)).tolist() for side in image.size)
        whole = int(left), int(top), int(right) + 1, int(bottom) + 1
        box = pick(rng, None, None, (left, top, right, bottom), whole, (0, top, image.width, bottom))
        if size != (image.size if box is None else (box[2] - box[0], box[3] - box[1])):
            check(lambda: image.resize(size, resample, box), "resize")


@pytest.mark.parametrize(
    ("old", "new"),
    [((3, 900), (2, 40)), ((2500, 90), (2500, 3)), ((2001, 300), (1999, 7)), ((3000, 4), (1, 9)), ((2, 1), (700, 300))],
)
def test_resizing_by_extreme_factors(rng, isa, old, new):
    for mode in ("RGB", "L"):
        image = Image.frombytes(mode, old, rng.bytes(old[0] * old[1] * len(mode)))
        check(lambda: [image.resize(new, resample) for resample in FILTERS], "resize")


@pytest.mark.parametrize("resample", WARP_FILTERS, **by_name)
def test_rotate(rng, isa, resample):
    for _ in range(120):
        image = random_picture(rng)
        angle = pick(rng, rng.uniform(-180, 180), rng.uniform(-5, 5), 30, 45, -60, 135)
        centre, shift = pick(rng, None, None, (3, 2.5)), pick(rng, None, None, (1, -2))
        expand, fill = pick(rng, False, True), random_fill(rng, image)
        check(lambda: image.rotate(angle, resample, expand, centre, shift, fill), "rotate")


@pytest.mark.parametrize("resample", WARP_FILTERS, **by_name)
def test_shears_shifts_and_zooms_that_land_on_ties(rng, isa, resample):
    for _ in range(250):
        image = random_picture(rng)
        zoom_x, zoom_y = (pick(rng, 1, 1, 1, 0.5, 2, 0.25, 1 / 3, -1, 0.1) for _ in range(2))
        shear_x, shear_y = (pick(rng, 0, 0, 0.1, -0.3, 0.5, 1, rng.uniform(-1, 1)) for _ in range(2))
        shift_x, shift_y = (pick(rng, 0, 0, 0.5, -0.5, -3, 0.25, 1e-17, rng.uniform(-20, 20)) for _ in range(2))
        matrix, fill = (zoom_x, shear_x, shift_x, shear_y, zoom_y, shift_y), random_fill(rng, image)
        size = pick(rng, image.size, (random_side(rng), random_side(rng)))
        if resample or shear_x or shear_y:
            check(lambda: image.transform(size, Image.Transform.AFFINE, matrix, resample, fillcolor=fill), "affine")


@pytest.mark.parametrize("resample", WARP_FILTERS, **by_name)
def test_perspective(rng, isa, resample):
    for _ in range(120):
        image = random_picture(rng)
        reach = np.array([0.4, 0.4, 9, 0.4, 0.4, 9, 0.4 / image.width, 0.4 / image.height])
        data = (rng.uniform(-reach, reach) * (rng.random(8) < 0.8) + [1, 0, 0, 0, 1, 0, 0, 0]).tolist()
        fill, method = random_fill(rng, image), Image.Transform.PERSPECTIVE
        check(lambda: image.transform(image.size, method, data, resample, fillcolor=fill), "perspective")


@pytest.mark.parametrize(
    ("enhancer", "op"),
    [("Brightness", "brightness"), ("Contrast", "contrast"), ("Color", "saturation"), ("Sharpness", "sharpness")],
)
def test_enhancers(rng, isa, enhancer, op):
    for _ in range(100):
        image = random_picture(rng)
        factor = pick(rng, rng.uniform(0, 2), rng.uniform(0, 2), 0, 1, 1.1, 0.5, -0.4, 300)
        check(lambda: getattr(ImageEnhance, enhancer)(image).enhance(factor), f"adjust_{op}")
        check(lambda: getattr(F1, f"adjust_{op}")(image, factor), f"adjust_{op}")


def test_blur_and_smooth(rng, isa):
    for _ in range(150):
        image = random_picture(rng, least=2)
        radius = pick(rng, rng.uniform(0.1, 2), rng.uniform(0.1, 2), rng.uniform(0.1, 30), 1, 2, (0.4, 5))
        check(lambda: image.filter(ImageFilter.GaussianBlur(radius)), "gaussian_blur")
        if min(image.size) >= 3:
            check(lambda: image.filter(pick(rng, ImageFilter.SMOOTH, ImageFilter.SMOOTH())), "filter")


def test_hue(rng, isa):
    for _ in range(60):
        image, factor = random_picture(rng), pick(rng, rng.uniform(-0.5, 0.5), 0, 0.5, -0.5)
        check(lambda: [F.adjust_hue(image, factor) for F in (F1, F2)], "adjust_hue")


def test_hue_of_every_colour(rng, isa):
    image = Image.frombytes("RGB", (4096, 4096), np.arange(2**24, dtype="<u4").tobytes(), "raw", "RGBX")
    factor = rng.uniform(-0.5, 0.5)
    check(lambda: F1.adjust_hue(image, factor), "adjust_hue")


def test_tables_and_grey(rng, isa):
    for _ in range(60):
        image = random_picture(rng)
        table = pick(rng, rng.integers(0, 256, 768), rng.integers(-9, 300, 768), rng.integers(-9, 600, 768) / 2)
        check(lambda: image.point(table[: 256 * len(image.mode)].tolist()), "point")
        check(lambda: [ImageOps.solarize(image, 99), ImageOps.posterize(image, 3), ImageOps.invert(image)], "point")
        dull = image.point(lambda level: level * gain + 9) if (gain := pick(rng, 0, rng.random())) else image
        check(lambda: [ImageOps.equalize(dull), ImageOps.autocontrast(dull)], "equalize", "autocontrast")
        if image.mode == "RGB":
            check(lambda: [F.rgb_to_grayscale(image, n) for F in (F1, F2) for n in (1, 3)], "rgb_to_grayscale")


def test_conversions_to_tensors(rng, isa):
    for _ in range(60):
        image = random_picture(rng)
        check(lambda: F1.to_tensor(image), "to_tensor")
        pixels = F1.pil_to_tensor(image.convert("RGB"))
        check(
            lambda: [F1.to_pil_image(each) for each in (pixels, pixels.contiguous(), pixels[:, :, :9])], "to_pil_image"
        )
        check(lambda: (F1.pil_to_tensor(image), F2.pil_to_tensor(image), F2.to_image(image)), "pil_to_tensor")
    assert torch.equal(F1.to_tensor(Image.frombytes("L", (256, 1), bytes(range(256))))[0, 0], torch.arange(256) / 255)


@pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
def test_resized_crops_inside_and_past_the_edge(rng, isa, F):
    for _ in range(100):
        image, size = random_picture(rng), [random_side(rng, 2), random_side(rng, 2)]
        top, left = (int(rng.integers(-1, side)) for side in image.size[::-1])
        height, width = (int(rng.integers(1, room + 2)) for room in (image.height - top, image.width - left))
        mode = pick(rng, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
        if [height, width] != size:
            check(lambda: F.resized_crop(image, top, left, height, width, size, mode), "resize")


@pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
def test_torchvision_reaches_the_kernels(rng, without_floors, F):
    image, bicubic = random_picture(rng, "RGB", least=9), InterpolationMode.BICUBIC
    corners = [[0, 0], [9, 0], [9, 9], [0, 9]], [[1, 0], [10, 0], [11, 9], [2, 9]]
    for op, arguments in {
        "resize": ([5, 7], bicubic),
        "rotate": (33, bicubic, True),
        "affine": (33, [1, 2], 0.9, [5, 0], bicubic),
        "perspective": corners,
        "adjust_brightness": (1.2,),
        "adjust_contrast": (1.2,),
        "adjust_saturation": (1.2,),
        "adjust_sharpness": (1.2,),
        "rgb_to_grayscale": (3,),
    }.items():
        check(lambda: getattr(F, op)(image, *arguments), op)


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("rotate", lambda image: image.rotate(20)),
        ("adjust_brightness", lambda image: ImageEnhance.Brightness(image).enhance(0.7)),
    ],
)
def test_the_cheapest_calls_on_small_images_stay_with_pillow(op, call):
    large = Image.radial_gradient("L").convert("RGB")
    small = large.crop((0, 0, 32, 32))
    assert_same(call(small), stock(lambda: call(small)))
    assert transforms_plugin.stats() == {}
    check(lambda: call(large), op)

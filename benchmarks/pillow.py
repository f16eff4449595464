"""Ops on PIL images, against Pillow and the faster resizers."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cykooz_resizer
import numpy as np
import pic_scale
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import functional as F

from .inputs import photograph
from .timing import Call, Table, patched, race, stock, times, us

HERE = Path(__file__).parent
NEAREST, BILINEAR, BICUBIC = Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
RESIZES = [((300, 280), (224, 224)), ((1920, 1080), (455, 256)), ((640, 480), (1066, 800))]


def picture(width: int, height: int) -> Image.Image:
    return Image.fromarray(photograph(height, width))


def both(call: Call, op: str | None) -> list[Call]:
    calls = [stock(call), patched(call, op)]
    assert np.array_equal(*(np.asarray(each()) for each in calls))
    return calls


def pillow_simd(image: Image.Image, size: tuple[int, int], resample: int) -> float:
    return float(
        subprocess.check_output(
            [sys.executable, "-P", HERE / "pillow_simd.py"],
            input=pickle.dumps((image.tobytes(), image.size, size, int(resample))),
            env=os.environ | {"PYTHONPATH": str(HERE.parent / "build" / "pillow-simd")},
        )
    )


def resizers(image: Image.Image, size: tuple[int, int], resample: Image.Resampling) -> list[Call]:
    """The peers keep their plans and buffers from call to call, which is their best case."""
    plan = pic_scale.Plan(image.size, size, getattr(pic_scale.Resampling, resample.name), "RGB")
    kind = cykooz_resizer.FilterType.bilinear if resample == BILINEAR else cykooz_resizer.FilterType.catmull_rom
    resizer, options = (
        cykooz_resizer.Resizer(),
        cykooz_resizer.ResizeOptions(cykooz_resizer.ResizeAlg.convolution(kind)),
    )

    def with_cykooz() -> Image.Image:
        resizer.resize_pil(image, result := Image.new("RGB", size, None), options)
        return result

    calls = [*both(lambda: image.resize(size, resample), "resize"), lambda: plan.resize(image), with_cykooz]
    assert all(abs(np.asarray(call(), int) - np.asarray(calls[0]())).mean() < 2 for call in calls)
    return calls


def resizing() -> Table:
    header = ["Case", "Pillow", "Plugin", "pic-scale", "cykooz", "Pillow-SIMD", "Plugin / Pillow", "Plugin / best peer"]
    table = Table("Resizing RGB (µs)", header)
    for old, new in RESIZES:
        for resample in (BILINEAR, BICUBIC):
            image = picture(*old)
            slow, quick, *peers = *race(*resizers(image, new, resample)), pillow_simd(image, new, resample)
            name = f"{old[0]}×{old[1]} to {new[0]}×{new[1]}, {resample.name.lower()}"
            table.add(name, *map(us, (slow, quick, *peers)), times(slow / quick), times(min(peers) / quick))
    return table


def _transform(method: Image.Transform, data: list[float], resample: int) -> Callable[[Image.Image], Any]:
    return lambda image: image.transform(image.size, method, data, resample)


OPS: list[tuple[str, str, Callable[[Image.Image], Any]]] = [
    ("resize to 3/4, bilinear", "resize", lambda image: image.resize((image.width * 3 // 4,) * 2, BILINEAR)),
    ("rotate, nearest", "rotate", lambda image: image.rotate(-41.3, NEAREST)),
    ("rotate, bilinear", "rotate", lambda image: image.rotate(-41.3, BILINEAR)),
    ("rotate, bicubic", "rotate", lambda image: image.rotate(-41.3, BICUBIC)),
    ("shear, bilinear", "affine", _transform(Image.Transform.AFFINE, [1, 0.2, 0, 0, 1, 0], BILINEAR)),
    (
        "perspective, bilinear",
        "perspective",
        _transform(Image.Transform.PERSPECTIVE, [1, 0.1, 2, 0.1, 1, 1, 1e-3, 5e-4], BILINEAR),
    ),
    ("hue", "adjust_hue", lambda image: F.adjust_hue(image, 0.1)),
    ("GaussianBlur, σ = 1.5", "gaussian_blur", lambda image: image.filter(ImageFilter.GaussianBlur(1.5))),
    ("sharpness", "adjust_sharpness", lambda image: ImageEnhance.Sharpness(image).enhance(1.4)),
    ("brightness", "adjust_brightness", lambda image: ImageEnhance.Brightness(image).enhance(0.7)),
    ("contrast", "adjust_contrast", lambda image: ImageEnhance.Contrast(image).enhance(0.7)),
    ("colour", "adjust_saturation", lambda image: ImageEnhance.Color(image).enhance(0.7)),
    ("grey, one channel", "rgb_to_grayscale", F.rgb_to_grayscale),
    ("grey, three channels", "rgb_to_grayscale", lambda image: F.rgb_to_grayscale(image, 3)),
    ("equalize", "equalize", ImageOps.equalize),
    ("autocontrast", "autocontrast", ImageOps.autocontrast),
    ("solarize", "point", ImageOps.solarize),
    ("to_tensor", "to_tensor", F.to_tensor),
    ("pil_to_tensor", "pil_to_tensor", F.pil_to_tensor),
]
# At 32x32 the plugin hands these straight to Pillow. Of sharpness it still does the smoothing.
LEFT_WHEN_SMALL = {"resize to 3/4, bilinear", "rotate, nearest", "brightness", "colour", "sharpness"}


def other_ops() -> Table:
    table = Table("Ops on RGB (µs)", ["Op", "Pillow, 224×224", "Plugin", "Ratio", "Pillow, 32×32", "Plugin", "Ratio"])
    for name, op, function in OPS:
        cells = []
        for image, fast_op in [(picture(224, 224), op), (picture(32, 32), None if name in LEFT_WHEN_SMALL else op)]:
            slow, quick = race(*both(partial(function, image), fast_op), seconds=0.4)
            cells += us(slow), us(quick), times(slow / quick)
        table.add(name, *cells)
    palette = picture(48, 48).convert("P")  # above the floor, so that the call is planned and then declined
    declined = patched(lambda: picture(48, 48).resize((4, 4)), "resize")
    declined.call = lambda: palette.resize((4, 4))
    before, after = race(stock(declined.call), declined)
    table.footer = (
        f"A call that is left to Pillow, such as resizing a palette image, costs {us(after - before)} µs more."
    )
    return table


def with_alpha() -> Table:
    table = Table("Images with alpha, 500×375 (µs)", ["Op", "Pillow, RGBA", "Plugin", "Ratio", "Ratio for LA"])
    cutout = picture(500, 375)
    cutout.putalpha(Image.radial_gradient("L").resize(cutout.size).point(lambda level: 8 * (180 - level)))
    for name, op, function in [OPS[0], OPS[1], OPS[2], OPS[3], OPS[-2]]:
        pairs = [race(*both(partial(function, cutout.convert(mode)), op), seconds=0.3) for mode in ("RGBA", "LA")]
        table.add(name, *map(us, pairs[0]), *(times(slow / quick) for slow, quick in pairs))
    return table


def run() -> Iterator[Table]:
    yield resizing()
    yield other_ops()
    yield with_alpha()

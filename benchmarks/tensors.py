"""Ops on image tensors, against torchvision and AlbumentationsX."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import albumentations
import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F

from .albumentations_recipes import jitter
from .inputs import photograph
from .recipes import MEAN, STD
from .timing import Call, Table, patched, race, seeded, stock, times, us


def tensor(height: int, width: int) -> Tensor:
    return torch.from_numpy(photograph(height, width)).permute(2, 0, 1)


def both(call: Call, op: str | None) -> list[Call]:
    calls = [stock(call), patched(call, op)]
    assert torch.equal(*map(seeded, calls))
    return calls


def standardised(image: Tensor) -> Tensor:
    return F.normalize(F.to_dtype(image, torch.float32, scale=True), MEAN, STD)


OPS: list[tuple[str, str, Callable[[Tensor], Any]]] = [
    ("hue", "adjust_hue", lambda image: F.adjust_hue(image, 0.1)),
    ("blur, 23 pixels", "gaussian_blur", lambda image: F.gaussian_blur(image, [23, 23], [1.5, 1.5])),
    ("blur, 5 pixels", "gaussian_blur", lambda image: F.gaussian_blur(image, [5, 5], [1.5, 1.5])),
    ("sharpness", "adjust_sharpness", lambda image: F.adjust_sharpness(image, 1.4)),
    ("saturation", "adjust_saturation", lambda image: F.adjust_saturation(image, 0.7)),
    ("contrast", "adjust_contrast", lambda image: F.adjust_contrast(image, 0.7)),
    ("brightness", "adjust_brightness", lambda image: F.adjust_brightness(image, 0.7)),
    ("grey", "rgb_to_grayscale", F.rgb_to_grayscale),
    ("equalize", "equalize", F.equalize),
    ("autocontrast", "autocontrast", F.autocontrast),
    ("solarize", "solarize", lambda image: F.solarize(image, 128 if image.dtype is torch.uint8 else 0.5)),
    ("to_dtype and normalize", "normalize", standardised),
    ("pad, symmetric", "pad", lambda image: F.pad(image, [4], padding_mode="symmetric")),
    ("ElasticTransform", "elastic", v2.ElasticTransform(sigma=5.0)),
]


def colour() -> Table:
    image = tensor(224, 224)
    others = [
        image.contiguous(),
        image.contiguous() / 255,
        tensor(32, 32),
        image.permute(1, 2, 0).repeat(16, 1, 1, 1).permute(0, 3, 1, 2),
    ]
    header = ["Op", "Stock (µs)", "Plugin (µs)", "Ratio", "Planar", "Planar float32", "32×32", "16 frames"]
    table = Table("Colour, blur and conversion of 224×224 RGB", header)
    for name, op, function in OPS:
        pairs = []
        for each in (image, *others):
            is_left = name == "contrast" and each.is_floating_point()  # at this size, to torchvision
            pairs.append(race(*both(partial(function, each), None if is_left else op), seconds=0.3, rounds=5))
        table.add(name, *map(us, pairs[0]), *(times(slow / quick) for slow, quick in pairs))
    table.footer = "The times are for interleaved uint8. The last four columns are ratios for other inputs."
    return table


def resizing() -> Table:
    table = Table("Resizing tensors", ["Case", "Stock (µs)", "Plugin (µs)", "Ratio", "Planar", "Planar float32", "v1"])
    cases = [
        ("a 300×280 crop to 224×224", tensor(375, 500)[:, 40:320, 100:400], [224, 224]),
        ("1920×1080 to 455×256", tensor(1080, 1920), [256, 455]),
        ("640×480 to 1066×800", tensor(480, 640), [800, 1066]),
        ("32×32 to 24×24", tensor(32, 32), [24, 24]),
    ]
    for name, image, size in cases:
        for mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
            pairs = [
                race(
                    *both(lambda api=api, each=each, size=size, mode=mode: api.resize(each, size, mode), "resize"),
                    seconds=0.4,
                )
                for api, each in [(F, image), (F, image.contiguous()), (F, image.contiguous() / 255), (F1, image)]
            ]
            table.add(f"{name}, {mode.value}", *map(us, pairs[0]), *(times(slow / quick) for slow, quick in pairs))
    masks = tv_tensors.Mask((tensor(480, 640)[0] // 37 == torch.arange(7)[:, None, None]).to(torch.uint8))
    slow, quick = race(*both(lambda: F.resize(masks, [800, 1066]), "resize"))
    table.add("7 masks, 640×480 to 1066×800", us(slow), us(quick), times(slow / quick), "", "", "")
    table.footer = "The times are for v2 on interleaved uint8, with antialiasing. The last three columns are ratios."
    return table


def other_inputs() -> Table:
    table = Table("Resizing without antialiasing, and NumPy arrays (µs)", ["Case", "Stock", "Plugin", "Ratio"])
    clip, floats = tensor(256, 340).contiguous().repeat(16, 1, 1, 1), tensor(384, 512).contiguous() / 255
    array = photograph(512, 512)
    cases: list[tuple[str, str, Call]] = [
        ("v1, planar uint8, 16×3×256×340 to 128×171", "resize", lambda: F1.resize(clip, [128, 171], antialias=False)),
        ("planar float32, 3×384×512 to 520×960", "resize", lambda: F.resize(floats, [520, 960], antialias=False)),
        ("`to_tensor` of a 512×512×3 uint8 array", "to_tensor", lambda: F1.to_tensor(array)),
        ("`to_image` of the same", "to_image", lambda: F.to_image(array)),
    ]
    for name, op, call in cases:
        slow, quick = race(*both(call, op), seconds=0.5)
        table.add(name, us(slow), us(quick), times(slow / quick))
    return table


def against_albumentations() -> Table:
    table = Table("Against AlbumentationsX, 224×224 RGB (µs)", ["Transform", "AlbumentationsX", "Plugin", "Ratio"])
    image = tensor(224, 224)
    array = np.ascontiguousarray(image.permute(1, 2, 0).numpy())
    cases = [("ColorJitter", "adjust_hue", v2.ColorJitter(0.8, 0.8, 0.8, 0.2), jitter(0.8, 0.8, 0.2, 1))]
    cases += [
        (
            f"GaussianBlur, {n} pixels",
            "gaussian_blur",
            v2.GaussianBlur(n, 1.5),
            albumentations.GaussianBlur((n, n), (1.5, 1.5), 1),
        )
        for n in (23, 5)
    ]
    for name, op, ours, theirs in cases:
        slow, quick = race(lambda theirs=theirs: theirs(image=array), patched(lambda ours=ours: ours(image), op))
        table.add(name, us(slow), us(quick), times(slow / quick))
    return table


def run() -> Iterator[Table]:
    yield colour()
    yield resizing()
    yield other_inputs()
    yield against_albumentations()

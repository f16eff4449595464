"""AVX-512 beside AVX2, for each family that has it."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torchvision.transforms.v2 import functional as F

import transforms_plugin
import visionops
from visionops import _kernels

from . import pillow, pipelines, tensors
from .inputs import photograph
from .timing import Call, Prepared, Table, race, times, us


def rotations() -> Iterator[tuple[str, str, Call]]:
    pixels = photograph(480, 360)
    images = {"planar": (np.ascontiguousarray(pixels.transpose(2, 0, 1)), "CHW"), "interleaved": (pixels, "HWC")}
    for (name, (image, layout)), mode in itertools.product(images.items(), ["nearest", "bilinear"]):
        rotate = partial(visionops.rotate, image, -41.3, mode, layout=layout)
        yield "permute", f"`visionops.rotate`, 480×360 uint8 {mode} {name}", rotate


def cases() -> Iterator[tuple[str, str, Call]]:
    picture, crop, large, tensor = (
        pillow.picture(224, 224),
        pillow.picture(300, 280),
        pillow.picture(1920, 1080),
        tensors.tensor(224, 224),
    )
    planes, others = tensor / 255, {name: function for name, _, function in pillow.OPS}
    yield "filter", "PIL resize, 300×280 to 224×224, bicubic", lambda: crop.resize((224, 224))
    yield "filter", "PIL resize, 1920×1080 to 455×256, bicubic", lambda: large.resize((455, 256))
    yield "filter", "PIL GaussianBlur", lambda: others["GaussianBlur, σ = 1.5"](picture)
    yield "filter", "tensor blur, 23 pixels", lambda: F.gaussian_blur(tensor, [23, 23], [1.5])
    yield "filter", "float32 blur, 23 pixels", lambda: F.gaussian_blur(planes, [23, 23], [1.5])
    yield "pixel", "PIL hue", lambda: others["hue"](picture)
    yield "pixel", "PIL colour", lambda: others["colour"](picture)
    yield "pixel", "tensor hue", lambda: F.adjust_hue(tensor, 0.1)
    yield "pixel", "tensor saturation", lambda: F.adjust_saturation(tensor, 0.7)
    if "avx512vbmi" in _kernels.instruction_sets():
        yield from rotations()
    for name in ("ImageNet train", "SimCLR", "RandAugment"):
        yield "both", f"{name} with decoding, 8 samples", pipelines.contenders(name, True, 8)[1]


def on(name: str, call: Call) -> Call:
    kernels: Any = _kernels.Kernels(name)
    return Prepared(lambda: setattr(_kernels, "active", kernels), call)


def run() -> Iterator[Table]:
    if "avx512" not in _kernels.instruction_sets():
        print("This machine has no AVX-512, so there is nothing to set beside AVX2.\n")
        return
    table = Table("AVX-512 beside AVX2 (µs)", ["Case", "Family", "AVX2", "AVX-512", "Ratio"])
    transforms_plugin.patch()
    for family, name, call in cases():
        narrow, wide = race(on("avx2", call), on(_kernels.instruction_sets()[0], call))
        table.add(name, family, us(narrow), us(wide), times(narrow / wide))
    yield table

"""torchvision's brightness, grey and hue of PIL images, and Pillow's ops that look each level up in a table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from visionops._core.pictures import read
from visionops._core.views import View
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import applies_floors
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Answer, Decline, real, unusual
from .._shared.targets import Counts, Target
from .common import MODES, NO_INFO, PILLOW, UNREADABLE, PicturePlan, check_picture, sample

_TORCHVISION = private_module("torchvision.transforms._functional_pil")


@dataclass(slots=True)
class PixelPlan(PicturePlan):
    op: enums.PixelOp
    keeps_info: bool
    amount: float = 0.0
    table: bytes | None = None


Planned = PixelPlan | Answer | Decline


def run(plan: PixelPlan, variant: None) -> Image.Image | Decline:
    source = read(plan.picture)
    if source is None:
        return UNREADABLE
    result, pixels = plan.allocate(plan.picture if plan.keeps_info else NO_INFO)
    engine.convert(plan.op, source, pixels, plan.table, plan.amount)
    return result


def plan_brightness(picture: Image.Image, factor: float) -> Planned:
    """Plan torchvision's brightness, which needs no black image at all."""
    decline, amount = check_picture(picture), real(factor)
    if decline is not None:
        return decline
    if amount is None:
        return unusual("brightness_factor")
    if amount in (0, 1) and applies_floors():  # Pillow then copies an image
        return NO_GAIN
    return PixelPlan(picture, picture.mode, None, enums.SCALE, keeps_info=False, amount=amount)


def plan_grey(picture: Image.Image, num_output_channels: int) -> Planned:
    decline = check_picture(picture)
    if decline is not None:
        return decline
    if picture.mode == "L":
        return Decline("mode L")
    if num_output_channels == 1:
        return PixelPlan(picture, "L", None, enums.TO_GREY, keeps_info=True)
    if num_output_channels == 3:
        return PixelPlan(picture, "RGB", None, enums.DESATURATE, keeps_info=False)
    return unusual("num_output_channels")


def run_grey(plan: PixelPlan, variant: None) -> Image.Image | Decline:
    plan.picture.load()  # which may add to its info
    return Decline("transparency in its info") if "transparency" in plan.picture.info else run(plan, variant)


def plan_hue(picture: Image.Image, factor: float) -> Planned:
    decline = check_picture(picture)
    if decline is not None:
        return decline
    if not isinstance(factor, (float, int)) or not -0.5 <= factor <= 0.5:
        return unusual("hue_factor")
    if picture.mode == "L":
        return Answer(picture)
    return PixelPlan(picture, "RGB", None, enums.SHIFT_HUE, keeps_info=False, amount=int(factor * 255) % 256)


def _table(lut: Any, length: int) -> bytes | None:
    """Return a list of levels as bytes, rounded and clipped as Pillow does it. Anything else gives None."""
    if type(lut) not in (list, tuple) or len(lut) != length:
        return None
    try:
        return bytes(lut)
    except (TypeError, ValueError):
        if not {int, float}.issuperset(map(type, lut)):
            return None
    levels = np.array(lut)
    if levels.dtype.kind not in "if" or not np.abs(levels).max() < 1e9:
        return None
    return levels.round().clip(0, 255).astype(np.uint8).tobytes()


def plan_point(picture: Image.Image, lut: Any, mode: str | None) -> Planned:
    decline = check_picture(picture)
    if decline is not None:
        return decline
    if mode is not None:
        return Decline("a change of mode")
    table = _table(lut, 256 * len(picture.mode))
    if table is None:
        return unusual("lut")
    return PixelPlan(picture, picture.mode, None, enums.LOOK_UP, keeps_info=True, table=table)


def _plan_stretch(picture: Image.Image) -> Planned:
    return check_picture(picture) or PixelPlan(picture, picture.mode, None, enums.LOOK_UP, keeps_info=True)


def plan_equalize(picture: Image.Image, mask: object) -> Planned:
    return _plan_stretch(picture) if mask is None else Decline("a mask")


def plan_autocontrast(picture: Image.Image, cutoff: object, ignore: object, mask: object, tone: object) -> Planned:
    if cutoff or ignore is not None or mask is not None or tone:
        return Decline("cutoff, ignore, mask or preserve_tone")
    return _plan_stretch(picture)


def run_stretch(make_table: Callable[[View], bytes], plan: PixelPlan, variant: None) -> Image.Image | Decline:
    """Look the levels up in a table that is made from the image."""
    source = read(plan.picture)
    if source is None:
        return UNREADABLE
    plan.table = make_table(source)
    return run(plan, variant)


def _samples() -> list[Image.Image]:
    return [sample(mode, 37, 19) for mode in MODES]


def _point_checks() -> Iterator[tuple[object, ...]]:
    for picture in _samples():
        yield picture, [level * 7 % 251 for level in range(256 * len(picture.mode))], None
    yield sample("L", 37, 19), [level * 1.5 - 20 for level in range(256)], None


def _stretch_checks(*rest: object) -> list[tuple[object, ...]]:
    dull = [each.point(lambda level: 7 + level * 0.7) for each in _samples()]
    return [(picture, *rest) for picture in (sample("L", 3, 2), *_samples(), *dull)]


def _target(op: str, module: ModuleType, signature: str, plan: Any, run: Any, checks: Any, **options: Any) -> Target:
    return Target(op, Function(module, signature, sees_tensors=False), plan, run, checks, library=PILLOW, **options)


# fmt: off
TARGETS = [
    _target("adjust_brightness", _TORCHVISION, "adjust_brightness(img, brightness_factor)",
            plan_brightness, run, lambda: zip(_samples(), (1.1, 0.3)), counts=Counts.FAST_CALLS),
    _target("rgb_to_grayscale", _TORCHVISION, "to_grayscale(img, num_output_channels)",
            plan_grey, run_grey, lambda: [(sample("RGB", 37, 19), channels) for channels in (1, 3)]),
    _target("adjust_hue", _TORCHVISION, "adjust_hue(img, hue_factor)",
            plan_hue, run, lambda: [(sample("RGB", 61, 47), factor) for factor in (-0.31, 0.0, 0.17)]),
    _target("point", Image, "Image.point(self, lut, mode)",
            plan_point, run, _point_checks),
    _target("equalize", ImageOps, "equalize(image, mask)",
            plan_equalize, partial(run_stretch, engine.equalizing_table), partial(_stretch_checks, None)),
    _target("autocontrast", ImageOps, "autocontrast(image, cutoff, ignore, mask, preserve_tone)",
            plan_autocontrast, partial(run_stretch, engine.stretching_table),
            partial(_stretch_checks, 0, None, None, False)),
]
# fmt: on

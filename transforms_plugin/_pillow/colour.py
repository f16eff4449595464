"""ImageEnhance, torchvision's hue shift, and ops that look each level up in a table."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

from visionops._core.pictures import new, read
from visionops._core.views import View
from visionops._kernels.common import enums
from visionops._pixels import engine

from .._guard import UNUSUAL, Fallback, real
from .._self_check import likelier_first
from .._targets import Target
from .common import MODES, NO_INFO, pillow_target, sample

_TORCHVISION = "torchvision.transforms._functional_pil"
_FEWEST_BRIGHTENED = 3500  # pixels
_ENHANCERS: dict[type, str] = {
    ImageEnhance.Brightness: "adjust_brightness",
    ImageEnhance.Contrast: "adjust_contrast",
    ImageEnhance.Color: "adjust_saturation",
    ImageEnhance.Sharpness: "adjust_sharpness",
}


def _samples() -> list[Image.Image]:
    return [sample(mode, 37, 19) for mode in MODES]


def enhance(target: Target, self: Any, factor: float) -> Image.Image:
    base = self.degenerate
    start, end, amount = read(base), read(self.image), real(factor)
    if start.shape != end.shape:
        raise Fallback(UNUSUAL)
    blend = target.variant()
    result, pixels = new(base, base.mode, base.size)
    engine.convert(blend, start, pixels, end, amount)
    return result


def _enhance_checks() -> Iterator[tuple[object, ...]]:
    """A factor of 1.1 lands near ties, which a build that fuses its steps decides in another way."""
    for image in _samples():
        for enhancer in (ImageEnhance.Contrast(image), ImageEnhance.Sharpness(image)):
            yield from ((enhancer, factor) for factor in (0.3, 1.1, -0.7))


def prepare_contrast(target: Target, self: Any, image: Image.Image) -> None:
    """Finds the mean without a grey image or a histogram."""
    if not isinstance(image, Image.Image):
        raise Fallback(UNUSUAL)
    source = read(image)
    if "transparency" in image.info:
        raise Fallback(UNUSUAL)
    target.variant()
    mean = int(engine.grey_total(source) / (image.width * image.height) + 0.5)
    self.image, self.degenerate = image, Image.new(image.mode, image.size, (mean,) * len(image.mode))


def prepare_colour(target: Target, self: Any, image: Image.Image) -> None:
    """Goes to grey and back in one pass."""
    if not isinstance(image, Image.Image) or image.mode != "RGB":
        raise Fallback(UNUSUAL)
    source = read(image)
    if "transparency" in image.info:
        raise Fallback(UNUSUAL)
    target.variant()
    self.image, self.intermediate_mode = image, "L"
    self.degenerate, pixels = new(image, "RGB", image.size)
    engine.convert(enums.DESATURATE, source, pixels)


def _preparation(enhancer: type, adapter: Callable[..., None], too_small: str | None = None) -> Target:
    def checks() -> list[tuple[object, ...]]:
        return [(object.__new__(enhancer), sample("RGB", side, 19)) for side in (5, 37)]

    place = f"PIL.ImageEnhance:{enhancer.__name__}.__init__"
    return pillow_target(
        _ENHANCERS[enhancer], place, adapter, checks, is_counted=False, changes_arguments=True, too_small=too_small
    )


def prepare_brightness(target: Target, self: Any, image: Image.Image) -> None:
    """A new image is black already."""
    if not isinstance(image, Image.Image) or image.mode not in MODES:
        raise Fallback(UNUSUAL)
    target.variant()
    self.image, self.degenerate = image, new(NO_INFO, image.mode, image.size)[0]


def adjust_brightness(target: Target, img: Image.Image, brightness_factor: float) -> Image.Image:
    """torchvision's, which needs no black image at all."""
    if not isinstance(img, Image.Image):
        raise Fallback(UNUSUAL)
    source, amount = read(img), real(brightness_factor)
    target.variant()
    result, pixels = new(NO_INFO, img.mode, img.size)
    engine.convert(enums.SCALE, source, pixels, None, amount)
    return result


def to_grayscale(target: Target, img: Image.Image, num_output_channels: int) -> Image.Image:
    if not isinstance(img, Image.Image) or num_output_channels not in (1, 3):
        raise Fallback(UNUSUAL)
    source = read(img)
    if img.mode == "L" or "transparency" in img.info:
        raise Fallback("mode L" if img.mode == "L" else UNUSUAL)
    target.variant()
    result, pixels = new(img, "L", img.size) if num_output_channels == 1 else new(NO_INFO, "RGB", img.size)
    engine.convert(enums.TO_GREY if num_output_channels == 1 else enums.DESATURATE, source, pixels)
    return result


def adjust_hue(target: Target, img: Image.Image, hue_factor: float) -> Image.Image:
    if not isinstance(img, Image.Image) or not isinstance(hue_factor, (float, int)) or not -0.5 <= hue_factor <= 0.5:
        raise Fallback(UNUSUAL)
    if img.mode == "L":
        return img
    source = read(img)
    target.variant()
    result, pixels = new(NO_INFO, "RGB", img.size)
    engine.convert(enums.SHIFT_HUE, source, pixels, None, int(hue_factor * 255) % 256)
    return result


def _table(lut: Any, length: int) -> bytes:
    if type(lut) not in (list, tuple) or len(lut) != length:
        raise Fallback(UNUSUAL)
    try:
        return bytes(lut)
    except (TypeError, ValueError):  # Pillow rounds and clips
        if not {int, float}.issuperset(map(type, lut)):
            raise Fallback(UNUSUAL) from None
    levels = np.array(lut)
    if levels.dtype.kind not in "if" or not np.abs(levels).max() < 1e9:
        raise Fallback(UNUSUAL)
    return levels.round().clip(0, 255).astype(np.uint8).tobytes()


def point(target: Target, self: Image.Image, lut: Any, mode: str | None) -> Image.Image:
    source = read(self)
    if mode is not None:
        raise Fallback(UNUSUAL)
    table = _table(lut, 256 * len(self.mode))
    target.variant()
    result, pixels = new(self, self.mode, self.size)
    engine.convert(enums.LOOK_UP, source, pixels, table)
    return result


def _point_checks() -> Iterator[tuple[object, ...]]:
    for image in _samples():
        yield image, [level * 7 % 251 for level in range(256 * len(image.mode))], None
    yield image, [level * 1.5 - 20 for level in range(256)], None


def _stretched(target: Target, image: Image.Image, make_table: Callable[[View], bytes]) -> Image.Image:
    source = read(image)
    target.variant()
    result, pixels = new(image, image.mode, image.size)
    engine.convert(enums.LOOK_UP, source, pixels, make_table(source))
    return result


def equalize(target: Target, image: Image.Image, mask: object) -> Image.Image:
    if mask is not None or not isinstance(image, Image.Image):
        raise Fallback(UNUSUAL)
    return _stretched(target, image, engine.equalizing_table)


def autocontrast(
    target: Target, image: Image.Image, cutoff: object, ignore: object, mask: object, preserve_tone: object
) -> Image.Image:
    if cutoff or ignore is not None or mask is not None or preserve_tone or not isinstance(image, Image.Image):
        raise Fallback(UNUSUAL)
    return _stretched(target, image, engine.stretching_table)


def _dull_samples() -> list[Image.Image]:
    return [sample("L", 3, 2), *_samples(), *(each.point(lambda level: 7 + level * 0.7) for each in _samples())]


_FIRST_ENHANCER, *_OTHER_ENHANCERS = _ENHANCERS.values()
TARGETS = [
    pillow_target(
        _FIRST_ENHANCER,
        "PIL.ImageEnhance:_Enhance.enhance",
        enhance,
        _enhance_checks,
        variants=likelier_first(enums.BLEND, enums.FUSED_BLEND),
        other_ops=_OTHER_ENHANCERS,
        name_call=lambda self, factor: _ENHANCERS.get(type(self)),
        too_small=f"type(self) is Brightness and self.image.width * self.image.height < {_FEWEST_BRIGHTENED}",
    ),
    pillow_target(
        "adjust_brightness", f"{_TORCHVISION}:adjust_brightness", adjust_brightness, lambda: zip(_samples(), (1.1, 0.3))
    ),
    pillow_target(
        "rgb_to_grayscale", f"{_TORCHVISION}:to_grayscale", to_grayscale, lambda: [(_samples()[0], n) for n in (1, 3)]
    ),
    _preparation(ImageEnhance.Brightness, prepare_brightness, f"image.width * image.height < {_FEWEST_BRIGHTENED}"),
    _preparation(ImageEnhance.Contrast, prepare_contrast),
    _preparation(ImageEnhance.Color, prepare_colour),
    pillow_target(
        "adjust_hue",
        f"{_TORCHVISION}:adjust_hue",
        adjust_hue,
        lambda: [(sample("RGB", 61, 47), factor) for factor in (-0.31, 0.0, 0.17)],
    ),
    pillow_target("point", "PIL.Image:Image.point", point, _point_checks),
    pillow_target("equalize", "PIL.ImageOps:equalize", equalize, lambda: [(each, None) for each in _dull_samples()]),
    pillow_target(
        "autocontrast",
        "PIL.ImageOps:autocontrast",
        autocontrast,
        lambda: [(each, 0, None, None, False) for each in _dull_samples()],
    ),
]

"""What the adapters for PIL images share.

A plan looks at an image's mode and size alone. Only `run` loads it, through `pictures.read`.
"""

import functools
import operator
import warnings
from dataclasses import dataclass
from typing import Any

from PIL import Image

from visionops._core.limits import MAX_SIDE
from visionops._core.pictures import find_layout, new
from visionops._core.views import View

from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.self_check import pattern
from .._shared.targets import Library

MODES = ("RGB", "L")
PREMULTIPLIED = {"RGBA": "RGBa", "LA": "La"}  # the modes through which Pillow filters an image that has alpha
MODES_WITH_ALPHA = (*MODES, *PREMULTIPLIED)
NO_INFO = Image.new("L", (0, 0))  # for a result that inherits none
UNREADABLE = Decline("empty or very large image")

_STEADY_FORMATS = {None, "BMP", "GIF", "JPEG", "MPO", "PNG", "PPM", "WEBP"}

# Byte offsets of the sizes, the row pointers and the steps in Pillow's structure: from 12.0, and before.
_LAYOUTS = [(12, 48, 72), (16, 56, 80)]
# The methods that stock calls on an image, and that we do not.
_BYPASSED = [
    "__array_interface__",
    "_copy_info",
    "_new",
    "convert",
    "copy",
    "crop",
    "filter",
    "getbands",
    "histogram",
    "point",
    "resize",
    "split",
    "tobytes",
]


@dataclass(slots=True)
class PicturePlan:
    """What every plan of an op on a PIL image says. Each op adds its own numbers."""

    picture: Image.Image
    mode: str  # of the result
    size: tuple[int, int] | None  # of the result. None is the picture's once it has loaded, which may turn it.

    def allocate(self, like: Image.Image) -> tuple[Image.Image, View]:
        """Return the result, with the info of `like`, and a view through which to write it."""
        return new(like, self.mode, self.size or self.picture.size)


@functools.cache
def _layout_problem() -> str | None:
    try:
        probes = [(sample(mode, 7, 5), len(mode)) for mode in MODES]
        if find_layout([(image.im, image.tobytes(), bands, 7, 5) for image, bands in probes], _LAYOUTS):
            return None
    except (AttributeError, TypeError, ValueError):
        pass
    warnings.warn("transforms_plugin leaves PIL images to Pillow: they are not laid out as we know", RuntimeWarning, 2)
    return "its images are not laid out as we know them"


PILLOW = Library("Pillow", needs_vectors=True, find_problem=_layout_problem)


def sample(mode: str, width: int, height: int) -> Image.Image:
    """Make an input for a check."""
    levels = pattern(height, width, Image.getmodebands(mode), dtype="uint8")
    image = Image.frombytes(mode, (width, height), levels.tobytes())
    image.info["dpi"] = (72, 72)
    return image


@functools.lru_cache(maxsize=256)
def _overrides_methods(kind: Any) -> bool:
    return any(getattr(kind, name, None) is not getattr(Image.Image, name, None) for name in _BYPASSED)


def check_picture(image: Any, modes: tuple[str, ...] = MODES) -> Decline | None:
    """Decline anything but an ordinary PIL image of one of these modes."""
    if type(image) is not Image.Image:
        if not isinstance(image, Image.Image):
            return Decline("not a PIL image")
        kind: Any = type(image)
        if _overrides_methods(kind):
            return Decline("a subclass with methods of its own")
    mode = image.mode
    if mode in modes:
        return None
    # Pillow reaches a premultiplied mode by calling the same method again, and that call was counted already.
    return NO_GAIN if mode in PREMULTIPLIED.values() else Decline(f"mode {mode}")


def may_turn_as_it_loads(picture: Image.Image) -> bool:
    """Tell whether an image's size is not settled yet, as a TIFF's is not. Releases differ in which size they take."""
    return picture.format not in _STEADY_FORMATS and bool(getattr(picture, "tile", None))


def area(size: Any) -> int | None:
    """Return the pixels of a width and height, or None unless they are plain whole numbers."""
    if isinstance(size, (tuple, list)) and len(size) == 2 and type(size[0]) is int and type(size[1]) is int:
        return size[0] * size[1]
    return None


def output_size(size: Any) -> tuple[int, int] | Decline:
    """Return a pair of whole numbers as a plain tuple. It may be a subclass, as fastai makes every image's size."""
    if not isinstance(size, (tuple, list)):
        return unusual("size")
    try:
        width, height = size
        if type(width) is not int or type(height) is not int:
            width, height = operator.index(width), operator.index(height)
    except (TypeError, ValueError):
        return unusual("size")
    return (width, height) if 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE else UNREADABLE

"""What the adapters for PIL images share."""

import functools
import operator
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from PIL import Image

from visionops._core.pictures import find_layout

from .._guard import UNUSUAL, Fallback
from .._self_check import pattern
from .._targets import Target

MAX_SIDE = 2**23
MODES = ("RGB", "L")
NO_INFO = Image.new("L", (0, 0))  # for a result that inherits none

# Byte offsets of the sizes, the row pointers and the steps in Pillow's structure: from 12.0, and before.
_LAYOUTS = [(12, 48, 72), (16, 56, 80)]


@functools.cache
def _is_layout_known() -> bool:
    try:
        probes = [(sample(mode, 7, 5), len(mode)) for mode in MODES]
        if find_layout([(image.im, image.tobytes(), bands, 7, 5) for image, bands in probes], _LAYOUTS):
            return True
    except (AttributeError, TypeError, ValueError):
        pass
    warnings.warn("transforms_plugin leaves PIL images to Pillow: they are not laid out as we know", RuntimeWarning, 2)
    return False


def sample(mode: str, width: int, height: int) -> Image.Image:
    """An input for a check."""
    image = Image.frombytes(mode, (width, height), pattern(height, width, len(mode), dtype="uint8").tobytes())
    image.info["dpi"] = (72, 72)
    return image


def check_mode(image: Image.Image) -> None:
    """This decodes nothing."""
    if image.mode not in MODES:
        raise Fallback(f"mode {image.mode}")


def output_size(size: Any) -> tuple[int, int]:
    if type(size) is not tuple and type(size) is not list:
        raise Fallback(UNUSUAL)
    try:
        width, height = size
        if type(width) is not int or type(height) is not int:
            width, height = operator.index(width), operator.index(height)
    except (TypeError, ValueError):
        raise Fallback(UNUSUAL) from None
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise Fallback("empty or very large image")
    return width, height


def pillow_target(
    op: str, place: str, adapter: Callable[..., Any], checks: Callable[[], Iterable[tuple[Any, ...]]], **options: Any
) -> Target:
    options.setdefault("sees_tensors", False)
    options.update(library="Pillow", has_own_arithmetic=False, needs_vectors=True, is_possible=_is_layout_known)
    return Target(op, place, adapter, checks, **options)

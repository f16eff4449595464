"""The six formats of boxes, by name. The conversions serve arrays and tensors alike, and autograd can follow them."""

import math
import sys
from typing import Any

import numpy as np

from .checks import choice
from .compiler import is_torch_tensor
from .types import Choice

COLUMNS = {"xyxy": 4, "xywh": 4, "cxcywh": 4, "cxcywhr": 5, "xywhr": 5, "xyxyxyxy": 8}
_NAMES = {name: name for name in COLUMNS}


def own_format(boxes: object) -> str | None:
    """Return the format that boxes carry with them, as torchvision's `BoundingBoxes` do, or None."""
    known = getattr(boxes, "format", None)
    if known is None or not is_torch_tensor(boxes):
        return None
    return choice(known, "the format of the boxes", _NAMES)


def format_of(boxes: object, fmt: Choice, name: str) -> str:
    """Return the format to read boxes in: their own if they have one, and otherwise the argument `fmt`."""
    asked = fmt if type(fmt) is str and fmt in COLUMNS else choice(fmt, "fmt", _NAMES)
    known = own_format(boxes)
    if known is None:
        return asked
    if asked not in ("xyxy", known):  # "xyxy" is the default, so it need not have been meant
        raise ValueError(f"fmt is {asked!r}, but the format that {name} carries is {known!r}: leave fmt out")
    return known


def _library(boxes: Any) -> Any:
    return sys.modules["torch"] if is_torch_tensor(boxes) else np


def _columns(boxes: Any) -> list[Any]:
    """Split boxes along their last axis, in float64 if they are and otherwise in float32."""
    library = _library(boxes)
    dtype = library.float64 if boxes.dtype == library.float64 else library.float32
    if own_format(boxes) is not None:  # or a result could inherit a format that is no longer true
        boxes = boxes.as_subclass(library.Tensor)
    boxes = boxes.astype(dtype) if library is np else boxes.to(dtype)
    return [boxes[..., k] for k in range(boxes.shape[-1])]


def as_xyxy(boxes: Any, fmt: str, offset: float = 0) -> Any:
    """Convert upright boxes to (x1, y1, x2, y2). `offset` is 1 if those corners are inclusive."""
    if fmt == "xyxy":
        return boxes
    x, y, width, height = _columns(boxes)
    width, height = width - offset, height - offset
    if fmt == "xywh":
        sides = [x, y, x + width, y + height]
    else:
        sides = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return _library(boxes).stack(sides, -1)


def as_corners(boxes: Any, fmt: str) -> Any:
    """Convert boxes to "xyxyxyxy": the top left, top right, bottom right and bottom left of each in its own axes."""
    library = _library(boxes)
    if fmt == "xyxyxyxy":
        return boxes
    if COLUMNS[fmt] == 4:
        left, top, right, bottom = _columns(as_xyxy(boxes, fmt))
        return library.stack([left, top, right, top, right, bottom, left, bottom], -1)
    x, y, width, height, degrees = _columns(boxes)
    radians = degrees % 360 * (math.pi / 180)
    cosine, sine = library.cos(radians), library.sin(radians)
    origin = 0.5 if fmt == "cxcywhr" else 0.0  # where (x, y) lies in the box, as a share of each side
    corners = []
    for across, down in ((0, 0), (1, 0), (1, 1), (0, 1)):
        u, v = (across - origin) * width.clip(min=0), (down - origin) * height.clip(min=0)
        corners += [x + u * cosine + v * sine, y - u * sine + v * cosine]
    return library.stack(corners, -1)


def in_format(boxes: Any, wanted: str, name: str, offset: float = 0) -> Any:
    """Convert boxes that carry another format, for a function that takes only "xyxy" or only "cxcywhr"."""
    known = own_format(boxes)
    if known is None or known == wanted:
        return boxes
    if not COLUMNS[known] == COLUMNS[wanted] == boxes.shape[-1]:
        raise ValueError(f"{name} must be {wanted!r} boxes, not {known!r} of shape {tuple(boxes.shape)}")
    if wanted == "xyxy":
        return as_xyxy(boxes, known, offset)
    corners = as_corners(boxes, known)
    centres = (corners[..., 0:2] + corners[..., 4:6]) / 2
    return _library(boxes).stack([*_columns(centres), *_columns(boxes)[2:]], -1)

"""Finds where our result first differs from the library's, and puts that into words."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor


def describe(value: Any) -> str:
    """Name an argument briefly: an image by its layout, and not by its pixels."""
    if isinstance(value, Tensor):
        return f"a {value.dtype} tensor of shape {tuple(value.shape)} and strides {value.stride()}"
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    if isinstance(value, Image.Image):
        return f"a {value.width}x{value.height} image of mode {value.mode}"
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))})"
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def first_difference(ours: Any, theirs: Any, name: str = "the result") -> str | None:
    """Say how two results differ, or return None if they are the same in every way that a caller could see."""
    parts: list[tuple[str, Any, Any]]
    if isinstance(theirs, (tuple, list)) and isinstance(ours, (tuple, list)):
        parts = [(f"the length of {name}", len(ours), len(theirs))]
        parts += [(f"item {index} of {name}", *pair) for index, pair in enumerate(zip(ours, theirs))]
    elif type(ours) is not type(theirs):
        return _differs(f"the type of {name}", type(ours).__name__, type(theirs).__name__)
    elif isinstance(theirs, np.ndarray):
        return _first_different_element(ours, theirs, name)
    elif isinstance(theirs, (dict, Tensor, Image.Image)):
        our_parts, their_parts = _parts(ours), _parts(theirs)
        parts = [(f"{key} of {name}", our_parts.get(key), their_parts.get(key)) for key in their_parts | our_parts]
    else:
        return None if ours == theirs else _differs(name, ours, theirs)
    for part_name, our_part, their_part in parts:
        difference = first_difference(our_part, their_part, part_name)
        if difference is not None:
            return difference
    return None


def _differs(name: str, ours: object, theirs: object) -> str:
    return f"{name} is {ours} for us and {theirs} for the library"


def _parts(value: Any) -> dict[str, Any]:
    """Take a dict, a tensor or an image apart. Tuples become text, so that they are named whole."""
    if isinstance(value, Tensor):
        layout = {"the dtype": value.dtype, "the shape": str(tuple(value.shape)), "the stride": str(value.stride())}
        return layout | {"the data": value.detach().numpy()}
    if isinstance(value, Image.Image):
        pixels = value.tobytes("raw", "RGBX" if value.mode == "RGB" else value.mode)  # the padding shows in RGBX
        layout = {"the mode": value.mode, "the size": str(value.size), "the info": value.info}
        return layout | {"the palette": str(value.getpalette(None)), "the data": np.frombuffer(pixels, np.uint8)}
    return {f"entry {key!r}": item for key, item in value.items()}


def _first_different_element(ours: np.ndarray, theirs: np.ndarray, name: str) -> str | None:
    """Compare bits, so that -0 is not 0. Any NaN is as good as another."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return _differs(name, describe(ours), describe(theirs))
    differs = ours != theirs
    if theirs.dtype.kind == "f":
        differs = (differs | (np.signbit(ours) != np.signbit(theirs))) & ~(np.isnan(ours) & np.isnan(theirs))
    if not differs.any():
        return None
    index = tuple(np.argwhere(differs)[0].tolist())
    return _differs(f"element {index} in {name}", ours[index].item(), theirs[index].item())

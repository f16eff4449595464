"""Turns a PIL image into the array that `decode_image` was asked for.

Pillow's own `convert` ignores the orientation, clips 16 bits to 8 and drops alpha. So those steps come before it.
"""

import struct
from typing import Any

import numpy as np
from PIL import Image, ImageMode

from .decoder import Colour
from .jpeg import EXIF_NAME
from .orientation import ORIENTATION_TAG, TURNS, UPRIGHT, read_orientation
from .request import MODES_WITH_ALPHA, Request

SIXTEEN_BIT_MODES = ("I;16", "I;16L", "I;16B", "I;16N")
DEEP_MODES = (*SIXTEEN_BIT_MODES, "I", "F")
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
OPPOSITE_TURNS = {6: 8, 8: 6}  # each of the others undoes itself
TIFF_BITS_TAG = 258
XMP_ORIENTATION = "tiff:Orientation"


def orientation_of(image: Image.Image) -> int:
    """Return the orientation that Pillow finds in what it has read of a file. One that it cannot read is no turn."""
    if _is_plainly_upright(image.info):  # Pillow's reader would add a tenth to the time of a small photograph
        return UPRIGHT
    try:
        orientation = Image.Image.getexif(image).get(ORIENTATION_TAG)  # a PNG's own method would load the pixels
    except (OSError, SyntaxError, TypeError, ValueError, struct.error):
        return UPRIGHT
    return int(orientation) if orientation in TURNS else UPRIGHT


def _is_plainly_upright(info: dict[Any, Any]) -> bool:
    """Tell whether there is sound EXIF data that asks for no turn, and no XMP that might."""
    exif = info.get("exif")
    if not isinstance(exif, bytes) or read_orientation(exif.removeprefix(EXIF_NAME)) != UPRIGHT:
        return False
    xmp = info.get("XML:com.adobe.xmp") or info.get("xmp") or b""
    return XMP_ORIENTATION.encode() not in xmp if isinstance(xmp, bytes) else XMP_ORIENTATION not in xmp


def pixels_by_pillow(image: Image.Image, request: Request) -> np.ndarray:
    """Load an opened image, and return its pixels."""
    undoes_turn = image.format == "TIFF" and not request.upright  # Pillow turns a TIFF as it loads it
    orientation = orientation_of(image) if undoes_turn else UPRIGHT
    orientation = OPPOSITE_TURNS.get(orientation, orientation)
    image.load()  # which may change the mode, and add to the metadata
    levels = levels_of(image)
    if request.upright and image.format != "TIFF":
        orientation = orientation_of(image)
    if orientation != UPRIGHT:
        image = image.transpose(TRANSPOSITIONS[orientation])
    return converted(image, request, levels)


def levels_of(image: Any) -> range | None:
    """Return the values from black to white, if the image is grey of 9 to 16 bits."""
    bits = image.tag_v2.get(TIFF_BITS_TAG, (16,))[0] if image.format == "TIFF" else 16
    if image.mode in SIXTEEN_BIT_MODES:
        return range(1 << bits)
    if image.mode == "I" and image.format in ("PNG", "PPM"):  # Pillow widens these
        return range(1 << 16)
    if image.mode == "I" and image.format == "TIFF" and bits == 16:
        return range(-(1 << 15), 1 << 15)
    return None


def converted(image: Image.Image, request: Request, levels: range | None) -> np.ndarray:
    """Convert and crop an image that is upright already."""
    mode = "RGB" if request.mode == "BGR" else request.mode
    if levels is not None and mode in DEEP_MODES:
        values = np.array(image if request.box is None else image.crop(request.box))
        if mode in SIXTEEN_BIT_MODES and levels.start < 0:
            values = values.clip(0)
        return values.astype(ImageMode.getmode(mode).typestr, copy=False)

    if levels is not None:
        image = _in_8_bits(image, levels)
    keeps_indices = mode == "P" and image.mode in ("P", "PA")
    if request.background is not None and _has_transparency(image) and not keeps_indices:
        image = _laid_over(image, request.background)
    if image.mode != mode:
        image = image.convert(mode)
    if request.box is not None:
        image = image.crop(request.box)
    if request.mode == "BGR" and image.width and image.height:
        pixels = np.frombuffer(image.tobytes("raw", "BGR"), np.uint8)
        return pixels.reshape(image.height, image.width, 3).copy()
    return np.array(image)


def _in_8_bits(image: Image.Image, levels: range) -> Image.Image:
    """Keep the highest 8 bits, as Pillow does for 16-bit colour. A transparent value becomes alpha."""
    values = np.asarray(image)
    grey = Image.fromarray(((values - levels.start) // (len(levels) // 256)).astype(np.uint8))
    transparent = image.info.get("transparency")
    if isinstance(transparent, int):
        grey.putalpha(Image.fromarray((values != transparent) * np.uint8(255)))
    return grey


def _has_transparency(image: Image.Image) -> bool:
    palette_has_alpha = image.mode == "P" and image.palette is not None and image.palette.mode == "RGBA"
    return image.mode in MODES_WITH_ALPHA or "transparency" in image.info or palette_has_alpha


def _laid_over(image: Image.Image, background: Colour) -> Image.Image:
    if image.mode == "La":  # Pillow has no direct way from this mode
        image = image.convert("LA")
    if image.mode != "RGBA":
        image = image.convert("RGBA")
    result = Image.new("RGB", image.size, background)
    result.paste(image, mask=image)
    return result

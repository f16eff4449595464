"""torchvision's own decoders, which it has deprecated. Their results are [C, H, W] with interleaved channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import deflate
import numpy as np
import torch
from torch import Tensor

from visionops._codecs import engine
from visionops._codecs.png import CHECKSUM_BYTES, DAMAGED, KINDS, SIGNATURE, Png
from visionops._core.admission import admit
from visionops._core.types import UINT8
from visionops._core.views import View, allocate
from visionops._filters import engine as filters

from .._shared import check_files
from .._shared.decoding import check_size
from .._shared.guard import Floor
from .._shared.places import Kernel
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.targets import Target
from .images import IMAGE_OPS

_UNCHANGED, _GREY, _GREY_ALPHA, _RGB, _RGB_ALPHA = range(5)  # the values of ImageReadMode
# For each kind of PNG, the modes that change no value. Grey is repeated for RGB, and alpha is dropped.
_PNG_MODES = {
    "L": (_UNCHANGED, _GREY, _RGB),
    "P": (_UNCHANGED,),
    "LA": (_UNCHANGED, _GREY_ALPHA),
    "RGB": (_UNCHANGED, _RGB),
    "RGBA": (_UNCHANGED, _RGB, _RGB_ALPHA),
    "I;16": (_UNCHANGED, _GREY),
}
# The chunks that cannot change libpng's pixels, or make it refuse a file.
_HARMLESS_CHUNKS = {b"IHDR", b"IDAT", b"IEND", b"bKGD", b"cHRM", b"gAMA", b"iCCP", b"iTXt", b"pHYs", b"sBIT", b"sRGB"}
_HARMLESS_CHUNKS |= {b"tEXt", b"tIME", b"zTXt"}
_FILE_BYTES_FLOOR = Floor(4096)  # which is known at once
_JPEG_PIXELS_FLOOR = Floor(200 * 200)
_PNG_SAMPLES_FLOOR = Floor(12_000)
_LONGEST_PNG_SIDE = 1_000_000  # libpng's limit
_LARGEST_ZLIB_WINDOW = 2**15


@dataclass(slots=True)
class DecodePlan:
    file: View
    mode: int
    turns: bool  # whether an EXIF orientation is to be applied


def plan(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> DecodePlan | Decline:
    decline = check_size(data.numel(), _FILE_BYTES_FLOOR)
    if decline is not None:
        return decline
    file = admit(data)
    if not isinstance(file, View) or file.dtype is not UINT8 or len(file.shape) != 1 or not file.is_packed:
        return unusual("input")
    return DecodePlan(file, mode, apply_exif_orientation)


def _channels_first(pixels: Any) -> Tensor:
    return pixels.permute(2, 0, 1)


def run_jpeg(plan: DecodePlan, variant: None) -> Tensor | Decline:
    jpeg = engine.read_jpeg(plan.file)
    if jpeg.obstacle is not None:
        return Decline(jpeg.obstacle)
    if jpeg.is_4_4_0:  # it is rare, and the libjpeg-turbo 2.0 in torchvision 0.24 rounds its chroma in another way
        return Decline("4:4:0 sampling")
    if plan.turns and jpeg.has_metadata:
        return Decline("apply_exif_orientation")
    channels = {_UNCHANGED: jpeg.channels, _GREY: 1, _RGB: 3}.get(plan.mode)
    if channels is None:
        return unusual("mode")
    decline = check_size(jpeg.width * jpeg.height, _JPEG_PIXELS_FLOOR)
    if decline is not None:
        return decline
    pixels = allocate((jpeg.height, jpeg.width, channels), UINT8, tensor=True)
    obstacle = jpeg.decode(pixels)
    return _channels_first(pixels.data) if obstacle is None else Decline(obstacle)


def _check_as_libpng(png: Png) -> Decline | None:
    """Decline a file of which libpng might make something else. It is stricter than Pillow."""
    others = [chunk for chunk in png.chunks if chunk.name not in _HARMLESS_CHUNKS]
    first_pixels = png.pixel_chunks[0]
    if png.mode == "P":
        if not others or others[0].name != b"PLTE" or others[0].start > first_pixels.start:
            return Decline(DAMAGED)
        palette = others.pop(0)
        if palette.stop - palette.start not in range(3, 769, 3):
            return Decline(DAMAGED)
    if others:
        return Decline("transparency, EXIF or another unusual chunk")
    for name, start, stop in png.chunks:
        if deflate.crc32(png.file[start - len(name) : stop]) != int.from_bytes(png.file[stop : stop + CHECKSUM_BYTES]):
            return Decline(DAMAGED)
    if png.height > _LONGEST_PNG_SIDE or first_pixels.start == first_pixels.stop:
        return Decline(DAMAGED)
    window = 256 << (png.file[first_pixels.start] >> 4)  # libpng holds a stream to the window that it declares
    return Decline(DAMAGED) if window < min(png.inflated_bytes, _LARGEST_ZLIB_WINDOW) else None


def _grey_as_rgb(grey: View) -> View:
    height, width, _ = grey.shape
    result = allocate((height, width, 3), UINT8, tensor=True)
    source, target = (View(each.numpy().reshape(height, -1)) for each in (grey, result))
    rows, cols = np.arange(height, dtype=np.int64), np.arange(3 * width, dtype=np.int64) // 3
    filters.pick(source, target, channels_last=False, rows=rows, cols=cols)
    return result


def run_png(plan: DecodePlan, variant: None) -> Tensor | Decline:
    png = Png(plan.file.numpy().data)
    if png.obstacle is not None:
        return Decline(png.obstacle)
    if plan.mode not in _PNG_MODES[png.mode]:
        return Decline("a mode that converts the pixels")
    decline = check_size(png.inflated_bytes, _PNG_SAMPLES_FLOOR) or _check_as_libpng(png)
    if decline is not None:
        return decline
    drops_alpha = png.mode == "RGBA" and plan.mode == _RGB
    pixels = allocate((png.height, png.width, 3 if drops_alpha else png.pixel_bytes), UINT8, tensor=True)
    obstacle = engine.decode_png(png, pixels)
    if obstacle is not None:
        return Decline(obstacle)
    if png.mode == "L" and plan.mode == _RGB:
        pixels = _grey_as_rgb(pixels)
    result: Any = pixels.data
    return _channels_first(result.view(torch.uint16) if png.mode == "I;16" else result)


def _as_tensor(file: bytes) -> Tensor:
    return torch.frombuffer(bytearray(file), dtype=torch.uint8)


def _jpeg_checks() -> Iterator[tuple[object, ...]]:
    for file in check_files.jpegs(without="4:4:0"):
        for mode in (_UNCHANGED, _GREY, _RGB):
            yield _as_tensor(file), mode, mode == _RGB


def _png_checks() -> Iterator[tuple[object, ...]]:
    for kind, _ in KINDS.values():
        for mode in _PNG_MODES[kind]:
            yield _as_tensor(check_files.png(kind)), mode, mode == _RGB


def _kernel(name: str) -> Kernel:
    return Kernel(f"{name}(data, mode, apply_exif_orientation)", namespace="image")


def _starts_as(signature: bytes, data: Tensor, *_: object) -> bool:
    """Tell a file's format by its first byte."""
    return data.dtype is torch.uint8 and data.ndim == 1 and len(data) > 0 and int(data[0]) == signature[0]


def plan_if_png(data: Tensor, *options: Any) -> DecodePlan | Decline:
    return plan(data, *options) if _starts_as(SIGNATURE, data) else NO_GAIN


_jpeg_target = partial(Target, "decode_jpeg", run=run_jpeg, checks=_jpeg_checks, library=IMAGE_OPS)
_png_target = partial(Target, "decode_png", run=run_png, checks=_png_checks, library=IMAGE_OPS)
_ANY_FORMAT = _kernel("decode_image")
TARGETS: list[Target] = []
if hasattr(torch.ops.image, "decode_image"):
    TARGETS += [
        _jpeg_target(_kernel("decode_jpeg"), plan),
        _png_target(_kernel("decode_png"), plan),
        _jpeg_target(_ANY_FORMAT, plan, when=partial(_starts_as, engine.JPEG_SIGNATURE)),
        _png_target(_ANY_FORMAT, plan_if_png),
    ]

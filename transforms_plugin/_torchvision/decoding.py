"""torchvision's own decoders, which it has deprecated. Their results are [C, H, W] with interleaved channels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from visionops._codecs.decoder import OWN_ORDERS, Decoder
from visionops._codecs.jpeg import Jpeg
from visionops._codecs.png import Png
from visionops._core.admission import admit
from visionops._core.types import UINT8
from visionops._core.views import View, allocate

from .._shared import check_files
from .._shared.decoding import check_as_libpng, check_size, declines_without_memory, read_header
from .._shared.guard import Floor
from .._shared.places import Kernel
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.targets import Target
from .images import IMAGE_OPS

_UNCHANGED, _GREY, _GREY_ALPHA, _RGB, _RGB_ALPHA = range(5)  # the values of ImageReadMode
_ORDERS = {_GREY: "L", _GREY_ALPHA: "LA", _RGB: "RGB", _RGB_ALPHA: "RGBA"}
_JPEG_MODES = (_UNCHANGED, _GREY, _RGB)
# For each kind of PNG, the modes that compute no value. Grey is repeated for RGB, and alpha is dropped.
_PNG_MODES = {
    "L": (_UNCHANGED, _GREY, _RGB),
    "P": (_UNCHANGED,),
    "LA": (_UNCHANGED, _GREY_ALPHA),
    "RGB": (_UNCHANGED, _RGB),
    "RGBA": (_UNCHANGED, _RGB, _RGB_ALPHA),
    "I;16": (_UNCHANGED, _GREY),
}
_FILE_BYTES_FLOOR = Floor(4096)  # which is known at once
_JPEG_PIXELS_FLOOR = Floor(200 * 200)
_PNG_SAMPLES_FLOOR = Floor(12_000)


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


def _check_jpeg(jpeg: Jpeg, plan: DecodePlan) -> Decline | None:
    # It is rare, and the libjpeg-turbo 2.0 in torchvision 0.24 rounds its chroma in another way.
    if jpeg.kernel.is_4_4_0:
        return Decline("4:4:0 sampling")
    if plan.turns and jpeg.has_metadata:
        return Decline("apply_exif_orientation")
    if plan.mode not in _JPEG_MODES:
        return unusual("mode")
    return check_size(jpeg.width * jpeg.height, _JPEG_PIXELS_FLOOR)


def _check_png(png: Png, plan: DecodePlan) -> Decline | None:
    if plan.mode not in _PNG_MODES[png.mode]:
        return Decline("a mode that converts the pixels")
    return check_size(png.inflated_bytes, _PNG_SAMPLES_FLOOR) or check_as_libpng(png)


_FILE_CHECKS: dict[type[Decoder], Callable[[Any, DecodePlan], Decline | None]] = {Jpeg: _check_jpeg, Png: _check_png}


@declines_without_memory
def run(kind: type[Decoder], plan: DecodePlan, variant: None) -> Tensor | Decline:
    decoder = read_header(kind, plan.file)
    if isinstance(decoder, Decline):
        return decoder
    decline = _FILE_CHECKS[kind](decoder, plan)
    if decline is not None:
        return decline
    is_16_bit = decoder.mode == "I;16"
    order = OWN_ORDERS[decoder.mode] if plan.mode == _UNCHANGED or is_16_bit else _ORDERS[plan.mode]
    pixels = allocate((decoder.height, decoder.width, len(order)), UINT8, tensor=True)
    obstacle = decoder.decode(pixels, order)
    if obstacle is not None:
        return Decline(obstacle)
    result: Any = pixels.data
    return (result.view(torch.uint16) if is_16_bit else result).permute(2, 0, 1)


def _as_tensor(file: bytes) -> Tensor:
    return torch.frombuffer(bytearray(file), dtype=torch.uint8)


def _jpeg_checks() -> Iterator[tuple[object, ...]]:
    for file in check_files.jpegs(without="4:4:0"):
        for mode in _JPEG_MODES:
            yield _as_tensor(file), mode, mode == _RGB


def _png_checks() -> Iterator[tuple[object, ...]]:
    for kind, modes in _PNG_MODES.items():
        for mode in modes:
            yield _as_tensor(check_files.png(kind)), mode, mode == _RGB


def _kernel(name: str) -> Kernel:
    return Kernel(f"{name}(data, mode, apply_exif_orientation)", namespace="image")


def _starts_as(signature: bytes, data: Tensor, *_: object) -> bool:
    """Tell a file's format by its first byte."""
    return data.dtype is torch.uint8 and data.ndim == 1 and len(data) > 0 and int(data[0]) == signature[0]


def plan_if_png(data: Tensor, *options: Any) -> DecodePlan | Decline:
    return plan(data, *options) if _starts_as(Png.SIGNATURE, data) else NO_GAIN


_jpeg_target = partial(Target, "decode_jpeg", run=partial(run, Jpeg), checks=_jpeg_checks, library=IMAGE_OPS)
_png_target = partial(Target, "decode_png", run=partial(run, Png), checks=_png_checks, library=IMAGE_OPS)
_ANY_FORMAT = _kernel("decode_image")
TARGETS: list[Target] = []
if hasattr(torch.ops.image, "decode_image"):
    TARGETS += [
        _jpeg_target(_kernel("decode_jpeg"), plan),
        _png_target(_kernel("decode_png"), plan),
        _jpeg_target(_ANY_FORMAT, plan, when=partial(_starts_as, Jpeg.SIGNATURE)),
        _png_target(_ANY_FORMAT, plan_if_png),
    ]

"""`cv2.imdecode` and `cv2.imread`. OpenCV gets whatever is missing, damaged or odd, and so decides what that gives."""

import functools
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from visionops._codecs import engine
from visionops._codecs.arrays import decode_to_array
from visionops._codecs.decoder import OWN_ORDERS, Decoder
from visionops._codecs.jpeg import Jpeg
from visionops._codecs.orientation import TURNS, UPRIGHT
from visionops._codecs.png import DAMAGED, Png
from visionops._core.views import View

from .._shared import check_files
from .._shared.decoding import (
    MAX_SCRATCH_BYTES,
    NO_DECODERS,
    TOO_MUCH_SCRATCH,
    UNREADABLE_FILE,
    check_as_libpng,
    declines_without_memory,
    read_header,
    read_header_from,
)
from .._shared.guard import Floor
from .._shared.plans import NO_GAIN, Decline, unusual
from .._shared.targets import Library, Target
from .places import Builtin

OPENCV = Library("OpenCV", needs_vectors=True)

_UNCHANGED, _GRAYSCALE, _COLOR, _IGNORE_ORIENTATION, _COLOR_RGB = -1, 0, 1, 128, 256  # the flags named IMREAD_...
_ORDERS = {_GRAYSCALE: "L", _COLOR: "BGR", _COLOR_RGB: "RGB"}
_UNCHANGED_ORDERS = OWN_ORDERS | {"P": "BGR", "RGB": "BGR", "LA": "BGRA", "RGBA": "BGRA"}
# imread opens only a file whose name says that it may be ours, so that other formats are not read twice.
_SUFFIXES: dict[type[Decoder], tuple[str, ...]] = {Jpeg: (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), Png: (".png",)}
_FILE_BYTES_FLOOR = Floor(6000)
_GAMMA_CHUNKS = (b"gAMA", b"sRGB", b"iCCP")
_LONGEST_OTHER_CHUNK = 1 << 20  # OpenCV refuses some chunks of a few MB


@dataclass(slots=True)
class DecodePlan:
    file: Any  # a view of its bytes for imdecode, and its path for imread
    flags: int


def _is_tiny_buffer(buf: Any) -> bool:
    return type(buf) is np.ndarray and _FILE_BYTES_FLOOR.excludes(buf.size)


def _is_tiny_file(filename: Any) -> bool:
    try:
        return isinstance(filename, (str, PurePath)) and _FILE_BYTES_FLOOR.excludes(os.stat(filename).st_size)
    except (OSError, ValueError):
        return False


_IMDECODE = Builtin("imdecode", ("buf", "flags"), _is_tiny_buffer)
_IMREAD = Builtin("imread", ("filename", "flags"), _is_tiny_file)


def _orders() -> dict[int, str]:
    """Return the flags that convert, with their orders. Before 4.11, OpenCV has none for RGB."""
    return _ORDERS if hasattr(_IMDECODE.module, "IMREAD_COLOR_RGB") else {_GRAYSCALE: "L", _COLOR: "BGR"}


def _check_flags(flags: object) -> Decline | None:
    if not engine.is_available():
        return NO_DECODERS
    is_ours = type(flags) is int and (flags == _UNCHANGED or flags & ~_IGNORE_ORIENTATION in _orders())
    return None if is_ours else unusual("flags")


def _buffer_starts_as(kind: type[Decoder], buf: Any, *_: object) -> bool:
    """Tell a buffer's format by its first byte."""
    return type(buf) is np.ndarray and buf.size > 0 and buf.dtype == np.uint8 and buf.item(0) == kind.SIGNATURE[0]


def plan_imdecode(kind: type[Decoder], buf: Any, flags: Any = None) -> DecodePlan | Decline:
    if not _buffer_starts_as(kind, buf):
        return NO_GAIN
    decline = _check_flags(flags)
    if decline is not None:
        return decline
    if buf.shape not in ((buf.size,), (buf.size, 1)) or not buf.flags.c_contiguous:
        return unusual("buf")
    return DecodePlan(View(buf.reshape(-1)), flags)


def _is_named_as(kind: type[Decoder], filename: Any, *_: object) -> bool:
    return isinstance(filename, (str, PurePath)) and str(filename).lower().endswith(_SUFFIXES[kind])


def plan_imread(kind: type[Decoder], filename: Any, flags: Any = _COLOR) -> DecodePlan | Decline:
    if not _is_named_as(kind, filename) or _IMDECODE.is_absent:
        return NO_GAIN
    name = os.fspath(filename)
    # Old OpenCVs refuse a Path, and on Windows they read a name in the system's code page.
    if (isinstance(filename, PurePath) and not _takes_paths()) or (os.name == "nt" and not name.isascii()):
        return unusual("filename")
    try:
        path = name.encode()  # OpenCV uses UTF-8 in any locale
        status = os.stat(path)
    except (OSError, ValueError):
        return UNREADABLE_FILE
    if not stat.S_ISREG(status.st_mode):
        return Decline("a file that cannot be read twice")
    return _check_flags(flags) or DecodePlan(path, flags)


@functools.cache
def _takes_paths() -> bool:
    try:
        _IMDECODE.module.haveImageWriter(PurePath("picture.png"))
    except (TypeError, SystemError, _IMDECODE.module.error):
        return False
    return True


@functools.cache
def _limits() -> tuple[int, ...]:
    """Return the width, height and pixels past which OpenCV refuses a file. One that we cannot read counts as 0."""
    defaults = {"WIDTH": 1 << 20, "HEIGHT": 1 << 20, "PIXELS": 1 << 30}
    texts = [os.environ.get(f"OPENCV_IO_MAX_IMAGE_{name}", str(default)) for name, default in defaults.items()]
    return tuple(int(text) if text.isdecimal() else 0 for text in texts)


def _check_png(png: Png, flags: int, order: str) -> Decline | None:
    """Decline a PNG of which OpenCV might make something else."""
    if flags == _UNCHANGED and png.chunks_named(b"tRNS"):
        return Decline("a transparent colour")
    makes_grey = order == "L" and png.mode in ("P", "RGB", "RGBA")
    for name, start, stop in png.chunks:
        if name == b"IDAT":
            continue
        if makes_grey and name in _GAMMA_CHUNKS:  # libpng then weighs the colours in linear light
            return Decline("grey from colours with a gamma")
        is_too_long = stop - start > (0 if name == b"IEND" else _LONGEST_OTHER_CHUNK)
        if is_too_long or (name == b"bKGD" and stop - start not in (1, 2, 6)):
            return Decline(DAMAGED)
    return check_as_libpng(png, also_harmless=(b"eXIf", b"tRNS"))


def _decode(decoder: Decoder | Decline, flags: int) -> np.ndarray | Decline:
    if isinstance(decoder, Decline):
        return decoder
    width, height = decoder.width, decoder.height
    most_width, most_height, most_pixels = _limits()
    if width > most_width or height > most_height or width * height > most_pixels:
        return Decline("past OpenCV's limits")
    order = _UNCHANGED_ORDERS[decoder.mode] if flags == _UNCHANGED else _ORDERS[flags & ~_IGNORE_ORIENTATION]
    decline = _check_png(decoder, flags, order) if isinstance(decoder, Png) else None
    if decline is not None:
        return decline

    orientation = UPRIGHT if flags == _UNCHANGED or flags & _IGNORE_ORIENTATION else decoder.orientation()
    if orientation is None:
        return Decline("unusual EXIF data")
    # Turning takes a second image. OpenCV needs one too for a quarter turn, but it flips in place.
    is_flip = orientation != UPRIGHT and not TURNS[orientation].transposes
    if is_flip and width * height * len(order) + 2 * decoder.scratch_bytes > MAX_SCRATCH_BYTES:
        return TOO_MUCH_SCRATCH
    pixels = decode_to_array(decoder, order, orientation)
    return Decline(pixels) if isinstance(pixels, str) else pixels


@declines_without_memory
def run_imdecode(kind: type[Decoder], plan: DecodePlan, variant: None) -> np.ndarray | Decline:
    return _decode(read_header(kind, plan.file), plan.flags)


@declines_without_memory
def run_imread(kind: type[Decoder], plan: DecodePlan, variant: None) -> np.ndarray | Decline:
    verdict = _IMDECODE_TARGETS[kind].variant()  # imread has the same decoders, and its own check would write files
    if isinstance(verdict, Decline):
        return verdict
    try:
        with open(plan.file, "rb", buffering=0) as file:
            decoder = read_header_from(kind, file)
    except OSError:
        return UNREADABLE_FILE
    return _decode(decoder, plan.flags)


def _checks(files: list[bytes]) -> Iterator[tuple[np.ndarray, int]]:
    """Try each file under each flag, and the last one in each orientation."""
    sideways = check_files.turned(files[-1], 6)
    cases = [(file, flags) for file in [*files, sideways] for flags in [_UNCHANGED, *_orders()]]
    cases += [(check_files.turned(files[-1], orientation), _COLOR) for orientation in TURNS]
    for file, flags in [*cases, (sideways, _COLOR | _IGNORE_ORIENTATION)]:
        yield np.frombuffer(file, np.uint8), flags


def _jpeg_checks() -> Iterator[tuple[np.ndarray, int]]:
    return _checks(check_files.jpegs())


def _png_checks() -> Iterator[tuple[np.ndarray, int]]:
    return _checks([check_files.png(mode) for mode in OWN_ORDERS])


def _observe_array(decode: Callable[..., Any], *arguments: object) -> object:
    array = decode(*arguments)
    return array, getattr(array, "strides", None)


_imdecode = partial(Target, place=_IMDECODE, library=OPENCV, observe=_observe_array)
_imread = partial(Target, place=_IMREAD, library=OPENCV, checks=None)
_IMDECODE_TARGETS: dict[type[Decoder], Target] = {
    Jpeg: _imdecode(
        "decode_jpeg", plan=partial(plan_imdecode, Jpeg), run=partial(run_imdecode, Jpeg), checks=_jpeg_checks
    ),
    Png: _imdecode(
        "decode_png",
        plan=partial(plan_imdecode, Png),
        run=partial(run_imdecode, Png),
        checks=_png_checks,
        when=partial(_buffer_starts_as, Png),
    ),
}
TARGETS = [
    *_IMDECODE_TARGETS.values(),
    _imread("decode_jpeg", plan=partial(plan_imread, Jpeg), run=partial(run_imread, Jpeg)),
    _imread(
        "decode_png", plan=partial(plan_imread, Png), run=partial(run_imread, Png), when=partial(_is_named_as, Png)
    ),
]

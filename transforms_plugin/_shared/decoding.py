"""What the adapters for the decoders of Pillow, torchvision and OpenCV share."""

import functools
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, ParamSpec, TypeVar

import deflate

from visionops._codecs import engine
from visionops._codecs.decoder import Decoder
from visionops._codecs.png import CHECKSUM_BYTES, DAMAGED, Png
from visionops._core.views import View

from .guard import Floor
from .plans import Decline

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The libraries decode a few rows at a time, so all our scratch is memory that the program did not need before.
MAX_SCRATCH_BYTES = 80 << 20
NO_DECODERS = Decline("the portable kernels have no decoders")
TINY_FILE = Decline("a tiny file")
TOO_MUCH_SCRATCH = Decline("over 80 MiB of scratch")
OUT_OF_MEMORY = Decline("out of memory")
UNREADABLE_FILE = Decline("the file cannot be read")

_FILE_ERRORS = (EOFError, OSError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
# The chunks that cannot make libpng refuse a file, or change its pixels unless it is asked to convert them.
_HARMLESS_CHUNKS = {b"IHDR", b"IDAT", b"IEND", b"bKGD", b"cHRM", b"gAMA", b"iCCP", b"iTXt", b"pHYs", b"sBIT", b"sRGB"}
_HARMLESS_CHUNKS |= {b"tEXt", b"tIME", b"zTXt"}
_LONGEST_PNG_SIDE = 1_000_000  # libpng's limit
_LARGEST_ZLIB_WINDOW = 2**15


def check_size(size: int, floor: Floor) -> Decline | None:
    """Decline a file that is too small to repay our Python and our tables."""
    if not engine.is_available():
        return NO_DECODERS
    return TINY_FILE if floor.excludes(size) else None


def declines_without_memory(function: Callable[Arguments, Result]) -> Callable[Arguments, Result | Decline]:
    """Have a function decline when memory runs out, since the library needs less."""

    @functools.wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result | Decline:
        try:
            return function(*arguments, **keywords)
        except MemoryError:
            return OUT_OF_MEMORY

    return guarded


def read_header(kind: type[Decoder], file: bytes | View) -> Decoder | Decline:
    """Return the decoder of a file in memory, if our kernels take it and its scratch is within the limit."""
    decoder = kind(file)
    file_bytes = len(file) if isinstance(file, bytes) else file.size
    if 2 * file_bytes >= MAX_SCRATCH_BYTES:  # it may have been cut short at that length
        return TOO_MUCH_SCRATCH
    if decoder.obstacle is not None:
        return Decline(decoder.obstacle)
    return TOO_MUCH_SCRATCH if file_bytes + decoder.scratch_bytes > MAX_SCRATCH_BYTES else decoder


def read_header_from(kind: type[Decoder], file: IO[bytes]) -> Decoder | Decline:
    """Do as read_header does, for an open file that can be read twice."""
    try:
        contents = engine.read_image(file, MAX_SCRATCH_BYTES // 2)  # a decoder makes a second copy
    except _FILE_ERRORS:  # the library meets the error too, unless it lies past what the library reads
        return UNREADABLE_FILE
    return read_header(kind, contents)


def check_as_libpng(png: Png, also_harmless: tuple[bytes, ...] = ()) -> Decline | None:
    """Decline a file of which libpng might make something else. It is stricter than Pillow."""
    others = {chunk.name for chunk in png.chunks} - _HARMLESS_CHUNKS
    if others.difference(also_harmless, [b"PLTE"] if png.mode == "P" else []):
        return Decline("transparency, EXIF or another unusual chunk")
    for name, start, stop in png.chunks:
        if deflate.crc32(png.file[start - len(name) : stop]) != int.from_bytes(png.file[stop : stop + CHECKSUM_BYTES]):
            return Decline(DAMAGED)
    first_pixels = png.pixel_chunks[0]
    if png.height > _LONGEST_PNG_SIDE or first_pixels.start == first_pixels.stop:
        return Decline(DAMAGED)
    window = 256 << (png.file[first_pixels.start] >> 4)  # libpng holds a stream to the window that it declares
    return Decline(DAMAGED) if window < min(png.inflated_bytes, _LARGEST_ZLIB_WINDOW) else None

"""The decoder of JPEG files. The kernel reads all that bears on the pixels.

After two bytes, a header is a row of segments: 0xFF, a byte that names the marker, and a length that counts itself.
"""

import struct
from collections.abc import Iterator

from .. import _kernels
from .._core.views import View
from .decoder import Colour, Decoder
from .orientation import UPRIGHT, read_orientation

SEGMENT_START = struct.Struct(">BBH")
FRAME_START = struct.Struct(">BHHB")  # precision, height, width and the number of components
FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
START_OF_SCAN = 0xDA
EXIF_MARKER = 0xE1
EXIF_NAME = b"Exif\0\0"
ORDERS = ("L", "RGB", "BGR", "RGBA", "BGRA")


def segments(file: bytes | memoryview) -> Iterator[tuple[int, int, int]]:
    """Yield each segment's marker, and where its body starts and stops. A header that is cut short yields no scan."""
    offset = 2
    while offset + SEGMENT_START.size <= len(file):
        flag, marker, length = SEGMENT_START.unpack_from(file, offset)
        start, offset = offset + SEGMENT_START.size, offset + 2 + length
        if flag != 0xFF or marker == START_OF_SCAN:  # the kernel declines what is no segment
            yield START_OF_SCAN, start, offset
            return
        if offset <= len(file):
            yield marker, start, offset


class Jpeg(Decoder):
    """A file whose header the kernel has read."""

    SIGNATURE = b"\xff\xd8\xff"

    def __init__(self, file: bytes | View) -> None:
        self.file = file
        self.kernel = kernel = _kernels.active.codec.Jpeg(file)
        self.obstacle = kernel.obstacle
        self.width, self.height, self.has_metadata = kernel.width, kernel.height, kernel.has_metadata
        self.mode = "L" if kernel.channels == 1 else "RGB"

    @staticmethod
    def longest_file(start: bytes) -> int | None:
        samples = 0
        for marker, body_start, body_stop in segments(start):
            if marker in FRAMES and body_stop - body_start >= FRAME_START.size:
                _, height, width, components = FRAME_START.unpack_from(start, body_start)
                samples = height * width * components
            elif marker == START_OF_SCAN:
                return body_stop + 2 * samples  # noise at quality 100 takes 1.6 bytes a sample
        return None

    @property
    def scratch_bytes(self) -> int:
        return len(self.file) if isinstance(self.file, bytes) else self.file.size

    def orientation(self) -> int | None:
        if not self.has_metadata:
            return UPRIGHT
        file = memoryview(self.file) if isinstance(self.file, bytes) else self.file.numpy().data
        bodies = [file[start:stop] for marker, start, stop in segments(file) if marker == EXIF_MARKER]
        blocks = [body for body in bodies if body[: len(EXIF_NAME)] == EXIF_NAME]  # XMP has the same marker
        if len(blocks) != 1:
            return None if blocks else UPRIGHT
        orientation = read_orientation(bytes(blocks[0][len(EXIF_NAME) :]))
        return orientation if orientation == UPRIGHT or blocks[0] is bodies[0] else None

    def decode(
        self, target: View, order: str, left: int = 0, top: int = 0, background: Colour | None = None
    ) -> str | None:
        if order not in ORDERS:
            raise ValueError(f"a JPEG cannot be decoded as {order}")
        return self.kernel.decode(target, left, top, bgr=order.startswith("B"))

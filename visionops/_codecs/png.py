"""The decoder of PNG files.

After its signature, a file is a row of chunks: a length (4 bytes), a name (4), a body, and a checksum (4). IHDR comes
first and describes the image. The bodies of the IDAT chunks, joined, are one zlib stream of filtered rows.
"""

import functools
import struct
from typing import NamedTuple

import deflate
import numpy as np

from .. import _kernels
from .._core.views import View
from .decoder import Colour, Decoder
from .orientation import UPRIGHT, read_orientation

SIGNATURE = b"\x89PNG\r\n\x1a\n"
DAMAGED = "damaged or unusual chunks"
CHUNK_START = struct.Struct(">I4s")
CHECKSUM_BYTES = 4
# Width, height, bits per sample, colour type, compression method, filter method, interlacing.
HEADER = struct.Struct(">IIBBBBB")
# For each (bits per sample, colour type) that we take: Pillow's name for it, and the order of a pixel's bytes.
KINDS = {
    (8, 0): ("L", "L"),
    (8, 2): ("RGB", "RGB"),
    (8, 3): ("P", "P"),
    (8, 4): ("LA", "LA"),
    (8, 6): ("RGBA", "RGBA"),
    (16, 0): ("I;16", "Ll"),
}
ANIMATION_CHUNKS = {b"acTL", b"fcTL", b"fdAT"}
MAX_INFLATION = 1032  # deflate's best is 258 bytes from 2 bits
MAX_INFLATED_BYTES = 1 << 30
MAX_CHUNKS = 1 << 18  # enough for that many bytes in chunks of 8 KiB
PALETTE_COLOURS = 256
PICK_OPAQUE = 255  # as the kernel has it


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its body
    stop: int


def list_chunks(file: memoryview) -> list[Chunk] | None:
    """List the chunks up to IEND, or return None if the file does not hold them all."""
    chunks: list[Chunk] = []
    offset = len(SIGNATURE)
    while offset + CHUNK_START.size <= len(file) and len(chunks) < MAX_CHUNKS:
        length, name = CHUNK_START.unpack_from(file, offset)
        start = offset + CHUNK_START.size
        offset = start + length + CHECKSUM_BYTES
        if offset > len(file):
            return None
        chunks.append(Chunk(name, start, start + length))
        if name == b"IEND":
            return chunks
    return None


@functools.cache
def picks_for(order: str, stored_order: str) -> bytes:
    """Say which byte of a stored pixel each byte of the order is. Grey stands for any colour."""
    picks = []
    for letter in order:
        if letter in stored_order:
            picks.append(stored_order.index(letter))
        elif letter == "A":
            picks.append(PICK_OPAQUE)
        else:
            picks.append(stored_order.index("L"))
    return bytes(picks)


class Png(Decoder):
    """A file whose chunks have been found."""

    SIGNATURE = SIGNATURE
    has_metadata = True  # at the least it has checksums, which are a library's to check

    stored_order: str
    chunks: list[Chunk]
    pixel_chunks: list[Chunk]

    def __init__(self, file: bytes | View) -> None:
        self.file = memoryview(file) if isinstance(file, bytes) else file.numpy().data
        self.obstacle = self._read_chunks() or self._read_header() or self._check_palette()

    @staticmethod
    def longest_file(start: bytes) -> int | None:
        offset = len(SIGNATURE)
        for _ in range(MAX_CHUNKS):
            if offset + CHUNK_START.size > len(start):
                return None
            length, name = CHUNK_START.unpack_from(start, offset)
            if name == b"IDAT":
                width, height, bits, colour_type, *_ = HEADER.unpack_from(start, len(SIGNATURE) + CHUNK_START.size)
                _, stored_order = KINDS.get((bits, colour_type), ("", ""))
                return offset + 2 * height * (1 + width * len(stored_order))  # twice what no compression takes
            offset += CHUNK_START.size + length + CHECKSUM_BYTES
        return 0

    def _read_chunks(self) -> str | None:
        if self.file[: len(SIGNATURE)] != SIGNATURE:
            return "not a PNG"
        chunks = list_chunks(self.file)
        if chunks is None:
            return "truncated"
        names = [chunk.name for chunk in chunks]
        if not ANIMATION_CHUNKS.isdisjoint(names):
            return "animated"
        if names[0] != b"IHDR" or names.count(b"IHDR") != 1 or b"IDAT" not in names:
            return DAMAGED
        first, count = names.index(b"IDAT"), names.count(b"IDAT")
        if names[first : first + count].count(b"IDAT") != count:  # they must follow one another
            return DAMAGED
        self.chunks, self.pixel_chunks = chunks, chunks[first : first + count]
        return None

    def _read_header(self) -> str | None:
        header = self.chunks[0]
        if header.stop - header.start != HEADER.size:
            return DAMAGED
        self.width, self.height, bits, colour_type, *methods, interlacing = HEADER.unpack_from(self.file, header.start)
        if any(methods) or self.width == 0 or self.height == 0:
            return DAMAGED
        if interlacing:
            return "interlaced"
        if (bits, colour_type) not in KINDS:
            return "16-bit colour, or under 8 bits"
        self.mode, self.stored_order = KINDS[bits, colour_type]
        if self.inflated_bytes > MAX_INFLATED_BYTES:
            return "over 1 GiB of pixels"
        if self.inflated_bytes > MAX_INFLATION * len(self.file):
            return "truncated"
        return None

    def _check_palette(self) -> str | None:
        if self.mode != "P":
            return None
        palettes = self.chunks_named(b"PLTE")
        if len(palettes) != 1 or palettes[0].start > self.pixel_chunks[0].start:
            return DAMAGED
        colours, spare_bytes = divmod(palettes[0].stop - palettes[0].start, 3)
        return None if 1 <= colours <= PALETTE_COLOURS and not spare_bytes else DAMAGED

    def chunks_named(self, name: bytes) -> list[Chunk]:
        return [chunk for chunk in self.chunks if chunk.name == name]

    def body(self, chunk: Chunk) -> memoryview:
        return self.file[chunk.start : chunk.stop]

    @property
    def palette(self) -> bytes:
        """Return the R, G and B of each colour, for a file of mode P."""
        return bytes(self.body(self.chunks_named(b"PLTE")[0]))

    @property
    def scratch_bytes(self) -> int:
        return len(self.file) + self.inflated_bytes

    @property
    def inflated_bytes(self) -> int:
        """Count the bytes of the inflated rows. Each row starts with a byte that names its filter."""
        return self.height * (1 + self.width * len(self.stored_order))

    @property
    def has_chunks_after_pixels(self) -> bool:
        """Tell whether any chunk but IEND follows the pixels."""
        return self.chunks[-2].name != b"IDAT"

    def orientation(self) -> int | None:
        blocks = self.chunks_named(b"eXIf")
        if len(blocks) != 1:
            return None if blocks else UPRIGHT
        orientation = read_orientation(bytes(self.body(blocks[0])))
        return orientation if orientation == UPRIGHT or blocks[0].start < self.pixel_chunks[0].start else None

    def decode(
        self, target: View, order: str, left: int = 0, top: int = 0, background: Colour | None = None
    ) -> str | None:
        rows = self._inflate()
        if rows is None:
            return "damaged or unusual compressed data"
        colour_order, palette = self.stored_order, None
        if self.mode == "P" and order != "P":
            colour_order, palette = "RGB", self._palette_words()
        makes_grey = order == "L" and "R" in colour_order
        return _kernels.active.codec.unfilter(
            View(np.frombuffer(rows, np.uint8)),
            (self.height, self.width, len(self.stored_order)),
            target,
            left,
            top,
            picks_for(order, "L" if makes_grey else colour_order),
            palette=palette,
            background=None if background is None else bytes([*background, 0]),
            makes_grey=makes_grey,
        )

    def _inflate(self) -> bytearray | None:
        """Return the filtered rows, or None unless the stream is sound and holds exactly those."""
        stream = b"".join(map(self.body, self.pixel_chunks))
        # Ask for the memory first. When a bytearray finds none, Python 3.11 prints a SystemError of its own.
        np.empty(self.inflated_bytes, np.uint8)
        try:
            rows = deflate.zlib_decompress(stream, self.inflated_bytes)
        except deflate.DeflateError:
            return None
        return rows if len(rows) == self.inflated_bytes else None

    def _palette_words(self) -> bytes:
        """Pad each colour to 4 bytes, and the palette with black."""
        colours = np.frombuffer(self.palette, np.uint8).reshape(-1, 3)
        words = np.zeros((PALETTE_COLOURS, 4), np.uint8)
        words[: len(colours), :3] = colours
        return words.tobytes()

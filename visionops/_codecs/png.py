"""Finds the pixels in a PNG file.

After its signature, a file is a row of chunks: a length (4 bytes), a name (4), a body, and a checksum (4). IHDR comes
first and describes the image. The bodies of the IDAT chunks, joined, are one zlib stream of filtered rows.
"""

import struct
from typing import NamedTuple

import deflate

SIGNATURE = b"\x89PNG\r\n\x1a\n"
DAMAGED = "damaged or unusual chunks"
CHUNK_START = struct.Struct(">I4s")
CHECKSUM_BYTES = 4
# Width, height, bits per sample, colour type, compression method, filter method, interlacing.
HEADER = struct.Struct(">IIBBBBB")
# For each (bits per sample, colour type) that we take: Pillow's name for it, and the bytes of a pixel.
KINDS = {
    (8, 0): ("L", 1),
    (8, 2): ("RGB", 3),
    (8, 3): ("P", 1),
    (8, 4): ("LA", 2),
    (8, 6): ("RGBA", 4),
    (16, 0): ("I;16", 2),
}
ANIMATION_CHUNKS = {b"acTL", b"fcTL", b"fdAT"}
MAX_INFLATION = 1032  # deflate's best is 258 bytes from 2 bits
MAX_INFLATED_BYTES = 1 << 30
MAX_CHUNKS = 1 << 18  # enough for that many bytes in chunks of 8 KiB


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


class Png:
    """A file whose chunks have been found.

    If `obstacle` is not None, it says why the file is left to the library, and nothing else here may be used.
    """

    width: int
    height: int
    mode: str
    pixel_bytes: int
    chunks: list[Chunk]
    pixel_chunks: list[Chunk]

    def __init__(self, file: bytes | memoryview) -> None:
        self.file = memoryview(file)
        self.obstacle = self._read_chunks() or self._read_header()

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
        self.mode, self.pixel_bytes = KINDS[bits, colour_type]
        if self.inflated_bytes > MAX_INFLATED_BYTES:
            return "over 1 GiB of pixels"
        if self.inflated_bytes > MAX_INFLATION * len(self.file):
            return "truncated"
        return None

    @property
    def inflated_bytes(self) -> int:
        """Count the bytes of the inflated rows. Each row starts with a byte that names its filter."""
        return self.height * (1 + self.width * self.pixel_bytes)

    @property
    def has_chunks_after_pixels(self) -> bool:
        """Tell whether any chunk but IEND follows the pixels."""
        return self.chunks[-2].name != b"IDAT"

    def inflate(self) -> bytearray | None:
        """Return the filtered rows, or None unless the stream is sound and holds exactly those."""
        bodies = [self.file[chunk.start : chunk.stop] for chunk in self.pixel_chunks]
        try:
            rows = deflate.zlib_decompress(b"".join(bodies), self.inflated_bytes)
        except deflate.DeflateError:
            return None
        return rows if len(rows) == self.inflated_bytes else None

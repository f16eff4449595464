"""Finds the decoder of a file, and reads as much of the file as that needs. A new format is added to FORMATS."""

import io
import zipfile
from typing import IO, Any

from .. import _kernels
from .decoder import Decoder
from .jpeg import Jpeg
from .png import Png

FORMATS: tuple[type[Decoder], ...] = (Jpeg, Png)
FIRST_READ_BYTES = 1 << 17  # which is all of most files
LATE_METADATA_BYTES = 1 << 16  # the room that is left for what a format may put after its pixels


def is_available() -> bool:
    """Say whether the active instruction set has the kernels. Without vectors they would lose to the libraries."""
    return _kernels.active.has("codec")


def format_of(start: bytes) -> type[Decoder] | None:
    """Return the decoder for a file that starts with these bytes, if we have one."""
    for each in FORMATS:
        if start.startswith(each.SIGNATURE):
            return each
    return None


def can_be_read_twice(file: Any) -> bool:
    """Tell whether a library will still find a file as it was, and at little cost, after we have read it.

    A file's own `seekable` cannot tell: a GzipFile says yes even over a pipe, and goes back by starting again.
    """
    if isinstance(file, io.BytesIO):
        return True
    if isinstance(file, (io.BufferedReader, io.BufferedRandom)):
        return can_be_read_twice(file.raw)
    if isinstance(file, (io.FileIO, zipfile.ZipExtFile)):
        return not file.closed and file.seekable()
    is_in_a_tar = (type(file).__module__, type(file).__name__) == ("tarfile", "_FileInFile")
    return is_in_a_tar and can_be_read_twice(file.fileobj)


def read_image(file: IO[bytes], most_bytes: int) -> bytes:
    """Read a file from its start, and stop where its image must have ended, or after `most_bytes`.

    An image may be followed by anything, such as a motion photo's video. One that is longer than its header suggests
    comes out truncated, and so is declined.
    """
    wanted = FIRST_READ_BYTES
    while True:
        file.seek(0)
        contents = file.read(wanted)
        kind = format_of(contents)
        if len(contents) < wanted or kind is None:
            return contents
        longest = kind.longest_file(contents)
        needed = 4 * wanted if longest is None else longest + LATE_METADATA_BYTES
        needed = min(needed, most_bytes, file.seek(0, io.SEEK_END))  # a read allocates all that it is asked for
        if needed <= wanted:
            return contents
        if longest is not None:
            file.seek(0)
            return file.read(needed)
        wanted = needed

"""What the decoder of every format offers: it reads a header, and then decodes into a view in a given order.

An order has a letter for each byte of a pixel, as in "BGR" or "LLLA":

    R, G, B    a colour. A grey file gives its grey, and a palette file the colour at its index.
    A          alpha, or 255 if the file has no such channel
    L          grey, or the high byte of 16-bit grey. Of colours it is the grey that libjpeg or libpng would make.
    l          the low byte of 16-bit grey
    P          an index into the palette

An obstacle is a few words on why a file is left to a library.
"""

from typing import ClassVar

from .._core.views import View

Colour = tuple[int, int, int]

# For each mode that a file may have, the order that changes no value. 16 bits become little-endian.
OWN_ORDERS = {"L": "L", "P": "P", "LA": "LA", "RGB": "RGB", "RGBA": "RGBA", "I;16": "lL"}


class Decoder:
    """A file whose header has been read. If it has an `obstacle`, nothing else here may be used."""

    SIGNATURE: ClassVar[bytes]  # with which every file of the format starts

    obstacle: str | None
    width: int
    height: int
    mode: str  # as Pillow names it
    has_metadata: bool  # whether a library might find more in the header than we do

    def __init__(self, file: bytes | View) -> None:
        """Read the header of a file, which is bytes or a packed view of bytes. Anything may follow the image."""
        raise NotImplementedError

    @staticmethod
    def longest_file(start: bytes) -> int | None:
        """Say by which byte an ordinary file that starts like this has ended its pixels, or None if it is too early."""
        raise NotImplementedError

    @property
    def scratch_bytes(self) -> int:
        """Count the memory that decoding needs beyond the file and the target, but for a few MB of rows and tables."""
        raise NotImplementedError

    def orientation(self) -> int | None:
        """Return the EXIF orientation, or None if it is stored so oddly that libraries may differ on it."""
        raise NotImplementedError

    def decode(
        self, target: View, order: str, left: int = 0, top: int = 0, background: Colour | None = None
    ) -> str | None:
        """Write the pixels from (left, top) on into `target`, which is [H, W, len(order)] of bytes.

        A file of mode RGBA can be laid over a background. Return None, or an obstacle that the pixels have shown.
        The target then holds anything.
        """
        raise NotImplementedError

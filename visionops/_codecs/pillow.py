"""Lets Pillow load a file whose pixels we have decoded, so that everything but the pixels is its own doing.

Pillow loads an image by giving each of its `tile`s to the decoder that the tile names. Then it reads what follows the
pixels, and closes the file. We swap the tile for one whose decoder does nothing.
"""

from typing import Any

from PIL import Image, ImageFile

from .png import Png

IDLE_DECODER = "visionops.idle"
FINISHED = (-1, 0)  # how a decoder says that it has read all that it needs, without an error


class IdleDecoder:
    """The part of a decoder's interface that `ImageFile.load` uses."""

    pulls_fd = True  # or Pillow would read the file for it

    def __init__(self, *arguments: Any) -> None:
        pass

    def setimage(self, *arguments: Any) -> None:
        pass

    def setfd(self, file: Any) -> None:
        pass

    def decode(self, buffer: bytes) -> tuple[int, int]:
        return FINISHED

    def cleanup(self) -> None:
        pass


Image.register_decoder(IDLE_DECODER, IdleDecoder)  # type: ignore[arg-type]


def skip_decoding(image: ImageFile.ImageFile, offset: int) -> None:
    """Have the image's `load` leave its pixels alone, and carry on from this offset in its file."""
    image.tile = [(IDLE_DECODER, (0, 0, *image.size), offset, None)]  # type: ignore[list-item]


def skip_png_decoding(image: ImageFile.ImageFile, png: Png) -> None:
    """Do as skip_decoding does, but let the chunks after the pixels reach `info`.

    Pillow first passes over what it has not read of the first IDAT, which is all of it. That must end where the last
    IDAT does.
    """
    first, last = png.pixel_chunks[0], png.pixel_chunks[-1]
    skip_decoding(image, last.stop - (first.stop - first.start))


def agrees_with_png(image: ImageFile.ImageFile, png: Png) -> bool:
    """Say whether Pillow is about to decode just what we found in the file."""
    raw_mode = "I;16B" if png.mode == "I;16" else png.mode
    expected = ("zip", (0, 0, png.width, png.height), png.pixel_chunks[0].start, raw_mode)
    if image.tile != [expected] or image.info.get("interlace"):  # a text chunk can have that name
        return False
    return image.mode == png.mode and image.size == (png.width, png.height)

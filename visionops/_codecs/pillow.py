"""Lets Pillow load a file whose pixels we have decoded, so that everything but the pixels is its own doing.

Pillow loads an image by giving each of its `tile`s to the decoder that the tile names. Then it reads what follows the
pixels, and closes the file. We swap the tile for one whose decoder does nothing.
"""

from typing import Any

from PIL import Image, ImageFile

from .decoder import OWN_ORDERS, Decoder
from .png import Png

IDLE_DECODER = "visionops.idle"
FINISHED = (-1, 0)  # how a decoder says that it has read all that it needs, without an error
ORDERS_IN_MEMORY = OWN_ORDERS | {"LA": "LLLA", "RGB": "RGBA"}  # Pillow gives a pixel of several bands 4 bytes


class IdleDecoder(ImageFile.PyDecoder):
    _pulls_fd = True  # or Pillow would read the file for it

    def decode(self, buffer: Any) -> tuple[int, int]:
        return FINISHED


Image.register_decoder(IDLE_DECODER, IdleDecoder)


def agrees(image: ImageFile.ImageFile, decoder: Decoder) -> bool:
    """Say whether Pillow is about to decode just what we found in the file."""
    size, mode = (decoder.width, decoder.height), decoder.mode
    if image.mode != mode or image.size != size:
        return False
    if not isinstance(decoder, Png):
        return image.tile == [("jpeg", (0, 0, *size), 0, (mode, ""))]
    expected = ("zip", (0, 0, *size), decoder.pixel_chunks[0].start, "I;16B" if mode == "I;16" else mode)
    return image.tile == [expected] and not image.info.get("interlace")  # a text chunk can have that name


def skip_decoding(image: ImageFile.ImageFile, decoder: Decoder) -> None:
    """Have the image's `load` leave its pixels alone, and still let what follows them reach `info`."""
    offset = 0
    if isinstance(decoder, Png):
        # Pillow passes over what it has not read of the first IDAT, which is all of it. That must end with the last.
        first, last = decoder.pixel_chunks[0], decoder.pixel_chunks[-1]
        offset = last.stop - (first.stop - first.start)
    image.tile = [(IDLE_DECODER, (0, 0, *image.size), offset, ())]  # type: ignore[list-item]

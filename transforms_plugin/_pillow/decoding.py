"""Loading JPEG and PNG files.

Pillow has opened the file and read its metadata by then. We fill in the pixels, and Pillow's own `load` does the rest:
it reads what follows the pixels, and closes the file. A file that we decline is as it was, so its errors are Pillow's.
"""

import io
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from PIL import Image, ImageFile
from torchvision.datasets import folder

from visionops._codecs import engine, pillow
from visionops._codecs.decoder import OWN_ORDERS, Decoder
from visionops._codecs.jpeg import Jpeg
from visionops._codecs.png import Png
from visionops._core.pictures import request_huge_pages_under, view_of

from .._shared import check_files
from .._shared.decoding import check_size, declines_without_memory, read_header_from
from .._shared.guard import Floor
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline
from .._shared.targets import Counts, Target
from .common import PILLOW, UNREADABLE, check_picture

_LOAD = Function(ImageFile, "ImageFile.load(self)", sees_tensors=False)
_PIL_LOADER = Function(folder, "pil_loader(path)", sees_tensors=False)

_JPEG_PIXELS_FLOOR = Floor(128 * 128)
_PNG_SAMPLES_FLOOR = Floor(6000)
# An image is known by the module of its class, since a subclass from elsewhere may load in its own way.
_JPEG_MODULES = ("PIL.JpegImagePlugin", "PIL.MpoImagePlugin")  # cameras write MPO
_PNG_MODULE = "PIL.PngImagePlugin"
_PNG_RAW_MODES = ("L", "P", "LA", "RGB", "RGBA", "I;16B")


def _check_loading(image: Any, decoder: str) -> Decline | None:
    """Decline an image unless Pillow's own decoder is about to fill all of it from a file."""
    if image.decoderconfig:
        return Decline("drafted")
    if len(image.tile) != 1 or image.tile[0][0] != decoder or decoder in Image.DECODERS:
        return Decline("another decoder")
    if not engine.can_be_read_twice(image.fp):
        return Decline("a file that cannot be read twice")
    attributes = vars(image)
    if attributes.get("_im", attributes.get("im")) is not None:  # Pillow 11 renamed it
        return Decline("not the first frame")
    return None


def plan_jpeg(image: Any) -> ImageFile.ImageFile | Decline:
    if not image.tile or type(image).__module__ not in _JPEG_MODULES:  # it is loaded already, or of another format
        return NO_GAIN
    width, height = image.size
    decline = check_size(width * height, _JPEG_PIXELS_FLOOR) or _check_loading(image, "jpeg")
    if decline is not None:
        return decline
    if image.mode not in ("RGB", "L"):
        return Decline(f"mode {image.mode}")
    _, _, offset, _ = image.tile[0]
    return image if offset == 0 else Decline("not the first frame")


def plan_png(image: Any) -> ImageFile.ImageFile | Decline:
    (width, height), bands = image.size, 3 if image.mode in ("RGB", "RGBA") else 1
    decline = check_size(width * height * bands, _PNG_SAMPLES_FLOOR) or _check_loading(image, "zip")
    if decline is not None:
        return decline
    if image.info.get("interlace"):
        return Decline("interlaced")
    return image if image.tile[0][3] in _PNG_RAW_MODES else Decline("16-bit colour, or under 8 bits")


@declines_without_memory
def _fill(kind: type[Decoder], image: Any) -> Decline | None:
    """Give an image its pixels, and leave it ready for Pillow to finish loading."""
    decoder = read_header_from(kind, image.fp)
    if isinstance(decoder, Decline):
        return decoder
    if not pillow.agrees(image, decoder):
        return Decline("Pillow reads its header in another way")
    core = Image.core.new(decoder.mode, (decoder.width, decoder.height))
    pixels = view_of(core, writable=True)
    if pixels is None:
        return UNREADABLE
    request_huge_pages_under(pixels)
    obstacle = decoder.decode(pixels, pillow.ORDERS_IN_MEMORY[decoder.mode])
    if obstacle is not None:
        return Decline(obstacle)
    image.im = core
    pillow.skip_decoding(image, decoder)
    return None


def run(kind: type[Decoder], image: Any, variant: None) -> object:
    return _fill(kind, image) or _LOAD.original(image)


def _observe_loading(load: Callable[..., Any], file: bytes) -> object:
    """Load a check's file, and return what becomes of the image."""
    image = Image.open(io.BytesIO(file))
    returned = load(image)
    return type(returned), image.tile, image.fp, image.readonly, image


def _jpeg_checks() -> list[tuple[bytes]]:
    return [(file,) for file in check_files.jpegs()]


def _png_checks() -> list[tuple[bytes]]:
    files = [(check_files.png(mode), mode) for mode in OWN_ORDERS]
    # Old Pillows widen 16 bits to mode I, and we then decline such a file.
    return [(file,) for file, mode in files if Image.open(io.BytesIO(file)).mode == mode]


def _is_png(image: ImageFile.ImageFile) -> bool:
    return bool(image.tile) and type(image).__module__ == _PNG_MODULE


def plan_loader(path: Any) -> Any:
    return path


def run_loader(path: Any, variant: None) -> Image.Image:
    """Do as torchvision's pil_loader does, without the copy that `convert` makes of an image that is RGB already."""
    with open(path, "rb") as file:
        image: Any = folder.Image.open(file)
        is_ordinary = type(image).__module__ in (*_JPEG_MODULES, _PNG_MODULE) and check_picture(image) is None
        if is_ordinary and image.mode == "RGB":
            image.load()
            return image._new(image.im)
        return image.convert("RGB")


def _observe_loader(load: Callable[..., Any], file: bytes) -> object:
    """Give a loader a check's file as the descriptor of a pipe, which it opens and closes as it would a path."""
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(file)
    return load(reading)


def _loader_checks() -> list[tuple[bytes]]:
    """List files that would show a release turning a photograph, or treating grey or alpha in its own way."""
    colour = check_files.jpeg("4:2:0")
    files = [colour, check_files.turned(colour, 6), check_files.jpeg("grey")]
    return [(file,) for file in [*files, check_files.png("RGB"), check_files.png("RGBA")]]


_loading = partial(Target, library=PILLOW, observe=_observe_loading)
TARGETS = [
    _loading("decode_jpeg", _LOAD, plan_jpeg, partial(run, Jpeg), _jpeg_checks),
    _loading("decode_png", _LOAD, plan_png, partial(run, Png), _png_checks, when=_is_png),
    Target(
        "pillow", _PIL_LOADER, plan_loader, run_loader, _loader_checks, counts=Counts.NOTHING, observe=_observe_loader
    ),
]

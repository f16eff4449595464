"""Loading JPEG and PNG files.

Pillow has opened the file and read its metadata by then. We fill in the pixels, and Pillow's own `load` does the rest:
it reads what follows the pixels, and closes the file. A file that we decline is as it was, so its errors are Pillow's.
"""

import io
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageFile
from torchvision.datasets import folder

from visionops._codecs import engine, pillow
from visionops._codecs.png import KINDS, Png
from visionops._core.pictures import view_of

from .._shared import check_files
from .._shared.decoding import check_size
from .._shared.guard import Floor
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline
from .._shared.targets import Counts, Target
from .common import PILLOW, UNREADABLE, check_picture

_LOAD = Function(ImageFile, "ImageFile.load(self)", sees_tensors=False)
_PIL_LOADER = Function(folder, "pil_loader(path)", sees_tensors=False)

_JPEG_PIXELS_FLOOR = Floor(128 * 128)
_PNG_SAMPLES_FLOOR = Floor(6000)
# An image may be followed by gigabytes of something else. We read only so much, and a longer one seems truncated.
_MOST_BYTES_PER_PIXEL = 8
_MOST_METADATA_BYTES = 2**24
# An image is known by the module of its class, since a subclass from elsewhere may load in its own way.
_JPEG_MODULES = ("PIL.JpegImagePlugin", "PIL.MpoImagePlugin")  # cameras write MPO
_PNG_MODULE = "PIL.PngImagePlugin"
_PNG_RAW_MODES = ("L", "P", "LA", "RGB", "RGBA", "I;16B")
_DISAGREEMENT = Decline("Pillow reads its header in another way")


def _check_loading(image: Any, decoder: str) -> Decline | None:
    """Decline an image unless Pillow's own decoder is about to fill all of it from a file."""
    if image.decoderconfig:
        return Decline("drafted")
    if len(image.tile) != 1 or image.tile[0][0] != decoder or decoder in Image.DECODERS:
        return Decline("another decoder")
    if not isinstance(image.fp, io.IOBase):
        return Decline("an unusual file object")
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
    if image.info.get("progressive"):
        return Decline("progressive")
    if image.mode not in ("RGB", "L"):
        return Decline(f"mode {image.mode}")
    _, extents, offset, arguments = image.tile[0]
    if offset != 0:
        return Decline("not the first frame")
    return image if (extents, arguments) == ((0, 0, *image.size), (image.mode, "")) else _DISAGREEMENT


def plan_png(image: Any) -> ImageFile.ImageFile | Decline:
    (width, height), bands = image.size, 3 if image.mode in ("RGB", "RGBA") else 1
    decline = check_size(width * height * bands, _PNG_SAMPLES_FLOOR) or _check_loading(image, "zip")
    if decline is not None:
        return decline
    if image.info.get("interlace"):
        return Decline("interlaced")
    return image if image.tile[0][3] in _PNG_RAW_MODES else Decline("16-bit colour, or under 8 bits")


def _contents(image: Any) -> bytes | Decline:
    """Read an image's file from its start."""
    file, (width, height) = image.fp, image.size
    most = _MOST_BYTES_PER_PIXEL * width * height + _MOST_METADATA_BYTES
    try:
        if type(file) is io.BufferedReader:  # which allocates as much as it is asked for
            most = min(most, file.seek(0, io.SEEK_END))
        file.seek(0)
        return bytes(file.read(most))
    except (OSError, ValueError):
        return Decline("the file cannot be read")


def run_jpeg(image: Any, variant: None) -> object:
    contents = _contents(image)
    if isinstance(contents, Decline):
        return contents
    jpeg = engine.read_jpeg(contents)
    if jpeg.obstacle is not None:
        return Decline(jpeg.obstacle)
    if (jpeg.width, jpeg.height, jpeg.channels) != (*image.size, len(image.mode)):
        return _DISAGREEMENT
    core = Image.core.new(image.mode, (jpeg.width, jpeg.height))
    pixels = view_of(core, writable=True)
    if pixels is None:
        return UNREADABLE
    obstacle = jpeg.decode(pixels)
    if obstacle is not None:
        return Decline(obstacle)
    image.im = core
    pillow.skip_decoding(image, len(contents))
    return _LOAD.original(image)


def run_png(image: Any, variant: None) -> object:
    contents = _contents(image)
    if isinstance(contents, Decline):
        return contents
    png = Png(contents)
    if png.obstacle is not None:
        return Decline(png.obstacle)
    if not pillow.agrees_with_png(image, png):
        return _DISAGREEMENT
    core = Image.core.new(png.mode, (png.width, png.height))
    pixels = view_of(core, writable=True)
    if pixels is None:
        return UNREADABLE
    obstacle = engine.decode_png(png, pixels)
    if obstacle is not None:
        return Decline(obstacle)
    image.im = core
    pillow.skip_png_decoding(image, png)
    return _LOAD.original(image)


def _observe_loading(load: Callable[..., Any], file: bytes) -> object:
    """Load a check's file, and return what becomes of the image."""
    image = Image.open(io.BytesIO(file))
    returned = load(image)
    return type(returned), image.tile, image.fp, image.readonly, image


def _jpeg_checks() -> list[tuple[bytes]]:
    return [(file,) for file in check_files.jpegs()]


def _png_checks() -> list[tuple[bytes]]:
    files = [(check_files.png(mode), mode) for mode, _ in KINDS.values()]
    # Old Pillows widen 16 bits to mode I, and we then decline such a file.
    return [(file,) for file, mode in files if Image.open(io.BytesIO(file)).mode == mode]


def _is_png(image: ImageFile.ImageFile) -> bool:
    return bool(image.tile) and type(image).__module__ == _PNG_MODULE


def plan_loader(path: Any) -> Any:
    does_more = _PIL_LOADER.original.__code__.co_names != ("open", "Image", "convert")  # in a later release
    return NO_GAIN if does_more else path


def run_loader(path: Any, variant: None) -> Image.Image:
    """Do as torchvision's pil_loader does, without the copy that `convert` makes of an image that is RGB already."""
    with open(path, "rb") as file:
        image: Any = folder.Image.open(file)
        if (
            type(image).__module__ in (*_JPEG_MODULES, _PNG_MODULE)
            and check_picture(image) is None
            and image.mode == "RGB"
        ):
            image.load()
            return image._new(image.im)
        return image.convert("RGB")


TARGETS = [
    Target("decode_jpeg", _LOAD, plan_jpeg, run_jpeg, _jpeg_checks, library=PILLOW, observe=_observe_loading),
    Target("decode_png", _LOAD, plan_png, run_png, _png_checks, library=PILLOW, observe=_observe_loading, when=_is_png),
    Target("pillow", _PIL_LOADER, plan_loader, run_loader, None, counts=Counts.NOTHING),
]

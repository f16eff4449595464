"""What the adapters for Pillow's decoders and for torchvision's share."""

from visionops._codecs import engine

from ._plans import Decline, is_below

# Below these, our Python and our tables cost more than the kernels save.
FEWEST_JPEG_PIXELS = 64 * 64
FEWEST_PNG_PIXELS = 64 * 64
NO_DECODERS = Decline("the portable kernels have no decoders")


def check_size(width: int, height: int, floor: int) -> Decline | None:
    """Decline a file that the library would decode more quickly."""
    if not engine.is_available():
        return NO_DECODERS
    return Decline("a tiny file") if is_below(width * height, floor) else None

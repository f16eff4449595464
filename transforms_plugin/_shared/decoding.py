"""What the adapters for Pillow's decoders and for torchvision's share."""

from visionops._codecs import engine

from .guard import Floor
from .plans import Decline

NO_DECODERS = Decline("the portable kernels have no decoders")
TINY_FILE = Decline("a tiny file")


def check_size(size: int, floor: Floor) -> Decline | None:
    """Decline a file that is too small to repay our Python and our tables."""
    if not engine.is_available():
        return NO_DECODERS
    return TINY_FILE if floor.excludes(size) else None

"""What a caller of `decode_image` asks for."""

from typing import NamedTuple

from .decoder import Colour
from .orientation import Box

MODES_WITH_ALPHA = ("RGBA", "RGBa", "LA", "La", "PA")


class Request(NamedTuple):
    """The checked arguments."""

    mode: str
    box: Box | None
    upright: bool
    background: Colour | None  # None if the mode has alpha

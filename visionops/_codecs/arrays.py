"""Decodes a file to a new NumPy array."""

import numpy as np

from .._core.types import UINT8
from .._core.views import View, allocate
from .decoder import Colour, Decoder
from .orientation import UPRIGHT, Box, stored_box, turn_into, upright_size

UINT16 = np.dtype("<u2")


def decode_to_array(
    decoder: Decoder, order: str, orientation: int, box: Box | None = None, background: Colour | None = None
) -> np.ndarray | str:
    """Return the upright pixels, or those in a box that lies within them. Return an obstacle if there is one.

    The array is [H, W, C] of bytes, or [H, W] for one channel. For the order "lL" that channel has 16 bits.
    """
    left, top, right, bottom = 0, 0, decoder.width, decoder.height
    if box is not None:
        left, top, right, bottom = stored_box(box, decoder.width, decoder.height, orientation)
    width, height = right - left, bottom - top
    array, target = _new_array(width, height, order)
    obstacle = decoder.decode(target, order, left, top, background)
    if obstacle is not None:
        return obstacle
    if orientation == UPRIGHT:
        return array
    upright_array, upright_target = _new_array(*upright_size(width, height, orientation), order)
    turn_into(upright_target, target.numpy(), orientation)
    return upright_array


def _new_array(width: int, height: int, order: str) -> tuple[np.ndarray, View]:
    """Return an array, and a view of it as [H, W, C] of bytes."""
    if len(order) > 1 and order != "lL":
        view = allocate((height, width, len(order)), UINT8, False)
        return view.numpy(), view
    array = allocate((height, width), UINT16 if order == "lL" else UINT8, False).numpy()
    return array, View(array.view(UINT8).reshape(height, width, len(order)))

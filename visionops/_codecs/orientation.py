"""The EXIF orientation: a number from 1 to 8 that says how to turn the stored pixels upright."""

import struct
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._core.views import View

Box = tuple[int, int, int, int]  # left, top, right, bottom

ORIENTATION_TAG = 0x0112
UPRIGHT = 1


class Turn(NamedTuple):
    """The steps from the stored pixels to the upright ones, in this order."""

    reverses_rows: bool
    reverses_cols: bool
    transposes: bool


TURNS = {
    1: Turn(False, False, False),
    2: Turn(False, True, False),
    3: Turn(True, True, False),
    4: Turn(True, False, False),
    5: Turn(False, False, True),
    6: Turn(True, False, True),
    7: Turn(True, True, True),
    8: Turn(False, True, True),
}

_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_ENTRY_BYTES = 12
_SHORT = 3
_BYTES_OF_TYPE = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}
# Some readers take these tags for so many bytes of fractions, whatever type their entries give.
_BYTES_OF_TAG = {0x011A: 8, 0x011B: 8, 0x013E: 16, 0x013F: 48, 0x0211: 24, 0x0214: 48}


def read_orientation(exif: bytes) -> int | None:
    """Return the orientation in a block of EXIF data, or None if the block is so odd that readers may differ on it.

    The block starts with its byte order and the offset of a directory. That is a count and then entries: a tag, a type,
    a count of values, and the values themselves if they fit 4 bytes, or else their offset.
    """
    order = _BYTE_ORDERS.get(exif[:4])
    if order is None:
        return None
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (entry_count,) = struct.unpack_from(order + "H", exif, directory)
    except struct.error:
        return None
    entries = exif[directory + 2 : directory + 2 + entry_count * _ENTRY_BYTES]
    if len(entries) != entry_count * _ENTRY_BYTES:
        return None

    orientation = None
    for tag, kind, count, value in struct.iter_unpack(order + "HHII", entries):
        if tag == ORIENTATION_TAG:
            if orientation is not None or kind != _SHORT or count != 1:
                return None
            orientation = value & 0xFFFF if order == "<" else value >> 16
            continue
        size = max(count * _BYTES_OF_TYPE.get(kind, 1), _BYTES_OF_TAG.get(tag, 0))
        if size > 4 and value + size > len(exif):
            return None
    return orientation if orientation in TURNS else UPRIGHT


def upright_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    return (height, width) if TURNS[orientation].transposes else (width, height)


def stored_box(box: Box, width: int, height: int, orientation: int) -> Box:
    """Find where a box of the upright picture lies in the stored one, which has this width and height."""
    turn = TURNS[orientation]
    left, top, right, bottom = box
    if turn.transposes:
        left, top, right, bottom = top, left, bottom, right
    if turn.reverses_cols:
        left, right = width - right, width - left
    if turn.reverses_rows:
        top, bottom = height - bottom, height - top
    return left, top, right, bottom


def turn_into(target: View, stored: np.ndarray, orientation: int) -> None:
    """Write stored pixels, which are [H, W, C] of bytes, upright into a target."""
    turn = TURNS[orientation]
    if turn.reverses_rows:
        stored = stored[::-1]
    if turn.reverses_cols:
        stored = stored[:, ::-1]
    if turn.transposes:
        stored = stored.transpose(1, 0, 2)
    _kernels.active.codec.copy_pixels(View(stored), target)

"""The one place that calls the codec kernels. An obstacle is a few words on why a file is left to the library."""

from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._core.admission import readable
from .._core.views import View
from .png import Png

if TYPE_CHECKING:
    from .._kernels.codec.family import Jpeg

JPEG_SIGNATURE = b"\xff\xd8\xff"


def is_available() -> bool:
    """Say whether the active instruction set has the kernels. Without vectors they would lose to the libraries."""
    return _kernels.active.has("codec")


def read_jpeg(file: bytes | View) -> "Jpeg":
    """Read a JPEG's header. The result decodes the rest on request."""
    return _kernels.active.codec.Jpeg(file)


def decode_png(png: Png, target: View) -> str | None:
    """Write a PNG's pixels into `target`, as the kernel `unfilter` describes. Return None, or an obstacle."""
    rows = png.inflate()
    if rows is None:
        return "damaged or unusual compressed data"
    filtered = readable(np.frombuffer(rows, np.uint8), "the inflated rows")
    return _kernels.active.codec.unfilter(filtered, target, png.pixel_bytes, is_16_bit=png.mode == "I;16")

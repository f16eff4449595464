"""Plans the pixel family's jobs."""

from .. import _kernels
from .._core.views import View
from .._kernels.common.enums import PixelOp


def convert(op: PixelOp, picture: View, target: View, second: View | bytes | None = None, amount: float = 0) -> None:
    """With Pillow's arithmetic. PixelOp says what the last two arguments are."""
    _kernels.active.pixel.Pixels(op, picture, target, second, amount).complete()


def equalizing_table(picture: View) -> bytes:
    return _kernels.active.pixel.equalizing_table(picture)


def stretching_table(picture: View) -> bytes:
    return _kernels.active.pixel.stretching_table(picture)


def grey_total(picture: View) -> int:
    return _kernels.active.pixel.grey_total(picture)

"""The public warp of volumes."""

import numpy as np

from .._core.admission import readable
from .._core.checks import choice, integer
from .._core.compiler import outside_compiler
from .._core.limits import MAX_SIDE
from .._core.types import FLOAT32, Choice, Data, Numbers, Sides
from .._core.views import View, allocate
from .._kernels.warp import enums
from .._warps.arguments import BORDERS, fill_values
from . import engine, geometry

_INTERPOLATIONS = {"nearest": enums.NEAREST, "trilinear": enums.BILINEAR}  # the second has two taps along an axis
_BLENDED_DTYPES = {np.dtype(name) for name in ("uint8", "int16", "uint16", "float32", "float64")}


@outside_compiler
def warp_volume(
    volume: Data,
    matrix: Numbers,
    size: Sides | None = None,
    *,
    interpolation: Choice = "trilinear",
    border: Choice = "constant",
    fill: Numbers = 0,
) -> Data:
    """Apply a 3x4 or 4x4 affine matrix, or a batch of them, from input points `(x, y, z)` to output points.

    Args:
        volume: an array or a tensor `[..., D, H, W]`. x runs along W, y along H and z along D.
        matrix: the centre of the first voxel is (0.5, 0.5, 0.5). A batch matches the first leading dimensions.
        size: the output's `(depth, height, width)`, or one integer for all three. The default is the input's.
        interpolation: "trilinear" for uint8, int16, uint16, float32 and float64, or "nearest" for any dtype.
        border: "constant" for the fill, or "replicate", "reflect" or "wrap".
        fill: what lies outside the volume: one number, or one per channel of `[..., C, D, H, W]`.
    """
    source = _checked_volume(volume)
    leading, sides = source.shape[:-3], source.shape[-3:]
    shape = leading + (sides if size is None else _checked_size(size))
    inverses = geometry.inverted(geometry.affine_rows(matrix))
    batch = inverses.shape[:-2]
    if inverses.size != 12 and batch != leading[: len(batch)]:
        raise ValueError(f"matrix is for a batch of shape {batch}, but volume's leading dimensions are {leading}")
    taps, beyond_edges = choice(interpolation, "interpolation", _INTERPOLATIONS), choice(border, "border", BORDERS)
    if taps != enums.NEAREST and source.dtype not in _BLENDED_DTYPES:
        raise TypeError(
            f"volume is {volume.dtype}, but trilinear takes uint8, int16, uint16, float32 and float64: "
            'convert it, or pass interpolation="nearest" if it holds labels'
        )
    fills = _fills(source, fill)
    if 0 in sides and 0 not in shape:
        raise ValueError("volume has no voxels")

    target = allocate(shape, source.data.dtype, source.is_tensor)
    if target.size:
        engine.warp(source, target, taps, inverses, beyond_edges, fills)
    return target.data  # type: ignore[return-value]


def _checked_volume(volume: object) -> View:
    source = readable(volume, "volume")
    if len(source.shape) < 3:
        raise ValueError(f"volume must have at least 3 dimensions, not shape {source.shape}")
    if max(source.shape[-3:]) > MAX_SIDE:
        raise ValueError(f"volume has shape {source.shape}, past the limit of {int(MAX_SIDE)} a side")
    return source


def _checked_size(size: Sides) -> tuple[int, ...]:
    problem = f"size must be an integer or (depth, height, width), not {size!r}"
    try:
        sides = (size,) * 3 if isinstance(size, (int, np.integer)) else tuple(size)
    except TypeError:
        raise TypeError(problem) from None
    if len(sides) != 3:
        raise ValueError(problem)
    return tuple(integer(side, "size", 1, int(MAX_SIDE)) for side in sides)


def _fills(source: View, fill: Numbers | None) -> View:
    """Return a fill for each channel, in the volume's dtype. None is 0, as it is for `warp`."""
    channels = source.shape[-4] if len(source.shape) > 3 else 1
    dtype = FLOAT32 if source.dtype is None else source.dtype
    values = View(np.array(fill_values(0 if fill is None else fill, dtype, channels, "volume"), dtype))
    if source.dtype is None:  # one of torch's floats that NumPy lacks
        return View(source.data.new_tensor(values.data))  # type: ignore[union-attr]
    return values

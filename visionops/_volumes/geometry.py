"""Checks and inverts 3-D affine matrices, one or a batch at a time."""

import numpy as np

from .._core.checks import finite_numbers
from .._core.types import Numbers

_LAST_ROW = np.array([0.0, 0.0, 0.0, 1.0])
_LAST_ROW_NOISE = np.array([1e-8, 1e-8, 1e-8, 1e-6])  # an inverse that was found in float32 may have this much
_ROW_NOISE = np.array([1e-13, 1e-13, 1e-13, 1e-9])
_DEGENERATE = 1e-10  # a determinant this small beside its own terms is rounding noise
_LARGEST_ENTRY = 1e100  # of an inverse, so that no position overflows
_NEXT, _AFTER_NEXT = [1, 2, 0], [2, 0, 1]


def affine_rows(matrix: Numbers) -> np.ndarray:
    """Return the first three rows of 3x4 or 4x4 matrices, as float64 [..., 3, 4]."""
    rows = finite_numbers(matrix, "matrix")
    if rows.shape[-2:] not in ((3, 4), (4, 4)):
        raise ValueError(f"matrix must be 3x4 or 4x4, after any batch dimensions, not shape {rows.shape}")
    if (abs(rows[..., 3:, :] - _LAST_ROW) > _LAST_ROW_NOISE).any():
        raise ValueError("matrix must be affine: the last row of a 4x4 one is (0, 0, 0, 1)")
    return rows[..., :3, :]


def inverted(rows: np.ndarray) -> np.ndarray:
    """Invert affine matrices [..., 3, 4]."""
    linear, shift = rows[..., :3], rows[..., 3]
    second, third = linear[..., _NEXT, :], linear[..., _AFTER_NEXT, :]
    with np.errstate(all="ignore"):
        added, removed = second[..., _NEXT] * third[..., _AFTER_NEXT], second[..., _AFTER_NEXT] * third[..., _NEXT]
        cofactors = added - removed
        determinant = (linear * cofactors)[..., 0, :].sum(-1)
        size_of_terms = (abs(linear) * (abs(added) + abs(removed)))[..., 0, :].sum(-1)
        if not (abs(determinant) > _DEGENERATE * size_of_terms).all():
            raise ValueError("matrix is singular, so it has no inverse")
        inverse = np.empty(rows.shape)
        inverse[..., :3] = cofactors.swapaxes(-1, -2) / determinant[..., None, None]
        inverse[..., 3] = -(inverse[..., :3] * shift[..., None, :]).sum(-1)
    if not (abs(inverse) <= _LARGEST_ENTRY).all():
        raise ValueError(f"matrix has an inverse with an entry past the limit of {_LARGEST_ENTRY:g}")
    return _snapped(inverse)


def _snapped(rows: np.ndarray) -> np.ndarray:
    """Remove rounding noise from entries that are whole or half, so that maps onto the voxel grid are exact."""
    halves = np.rint(2 * rows) / 2
    return np.where(abs(rows - halves) < _ROW_NOISE, halves, rows)

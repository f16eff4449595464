"""3x3 matrices as tuples of 9 floats, row by row. Plain Python is faster than NumPy at this size.

Pixel (row, col) covers [col, col+1) x [row, row+1). An inverse maps output points to source points.
A centred inverse is torchvision's form: 6 numbers, with each image's middle as its origin.
"""

import math
from collections.abc import Sequence

import numpy as np

Matrix = tuple[float, ...]
Point = Sequence[float]

IDENTITY: Matrix = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_QUARTER_TURNS = {0.0: (1.0, 0.0), 90.0: (0.0, 1.0), 180.0: (-1.0, 0.0), 270.0: (0.0, -1.0)}
_DEGENERATE = 1e-10  # a determinant this small beside its own terms is rounding noise


def multiply(left: Matrix, right: Matrix) -> Matrix:
    a, b, c, d, e, f, g, h, i = left
    r, s, t, u, v, w, x, y, z = right
    return (
        a * r + b * u + c * x, a * s + b * v + c * y, a * t + b * w + c * z,
        d * r + e * u + f * x, d * s + e * v + f * y, d * t + e * w + f * z,
        g * r + h * u + i * x, g * s + h * v + i * y, g * t + h * w + i * z,
    )  # fmt: skip


def invert(matrix: Matrix, name: str) -> Matrix:
    a, b, c, d, e, f, g, h, i = matrix
    terms = (a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h)
    determinant = sum(terms)
    if not abs(determinant) > _DEGENERATE * sum(map(abs, terms)):
        raise ValueError(f"{name} is singular, so it has no inverse")
    adjugate = (
        e * i - f * h, c * h - b * i, b * f - c * e,
        f * g - d * i, a * i - c * g, c * d - a * f,
        d * h - e * g, b * g - a * h, a * e - b * d,
    )  # fmt: skip
    return tuple([entry / determinant for entry in adjugate])


def is_affine(matrix: Matrix) -> bool:
    return matrix[6] == 0 and matrix[7] == 0 and matrix[8] == 1


def facing(matrix: Matrix, x: float, y: float) -> Matrix:
    """The same map, scaled so that (x, y) has depth 1. Kernels treat a depth of 0 or less as past the horizon."""
    depth = matrix[6] * x + matrix[7] * y + matrix[8]
    return tuple([entry / depth for entry in matrix]) if depth else matrix


def snapped(matrix: Matrix) -> Matrix:
    """Remove rounding noise from entries that are whole or half, so that maps onto the pixel grid are exact."""
    tolerances = (1e-13, 1e-13, 1e-9, 1e-13, 1e-13, 1e-9, 1e-17, 1e-17, 1e-13)
    return tuple(
        [
            entry - noise if abs(entry) < 1e15 and abs(noise := math.remainder(entry, 0.5)) < tolerance else entry
            for entry, tolerance in zip(matrix, tolerances)
        ]
    )


def _cos_sin(degrees: float) -> tuple[float, float]:
    degrees = math.fmod(degrees, 360)
    radians = math.radians(degrees)
    return _QUARTER_TURNS.get(degrees % 360) or (math.cos(radians), math.sin(radians))


def centred_inverse(
    clockwise: float,
    center: Point | None,
    height: int,
    width: int,
    translate: Point = (0.0, 0.0),
    scale: float = 1.0,
    shear: Point = (0.0, 0.0),
) -> Matrix:
    """Undoes: shear along x, shear along y, rotate and scale, all about the centre, then translate."""
    cos, sin = _cos_sin(clockwise)
    a, b, c, d = cos / scale, sin / scale, -sin / scale, cos / scale
    if shear[0] or shear[1]:
        (cos_x, sin_x), (cos_y, sin_y) = _cos_sin(shear[0]), _cos_sin(shear[1])
        if cos_x == 0 or cos_y == 0:
            raise ValueError("shear must not be a right angle")
        c, d = c + a * sin_y / cos_y, d + b * sin_y / cos_y
        a, b = a + c * sin_x / cos_x, b + d * sin_x / cos_x
    x, y = (0.0, 0.0) if center is None else (center[0] - width / 2, center[1] - height / 2)
    moved_x, moved_y = x + translate[0], y + translate[1]
    return a, b, x - a * moved_x - b * moved_y, c, d, y - c * moved_x - d * moved_y


def uncentred(centred: Sequence[float], source: tuple[int, int], output: tuple[int, int]) -> Matrix:
    a, b, x, c, d, y = centred
    x += (source[1] - a * output[1] - b * output[0]) / 2
    y += (source[0] - c * output[1] - d * output[0]) / 2
    return a, b, x, c, d, y, 0.0, 0.0, 1.0


def clear_expanded_size(centred: Sequence[float], height: int, width: int) -> tuple[int, int] | None:
    """The size that torchvision's `expand` gives, or None where float32 rounding decides it."""
    sides = []
    for (a, b, shift), side in ((centred[3:], height), (centred[:3], width)):
        reach, middle = (abs(a) * width + abs(b) * height) / 2, shift + side / 2
        margin = 2e-4 + 1e-6 * (reach + abs(shift) + side)
        low, high = middle - reach, middle + reach
        if not (margin < low % 1 < 1 - margin and margin < high % 1 < 1 - margin):
            return None
        sides.append(math.ceil(high) - math.floor(low))
    return sides[0], sides[1]


def _expanded_size_in_float32(centred: Matrix, height: int, width: int) -> tuple[int, int]:
    half = np.array([width / 2, height / 2], np.float32)
    tolerance = np.float32(1e-4)
    with np.errstate(all="ignore"):
        rows = np.array(centred, np.float32).reshape(2, 3)
        reach = np.abs(rows[:, :2] * half).sum(axis=1)
        low, high = (np.trunc((edge + rows[:, 2] + half) / tolerance) * tolerance for edge in (-reach, reach))
        sides = np.ceil(high) - np.floor(low)
    if not (sides >= 1).all() and height and width:
        raise ValueError("center is too far from the image to expand it")
    return int(sides[1]), int(sides[0])


def rotation(
    angle: float, center: Point | None, expand: bool, height: int, width: int
) -> tuple[Matrix, tuple[int, int]]:
    """The inverse of a counter-clockwise turn, and the output's size."""
    centred = centred_inverse(-angle, center, height, width)
    size = (height, width)
    if expand and center is None and angle % 90 == 0:
        size = (width, height) if angle % 180 else size
    elif expand:
        size = clear_expanded_size(centred, height, width) or _expanded_size_in_float32(centred, height, width)
    return uncentred(centred, (height, width), size), size


def _from_basis(corners: Sequence[Point], name: str) -> Matrix:
    """The map that takes (1, 0, 0), (0, 1, 0), (0, 0, 1) and (1, 1, 1) to four points."""

    def area(p: Point, q: Point, r: Point) -> float:
        first, second = (q[0] - p[0]) * (r[1] - p[1]), (q[1] - p[1]) * (r[0] - p[0])
        if not abs(first - second) > _DEGENERATE * (abs(first) + abs(second)):
            raise ValueError(f"three of the {name} are collinear")
        return first - second

    p, q, r, s = corners
    area(p, q, r)
    u, v, w = area(s, q, r), area(p, s, r), area(p, q, s)
    return u * p[0], v * q[0], w * r[0], u * p[1], v * q[1], w * r[1], u, v, w


def perspective_inverse(startpoints: Sequence[Point], endpoints: Sequence[Point]) -> Matrix:
    to_start, to_end = _from_basis(startpoints, "startpoints"), _from_basis(endpoints, "endpoints")
    inverse = multiply(to_start, invert(to_end, "the map through the endpoints"))
    return snapped(facing(inverse, sum(p[0] for p in endpoints) / 4, sum(p[1] for p in endpoints) / 4))


def crosses_horizon(inverse: Matrix, height: int, width: int) -> bool:
    """Whether some of an output lies past the horizon, given that its top left corner does not."""
    return min(inverse[6] * width, 0) + min(inverse[7] * height, 0) + inverse[8] <= 0

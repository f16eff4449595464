"""3x3 matrices as tuples of 9 floats, row by row.

Pixel (row, col) covers [col, col+1) x [row, row+1). An inverse maps output points to source points.
A centred inverse is torchvision's form: 6 numbers, with each image's middle as its origin.
"""

from libc.math cimport M_PI, ceil, cos, fabs, floor, fmod, remainder, sin

import numpy as np

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)

cdef double DEGENERATE = 1e-10  # a determinant this small beside its own terms is rounding noise
cdef double[9] NOISE = [1e-13, 1e-13, 1e-9, 1e-13, 1e-13, 1e-9, 1e-17, 1e-17, 1e-13]


cpdef tuple multiply(left, right):
    cdef double a, b, c, d, e, f, g, h, i, r, s, t, u, v, w, x, y, z
    a, b, c, d, e, f, g, h, i = left
    r, s, t, u, v, w, x, y, z = right
    return (
        a * r + b * u + c * x, a * s + b * v + c * y, a * t + b * w + c * z,
        d * r + e * u + f * x, d * s + e * v + f * y, d * t + e * w + f * z,
        g * r + h * u + i * x, g * s + h * v + i * y, g * t + h * w + i * z,
    )


cpdef tuple invert(matrix, name):
    cdef double a, b, c, d, e, f, g, h, i, determinant = 0, magnitude = 0, term
    a, b, c, d, e, f, g, h, i = matrix
    cdef double[6] terms = [a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h]
    for term in terms:
        determinant, magnitude = determinant + term, magnitude + fabs(term)
    if not fabs(determinant) > DEGENERATE * magnitude:
        raise ValueError(f"{name} is singular, so it has no inverse")
    cdef double[9] adjugate = [
        e * i - f * h, c * h - b * i, b * f - c * e,
        f * g - d * i, a * i - c * g, c * d - a * f,
        d * h - e * g, b * g - a * h, a * e - b * d,
    ]
    return tuple([term / determinant for term in adjugate])


def is_affine(matrix):
    return <double>matrix[6] == 0 and <double>matrix[7] == 0 and <double>matrix[8] == 1


cdef double depth_at(matrix, double x, double y) except? -1:
    return <double>matrix[6] * x + <double>matrix[7] * y + <double>matrix[8]


cpdef facing(matrix, double x, double y):
    """Return the same map, scaled so that (x, y) has depth 1. Kernels treat a depth of 0 or less as past the horizon.

    If the point lies on the horizon, a neighbour stands in for it, so that a matrix and its negative still agree.
    """
    cdef double depth = depth_at(matrix, x, y) or depth_at(matrix, x + 1, y) or depth_at(matrix, x, y + 1)
    return tuple([<double>entry / depth for entry in matrix]) if depth else matrix


cdef list clipped(list polygon, double a, double b, double c):
    """Return the part of a convex polygon where a*x + b*y + c is positive."""
    cdef double x, y, next_x, next_y, here, there, share
    part = []
    for (x, y), (next_x, next_y) in zip(polygon, polygon[1:] + polygon[:1]):
        here, there = a * x + b * y + c, a * next_x + b * next_y + c
        if here > 0:
            part.append((x, y))
        if (here > 0) != (there > 0):
            share = here / (here - there)
            part.append((x + share * (next_x - x), y + share * (next_y - y)))
    return part


cdef bint shows_source(inverse, source, output) except -1:
    """Tell whether any point of the output comes from within the source, at a positive depth."""
    height, width = output
    polygon = [(0, 0), (width, 0), (width, height), (0, height)]
    depth = inverse[6:]
    for row, side in ((inverse[:3], source[1]), (inverse[3:6], source[0])):  # 0 < row < side * depth
        polygon = clipped(polygon, row[0], row[1], row[2])
        polygon = clipped(polygon, side * depth[0] - row[0], side * depth[1] - row[1], side * depth[2] - row[2])
    return len(polygon) > 0


def visible_inverse(forward, source, output):
    """Invert a map between images of two sizes, and choose the side of its horizon that is drawn.

    That is the side of the source's middle, unless only the other side would show some of the source.
    """
    inverse = invert(facing(forward, source[1] / 2, source[0] / 2), "matrix")
    if crosses_horizon(inverse, output[0], output[1]):
        negative = tuple([-entry for entry in inverse])
        if not shows_source(inverse, source, output) and shows_source(negative, source, output):
            return snapped(negative)
    return snapped(inverse)


cdef double without_noise(double entry, double tolerance) noexcept:
    cdef double noise = remainder(entry, 0.5) if fabs(entry) < 1e15 else 1
    return entry - noise if fabs(noise) < tolerance else entry


cpdef tuple snapped(matrix):
    """Remove rounding noise from entries that are whole or half, so that maps onto the pixel grid are exact."""
    cdef int i
    return tuple([without_noise(matrix[i], NOISE[i]) for i in range(9)])


cdef (double, double) cos_sin(double degrees) noexcept:
    degrees = fmod(degrees, 360)
    cdef double turn = degrees + 360 if degrees < 0 else degrees
    if turn == 0 or turn == 180:
        return 1 - turn / 90, 0
    if turn == 90 or turn == 270:
        return 0, 2 - turn / 90
    return cos(degrees * (M_PI / 180)), sin(degrees * (M_PI / 180))


cdef struct Affine:  # its two rows
    double a, b, x, c, d, y


cdef Affine undoing(
    double clockwise, center, double height, double width, translate, double scale, shear
) except *:
    cdef double a, b, c, d, cos_x, sin_x, cos_y, sin_y, x = 0, y = 0
    a, b = cos_sin(clockwise)
    a, b, c, d = a / scale, b / scale, -b / scale, a / scale
    if shear is not None and (shear[0] or shear[1]):
        cos_x, sin_x = cos_sin(shear[0])
        cos_y, sin_y = cos_sin(shear[1])
        if cos_x == 0 or cos_y == 0:
            raise ValueError("shear must not be a right angle")
        c, d = c + a * sin_y / cos_y, d + b * sin_y / cos_y
        a, b = a + c * sin_x / cos_x, b + d * sin_x / cos_x
    if center is not None:
        x, y = <double>center[0] - width / 2, <double>center[1] - height / 2
    cdef double moved_x = x, moved_y = y
    if translate is not None:
        moved_x, moved_y = x + <double>translate[0], y + <double>translate[1]
    return Affine(a, b, x - a * moved_x - b * moved_y, c, d, y - c * moved_x - d * moved_y)


cpdef tuple centred_inverse(
    double clockwise, center, double height, double width, translate=None, double scale=1, shear=None
):
    """Make the matrix that undoes: shear along x, shear along y, rotate and scale about the centre, then translate."""
    cdef Affine m = undoing(clockwise, center, height, width, translate, scale, shear)
    return m.a, m.b, m.x, m.c, m.d, m.y


cdef tuple from_corner(Affine m, double source_height, double source_width, double height, double width):
    m.x += (source_width - m.a * width - m.b * height) / 2
    m.y += (source_height - m.c * width - m.d * height) / 2
    return m.a, m.b, m.x, m.c, m.d, m.y, 0.0, 0.0, 1.0


cpdef tuple uncentred(centred, source, output):
    cdef Affine m
    m.a, m.b, m.x, m.c, m.d, m.y = centred
    return from_corner(m, source[0], source[1], output[0], output[1])


cpdef clear_expanded_size(centred, double height, double width):
    """Return the size that torchvision's `expand` gives, or None where float32 rounding decides it."""
    cdef double a, b, shift, side, reach, margin, low, high
    sides = []
    for row, side in ((centred[3:], height), (centred[:3], width)):
        a, b, shift = row
        reach = (fabs(a) * width + fabs(b) * height) / 2
        margin = 2e-4 + 1e-6 * (reach + fabs(shift) + side)
        low, high = shift + side / 2 - reach, shift + side / 2 + reach
        if not (margin < low - floor(low) < 1 - margin and margin < high - floor(high) < 1 - margin):
            return None
        sides.append(int(ceil(high) - floor(low)))
    return tuple(sides)


cdef tuple expanded_size_in_float32(centred, height, width):
    half = np.array([width / 2, height / 2], np.float32)
    tolerance = np.float32(1e-4)
    with np.errstate(all="ignore"):
        rows = np.array(centred, np.float32).reshape(2, 3)
        reach = np.abs(rows[:, :2] * half).sum(axis=1)
        low, high = [np.trunc((edge + rows[:, 2] + half) / tolerance) * tolerance for edge in (-reach, reach)]
        sides = np.ceil(high) - np.floor(low)
    if not (sides >= 1).all() and height and width:
        raise ValueError("center is too far from the image to expand it")
    return int(sides[1]), int(sides[0])


def rotation(double angle, center, expand, height, width):
    """Return the inverse of a counter-clockwise turn, and the output's size."""
    cdef Affine m = undoing(-angle, center, height, width, None, 1, None)
    size = (height, width)
    if expand and center is None and fmod(angle, 90) == 0:
        size = (width, height) if fmod(angle, 180) else size
    elif expand:
        centred = m.a, m.b, m.x, m.c, m.d, m.y
        size = clear_expanded_size(centred, height, width) or expanded_size_in_float32(centred, height, width)
    return from_corner(m, height, width, size[0], size[1]), size


cdef double area(const double* p, const double* q, const double* r, name) except 0:
    cdef double first = (q[0] - p[0]) * (r[1] - p[1]), second = (q[1] - p[1]) * (r[0] - p[0])
    if not fabs(first - second) > DEGENERATE * (fabs(first) + fabs(second)):
        raise ValueError(f"three of the {name} are collinear")
    return first - second


cdef tuple from_basis(corners, name):
    """Return the map that takes (1, 0, 0), (0, 1, 0), (0, 0, 1) and (1, 1, 1) to four points."""
    cdef double[2] p, q, r, s
    (p[0], p[1]), (q[0], q[1]), (r[0], r[1]), (s[0], s[1]) = corners
    area(p, q, r, name)
    cdef double u = area(s, q, r, name), v = area(p, s, r, name), w = area(p, q, s, name)
    return u * p[0], v * q[0], w * r[0], u * p[1], v * q[1], w * r[1], u, v, w


def perspective_inverse(startpoints, endpoints):
    cdef double x = 0, y = 0
    to_start, to_end = from_basis(startpoints, "startpoints"), from_basis(endpoints, "endpoints")
    for point in endpoints:
        x, y = x + <double>point[0], y + <double>point[1]
    return snapped(facing(multiply(to_start, invert(to_end, "the map through the endpoints")), x / 4, y / 4))


cpdef crosses_horizon(inverse, double height, double width):
    """Tell whether some of an output lies past the horizon."""
    return min(<double>inverse[6] * width, 0) + min(<double>inverse[7] * height, 0) + <double>inverse[8] <= 0

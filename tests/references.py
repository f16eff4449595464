"""Plain float64 versions of the kernels, written from their definitions."""

import math

import numpy as np


def _tap_weights(position, interpolation):
    """(index, weight) pairs along one axis."""
    if interpolation == "nearest":
        return [(np.floor(position), 1.0)]
    centre = position - 0.5
    base = np.floor(centre)
    if interpolation == "bilinear":
        return [(base + k, 1 - abs(centre - base - k)) for k in (0, 1)]

    def keys(d, a=-0.75):
        return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a)

    return [(base + k, keys(abs(centre - base - k))) for k in (-1, 0, 1, 2)]


def _folded(index, size, border):
    if border == "wrap":
        index = index % size
    elif border == "reflect":
        index = np.where(index % (2 * size) < size, index % (2 * size), 2 * size - 1 - index % (2 * size))
    return np.clip(index, 0, size - 1).astype(int)


def remap(image, x, y, interpolation="bilinear", fill=0.0, border="constant"):
    """image is [H, W, C]."""
    height, width = image.shape[:2]
    total = 0.0
    for row, down in _tap_weights(np.asarray(y, float), interpolation):
        for col, across in _tap_weights(np.asarray(x, float), interpolation):
            taps = image[_folded(row, height, border), _folded(col, width, border)].astype(float)
            if border == "constant":
                inside = (row >= 0) & (row < height) & (col >= 0) & (col < width)
                taps = np.where(inside[..., None], taps, fill)
            total = total + taps * np.asarray(down * across)[..., None]
    return total


def source_positions(matrix, size):
    rows, cols = np.indices(size) + 0.5
    inverse = np.linalg.inv(np.vstack([matrix, [0, 0, 1]])[:3])
    x, y, depth = np.tensordot(inverse, [cols, rows, np.ones(size)], 1)
    return x / depth, y / depth


def warp(image, matrix, size, **options):
    return remap(image, *source_positions(matrix, size), **options)

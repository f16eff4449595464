"""Photographs and boxes for the benchmarks."""

import functools

import cv2
import numpy as np
import skimage.data


def photograph(height: int, width: int, dtype: str = "uint8", name: str = "astronaut") -> np.ndarray:
    return cv2.resize(getattr(skimage.data, name)(), (width, height), interpolation=cv2.INTER_AREA).astype(dtype)


def random_boxes(count: int, height: float = 800, width: float = 1088, seed: int = 0) -> np.ndarray:
    """Sides log-uniform between 16 and 400, centres uniform, clipped to the image."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, (width, height), (count, 2))
    halves = np.exp(rng.uniform(np.log(16), np.log(400), (count, 2))) / 2
    return np.hstack([centres - halves, centres + halves]).clip(0, (width, height) * 2).astype(np.float32)


def rotated_boxes(count: int, height: float = 800, width: float = 1088, seed: int = 0) -> np.ndarray:
    """Those boxes as (cx, cy, w, h, degrees), with uniform angles."""
    low, high = np.split(random_boxes(count, height, width, seed), 2, axis=1)
    angles = np.random.default_rng(seed + 100).uniform(-180, 180, (count, 1))
    return np.hstack([(low + high) / 2, high - low, angles]).astype(np.float32)


@functools.cache
def _mosaic() -> np.ndarray:
    """Lay six photographs side by side, in two rows, each at its own sharpness."""
    data = skimage.data
    rows = [
        [data.astronaut(), data.coffee(), data.immunohistochemistry()],
        [data.stereo_motorcycle()[0], data.chelsea(), data.rocket()],
    ]
    strips = [np.hstack([each[: min(map(len, row))] for each in row]) for row in rows]
    width = min(strip.shape[1] for strip in strips)
    return np.vstack([strip[:, :width] for strip in strips])


def sharp_photograph(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Cut RGB pixels from an endless mosaic of photographs. An enlarged photograph would decode too easily."""
    mosaic = _mosaic()
    top, left = np.random.default_rng(seed).integers(mosaic.shape[:2])
    rows = mosaic.take(range(top, top + height), axis=0, mode="wrap")
    return rows.take(range(left, left + width), axis=1, mode="wrap")

"""Writes the files that the loader jobs read."""

from pathlib import Path

import numpy as np
from PIL import Image

from .inputs import random_boxes, sharp_photograph
from .loader_jobs import Files


def _write_picture(files: Files, number: int, path: Path) -> None:
    width, height = files.size
    picture = Image.fromarray(sharp_photograph(height, width, number))
    is_fourth = number % 4 == 3
    if files.kind == "grey PNG":
        picture.convert("L").save(path)
    elif files.kind == "RGBA PNG":  # an opaque oval with a soft edge
        picture.putalpha(Image.radial_gradient("L").resize(files.size).point(lambda level: 8 * (180 - level)))
        picture.save(path)
    elif files.kind == "web JPEG":
        picture.save(path, quality=85, subsampling="4:2:0", progressive=is_fourth)
    elif is_fourth:
        picture.save(path, quality=90, subsampling="4:2:0")
    else:  # as most of ImageNet is
        picture.save(path, quality=96, subsampling="4:4:4")
    if files.kind == "labelled JPEG":
        regions = picture.reduce(25).resize(files.size, Image.Resampling.BICUBIC)
        regions.quantize(6, dither=Image.Dither.NONE).save(path.with_suffix(".png"), bits=8)
    elif files.kind == "boxed JPEG":  # YOLO's rows: a class, a centre and a size, as shares of the picture
        low, high = np.split(random_boxes(7, height, width, number) / [width, height, width, height], 2, axis=1)
        np.savetxt(path.with_suffix(".txt"), np.hstack([np.zeros((7, 1)), (low + high) / 2, high - low]), "%g")


def _array(files: Files, number: int) -> np.ndarray:
    width, height = files.size
    if files.kind == "volume array":  # a cube, with a photograph for each slice
        slices = sharp_photograph(width * height, width, number)[..., 1]
        return slices.reshape(1, width, height, width).astype(np.float32) / 255
    pixels = sharp_photograph(height, width, number)
    return pixels[..., 1] if files.kind == "grey array" else pixels


def write_files(files: Files, root: Path) -> None:
    if files.are_arrays:
        np.save(files.archive(root), np.stack([_array(files, number) for number in range(files.count)]))
        return
    files.folder(root).mkdir(parents=True)
    for number, path in enumerate(files.paths(root)):
        _write_picture(files, number, path)

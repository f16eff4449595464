"""Decoding JPEG and PNG files, against Pillow, OpenCV, simplejpeg and torchvision."""

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import cv2
import numpy as np
import simplejpeg
import torch
from PIL import Image
from torchvision import io as tv_io
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import RandomResizedCrop

import visionops

from .inputs import sharp_photograph
from .timing import Call, Table, ms, patched, race, stock, times

# A width and a height, a quality, a sampling, and how many different files take turns.
JPEGS = {
    "500×375, quality 75, 4:2:0": (500, 375, 75, "4:2:0", 8),
    "500×375, quality 90, 4:2:0": (500, 375, 90, "4:2:0", 8),
    "500×375, quality 96, 4:4:4": (500, 375, 96, "4:4:4", 8),
    "4000×3000, quality 90, 4:2:0": (4000, 3000, 90, "4:2:0", 1),
}


def encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def jpeg_files(width: int, height: int, quality: int, sampling: str, count: int) -> list[bytes]:
    pictures = [Image.fromarray(sharp_photograph(height, width, seed)) for seed in range(count)]
    return [encoded(picture, "JPEG", quality=quality, subsampling=sampling) for picture in pictures]


def each(function: Callable[[Any], Any], inputs: list[Any]) -> Call:
    """Make a call that decodes every input, and keeps only the last result."""

    def run() -> Any:
        for item in inputs:
            result = function(item)
        return result

    return run


def loaded(file: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(file))
    image.load()
    return image


def plugin_pair(call: Call, op: str) -> list[Call]:
    calls = [stock(call), patched(call, op)]
    assert np.array_equal(*(np.asarray(each()) for each in calls))
    return calls


def as_tensors(files: list[bytes]) -> list[torch.Tensor]:
    return [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]


def plugin_on_jpegs(folder: Path) -> Table:
    header = ["Files", "Size (KB)", "`pil_loader`", "Plugin", "Ratio", "`decode_jpeg`", "Plugin", "Ratio"]
    table, gains = Table("JPEGs, with the plugin (ms per file)", header), []
    for name, kind in JPEGS.items():
        files = jpeg_files(*kind)
        paths = [folder / f"{number}.jpg" for number in range(len(files))]
        for path, file in zip(paths, files):
            path.write_bytes(file)
        cells = [f"{sum(map(len, files)) / len(files) / 1000:,.0f}"]
        for call in (each(pil_loader, paths), each(tv_io.decode_jpeg, as_tensors(files))):
            slow, quick = race(*plugin_pair(call, "decode_jpeg"))
            cells += ms(slow / len(files)), ms(quick / len(files)), times(slow / quick)
            gains.append(slow / quick)
        table.add(name, *cells)
    table.footer = f"The geometric mean for `pil_loader` is **{times(geometric_mean(gains[::2]))}**."
    return table


def decode_image_on_jpegs() -> Table:
    header = ["Files", "OpenCV", "simplejpeg", "torchvision", "Whole", "Ratio", "A crop's region", "Ratio"]
    table, gains = Table("JPEGs, with `visionops.decode_image` (ms per file)", header), []
    for name, kind in JPEGS.items():
        files = jpeg_files(*kind)
        torch.manual_seed(0)
        crops = [RandomResizedCrop.get_params(loaded(files[0]), [0.08, 1], [3 / 4, 4 / 3]) for _ in range(8)]
        regions = [(files[i % len(files)], (x, y, x + w, y + h)) for i, (y, x, h, w) in enumerate(crops)]
        calls = [
            each(lambda file: cv2.imdecode(np.frombuffer(file, "u1"), cv2.IMREAD_COLOR_RGB), files),
            each(simplejpeg.decode_jpeg, files),
            stock(each(lambda data: tv_io.decode_jpeg(data).permute(1, 2, 0), as_tensors(files))),
            each(visionops.decode_image, files),
        ]
        assert all(np.array_equal(call(), calls[0]()) for call in calls)
        *wholes, region = race(*calls, each(lambda pair: visionops.decode_image(pair[0], box=pair[1]), regions))
        *peers, whole = (seconds / len(files) for seconds in wholes)
        region /= len(regions)
        gains.append((min(peers) / whole, min(peers) / region))
        table.add(name, *map(ms, peers), ms(whole), times(gains[-1][0]), ms(region), times(gains[-1][1]))
    whole, region = (times(geometric_mean(column)) for column in zip(*gains))
    table.footer = f"Ratios are against the best peer. Their geometric means are **{whole}** and **{region}**."
    return table


def pngs() -> Table:
    photograph = Image.fromarray(sharp_photograph(375, 500))
    noise = np.random.default_rng(0).normal(0, 4, (1024, 1024))
    grey = (np.asarray(Image.fromarray(sharp_photograph(1024, 1024)).convert("L")) + noise).clip(0, 255)
    labels = photograph.reduce(25).resize((1024, 512), Image.Resampling.BICUBIC).quantize(20, dither=Image.Dither.NONE)
    files = {
        "a photograph, 500×375": encoded(photograph, "PNG"),
        "the same, written by OpenCV": cv2.imencode(".png", np.asarray(photograph))[1].tobytes(),
        "noisy grey, 1024×1024": encoded(Image.fromarray(grey.astype("u1")), "PNG"),
        "the same in 16 bits": encoded(Image.fromarray((grey * 16).astype("u2")), "PNG"),
        "a label map, 1024×512": encoded(labels, "PNG", bits=8),
    }
    table = Table(
        "PNGs, with the plugin (ms)", ["File", "Pillow", "Plugin", "Ratio", "`decode_png`", "Plugin", "Ratio"]
    )
    for name, file in files.items():
        cells: list[str] = []
        for call in (each(loaded, [file]), each(tv_io.decode_png, as_tensors([file]))):
            slow, quick = race(*plugin_pair(call, "decode_png"), seconds=0.5)
            cells += ms(slow), ms(quick), times(slow / quick)
        table.add(name, *cells)
    return table


def sizes() -> Table:
    table = Table("`decode_image` by size, at quality 90 and 4:2:0", ["Megapixels", "ms per megapixel"])
    for width in (512, 1632, 4000, 8160):
        megapixels = width * (width * 3 // 4) / 1e6
        (seconds,) = race(each(visionops.decode_image, jpeg_files(width, width * 3 // 4, 90, "4:2:0", 1)), seconds=0.3)
        table.add(f"{megapixels:.2g}", ms(seconds / megapixels))
    return table


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        yield plugin_on_jpegs(Path(folder))
    yield decode_image_on_jpegs()
    yield pngs()
    yield sizes()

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
from PIL import Image, ImageOps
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
PROGRESSIVE_JPEGS = {
    "500×375, quality 75, 4:2:0": (500, 375, 75, "4:2:0", 8),
    "500×375, quality 95, 4:4:4": (500, 375, 95, "4:4:4", 8),
    "1414×1060, quality 75, 4:2:0": (1414, 1060, 75, "4:2:0", 2),
    "1414×1060, quality 95, 4:4:4": (1414, 1060, 95, "4:4:4", 2),
}
ORIENTATION_TAG = 0x0112


def encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def jpeg_files(width: int, height: int, quality: int, sampling: str, count: int, **options: Any) -> list[bytes]:
    pictures = [Image.fromarray(sharp_photograph(height, width, seed)) for seed in range(count)]
    return [encoded(picture, "JPEG", quality=quality, subsampling=sampling, **options) for picture in pictures]


def phone_photograph(width: int, height: int, orientation: int) -> bytes:
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    return jpeg_files(width, height, 90, "4:2:0", 1, exif=exif)[0]


def png_files() -> dict[str, bytes]:
    photograph = Image.fromarray(sharp_photograph(375, 500))
    noise = np.random.default_rng(0).normal(0, 4, (1024, 1024))
    grey = (np.asarray(Image.fromarray(sharp_photograph(1024, 1024)).convert("L")) + noise).clip(0, 255)
    labels = photograph.reduce(25).resize((1024, 512), Image.Resampling.BICUBIC).quantize(20, dither=Image.Dither.NONE)
    return {
        "a photograph, 500×375": encoded(photograph, "PNG"),
        "the same, written by OpenCV": cv2.imencode(".png", np.asarray(photograph))[1].tobytes(),
        "noisy grey, 1024×1024": encoded(Image.fromarray(grey.astype("u1")), "PNG"),
        "the same in 16 bits": encoded(Image.fromarray((grey * 16).astype("u2")), "PNG"),
        "a label map, 1024×512": encoded(labels, "PNG", bits=8),
    }


def written(folder: Path, files: list[bytes]) -> list[str]:
    """Write files over those of the case before, and return their paths."""
    paths = [folder / f"{number}.{'png' if file.startswith(b'PNG', 1) else 'jpg'}" for number, file in enumerate(files)]
    for path, file in zip(paths, files):
        path.write_bytes(file)
    return list(map(str, paths))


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


def plugin_pair(call: Call, op: str | None) -> list[Call]:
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
        paths = written(folder, files)
        cells = [f"{sum(map(len, files)) / len(files) / 1000:,.0f}"]
        for call in (each(pil_loader, paths), each(tv_io.decode_jpeg, as_tensors(files))):
            slow, quick = race(*plugin_pair(call, "decode_jpeg"))
            cells += ms(slow / len(files)), ms(quick / len(files)), times(slow / quick)
            gains.append(slow / quick)
        table.add(name, *cells)
    table.footer = f"The geometric mean for `pil_loader` is **{times(geometric_mean(gains[::2]))}**."
    return table


def progressive_jpegs() -> Table:
    header = ["Files", "Pillow", "Plugin", "Ratio", "`decode_image`", "Ratio"]
    table = Table("Progressive JPEGs (ms per file)", header)
    for name, kind in PROGRESSIVE_JPEGS.items():
        files = jpeg_files(*kind, progressive=True)
        calls = [*plugin_pair(each(loaded, files), "decode_jpeg"), each(visionops.decode_image, files)]
        assert np.array_equal(calls[0](), calls[2]())
        slow, plugin, ours = (seconds / len(files) for seconds in race(*calls, seconds=0.5))
        table.add(name, ms(slow), ms(plugin), times(slow / plugin), ms(ours), times(slow / ours))
    return table


def opencv(folder: Path) -> Table:
    def imread(flags: int, paths: list[str]) -> Call:
        return each(lambda path: cv2.imread(path, flags), paths)  # looked up at each call, since patching rebinds it

    colour, pngs = cv2.IMREAD_COLOR, png_files()
    # The files, the flags, and the op that must take them.
    cases: dict[str, tuple[list[bytes], int, str | None]] = {
        f"JPEG, {name}": (jpeg_files(*kind), colour, "decode_jpeg") for name, kind in JPEGS.items()
    }
    cases["JPEG, 500×375, as grey"] = jpeg_files(500, 375, 90, "4:2:0", 8), cv2.IMREAD_GRAYSCALE, "decode_jpeg"
    cases["JPEG, 4000×3000, stored sideways"] = [phone_photograph(4000, 3000, 6)], colour, "decode_jpeg"
    for name, kind in list(PROGRESSIVE_JPEGS.items())[:2]:
        cases[f"progressive, {name}"] = jpeg_files(*kind, progressive=True), colour, "decode_jpeg"
    for name, file in pngs.items():
        cases[f"PNG: {name}"] = [file], cv2.IMREAD_UNCHANGED, "decode_png"
    cases["JPEG, 64×64, which is left to OpenCV"] = jpeg_files(64, 64, 90, "4:2:0", 8), colour, None

    table = Table("`cv2.imread`, with the plugin (ms per file)", ["Files", "OpenCV", "Plugin", "Ratio"])
    for name, (files, flags, op) in cases.items():
        slow, quick = race(*plugin_pair(imread(flags, written(folder, files)), op), seconds=0.5)
        table.add(name, ms(slow / len(files)), ms(quick / len(files)), times(slow / quick))
    return table


def orientations() -> Table:
    def by_pillow(file: bytes) -> np.ndarray:
        image = loaded(file)
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)

    header = ["Stored", "Pillow", "OpenCV", "`decode_image`", "Ratio"]
    table = Table("A photograph of 4000×3000, set upright (ms)", header)
    for name, orientation in ("upright", 1), ("upside down", 3), ("sideways", 6):
        files = [phone_photograph(4000, 3000, orientation)]
        calls = [
            stock(each(by_pillow, files)),
            stock(each(lambda file: cv2.imdecode(np.frombuffer(file, "u1"), cv2.IMREAD_COLOR_RGB), files)),
            each(visionops.decode_image, files),
        ]
        assert all(np.array_equal(call(), calls[0]()) for call in calls[1:])
        *peers, ours = race(*calls, seconds=0.5)
        table.add(name, *map(ms, peers), ms(ours), times(min(peers) / ours))
    table.footer = "The ratio is against the better peer."
    return table


def motion_photos(folder: Path) -> Table:
    header = ["Picture", "`pil_loader`", "Plugin", "Ratio", "`decode_image`"]
    table = Table("A JPEG followed by 20 MB, as in a motion photo (ms)", header)
    video = np.random.default_rng(0).bytes(20_000_000)
    for width, height in (160, 160), (4000, 3000):
        paths = written(folder, [jpeg_files(width, height, 90, "4:2:0", 1)[0] + video])
        calls = [*plugin_pair(each(pil_loader, paths), "decode_jpeg"), each(visionops.decode_image, paths)]
        slow, plugin, ours = race(*calls, seconds=0.5)
        table.add(f"{width}×{height}", ms(slow), ms(plugin), times(slow / plugin), ms(ours))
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
            stock(each(lambda file: cv2.imdecode(np.frombuffer(file, "u1"), cv2.IMREAD_COLOR_RGB), files)),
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
    table = Table(
        "PNGs, with the plugin (ms)", ["File", "Pillow", "Plugin", "Ratio", "`decode_png`", "Plugin", "Ratio"]
    )
    for name, file in png_files().items():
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
        yield progressive_jpegs()
        yield pngs()
        yield opencv(Path(folder))
        yield orientations()
        yield motion_photos(Path(folder))
    yield sizes()

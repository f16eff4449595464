"""The demo's pictures: reading the user's, drawing the built-in one, and the contact sheet."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

SIZE = (480, 360)  # width and height, about those of an ImageNet photograph
MOST_FILES = 256


def test_card() -> Image.Image:
    """Smooth colour, fine rings and lettering, so that any wrong turn or blur shows."""
    y, x = np.mgrid[0 : SIZE[1], 0 : SIZE[0]] / SIZE[0]
    rings = 0.85 + 0.15 * np.cos(300 * ((x - 0.5) ** 2 + (y - 0.375) ** 2))
    colours = np.stack([0.2 + 0.8 * x, 0.9 - 0.8 * y, 1 - 0.7 * x], axis=-1) * rings[..., None]
    card = Image.fromarray((255 * colours).astype(np.uint8))
    draw = ImageDraw.Draw(card)
    draw.rectangle((8, 8, SIZE[0] - 9, SIZE[1] - 9), outline="white", width=4)
    draw.text((SIZE[0] / 2, SIZE[1] / 2), "visionops", "white", ImageFont.load_default(80), "mm")
    return card


def _stretched(levels: np.ndarray, *, from_zero: bool) -> Image.Image:
    """Stretch levels to bytes: from the least finite value, or from zero if that is less, to the greatest."""
    finite = levels[np.isfinite(levels)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    low = min(low, 0) if from_zero else low
    levels = np.nan_to_num(levels, nan=low).clip(low, high)
    return Image.fromarray(((levels - low) * (255 / (high - low or 1))).round().astype(np.uint8))


def _files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """List a folder's files. Links are followed, as in ImageFolder, but each folder once. Hidden files are skipped."""
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        print(f"skipped {folder}: {error}", file=sys.stderr)
        return
    for path in paths:
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _files(path, seen)


def _read(path: Path) -> Image.Image:
    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith("I") or picture.mode == "F":  # convert() would clip these to white
        picture = _stretched(np.asarray(picture, np.float64), from_zero=picture.mode != "F")
    background = Image.new("RGBA", picture.size, "white")
    return ImageOps.fit(Image.alpha_composite(background, picture.convert("RGBA")).convert("RGB"), SIZE)


def read_pictures(source: Path) -> list[Image.Image]:
    """Read one file, or the first MOST_FILES pictures under a folder. An unreadable one is named and skipped."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    paths: Iterable[Path] = [source]
    if source.is_dir():
        paths = (path for path in _files(source, set()) if path.suffix.lower() in suffixes and not path.is_fifo())
    pictures = []
    for path in paths:
        try:
            pictures.append(_read(path))
        except Exception as error:  # Pillow's decoders raise many kinds
            print(f"skipped {path}: {error}", file=sys.stderr)
        if len(pictures) == MOST_FILES:
            break
    return pictures


def contact_sheet(rows: Mapping[str, Sequence[np.ndarray]]) -> Image.Image:
    """Make a captioned row of thumbnails for each list of [H, W, 3] images."""
    width, height, caption, gap = 160, 160, 28, 4
    columns = max(map(len, rows.values()))
    sheet = Image.new("RGB", (max(columns, 2) * (width + gap) + gap, len(rows) * (height + caption) + gap), "white")
    draw = ImageDraw.Draw(sheet)
    for row, (title, images) in enumerate(rows.items()):
        top = row * (height + caption)
        draw.text((gap, top + 6), title, "black", ImageFont.load_default(16))
        for column, image in enumerate(images):
            sheet.paste(Image.fromarray(image).resize((width, height)), (gap + column * (width + gap), top + caption))
    return sheet

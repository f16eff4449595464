"""The target of `make fuzz`: any input must fare with decode_image as it does with Pillow.

An input is a file, and then four bytes that choose how it is decoded. A file that starts as neither a JPEG nor a PNG is
taken as the filtered rows of a PNG, since a fuzzer seldom gets a change past zlib's checksum.
"""

import io
import struct
import sys
import zlib
from pathlib import Path

import atheris
import image_files
import numpy as np
from PIL import Image, ImageFile

with atheris.instrument_imports(include=["visionops._codecs"]):
    import visionops
    import visionops._codecs.loading
    from visionops._codecs.png import list_chunks

CORPUS = Path("corpus")
OPTION_BYTES = 4
MODES = ["RGB", "RGB", "RGBA", "L"]
DEFAULT_FLAGS = ["-max_total_time=1800", "-max_len=20000", "-timeout=60", "-print_final_stats=1"]
Image.MAX_IMAGE_PIXELS = 400_000  # which keeps each run short


def write_seeds() -> None:
    rng = np.random.default_rng(0)
    files = [image_files.random_jpeg(rng, side) for side in [24, 48, 100] * 40]
    files += [image_files.make_jpeg(rng, 500, 600, sampling, "flat") for sampling in image_files.SAMPLINGS]
    files += [image_files.random_png(rng, 24) for _ in range(20)]
    files += [rng.integers(0, 5, size, "u1").tobytes() for size in (50, 500, 3000)]
    CORPUS.mkdir()
    for index, file in enumerate(files):
        (CORPUS / f"seed-{index}").write_bytes(file + rng.bytes(OPTION_BYTES))


def with_sound_checksums(png: bytes) -> bytes:
    mended = bytearray(png)
    for chunk in list_chunks(memoryview(png)) or []:
        struct.pack_into(">I", mended, chunk.stop, zlib.crc32(chunk.name + png[chunk.start : chunk.stop]))
    return bytes(mended)


def png_of(rows: bytes, kind: int, width: int) -> bytes:
    """Make a PNG of as many whole rows as there are. Most of their first bytes are made into known filters."""
    mode = list(image_files.PNG_KINDS)[kind % len(image_files.PNG_KINDS)]
    row_bytes = 1 + width * image_files.PNG_KINDS[mode][2]
    height = len(rows) // row_bytes
    whole = bytearray(rows[: height * row_bytes])
    whole[::row_bytes] = bytes(first if first == 255 else first % 5 for first in whole[::row_bytes])
    return image_files.png_of_rows(bytes(whole), height, width, mode)


def box_within(file: bytes, across: int, down: int) -> tuple[int, int, int, int] | None:
    """Place each edge by four bits."""
    size, _ = image_files.outcome(lambda: list(Image.open(io.BytesIO(file)).size))
    if not isinstance(size, list):
        return None
    left, right = sorted(size[0] * part // 15 for part in divmod(across, 16))
    top, bottom = sorted(size[1] * part // 15 for part in divmod(down, 16))
    return left, top, right, bottom


def compare_with_pillow(data: bytes) -> None:
    if len(data) < OPTION_BYTES:
        return
    file, (switches, mode_index, across, down) = data[:-OPTION_BYTES], data[-OPTION_BYTES:]
    if file.startswith(image_files.PNG_SIGNATURE):
        file = with_sound_checksums(file) if switches & 4 else file
    elif not file.startswith(b"\xff\xd8\xff"):
        file = png_of(file, kind=switches >> 3, width=1 + across % 70)
    ImageFile.LOAD_TRUNCATED_IMAGES = bool(switches & 1)
    box = box_within(file, across, down) if switches & 2 else None
    mode = MODES[mode_index % len(MODES)]

    ours = image_files.outcome(lambda: visionops.decode_image(file, mode, box=box))
    pillows = image_files.outcome(lambda: image_files.pillow_pixels(file, mode, box))
    assert ours == pillows, f"mode {mode}, box {box}: we give {ours!s:.300}, and Pillow {pillows!s:.300}"


def main() -> None:
    if not CORPUS.exists():
        write_seeds()
    has_inputs = any(not argument.startswith("-") for argument in sys.argv[1:])
    inputs = [] if has_inputs else [str(CORPUS)]
    atheris.Setup([sys.argv[0], *DEFAULT_FLAGS, *sys.argv[1:], *inputs], compare_with_pillow)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

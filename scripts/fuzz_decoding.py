"""The target of `make fuzz`: by every way into the decoders, any input must fare as it does with the library.

An input is a file, and then five bytes that choose how it is decoded. A file that starts as neither a JPEG nor a PNG is
taken as the filtered rows of a PNG, since a fuzzer seldom gets a change past zlib's checksum.
"""

import collections
import io
import struct
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import atheris
import cv2
import image_files
import numpy as np
import torch
from PIL import Image, ImageFile
from torchvision import io as tv_io

with atheris.instrument_imports(include=["visionops._codecs", "transforms_plugin._opencv"]):
    import transforms_plugin
    import visionops
    import visionops._codecs.loading
    from transforms_plugin import _state
    from transforms_plugin._opencv import decoding as opencv_decoding
    from transforms_plugin._shared.plans import Decline
    from transforms_plugin._torchvision import decoding as torchvision_decoding
    from visionops._codecs.jpeg import Jpeg
    from visionops._codecs.png import Png, list_chunks
    from visionops._core.views import View

CORPUS = Path("corpus")
MODES = ["RGB", "RGB", "BGR", "RGBA", "L"]
OPENCV_FLAGS = [cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE, cv2.IMREAD_UNCHANGED, cv2.IMREAD_COLOR_RGB]
DEFAULT_FLAGS = ["-max_total_time=1800", "-max_len=20000", "-timeout=60", "-rss_limit_mb=4096", "-print_final_stats=1"]
REPORT_EVERY = 10_000  # inputs
Image.MAX_IMAGE_PIXELS = 400_000  # which keeps each run short


class Options(NamedTuple):
    way: int
    switches: int
    mode: int
    across: int
    down: int


OPTION_BYTES = len(Options._fields)
inputs_by_way: collections.Counter[str] = collections.Counter()


def write_seeds() -> None:
    rng = np.random.default_rng(0)
    files = [image_files.random_jpeg(rng, side) for side in [24, 48, 100] * 25]
    files += [image_files.random_progressive_jpeg(rng, side) for side in [12, 24, 48, 100] * 30]
    for sampling in image_files.SAMPLINGS:
        files.append(image_files.make_jpeg(rng, 500, 600, sampling, "flat"))
        files.append(image_files.make_jpeg(rng, 20, 600, sampling, "sky", quality=30, progressive=True))
    files += [image_files.random_png(rng, 24) for _ in range(20)]
    files += [image_files.with_exif(file, image_files.exif_with(index % 9)) for index, file in enumerate(files[::7])]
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


def compare_decode_image(file: bytes, options: Options) -> None:
    mode = MODES[options.mode % len(MODES)]
    with transforms_plugin.disabled():
        box = box_within(file, options.across, options.down) if options.switches & 2 else None
        ours = image_files.outcome(lambda: visionops.decode_image(file, mode, box=box))
        pillows = image_files.outcome(lambda: image_files.pillow_pixels(file, mode, box))
    assert ours[0] == pillows[0], f"mode {mode}, box {box}: we give {ours!s:.300}, and Pillow {pillows!s:.300}"
    # We may read EXIF data twice, and before an error that the reference meets first. Either may add a warning.
    raises = isinstance(pillows[0][0], type)
    assert raises or set(ours[1]) == set(pillows[1]), f"we warn of {ours[1]}, and Pillow of {pillows[1]}"


def compare_with_stock(call: Callable[[], Any]) -> None:
    ours = image_files.outcome(call)
    with transforms_plugin.disabled():
        stocks = image_files.outcome(call)
    assert ours == stocks, f"the plugin gives {ours!s:.300}, and stock {stocks!s:.300}"


def compare_pillow(file: bytes, options: Options) -> None:
    def load() -> tuple[object, ...]:
        image = Image.open(io.BytesIO(file))
        image.load()
        return image.mode, image.size, repr(image.info), image.getpalette(), image.tobytes()

    compare_with_stock(load)


def kind_of(file: bytes) -> type[Jpeg] | type[Png]:
    return Jpeg if file.startswith(Jpeg.SIGNATURE) else Png


def is_small(file: bytes) -> bool:
    """Tell whether we would take a header, and find few pixels in it. The other libraries have no such limit."""
    decoder = kind_of(file)(file)
    return decoder.obstacle is None and decoder.width * decoder.height <= Image.MAX_IMAGE_PIXELS


def compare_torchvision(file: bytes, options: Options) -> None:
    """Ask torchvision only about the files that we take, since some others make it allocate gigabytes."""
    data = torch.frombuffer(bytearray(file), dtype=torch.uint8)
    mode, turns = tv_io.ImageReadMode(options.mode % 5), bool(options.switches & 2)
    plan = torchvision_decoding.plan(data, mode.value, turns)
    if not is_small(file) or isinstance(torchvision_decoding.run(kind_of(file), plan, None), Decline):
        return

    def decode() -> tuple[object, ...]:
        result = tv_io.decode_image(data, mode, apply_exif_orientation=turns)
        return result.dtype, result.shape, result.stride(), result.numpy().tobytes()

    compare_with_stock(decode)


def compare_opencv(file: bytes, options: Options) -> None:
    """Ask OpenCV only about the files that we take, for the same reason."""
    buffer, flags = np.frombuffer(file, np.uint8), OPENCV_FLAGS[options.mode % len(OPENCV_FLAGS)]
    if options.switches & 2:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    plan = opencv_decoding.DecodePlan(View(buffer), flags)
    if not is_small(file) or isinstance(opencv_decoding.run_imdecode(kind_of(file), plan, None), Decline):
        return
    if options.switches & 1:
        compare_with_stock(lambda: cv2.imdecode(buffer, flags))
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "picture.jpg" if kind_of(file) is Jpeg else "picture.png")
        path.write_bytes(file)
        compare_with_stock(lambda: cv2.imread(str(path), flags))


WAYS = [compare_decode_image, compare_pillow, compare_torchvision, compare_opencv]


def compare(data: bytes) -> None:
    if len(data) < OPTION_BYTES:
        return
    file, options = data[:-OPTION_BYTES], Options(*data[-OPTION_BYTES:])
    if file.startswith(image_files.PNG_SIGNATURE):
        file = with_sound_checksums(file) if options.switches & 4 else file
    elif not file.startswith(Jpeg.SIGNATURE):
        file = png_of(file, kind=options.switches >> 3, width=1 + options.across % 70)
    ImageFile.LOAD_TRUNCATED_IMAGES = bool(options.switches & 1)
    way = WAYS[options.way % len(WAYS)]
    way(file, options)

    inputs_by_way[way.__name__] += 1
    if inputs_by_way.total() % REPORT_EVERY == 0:
        counts = transforms_plugin.stats()
        print(dict(inputs_by_way), "| decoded by the plugin:", {op: counts[op]["fast"] for op in counts}, flush=True)


def main() -> None:
    _state.spares_slower = False  # so that small files reach the kernels
    if not CORPUS.exists():
        write_seeds()
    has_inputs = any(not argument.startswith("-") for argument in sys.argv[1:])
    inputs = [] if has_inputs else [str(CORPUS)]
    atheris.Setup([sys.argv[0], *DEFAULT_FLAGS, *sys.argv[1:], *inputs], compare)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

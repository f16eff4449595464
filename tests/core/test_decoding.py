"""decode_image gives Pillow's pixels for sound files, and does so with our kernels."""

import io
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytest.importorskip("PIL")
pytest.importorskip("deflate")

from helpers import native_linux, peak_growth, pick
from image_files import (
    CONTENTS,
    FILTERS,
    NO_FILTER,
    PAETH,
    PNG_KINDS,
    SAMPLINGS,
    UP,
    find_segment,
    make_jpeg,
    make_pixels,
    make_png,
    outcome,
    pillow_pixels,
    pillows_decoders_used,
    png_chunk,
    png_of_rows,
    random_jpeg,
    random_png,
    saved,
)
from PIL import Image, UnidentifiedImageError

import visionops
from visionops import _kernels
from visionops._codecs.png import Png

needs_kernels = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")


def check(file, mode="RGB", box=None, *, by_kernels=True, note=""):
    with pillows_decoders_used() as used:
        result = visionops.decode_image(file, mode, box=box)
    expected = pillow_pixels(file, mode, box)
    assert result.dtype == expected.dtype and np.array_equal(result, expected), (note, mode, box)
    assert result.flags.writeable and result.flags.c_contiguous
    assert bool(used) != (by_kernels and _kernels.active.has("codec")), (note, mode, box)


def random_box(rng, file):
    width, height = Image.open(io.BytesIO(file)).size
    left, right = sorted(rng.choice(width + 1, 2, replace=False).tolist())
    top, bottom = sorted(rng.choice(height + 1, 2, replace=False).tolist())
    return left, top, right, bottom


def test_random_files_on_every_instruction_set(rng, isa):
    for index in range(60):
        check(random_jpeg(rng), note=index)
        check(random_png(rng), "RGBA", note=index)


@pytest.mark.parametrize("sampling", SAMPLINGS)
class TestJpeg:
    def test_every_remainder_of_an_mcu_and_a_vector(self, rng, sampling):
        for width, height in zip(range(5, 70), itertools.cycle(range(1, 36))):
            check(make_jpeg(rng, height, width, sampling, "noise", quality=90), note=(height, width))

    def test_every_quality(self, rng, sampling):
        for quality, content in zip(range(1, 101), itertools.cycle(["smooth", "noise", "edges"])):
            check(make_jpeg(rng, 75, 131, sampling, content, quality=quality), note=(quality, content))

    @pytest.mark.parametrize("content", CONTENTS)
    def test_many_windows(self, rng, sampling, content):
        for quality, optimize in (30, True), (75, False), (100, True):
            file = make_jpeg(rng, 531, 645, sampling, content, quality=quality, optimize=optimize)
            check(file, note=(quality, optimize))

    @pytest.mark.parametrize("mcus", [1, 3, 50, 170, 171, 1025])
    def test_restart_intervals(self, rng, sampling, mcus):
        for content in "smooth", "sky":
            file = make_jpeg(rng, 333, 517, sampling, content, restart_marker_blocks=mcus)
            check(file, note=content)
            check(file, box=random_box(rng, file), note=content)

    def test_long_sides(self, rng, sampling):
        check(make_jpeg(rng, 17, 4000, sampling))
        check(make_jpeg(rng, 3999, 16, sampling))

    def test_every_edge_of_a_box(self, rng, sampling):
        file = make_jpeg(rng, 35, 37, sampling, "noise", quality=95)
        for edge in range(1, 35):
            for box in (edge, 0, 37, 35), (0, edge, 37, 35), (0, 0, edge + 2, 35), (0, 0, 37, edge):
                check(file, box=box)

    def test_random_boxes(self, rng, sampling):
        file = make_jpeg(rng, 375, 500, sampling, quality=90)
        for _ in range(15):
            check(file, pick(rng, "RGB", "RGB", "RGBA", "L"), random_box(rng, file))


def test_a_large_jpeg(rng):
    pixels = np.tile(make_pixels(rng, 500, 1333, "smooth"), (6, 3, 1))
    check(saved(Image.fromarray(pixels), "JPEG", quality=90))


def test_components_that_share_their_tables_or_do_not(rng):
    """Pillow writes RGB with one set of tables. Marked as JFIF, the same blocks are YCbCr."""
    jfif = make_jpeg(rng, 8, 8)[2:20]
    file = saved(Image.fromarray(make_pixels(rng, 300, 400, "smooth")), "JPEG", keep_rgb=True, subsampling=0)
    check(file[:2] + jfif + file[2:])


def test_photographs_written_by_each_library(rng):
    cv2 = pytest.importorskip("cv2")
    data = pytest.importorskip("skimage.data")
    for photograph in data.astronaut(), data.chelsea(), data.camera():
        for kind in "JPEG", "PNG":
            check(saved(Image.fromarray(photograph), kind))
        check(cv2.imencode(".png", photograph)[1].tobytes())
        for sampling in 0x111111, 0x211111, 0x121111, 0x221111:
            options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling, cv2.IMWRITE_JPEG_RST_INTERVAL, pick(rng, 0, 0, 9)]
            check(cv2.imencode(".jpg", photograph, options)[1].tobytes(), note=hex(sampling))


@pytest.mark.parametrize("mode", PNG_KINDS)
class TestPng:
    @pytest.fixture(autouse=True)
    def _needs_the_mode(self, rng, mode):
        if Image.open(io.BytesIO(make_png(rng, 1, 1, mode))).mode != mode:
            pytest.skip("this Pillow widens 16-bit grey, and so decodes it itself")

    @pytest.mark.parametrize("filters", [*([each] for each in FILTERS), [NO_FILTER, UP], FILTERS], ids=str)
    def test_every_filter(self, rng, mode, filters):
        for height, width in (1, 1), (31, 7), (32, 16), (33, 33), (70, 129), (3, 4000):
            check(make_png(rng, height, width, mode, filters), mode, note=(height, width))

    def test_bands_of_both_kinds(self, rng, mode):
        rows = rng.integers(0, 256, (200, 1 + 45 * PNG_KINDS[mode][2]), "u1")
        rows[:, 0] = np.where(np.arange(200) // 32 % 2, PAETH, UP)
        check(png_of_rows(rows.tobytes(), 200, 45, mode, chunk_bytes=100), mode)

    def test_conversions_and_boxes(self, rng, mode):
        file = make_png(rng, 40, 50, mode)
        for wanted in "RGB", "BGR", "RGBA", "L", "LA", "F", "1", mode:
            for box in None, random_box(rng, file), (-3, 5, 60, 20):
                check(file, wanted, box)


def test_paeth_on_every_left_and_above(rng):
    """Pairs of rows of two pixels: the first sets the corner and what is above, and the second what is to the left."""
    corner, above, left = np.meshgrid(np.arange(0, 256, 51), np.arange(256), np.arange(256))
    corner = corner + rng.integers(0, 51, corner.shape)
    zeros = np.zeros_like(left)
    rows = np.stack([zeros + NO_FILTER, corner, above, zeros + PAETH, left - corner, zeros], axis=-1).astype("u1")
    check(png_of_rows(rows.tobytes(), 2 * left.size, 2, "L"), "L")


def test_indices_past_a_short_palette_are_black(rng):
    file = make_png(rng, 20, 30, "P")
    file = file[:33] + png_chunk(b"PLTE", rng.bytes(3 * 100)) + file[33 + 12 + 768 :]
    for mode in "RGB", "RGBA", "L":
        check(file, mode)


@pytest.mark.parametrize("where", ["before", "after"])
def test_transparency_reaches_the_conversion(rng, where):
    check(make_png(rng, 20, 30, "P", **{where: png_chunk(b"tRNS", bytes(range(200)))}), "RGBA")


def test_other_modes_and_boxes_of_a_jpeg(rng):
    for sampling in "grey", "4:2:0":
        file = make_jpeg(rng, 40, 50, sampling)
        for mode in "L", "BGR", "RGBA", "LA", "HSV", "YCbCr", "CMYK", "F":
            check(file, mode, (3, 4, 30, 21))
        check(file, box=[0.5, 1.5, 20.4, np.float32(30.6)])
        check(file, "1", (3, 4, 30, 21))
        check(file, box=(-5, 10, 60, 70))
        assert visionops.decode_image(file, box=(4, 4, 4, 9)).size == 0


@needs_kernels
def test_unusual_files_go_to_pillow_with_a_reason(rng):
    image = Image.fromarray(make_pixels(rng, 40, 50, "smooth"))
    wide_sampling = bytearray(saved(image, "JPEG"))
    wide_sampling[find_segment(wide_sampling, 0xC0) + 11] = 0x41
    jpegs = {
        "CMYK": saved(image.convert("CMYK"), "JPEG"),
        "narrow": saved(image.resize((4, 40)), "JPEG"),
        "sampling": bytes(wide_sampling),
    }
    pngs = {
        "under 8 bits": saved(image.convert("1"), "PNG"),
        "animated": saved(image, "PNG", save_all=True, append_images=[image.rotate(9)]),
    }
    for read, files in (_kernels.active.codec.Jpeg, jpegs), (Png, pngs):
        for reason, file in files.items():
            assert reason in read(file).obstacle
            check(file, by_kernels=False)
    assert np.array_equal(visionops.decode_image(saved(image, "BMP")), image)


def test_bad_arguments(rng, tmp_path):
    file = make_jpeg(rng, 30, 40)
    (tmp_path / "empty.jpg").touch()
    for error, words, arguments in [
        (TypeError, "source must be a path, a binary file or bytes", {"source": 3}),
        (TypeError, "source is a text file", {"source": io.StringIO()}),
        (TypeError, "as uint8, not float64", {"source": np.zeros(9)}),
        (ValueError, "in one dimension", {"source": np.zeros((9, 9, 3), "u1")}),
        (TypeError, "upright must be", {"upright": "no"}),
        *[(ValueError, "background must be", {"background": bad}) for bad in ("whit", "#0008", 256, 0.5, (1, 2))],
        (FileNotFoundError, "missing.jpg", {"source": tmp_path / "missing.jpg"}),
        (UnidentifiedImageError, "image file '[^<]*empty.jpg'$", {"source": tmp_path / "empty.jpg"}),
        (ValueError, "mode must be one of", {"mode": "rgb"}),
        (ValueError, "box must be .left", {"box": (1, 2, 3)}),
        (ValueError, "box must be finite", {"box": (0, 0, np.nan, 3)}),
        (ValueError, "left <= right", {"box": (5, 0, 4, 3)}),
        (ValueError, "box must lie within", {"box": (0, 0, 2**40, 3)}),
        (TypeError, "box must hold real numbers", {"box": "abcd"}),
        (Image.DecompressionBombError, "exceeds limit", {"box": (0, 0, 10**5, 10**5)}),
    ]:
        with pytest.raises(error, match=words):
            visionops.decode_image(**{"source": file} | arguments)


@pytest.mark.parametrize("limit", [None, 1200, 1199, 599])
def test_pillows_limit_on_pixels(rng, monkeypatch, limit):
    files = make_jpeg(rng, 30, 40), make_png(rng, 30, 40, "RGB")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    for file in files:
        result, warned = outcome(lambda: visionops.decode_image(file))
        assert (result, warned) == outcome(lambda: pillow_pixels(file))
        assert bool(warned) == (limit == 1199)
        assert (result[0] is Image.DecompressionBombError) == (limit == 599)


def test_threads_decode_side_by_side(rng):
    files = [random_jpeg(rng) for _ in range(12)] + [make_png(rng, 90, 70, "RGB")]
    expected = [pillow_pixels(file) for file in files]
    barrier = threading.Barrier(12)

    def decode_all(first):
        barrier.wait()
        order = np.roll(range(len(files)), first)
        return all(np.array_equal(visionops.decode_image(files[index]), expected[index]) for index in order)

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(decode_all, range(12)))


@needs_kernels
@native_linux
@pytest.mark.subprocess
def test_a_jpeg_needs_little_memory(rng, tmp_path):
    pixels = np.tile(make_pixels(rng, 400, 655, "smooth"), (1, 100, 1))  # the widest that JPEG allows
    path = tmp_path / "wide.jpg"
    path.write_bytes(saved(Image.fromarray(pixels), "JPEG", restart_marker_blocks=1))
    growth = peak_growth("import visionops, visionops._codecs.loading", f"visionops.decode_image({str(path)!r})")
    assert growth < pixels.nbytes + 2 * path.stat().st_size + 16e6

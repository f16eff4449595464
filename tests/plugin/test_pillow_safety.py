"""Awkward PIL images behave as they do without the plugin."""

import copy
import io
import math
import pickle
import threading

import numpy as np
import pytest
from helpers import ROOT, native_linux, peak_growth, run_code
from memory_guards import at_either_end, guarded, needs_mprotect
from pictures import PILLOW_SIMD, random_picture, random_pixels
from PIL import Image, ImageEnhance, ImageFile, ImageFilter, ImageOps, PngImagePlugin
from plugin_helpers import assert_same, check, falls_back, outcome, stock
from torchvision.transforms import functional as F

import transforms_plugin
import visionops
from transforms_plugin import _patching
from visionops._core.pictures import read
from visionops._filters import engine as filters
from visionops._kernels.filter import enums as filter_enums
from visionops._kernels.pixel import enums as pixel_enums
from visionops._kernels.warp import enums as warp_enums
from visionops._pixels import engine as pixels
from visionops._warps import engine as warps
from visionops._warps.requests import PILLOW

AFFINE, PERSPECTIVE = Image.Transform.AFFINE, Image.Transform.PERSPECTIVE
CALLS = {
    "resize": lambda image: image.resize((image.width * 2 // 3 + 2, image.height + 3)),
    "rotate": lambda image: image.rotate(20, Image.Resampling.BILINEAR),
    "gaussian_blur": lambda image: image.filter(ImageFilter.GaussianBlur(1)),
    "adjust_brightness": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "adjust_contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.7),
    "adjust_saturation": lambda image: ImageEnhance.Color(image).enhance(0.7),
    "adjust_sharpness": lambda image: ImageEnhance.Sharpness(image).enhance(0.7),
    "adjust_hue": lambda image: F.adjust_hue(image, 0.2),
    "point": lambda image: image.point(list(range(255, -1, -1)) * len(image.getbands())),
    "equalize": ImageOps.equalize,
    "autocontrast": ImageOps.autocontrast,
    "to_tensor": F.to_tensor,
    "pil_to_tensor": F.pil_to_tensor,
}
each_op = pytest.mark.parametrize("op", CALLS)


@pytest.fixture(params=["with_floors", "without_floors"])
def with_and_without_floors(request):
    """A floor reads a call's arguments too, but it keeps those of a small image from the plan."""
    if request.param == "without_floors":
        request.getfixturevalue("without_floors")


def assert_as_stock(call):
    assert_same(outcome(call), stock(lambda: outcome(call)))


def encoded(rng, kind, **options):
    Image.fromarray(random_pixels(rng, 70, 90)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@each_op
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
def test_lazy_and_truncated_files(rng, monkeypatch, op, kind):
    data = encoded(rng, kind)
    check(lambda: CALLS[op](Image.open(io.BytesIO(data))), op)
    for is_allowed in (False, True):
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", is_allowed)
        assert_as_stock(lambda: CALLS[op](Image.open(io.BytesIO(data[:-60]))))


@each_op
def test_info_that_comes_after_the_pixels(rng, op):
    data, chunk = encoded(rng, "PNG"), io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"tEXt", b"late\0note")
    check(lambda: CALLS[op](Image.open(io.BytesIO(data[:-12] + chunk.getvalue() + data[-12:]))), op)


@each_op
def test_a_file_that_turns_as_it_loads(rng, op):
    data = encoded(rng, "TIFF", tiffinfo={274: 6})
    assert_as_stock(lambda: CALLS[op](Image.open(io.BytesIO(data))))


@each_op
def test_read_only_mapped_subclassed_and_thin_images(rng, tmp_path, op, without_floors):
    class Mine(Image.Image):
        pass

    grey, mine = rng.integers(0, 256, (40, 60), "u1"), random_picture(rng, "RGB", least=3)
    mine.__class__ = Mine
    Image.fromarray(grey).save(tmp_path / "mapped.bmp")  # its rows run backwards
    padded = Image.frombuffer("L", (50, 40), grey, "raw", "L", 60, 1)
    side = 2 if op == "gaussian_blur" else 1  # the next test has the blur of thinner ones
    thin = [Image.fromarray(random_pixels(rng, *size)) for size in [(side, side), (side, 50), (50, side)]]
    with Image.open(tmp_path / "mapped.bmp") as mapped:
        for image in (Image.fromarray(grey), padded, mapped, mine, *thin):
            before = image.tobytes()
            check(lambda: CALLS[op](image), op)
            assert image.tobytes() == before


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1)])
def test_the_blur_of_one_row_or_column_stays_with_pillow(rng, size):
    image, blur = Image.fromarray(random_pixels(rng, *size)), CALLS["gaussian_blur"]
    result = falls_back(lambda: blur(image), "gaussian_blur", "a side of one pixel")
    assert_same(result, stock(lambda: blur(image)))


def test_images_in_several_blocks(rng):
    image = Image.fromarray(random_pixels(rng, 2100, 2100))
    visionops.set_num_threads(3)
    for op, call in CALLS.items():
        check(lambda: call(image), op)


@each_op
def test_other_modes_empty_and_closed_images_go_to_pillow(rng, op, with_and_without_floors):
    image = random_picture(rng, "RGB", least=5)
    closed, clear = image.copy(), image.copy()
    closed.close()
    clear.info["transparency"] = (1, 2, 3)
    others = [image.convert(mode) for mode in ("1", "P", "LA", "RGBA", "CMYK", "HSV", "YCbCr", "I", "F")]
    empty = [] if op == "gaussian_blur" else [Image.new("RGB", (0, 5))]  # it crashes Pillow 10's own blur
    for other in (*others, Image.new("I;16", (9, 9), 300), *empty, closed, clear):
        assert_as_stock(lambda: CALLS[op](other))
    bitmap = Image.new("1", (80, 80))  # stats() does not count the brightness of a small image
    falls_back(lambda: outcome(lambda: CALLS[op](bitmap)), op, "mode 1")


def test_odd_arguments_keep_pillows_results_and_errors(rng, with_and_without_floors):
    image, matrix = random_picture(rng, "RGB", least=20), [1, 0.1, 0, 0, 1, 0]
    for size in [(0, 5), (-1, 5), (5,), (5.0, 5), [5, 6], np.array([5, 6]), (np.int64(5), 6), "ab", None, (2**40, 1)]:
        assert_as_stock(lambda: image.resize(size))
        assert_as_stock(lambda: image.transform(size, AFFINE, matrix, 2))
    for box in [
        (0, 0, 999, 5),
        (-1, 0, 5, 5),
        (5, 5, 2, 9),
        (2, 2, 2, 2),
        (1, 1, 8, 8),
        (0.5, 0, 7.5, 7),
        (1, 2),
        "abcd",
    ]:
        assert_as_stock(lambda: image.resize((7, 7), box=box))
    for resample in (0, 1, 99, "bilinear", 2.0, True):
        assert_as_stock(lambda: image.resize((7, 7), resample, reducing_gap=2))
        assert_as_stock(lambda: image.resize((7, 7), resample))
        assert_as_stock(lambda: image.transform((7, 7), AFFINE, matrix, resample))
    for data in (None, matrix[:5], np.array(matrix), [*matrix, 7], ["a"] * 6, [1, 0.1, 4e4, 0, 1, 0], [1e3, 3, 0] * 2):
        assert_as_stock(lambda: image.transform((70, 70), AFFINE, data))
    assert_as_stock(lambda: image.transform((70, 70), PERSPECTIVE, [*matrix, -0.0301, 0.001], 2))
    assert_as_stock(lambda: image.transform((9, 9), Image.Transform.EXTENT, (0, 0, 5, 5), 2))
    for fill in [(1, 2), (1, 2, 3, 4), (300, -5, 7), (1.0, 2, 3), [1, 2, 3], "no colour", 1.5, 0x01020304, (1,)]:
        assert_as_stock(lambda: image.rotate(30, 2, fillcolor=fill))
    for factor in (math.nan, 1e30, "1", None, np.float32(0.3), True):
        assert_as_stock(lambda: ImageEnhance.Color(image).enhance(factor))
        assert_as_stock(lambda: F.adjust_hue(image, factor))
    for radius in (0, (0, 2), -1, 40, "2", (1, 2, 3), np.float32(2)):
        assert_as_stock(lambda: image.filter(ImageFilter.GaussianBlur(radius)))
    for table in ([1] * 5, [None] * 768, [math.nan] * 768, np.arange(768) % 7, [2**40] * 768, lambda level: level / 2):
        assert_as_stock(lambda: image.point(table))


def test_a_result_is_an_ordinary_image(rng, without_floors):
    image = random_picture(rng, "RGB", least=9)
    for image.info in ({}, {"dpi": (3, 4)}):
        result = check(lambda: image.resize((5, 4)), "resize")
        assert vars(result).keys() == vars(stock(lambda: image.resize((5, 4)))).keys()
        assert result.info is not image.info
        result.putpixel((0, 0), (1, 2, 3))
        assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result


def test_closing_the_source_on_another_thread_is_safe(rng):
    original = Image.fromarray(random_pixels(rng, 1500, 1500))
    expected = stock(lambda: original.resize((1400, 1400)))
    for delay in np.linspace(0, 0.004, 12):
        image = original.copy()
        (timer := threading.Timer(delay, image.close)).start()
        assert outcome(lambda: image.resize((1400, 1400))) in (expected, (ValueError, "Operation on closed image"))
        timer.join()


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_kernels_beside_guard_pages(rng, isa, mode, at_end):
    step = 4 if mode == "RGB" else 1

    def fenced(width, height, mode=mode):
        memory = guarded(rng.integers(0, 256, (height, width, 4 if mode == "RGB" else 1), "u1"), at_end)
        core = Image.core.map_buffer(memory, (width, height), "raw", 0, (mode, memory[0].size, 1))
        return read(Image.Image()._new(core), writable=True)

    for width in [*range(1, 19), 31, 33, 47, 65, 130]:
        height = int(rng.integers(1, 20))
        source, target = fenced(width, height), fenced(width, height)
        for size in [(width, 3), (3, height), (width // 5 + 1, 7), (2 * width + 1, 2)]:
            for kernel in (
                (filter_enums.TRIANGLE_KERNEL, filter_enums.LANCZOS_KERNEL) if size != (width, height) else ()
            ):
                filters.resize(
                    source,
                    fenced(*size),
                    channels_last=True,
                    kernel=kernel,
                    box=(0, 0, width, height),
                    down_first=rng.random() < 0.5,
                )
        filters.box_blur(source, target, 1.5, 7)
        filters.smooth(source, target)
        for interpolation in (warp_enums.NEAREST, warp_enums.BILINEAR, warp_enums.BICUBIC):
            for data in ([0.11, 0.001, 0, 0, 0.3, 0], [0.11, 0.001, -0.4, 0, 0.3, -0.2, 1e-4, 0]):
                warps.resample_as_pillow(
                    source, fenced(9 * width, 4 * height), data, interpolation, bytes(step), PILLOW
                )
        pixels.convert(pixel_enums.BLEND, source, target, fenced(width, height), 0.3)
        pixels.grey_total(source), pixels.equalizing_table(source), pixels.stretching_table(source)
        if mode == "RGB":
            pixels.convert(pixel_enums.SHIFT_HUE, source, target, None, 9)
            pixels.convert(pixel_enums.REORDER, source, target, bytes([2, 0, 1]))
            pixels.convert(pixel_enums.TO_GREY, source, fenced(width, height, "L"))
        pixels.convert(pixel_enums.LOOK_UP, source, target, bytes(range(256)) * len(mode))
        assert np.array_equal(np.asarray(source)[..., :3], np.asarray(target)[..., :3])


@native_linux
@pytest.mark.skipif(PILLOW_SIMD, reason="resize is left to it")
@pytest.mark.parametrize("size", [(384, 256), (5900, 40)])
def test_a_resize_of_24_megapixels_takes_no_more_memory_than_pillows(size):
    setup = "import transforms_plugin, PIL.Image; image = PIL.Image.new('RGB', (6000, 4000), 7)"
    setup += "; image.resize((3, 3), 2, (0, 0, 9, 9))"
    ours, theirs = (
        peak_growth(setup + switch, f"image.resize({size})") for switch in ("", "; transforms_plugin.unpatch()")
    )
    assert ours <= theirs + 2**19


def test_skipping_pillow_or_one_of_a_functions_ops(rng, without_floors):
    image = random_picture(rng, least=9)
    transforms_plugin.patch(skip=["rotate"])
    transforms_plugin.stats(reset=True)
    image.rotate(30)
    assert transforms_plugin.stats() == {}
    check(lambda: image.transform((9, 9), AFFINE, [1, 0.1, 0, 0, 1, 0]), "affine")
    transforms_plugin.patch(skip=["pillow"])
    transforms_plugin.stats(reset=True)
    for call in CALLS.values():
        call(image)
    assert transforms_plugin.stats() == {}
    assert not hasattr(Image.Image.resize, "__wrapped__")
    assert _patching.verdicts()["to_tensor"] == "left to Pillow: skipped"
    check(lambda: F.rotate(F.to_tensor(image), 30), "rotate")


def test_an_unknown_layout_means_no_patch_and_one_warning():
    result = run_code("""
        import PIL.Image, visionops._core.pictures as pictures
        find_layout = pictures.find_layout
        pictures.find_layout = lambda probes, guesses: find_layout(probes, [(a + 4, b + 8, c) for a, b, c in guesses])
        import transforms_plugin
        assert not hasattr(PIL.Image.Image.resize, "__wrapped__")
        assert PIL.Image.new("RGB", (9, 9)).resize((5, 5)).size == (5, 5)
    """)
    assert result.stderr.count("leaves PIL images to Pillow") == result.stderr.count("Warning:") == 1


def test_the_sample_files():
    for path in sorted((ROOT / "data" / "samples").iterdir()):
        for call in CALLS.values():
            assert_as_stock(lambda: call(Image.open(io.BytesIO(path.read_bytes()))))

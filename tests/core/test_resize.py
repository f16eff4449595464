"""visionops.resize, against a plain float64 version and Pillow."""

import numpy as np
import pytest
from helpers import native_linux, peak_growth, pick, random_image, restrided
from memory_guards import at_either_end, guarded, guarded_outputs, needs_mprotect
from numpy.testing import assert_allclose, assert_array_equal

import visionops
from visionops._core.jobs import SpecialPath, switch_off

CUBICS = [1.5, -2.5, 0, 1], [-0.5, 2.5, -4, 2]
KERNELS = {
    "box": lambda x: 1.0 * ((x > -0.5) & (x <= 0.5)),
    "bilinear": lambda x: np.maximum(1 - abs(x), 0),
    "hamming": lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (abs(x) < 1),
    "bicubic": lambda x: np.select([abs(x) < 1, abs(x) < 2], [np.polyval(terms, abs(x)) for terms in CUBICS]),
    "lanczos": lambda x: np.sinc(x) * np.sinc(x / 3) * (abs(x) < 3),
}


def weights(name, inputs, outputs, low, high):
    step = (high - low) / outputs
    offsets = np.arange(inputs) + 0.5 - (low + (np.arange(outputs)[:, None] + 0.5) * step)
    table = KERNELS[name](offsets / max(step, 1))
    return table / table.sum(1, keepdims=True)


def random_case(rng, dtype):
    height, width, *size = (int(rng.integers(1, pick(rng, 5, 40, 150))) for _ in range(4))
    image = random_image(rng, (*pick(rng, (), (), (2,), (2, 1)), height, width, pick(rng, 1, 2, 3, 3, 4, 7)), dtype)
    left, top = (int(rng.integers(0, 4 * side)) / 8 for side in (width, height))
    return image, size, pick(rng, (0, 0, width, height), (left, top, width - 0.25, height))


@pytest.mark.parametrize("name", list(KERNELS)[1:])
def test_floats_match_the_formula(rng, isa, name):
    for _ in range(40):
        image, size, (left, top, right, bottom) = random_case(rng, "f4")
        down, across = (
            weights(name, image.shape[-3], size[0], top, bottom),
            weights(name, image.shape[-2], size[1], left, right),
        )
        expected = np.einsum("yh,...hwc,xw->...yxc", down, image.astype("f8"), across, optimize=True)
        assert_allclose(
            visionops.resize(image, size, name, box=(left, top, right, bottom), layout="HWC"), expected, atol=2e-3
        )


@pytest.mark.parametrize("name", list(KERNELS)[1:])
def test_uint16_is_within_a_level_of_the_formula(rng, isa, name):
    for _ in range(25):
        image, size, (left, top, right, bottom) = random_case(rng, "u2")
        image = pick(rng, rng.integers(0, 65536, image.shape), 65535 * (image > 127)).astype("u2")  # edges overshoot
        down = weights(name, image.shape[-3], size[0], top, bottom)
        across = weights(name, image.shape[-2], size[1], left, right)
        expected = np.einsum("yh,...hwc,xw->...yxc", down, image.astype("f8"), across, optimize=True).clip(0, 65535)
        result = visionops.resize(image, size, name, box=(left, top, right, bottom), layout="HWC")
        assert result.dtype == "u2"
        assert_allclose(result, expected, atol=0.6, rtol=0)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("shape", [(3, 70_000, 2), (70_000, 3, 2)], ids=["wide", "tall"])
def test_slivers_get_the_same_answers(rng, isa, dtype, shape):
    image = random_image(rng, shape, dtype)
    for name, size in [("bilinear", (2, 2)), ("lanczos", (3, 7)), ("bicubic", (9, 3))]:
        result = visionops.resize(image, size, name)
        if dtype == "u1":
            Image = pytest.importorskip("PIL.Image")
            resample = getattr(Image.Resampling, name.upper())
            plane = Image.fromarray(image[..., 1].copy()).resize((size[1], shape[0]), resample)
            assert_array_equal(result[..., 1], plane.resize(size[::-1], resample))
        else:
            down, across = (weights(name, side, new, 0, side) for side, new in zip(shape, size))
            expected = down @ image[..., 1].astype("f8") @ across.T
            assert_allclose(result[..., 1], expected, atol=0.51 if dtype == "u2" else 1e-4, rtol=0)
        planes = visionops.resize(image.transpose(2, 0, 1).copy(), size, name, layout="CHW")
        assert_array_equal(planes.transpose(1, 2, 0), result)


@native_linux
@pytest.mark.parametrize(("shape", "dtype"), [((2, 4_000_000, 3), "f4"), ((4_000_000, 3, 3), "u1")])
def test_a_sliver_needs_little_more_memory_than_its_weights(shape, dtype):
    """Pillow's weights for it are 64 MB."""
    setup = f"import numpy as np, visionops; image = np.ones({shape}, '{dtype}')"
    assert peak_growth(setup, "visionops.resize(image, 2, layout='HWC')") < 90e6


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_reversed_and_skipped_channels_and_columns(rng, isa, dtype):
    for channels in (2, 3, 4):
        image = random_image(rng, (2, 37, 45, channels), dtype)
        for view in (
            image[..., ::-1],
            image[0, :, ::-1],
            image[1, ::-1, ::-1, ::-1],
            image[..., 1:],
            image[..., ::2, :],
        ):
            for size, name in [((20, 19), "bilinear"), ((50, 61), "bicubic"), ((17, 30), "nearest")]:
                result = visionops.resize(view, size, name)
                assert_array_equal(result, visionops.resize(view.copy(), size, name))
                assert result.flags.c_contiguous


def test_numpys_error_settings_change_nothing():
    halves = np.eye(9, dtype="f2") * np.float16(1e-4)
    calls = [
        lambda: visionops.resize(halves, 4),
        lambda: visionops.resize(halves, 4, box=(1e-60, 0, 5, 5)),
        lambda: visionops.resize(halves, 4, "nearest", box=(1e-45, 0, 4e-45, 5)),
    ]
    for call in calls:
        with np.errstate(all="raise"):
            result = call()
        assert_array_equal(result, call())


@pytest.mark.parametrize("name", ["nearest", *KERNELS])
def test_bytes_equal_pillows_two_passes(rng, isa, name):
    Image = pytest.importorskip("PIL.Image")
    resample = getattr(Image.Resampling, name.upper())
    for _ in range(40):
        image, (height, width), (left, top, right, bottom) = random_case(rng, "u1")
        result = visionops.resize(image, (height, width), name, box=(left, top, right, bottom), layout="HWC")
        for *index, channel in np.ndindex(*image.shape[:-3], image.shape[-1]):
            plane = Image.fromarray(image[(*index, ..., channel)].copy())
            plane = plane.resize((width, plane.height), resample, (left, 0, right, plane.height))
            assert_array_equal(
                result[(*index, ..., channel)], plane.resize((width, height), resample, (0, top, width, bottom))
            )


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f2"])
def test_layouts_strides_threads_and_special_paths_change_nothing(rng, isa, dtype):
    for _ in range(60):
        image, size, box = random_case(rng, dtype)
        name = pick(rng, "nearest", *KERNELS)
        switch_off(0)
        expected = visionops.resize(image, size, name, box=box, layout="HWC")
        assert expected.dtype == dtype
        visionops.set_num_threads(pick(rng, 1, 3))
        switch_off(pick(rng, 0, SpecialPath.PAIRING))
        assert_array_equal(visionops.resize(restrided(rng, image), size, name, box=box, layout="HWC"), expected)
        planes = np.moveaxis(image, -1, -3)
        for other in (planes, planes.copy(), restrided(rng, planes)):
            assert_array_equal(
                np.moveaxis(visionops.resize(other, size, name, box=box, layout="CHW"), -3, -1), expected
            )


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_beside_guard_pages(rng, isa, dtype, at_end):
    for width in [*range(1, 19), 31, 33, 70]:
        for channels in (1, 2, 3, 4, 5):
            image = random_image(rng, (pick(rng, 1, 2, 11), width, channels), dtype)
            for size in [(3, width), (len(image), width // 4 + 1), (9, 2 * width + 1)]:
                name = pick(rng, "nearest", "bilinear", "lanczos")
                with guarded_outputs(at_end):
                    result = visionops.resize(guarded(image, at_end), size, name, layout="HWC")
                assert_array_equal(result, visionops.resize(image, size, name, layout="HWC"))
            tall = random_image(rng, (17, width, channels), dtype)
            with guarded_outputs(at_end):
                result = visionops.resize(guarded(tall, at_end)[:, ::-1, ::-1], (17, width), layout="HWC")
            assert_array_equal(result, tall[:, ::-1, ::-1])


@pytest.mark.parametrize("dtype", ["?", "i2", ">u4", "i8", "f8"])
def test_nearest_keeps_any_dtype(rng, dtype):
    labels = random_image(rng, (5, 7), dtype)
    assert_array_equal(visionops.resize(labels, (10, 21), "nearest"), labels.repeat(2, 0).repeat(3, 1))


def test_flat_stays_flat_nan_stays_near_and_the_same_size_is_a_copy():
    for name in KERNELS:
        assert (visionops.resize(np.full((31, 45, 3), 255, "u1"), (17, 70), name) == 255).all()
    image = np.ones((40, 40), "f4")
    image[0, 0] = np.nan
    assert np.argwhere(np.isnan(visionops.resize(image, 20))).tolist() == [[0, 0]]
    assert_array_equal(result := visionops.resize(image, 40, "lanczos"), image)
    assert not np.shares_memory(result, image)
    assert visionops.resize(np.zeros((0, 4, 4, 3), "u1"), 2).shape == (0, 2, 2, 3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": 0}, ValueError, "size must be between"),
        ({"size": (2**23, 2**23)}, ValueError, "past the limit"),
        ({"size": 2.5}, TypeError, "size must be"),
        ({"interpolation": "area"}, ValueError, "interpolation must be one of"),
        ({"box": (0, 0, 9, 4)}, ValueError, "box .* within the image"),
        ({"box": (2, 0, 2, 4)}, ValueError, "box .* must have an area"),
        ({"box": (0, 0, np.nan, 4)}, ValueError, "box must be finite"),
        ({"box": (0, 4)}, ValueError, "box must be"),
        ({"image": np.ones((4, 4), "i4")}, TypeError, "image must be uint8"),
        ({"image": np.ones((0, 4), "u1")}, ValueError, "image has no pixels"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        visionops.resize(**{"image": np.ones((4, 4), "u1"), "size": 3} | options)

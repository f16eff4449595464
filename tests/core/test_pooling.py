import functools

import numpy as np
import pytest
import references
from helpers import native_linux, peak_growth, pick, random_rois, restrided
from numpy.testing import assert_allclose, assert_array_equal

import visionops
from visionops._core.jobs import SpecialPath, switch_off
from visionops._core.views import View
from visionops._kernels.pool import enums
from visionops._pooling import engine

pytestmark = pytest.mark.usefixtures("isa")

OPS = [visionops.roi_align, visionops.roi_pool, visionops.ps_roi_align, visionops.ps_roi_pool]
each_op = pytest.mark.parametrize("op", OPS)
MAPS = np.ones((2, 20, 17, 23), "f4")


def random_case(rng, dtype, position_sensitive=False):
    size, scale = tuple(rng.integers(1, pick(rng, 4, 10), 2).tolist()), pick(rng, 1.0, 0.25)
    channels = pick(rng, 1, 3, 8, 19, 32) * (size[0] * size[1] if position_sensitive else 1)
    maps = rng.normal(size=(2, channels, *rng.integers(1, 25, 2))).astype(dtype)
    rois = random_rois(rng, pick(rng, 1, 8), 2, maps.shape[2] / scale, maps.shape[3] / scale)
    return (
        pick(rng, maps, restrided(rng, maps), maps.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)),
        rois,
        size,
        scale,
    )


def large_case(rng, height, width):
    """Some boxes are inverted or off the map, and the middle image has none."""
    maps = rng.standard_normal((3, pick(rng, 9, 35), height, width), "f4").astype(pick(rng, "f4", "f4", "f8"))
    maps = pick(rng, maps, maps[:, :, ::-1], maps.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2))
    starts = rng.uniform(-30, (width + 10, height + 10), (200, 2))
    return maps, np.c_[rng.choice([0, 2], 200), starts, starts + rng.uniform(-15, pick(rng, 20, 60), (200, 2))]


@pytest.mark.parametrize("mode", ["avg", "max", "max_corner"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_roi_align_matches_the_reference(rng, dtype, mode):
    for _ in range(12):
        arguments = (*random_case(rng, dtype), pick(rng, -1, 0, 1, 2, 3), pick(rng, False, True))
        result = visionops.roi_align(*arguments, mode=mode)
        assert result.dtype == dtype
        assert_allclose(result, references.roi_align(*arguments, mode), atol=1e-4 if dtype == "f4" else 1e-12)


def test_ps_roi_align_matches_the_reference(rng):
    for _ in range(10):
        arguments = (*random_case(rng, pick(rng, "f4", "f8"), True), pick(rng, -1, 2))
        expected = references.position_sensitive(references.roi_align(*arguments, True))
        assert_allclose(visionops.ps_roi_align(*arguments), expected, atol=1e-4)


@pytest.mark.parametrize("convention", ["roi_pool", "torchvision", "rfcn"])
def test_pixel_pooling_matches_the_reference(rng, convention):
    for _ in range(25):
        maps, rois, size, scale = random_case(rng, "f8", convention != "roi_pool")
        if set(size) <= {1, 2, 4, 8}:  # bin edges are exact, so float32 finds the same ones
            maps = maps.astype("f4")
        expected = references.pixel_pool(maps, rois, size, scale, convention)
        if convention == "roi_pool":
            assert_array_equal(visionops.roi_pool(maps, rois, size, scale), expected)
        else:
            result = visionops.ps_roi_pool(maps, rois, size, scale, convention=convention)
            assert_allclose(result, references.position_sensitive(expected), atol=1e-5)


@pytest.mark.parametrize("mode", ["avg", "max", "max_corner", "roi_pool"])
def test_a_large_map_gives_what_its_channels_give_alone(rng, mode):
    """Many channels go down such a map in bands. One channel does not."""
    for _ in range(4):
        maps, rois = large_case(rng, *pick(rng, (301, 170), (700, 75), (150, 1100)))
        arguments = [rois, tuple(rng.integers(2, 8, 2).tolist())]
        op = visionops.roi_pool
        if mode != "roi_pool":
            options = {"sampling_ratio": pick(rng, -1, 1, 2, 3), "aligned": pick(rng, False, True), "mode": mode}
            op = functools.partial(visionops.roi_align, **options)
        result = op(maps, *arguments)
        for channel in (0, 7, -1):
            assert_array_equal(result[:, channel], op(maps[:, [channel]], *arguments)[:, 0])


@pytest.mark.parametrize("box_repeats", [1, 12])  # the larger result is streamed
@pytest.mark.parametrize(
    ("binning", "reduction"),
    [
        (enums.SAMPLED_ALIGNED, enums.MEAN),
        (enums.SAMPLED, enums.MAXIMUM),
        (enums.WHOLE_PIXELS, enums.MAXIMUM_HIDING_NAN),
    ],
)
@pytest.mark.parametrize("path", [SpecialPath.SWEEPING, SpecialPath.STREAMING, SpecialPath.POOL_PREFETCHING])
def test_a_special_path_gives_the_bits_of_the_plain_one(rng, binning, reduction, box_repeats, path):
    maps, rois = large_case(rng, 900, 90)
    maps, rois = maps[:, np.arange(40) % 9], np.tile(rois, (box_repeats, 1))
    spec = engine.Spec(binning, reduction, False, 7, 7, 1.0, pick(rng, 0, 2))
    results = engine.forward(spec, View(maps), View(rois), keeps_winners=reduction != enums.MEAN)
    switch_off(path)
    for result, plain in zip(
        results, engine.forward(spec, View(maps), View(rois), keeps_winners=reduction != enums.MEAN)
    ):
        assert_array_equal(result, plain)


def test_a_wide_map_matches_the_reference(rng):
    """The record of which pixels are needed takes several words for each row."""
    maps = rng.normal(size=(1, 16, 6, 1600))
    edges = [(0, 511), (505, 520), (512, 513), (300, 1300), (1023, 1024), (1530, 1700)]
    for left, right in edges:
        rois = np.array([[0, left, 0, right, 5]] * 30, "f8")
        expected = references.pixel_pool(maps, rois[:1], (2, 4), 1.0, "roi_pool")
        assert_array_equal(visionops.roi_pool(maps, rois, (2, 4))[-1:], expected)
        expected = references.roi_align(maps, rois[:1], (2, 4), 1.0, -1, True)
        assert_allclose(visionops.roi_align(maps, rois, (2, 4), aligned=True)[-1:], expected, atol=1e-12)


def test_figures_that_can_be_checked_by_hand():
    maps, box = np.arange(1.0, 17).reshape(1, 1, 4, 4), np.array([[0, 0, 0, 4, 4]])
    assert visionops.ps_roi_pool(maps, box, 1).item() == 6
    assert visionops.ps_roi_pool(maps, box, 1, convention="rfcn").item() == 8.5
    assert visionops.roi_pool(maps, box, 2).ravel().tolist() == [11, 12, 15, 16]
    assert visionops.roi_align(maps * 0 + 1, np.array([[0, 0, 0, 1, 1]]), 1, mode="max_corner").item() == 0.25


@each_op
def test_boxes_may_be_a_list_or_of_another_dtype_or_absent(rng, op):
    maps = rng.normal(size=MAPS.shape).astype("f4")
    rois = np.array([[0, 1, 2, 9, 8], [1, 0, 0, 20, 11], [1, 3, 3, 5, 9]], "f4")
    expected = op(maps, rois, 2)
    for boxes in (rois.astype("f8"), rois.astype("i8"), rois.astype(">f4"), [rois[:1, 1:], rois[1:, 1:]]):
        assert_array_equal(op(maps.astype(">f4"), boxes, 2), expected, strict=True)
    assert op(maps, rois[:0], 2).shape == op(maps[:0], [], 2).shape == (0, *expected.shape[1:])
    assert op(maps[:, :0], rois, 2).shape == (3, 0, 2, 2)


@each_op
def test_bad_arguments(op):
    good = [0, 1, 1, 5, 5]
    for index in (-1, 2, 1000, np.nan):
        with pytest.raises(ValueError, match="row 1 has image index"):
            op(MAPS, np.array([good, [index, 1, 1, 5, 5]]), 2)
    for corner in (np.nan, np.inf, -np.inf, 1e300):
        with pytest.raises(ValueError, match="row 1 is not finite"):
            op(MAPS, np.array([good, [0, 1, corner, 5, 5]]), 2)
    rois = np.array([good])
    for arguments, error, message in [
        ((MAPS, rois, 0), ValueError, "output_size"),
        ((MAPS, rois, (2, 2, 2)), ValueError, "output_size"),
        ((MAPS, rois, 2.5), TypeError, "output_size"),
        ((MAPS, rois, 2, np.nan), ValueError, "spatial_scale"),
        ((MAPS[..., :0], rois, 2), ValueError, "no pixels"),
        ((MAPS[0], rois, 2), ValueError, r"\[N, C, H, W\]"),
        ((MAPS, rois[:, 1:], 2), ValueError, r"\[K, 5\]"),
        ((MAPS, [rois], 2), ValueError, r"\[L, 4\]"),
        ((MAPS.astype(int), rois, 2), TypeError, "floating-point"),
    ]:
        with pytest.raises(error, match=message):
            op(*arguments)


def test_bad_options():
    rois = np.zeros((1, 5))
    for call, message in [
        (lambda: visionops.ps_roi_pool(MAPS, rois, 3), r"\[N, D\*3\*3, H, W\]"),
        (lambda: visionops.ps_roi_pool(MAPS, rois, 2, convention="caffe"), "convention"),
        (lambda: visionops.roi_align(MAPS, rois, 2, mode="min"), "mode"),
        (lambda: visionops.roi_align(MAPS, rois, 2, 1, 10**6), "sampling_ratio"),
        (lambda: visionops.roi_align(MAPS, rois, 2**16), "limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("side", [1e5, 1e7, 1e12, 1e37])
def test_a_giant_box_costs_no_more_than_the_map(side):
    for start in (0, -side):
        rois = np.array([[0, start, start, side, side]])
        assert abs(visionops.roi_align(MAPS, rois, 7)).max() < 1e-4
        assert abs(visionops.ps_roi_align(MAPS, rois, 2)).max() < 1e-4
        assert visionops.roi_pool(MAPS, rois, 7).max() == 1
    assert visionops.roi_align(MAPS, np.array([[0, 0, 0, side, side]]), 7, mode="max").max() == pytest.approx(1)


@pytest.mark.parametrize("box", [[9, 2, 3, 8], [2, 9, 8, 3], [4, 4, 4, 4], [9, 9, 3, 3]])
def test_an_inverted_or_empty_box_gives_zero(box):
    rois = np.array([[0, *box]])
    assert not visionops.ps_roi_align(MAPS, rois, 2).any()
    for mode in ("avg", "max", "max_corner"):
        assert not visionops.roi_align(MAPS, rois, 2, aligned=True, mode=mode).any()
    maps = np.arange(MAPS.size, dtype=float).reshape(MAPS.shape)
    assert_allclose(
        visionops.roi_align(maps, rois, 2, 1, 2, True), references.roi_align(maps, rois, (2, 2), 1, 2, True)
    )


def test_nan_reaches_only_the_bins_that_hold_it():
    maps = MAPS.copy()
    maps[:, :, 0, 0] = np.nan
    for op in OPS:
        assert np.isfinite(op(maps, np.array([[0, 15, 10, 40, 30]]), 2)).all()
    for channels in (1, 20):
        pooled = visionops.roi_pool(maps[:, :channels], np.array([[0, 0, 0, 9, 9]] * 9), 2)
        assert (np.isnan(pooled) == [[True, False], [False, False]]).all()
    assert np.isneginf(visionops.roi_pool(MAPS * -np.inf, np.array([[0, 0, 0, 9, 9]]), 2)).all()


def test_float16_sums_in_float32(rng):
    maps, rois = rng.normal(0.5, 0.01, (1, 1, 201, 201)).astype("f2"), np.array([[0, 0, 0, 200, 200]])
    for op in (visionops.roi_align, visionops.ps_roi_align, visionops.ps_roi_pool):
        assert op(maps, rois, 1).dtype == "f2"
        assert op(maps, rois, 1).item() == pytest.approx(0.5, abs=1e-3)


@native_linux
def test_scratch_memory_does_not_grow_with_a_box():
    setup = "import numpy as np, visionops; maps = np.ones((1, 16, 50, 50), 'f4')"
    assert peak_growth(setup, "visionops.roi_align(maps, np.array([[0, -9e4, -9e4, 9e4, 9e4]] * 200), 7)") < 4e6


@native_linux
def test_a_large_map_is_not_copied_whole():
    setup = """
import numpy as np, visionops
maps = np.ones((1, 32, 1000, 300), 'f4')
rois = np.array([[0, 0, y, 300, y + 30] for y in range(0, 1000, 10)])
"""
    assert peak_growth(setup, "visionops.roi_pool(maps, rois, 7)") < 8e6  # the map has 38 MB


def test_a_wrong_shape_is_refused_before_anything_is_converted():
    vast = np.broadcast_to(np.float16(1), (2**20, 2**20, 2**10))
    with pytest.raises(ValueError, match="input must have shape"):
        visionops.roi_pool(vast, np.zeros((1, 5)), 2)
    with pytest.raises(ValueError, match="boxes must have shape"):
        visionops.roi_pool(np.ones((1, 1, 4, 4)), vast, 2)


@each_op
def test_half_maps_are_pooled_as_float32_is(rng, op):
    every_half = np.arange(2**16, dtype="u2").view("f2").reshape(1, 64, 32, 32)
    for maps in (every_half, every_half[:, :4], every_half.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)):
        for count in (1, 200):
            rois = random_rois(rng, count, 1, 32, 32)
            with np.errstate(all="ignore"):
                assert_array_equal(op(maps, rois, 2), op(maps.astype("f4"), rois, 2).astype("f2"))

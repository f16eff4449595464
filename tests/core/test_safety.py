"""No input may crash, touch memory out of bounds, change the caller's data or depend on how it is run."""

import re
from functools import partial

import numpy as np
import pytest
from helpers import pick, random_boxes, random_image, random_rois, restrided
from memory_guards import at_either_end, guarded, guarded_outputs, needs_mprotect
from numpy.testing import assert_array_equal

import visionops
from visionops import _kernels
from visionops._core import threads
from visionops._core.jobs import SpecialPath, switch_off


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_warps_beside_guard_pages(rng, isa, dtype, layout, at_end):
    for width in [*range(1, 19), 31, 32, 33]:
        for channels in (1, 2, 3, 4, 5):
            height = pick(rng, 1, 2, 3, 11)
            image = random_image(
                rng, (height, width, channels) if layout == "HWC" else (channels, height, width), dtype
            )
            flip = (slice(None),) * (layout == "CHW") + (slice(None, None, pick(rng, 1, 1, -1)),)
            fenced = guarded(image, at_end)[flip]
            # Enlarging fills whole vectors with the pixels nearest the ends.
            for matrix in ([[1, 0, 0], [0, 1, 0]], [[9, 0, 0], [0, 3, 0]], [[9, 0.1, 0], [0, 3, 0], [1e-4, 0, 1]]):
                size = (int(height * matrix[1][1]), int(width * matrix[0][0]))
                for interpolation in ("nearest", "bilinear", pick(rng, "bilinear", "bicubic")):
                    border = pick(rng, "constant", "constant", "constant", "wrap")
                    warp = partial(visionops.warp, interpolation=interpolation, border=border, layout=layout)
                    with guarded_outputs(at_end):
                        result = warp(fenced, matrix, size)
                    assert_array_equal(result, warp(image[flip], matrix, size))


def random_affine(rng, source, size):
    """From output points to source points. Most are gentle enough to be staged, and some miss the image."""
    angle = np.radians(pick(rng, 0, 90, 45, rng.uniform(0, 360), rng.uniform(0, 360)))
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = linear @ pick(rng, np.eye(2), np.diag(rng.uniform(0.05, 2.1, 2)), [[1, rng.uniform(-1, 1)], [0, -1]])
    middle = np.array(source[::-1]) * pick(rng, 0.5, rng.uniform(-0.5, 1.5, 2), rng.uniform(-0.5, 1.5, 2), 1e5)
    return np.vstack([np.c_[linear, middle - linear @ size[::-1] / 2], [0, 0, 1]])


@needs_mprotect
@at_either_end
def test_three_float_planes_give_the_bits_of_interleaved_pixels(rng, isa, at_end):
    """Only the planes are staged."""
    for _ in range(120):
        source, size = (rng.integers(pick(rng, 2, 16), pick(rng, 20, 70, 70, 600), 2).tolist() for _ in range(2))
        planes = rng.standard_normal((3, 3, *source), "f4")
        planes.flat[rng.integers(planes.size)] = pick(rng, 0, 0, 0, np.nan, np.inf)
        planes = guarded(planes, at_end)[:, :: pick(rng, 1, 1, -1), :: pick(rng, 1, 1, -1)]
        matrices = np.linalg.inv([random_affine(rng, source, size) for _ in planes])
        matrices[:, 2] = 0, 0, 1
        matrices[rng.integers(3), 2, 0] = pick(rng, 0, 0, 0, 1e-4)
        warp = partial(visionops.warp, matrix=matrices, size=size, fill=pick(rng, None, [1, -2, 0.3], np.nan))
        visionops.set_num_threads(pick(rng, 1, 3))
        with guarded_outputs(at_end):
            result = warp(planes, layout="CHW")
        assert_array_equal(np.moveaxis(result, 1, -1), warp(np.moveaxis(planes, 1, -1).copy(), layout="HWC"))


def test_only_three_float_planes_are_cut_into_regions(isa, monkeypatch):
    """Staging never shows in a result, so its larger units are the evidence that it was chosen."""
    units = []
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1)
    monkeypatch.setattr(threads, "run", lambda job: units.append(job.units))
    visionops.rotate(np.ones((3, 224, 224), "f4"), 30, "bilinear", layout="CHW")
    visionops.rotate(np.ones((224, 224, 3), "f4"), 30, "bilinear")
    switch_off(SpecialPath.STAGING)
    visionops.rotate(np.ones((3, 224, 224), "f4"), 30, "bilinear", layout="CHW")
    assert units == [7 if isa == "portable" else 1, 7, 7]


@pytest.mark.parametrize("path", [SpecialPath.STAGING, SpecialPath.STREAMING, SpecialPath.PREFETCHING])
def test_a_special_path_gives_the_bits_of_the_plain_one(rng, path):
    planes = rng.random((3, 1200, 1250), "f4")
    calls = [partial(visionops.rotate, planes, 33, mode, layout="CHW") for mode in ("nearest", "bilinear")]
    results = [call() for call in calls]
    switch_off(path)
    assert all(np.array_equal(call(), result) for call, result in zip(calls, results))


@pytest.mark.parametrize("width", [2**16, 2**16 + 1], ids=["staged", "too wide"])
def test_the_far_end_of_wide_float_planes(rng, isa, width):
    planes = rng.random((3, 40, width), "f4")
    matrix = np.linalg.inv([[0.6, -0.8, width - 30], [0.8, 0.6, -10], [0, 0, 1]])[:2]
    result = visionops.warp(planes, matrix, (50, 50), layout="CHW")
    assert result.any()
    assert_array_equal(np.moveaxis(result, 0, -1), visionops.warp(np.moveaxis(planes, 0, -1).copy(), matrix, (50, 50)))


@needs_mprotect
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_a_batch_that_outgrows_the_cache_equals_its_images(rng, isa, interpolation, layout):
    """Such a batch is prefetched and streamed, which its images alone are not."""
    height, width, channels = rng.integers(20, 90), pick(rng, 57, 101, 515), pick(rng, 1, 3, 3, 4, 30)
    image = random_image(rng, (height, width, channels) if layout == "HWC" else (channels, height, width), "f4")
    image.flat[rng.integers(image.size)] = pick(rng, 1, np.nan)
    repeats = 17 * 2**20 // (5 * image.nbytes) + 1
    matrices = np.eye(3) + rng.uniform(-1, 1, (5, 3, 3)) * [[0.3, 0.3, 5], [0.05, 0.3, 5], [2e-4, 2e-4, 0]]
    matrices[:2, 2, :2] = 0
    warp = partial(visionops.warp, interpolation=interpolation, fill=3, layout=layout)
    visionops.set_num_threads(3)
    with guarded_outputs(at_end=True):
        result = warp(guarded(np.broadcast_to(image, (5, repeats, *image.shape)), at_end=True), matrices)
    for copies, matrix in zip(result, matrices):
        assert_array_equal(copies, np.broadcast_to(warp(image, matrix), copies.shape))


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fields_pooling_and_boxes_beside_guard_pages(rng, isa, dtype, at_end):
    for width in [*range(1, 19), 31, 32, 33]:
        maps = rng.normal(size=(1, pick(rng, 8, 32, 36), 3, width)).astype(dtype)
        rois = np.array([[0, 0, 0, width, 3], [0, -2, -2, width + 2, 5]] * 4, dtype)
        boxes, scores = random_boxes(rng, width, 50, 50).astype(dtype), rng.random(width).astype(dtype)
        field = rng.uniform(0, 3, (2, width)).astype("f4")
        for function, *arrays in [
            (visionops.remap, maps[0, 0], field, field),
            (partial(visionops.roi_align, output_size=(1, width)), maps, rois),
            (lambda x, r: visionops.roi_align(x.transpose(0, 3, 1, 2), r, 3), maps.transpose(0, 2, 3, 1), rois),
            (partial(visionops.roi_pool, output_size=(1, width)), maps, rois),
            (partial(visionops.ps_roi_align, output_size=2), maps, rois),
            (partial(visionops.ps_roi_pool, output_size=2, convention="rfcn"), maps, rois),
            (visionops.box_iou, boxes, boxes),
            (partial(visionops.box_iou, paired=True), boxes, boxes),
            (visionops.match_boxes, boxes, boxes),
            (visionops.encode_boxes, boxes, boxes),
            (visionops.decode_boxes, boxes, boxes),
            (partial(visionops.nms, iou_threshold=0.5), boxes, scores),
        ]:
            with guarded_outputs(at_end):
                result = function(*[guarded(array, at_end) for array in arrays])
            assert_array_equal(result, function(*arrays))


EXTREMES = [0, -0.0, 1e-45, 1e-30, 0.5, -1, 90, 2**24, 2**31, -(2**31), 1e18, -3e38, 1e308, np.inf, -np.inf, np.nan]
REFUSALS = "finite|past the limit|must be positive|negative|zero|NaN|image index|singular|collinear|right angle|too far"


def random_call(rng, extreme):
    """A public function with its options bound, and its array arguments."""

    def spoiled(values):
        values = np.array(values, np.float64)
        while extreme and values.size and rng.random() < 0.5:
            values.flat[rng.integers(values.size)] = pick(rng, *EXTREMES)
        return values

    def number(low, high, shape=()):
        return spoiled(rng.uniform(low, high, shape))

    def floats(values):
        with np.errstate(over="ignore"):
            return spoiled(values).astype(precision)

    precision, size = pick(rng, "f2", "f4", "f4", "f8"), rng.integers(1, 70, 2).tolist()
    image = random_image(
        rng, (*pick(rng, (), (3,)), *size, pick(rng, 1, 3, 4, 6)), pick(rng, "u1", "u1", "i2", "i8", "f4")
    )
    image = floats(image) if image.dtype.kind == "f" else image
    warp = {"interpolation": pick(rng, "nearest", "bilinear", "bicubic"), "layout": "HWC", "fill": pick(rng, None, 3)}
    warp["border"] = pick(rng, "constant", "constant", "replicate", "reflect", "wrap")
    square = np.array([[0, 0], [40, 0], [40, 40], [0, 40]])
    bins = rng.integers(1, 4, 2).tolist()
    maps = floats(rng.normal(size=(2, bins[0] * bins[1] * pick(rng, 1, 9, 33), 9, 14)))
    pooled = maps, floats(random_rois(rng, rng.integers(20), 2, 9, 14))
    pool, ratio = {"output_size": bins, "spatial_scale": number(0.5, 2)}, pick(rng, -1, 2, 5)
    count = pick(rng, 0, 1, 30, 600)
    pair = [floats(random_boxes(rng, count, 90, 90)) for _ in range(2)]
    overlap = {"mode": pick(rng, "iou", "iof", "giou", "diou", "ciou"), "offset": number(0, 1)}
    coding, scores = {"means": number(0, 1, 4), "stds": number(0.1, 1, 4)}, floats(rng.random(count))
    matrix = (np.eye(3) + number(-1, 1, (3, 3)) * [[0.5], [0.5], [0.002]])[: pick(rng, 2, 3)]
    affine = {"angle": number(-9, 9), "translate": number(-9, 9, 2), "scale": number(0.5, 2), "shear": number(-9, 9, 2)}
    calls = [
        (
            visionops.rotate,
            [image],
            {"angle": number(-99, 99), "expand": rng.random() < 0.5, "center": number(0, 9, 2), **warp},
        ),
        (visionops.affine, [image], affine | warp),
        (visionops.perspective, [image, square, square + number(-5, 5, (4, 2))], warp),
        (visionops.warp, [image, matrix], warp),
        (visionops.remap, [image, number(-9, 80, (5, 21)), number(-9, 80, (5, 21))], warp),
        (visionops.roi_align, pooled, {"sampling_ratio": ratio, "aligned": rng.random() < 0.5, **pool}),
        (visionops.roi_align, pooled, {"mode": pick(rng, "max", "max_corner"), **pool}),
        (visionops.roi_pool, pooled, pool),
        (visionops.ps_roi_align, pooled, {"sampling_ratio": ratio, **pool}),
        (visionops.ps_roi_pool, pooled, {"convention": pick(rng, "torchvision", "rfcn"), **pool}),
        (
            visionops.box_iou,
            pair,
            {"fmt": pick(rng, "xyxy", "xywh", "cxcywh"), "paired": rng.random() < 0.5, **overlap},
        ),
        (visionops.match_boxes, pair, overlap),
        (visionops.encode_boxes, pair, coding),
        (visionops.decode_boxes, [pair[0], pair[1] / 100], {"wh_ratio_clip": number(0.01, 1), **coding}),
        (visionops.nms, [pair[0], scores], {"iou_threshold": number(0, 1)}),
        (visionops.batched_nms, [pair[0], scores, spoiled(rng.integers(0, 3, count))], {"iou_threshold": number(0, 1)}),
    ]
    function, arrays, options = pick(rng, *calls)
    return partial(function, **options), arrays


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extreme", [False, True], ids=["ordinary", "extreme"])
def test_results_do_not_depend_on_strides_threads_or_instruction_set(rng, monkeypatch, extreme):
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1)  # so that even small jobs are shared
    for _ in range(500):
        with np.errstate(all="ignore"):
            function, arrays = random_call(rng, extreme)
        copies, results = [array.copy() for array in arrays], []
        for name in _kernels.instruction_sets():
            monkeypatch.setattr(_kernels, "active", _kernels.Kernels(name))
            visionops.set_num_threads(1)
            try:
                results.append(function(*arrays))
            except ValueError as error:
                assert extreme
                assert re.search(REFUSALS, str(error))
                break
            visionops.set_num_threads(rng.integers(2, 6))
            assert_array_equal(function(*[restrided(rng, array) for array in arrays]), results[-1], str(function))
        for array, copy in zip(arrays, copies):
            assert_array_equal(array, copy)
        if len(results) > 1 and not extreme:
            # The portable module fuses nothing, which can move a nearest pixel that is almost a tie.
            vector, portable = (np.asarray(result, np.float64) for result in (results[0], results[-1]))
            level = 1 if arrays[0].dtype.kind != "f" else 0.2 if arrays[0].ndim > 2 else 1e-4
            assert (~np.isclose(vector, portable, 2e-3, level, equal_nan=True)).sum() <= 18 + vector.size // 500, (
                function
            )

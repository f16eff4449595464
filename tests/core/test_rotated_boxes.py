"""Rotated boxes: overlap, matching and RoIAlign."""

import numpy as np
import pytest
import references
from helpers import pick, random_boxes, random_rotated, restrided
from memory_guards import at_either_end, guarded, guarded_outputs, needs_mprotect
from numpy.testing import assert_allclose, assert_array_equal

import visionops

pytestmark = pytest.mark.usefixtures("isa")

BOX = np.float32([[5, 5, 4, 2, 30]])
MAPS = np.ones((1, 8, 9, 9), "f4")


def iou(first, second, **options):
    return visionops.box_iou(first, second, "cxcywhr", **options)


def in_every_format(boxes):
    corners = np.array([references.rotated_corners(box) for box in boxes])
    yield "cxcywhr", boxes
    yield "xywhr", np.hstack([corners[:, 0], boxes[:, 2:]])
    yield "xyxyxyxy", corners.reshape(-1, 8)
    yield "xyxyxyxy", corners[:, ::-1].reshape(-1, 8)


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_overlap_matches_a_polygon_clip_in_every_format(rng, mode):
    first, second = (random_rotated(rng, count, 100, 100).astype("f8") for count in (19, 41))
    expected = np.array([[references.rotated_overlap(a, b, mode) for b in second] for a in first])
    assert 0.05 < (expected > 0).mean() < 0.9
    for (fmt, a), (_, b) in zip(in_every_format(first), in_every_format(second)):
        result = visionops.box_iou(restrided(rng, a), b, fmt, mode=mode)
        assert_allclose(result, expected, atol=1e-11)
        assert_array_equal(result == 0, expected == 0)
    narrow = iou(first.astype("f4"), second.astype("f4"), mode=mode)
    assert_array_equal(narrow, iou(first, second, mode=mode).astype("f4"), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_hard_cases(rng, dtype):
    for _ in range(40):
        centre = pick(rng, 0, 10_000) + rng.uniform(0, 9, 2)
        width, height = pick(rng, (30, 10), (20, 20), (900, 0.01), (0.003, 0.002))
        angle = pick(rng, 0, 45, 90, -180, 1e-4, rng.uniform(-360, 360))
        along = np.array([np.cos(np.radians(angle)), -np.sin(np.radians(angle))]) * width
        boxes = np.array(
            [
                [*centre, width, height, angle],
                [*centre, height, width, angle + 90],
                [*centre, width, height, angle + 1e-3],
                [*centre, width, height, angle + 90],
                [*centre + along, width, height, angle],
                [*centre + along / 2, width, height, angle - 180],
                [*centre + along / 4, width / 2, height, angle],
                [*centre, 0, height, angle],
                [*centre, -width, -height, angle],
            ],
            dtype,
        )
        result = iou(boxes, boxes)
        assert_allclose(result, [[references.rotated_overlap(a, b) for b in boxes] for a in boxes], atol=1e-6)
        assert_array_equal(result, result.T)
        assert 0 <= result.min() <= result.max() <= 1


def test_at_angle_0_it_is_the_upright_overlap(rng):
    boxes = random_rotated(rng, 700, 100, 100).round().astype("f8")
    boxes[:, 4] = 0
    assert_allclose(iou(boxes, boxes), visionops.box_iou(boxes[:, :4], boxes[:, :4], "cxcywh"), atol=1e-13)


def test_the_angle_is_counter_clockwise_on_the_screen():
    stick, spots = np.float32([[0, 0, 40, 4, 45]]), np.float32([[10, -10, 1, 1, 0], [10, 10, 1, 1, 0]])
    assert iou(spots, stick, mode="iof").tolist() == [[1], [0]]


@pytest.mark.parametrize("cols", [1, 13, 600])
def test_pairs_matches_batches_and_threads_agree_with_the_matrix(rng, cols):
    first, second = random_rotated(rng, 2 * 150, 99, 99).reshape(2, 150, 5), random_rotated(rng, cols, 99, 99)
    second[cols // 2] = second[0]
    visionops.set_num_threads(1)
    matrix = np.stack([iou(each, second) for each in first])
    visionops.set_num_threads(3)
    assert_array_equal(iou(first, second), matrix)
    overlaps, indices = visionops.match_boxes(first, second, fmt="cxcywhr")
    assert_array_equal(overlaps, matrix.max(-1), strict=True)
    assert_array_equal(indices, matrix.argmax(-1), strict=True)
    assert_array_equal(iou(first, second[indices], paired=True), overlaps)


def test_empty_and_huge_boxes():
    assert iou(BOX[:0], BOX).shape == (0, 1)
    assert [each.tolist() for each in visionops.match_boxes(BOX, BOX[:0], fmt="xywhr")] == [[0], [-1]]
    assert visionops.nms(BOX[:0], np.ones(0), 0.5, fmt="cxcywhr").shape == (0,)
    huge = np.float32([[0, 0, 3e38, 3e38, 1e30]])
    assert (iou(huge, huge), iou(huge, BOX), iou(BOX, huge, mode="iof")) == (1, 0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: iou(BOX, BOX, mode="giou"), "mode must be 'iou', 'iof' or 'ios'"),
        (lambda: iou(BOX, BOX, offset=1), "offset must be 0"),
        (lambda: iou(BOX, BOX[:, :4]), r"boxes2 must have shape \[..., N, 5\]"),
        (lambda: iou(BOX, np.float32([BOX[0], [1, 1, 1, 1, np.nan]])), "boxes2 must be finite.* box 1"),
        (lambda: visionops.nms(BOX * np.inf, np.ones(1), 0.5, fmt="xywhr"), "boxes must be finite"),
        (lambda: visionops.nms(BOX, np.ones(1), 0.5, fmt="xyxyxyxy"), r"shape \[N, 8\]"),
        (lambda: visionops.roi_align_rotated(MAPS, BOX, 2), r"\[K, 6\]"),
        (lambda: visionops.roi_align_rotated(MAPS, [BOX[:, :4]], 2), r"\[L, 5\]"),
        (lambda: visionops.roi_align_rotated(MAPS, [BOX, BOX], 2), "row 1 has image index 1"),
        (lambda: visionops.roi_align_rotated(MAPS, np.c_[[np.nan], BOX], 2), "row 0 has image index nan"),
        (lambda: visionops.roi_align_rotated(MAPS, [BOX * [1, 1, 1, 1, np.inf]], 2), "row 0 is not finite"),
        (lambda: visionops.roi_align_rotated(MAPS, [BOX], 2, 1e30), "within 2"),
        (lambda: visionops.roi_align_rotated(MAPS[:, :, :0], [BOX], 2), "no pixels"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def random_pooling(rng, dtype):
    height, width = rng.integers(1, 40, 2)
    maps = rng.normal(size=(2, pick(rng, 1, 3, 8, 37), height, width)).astype(dtype)
    boxes = random_rotated(rng, 9, height * 2, width * 2, 0.3)
    boxes[:3, 2:4] *= [[9], [0], [-1]]
    return maps, np.c_[rng.integers(0, 2, 9), boxes], (pick(rng, 1, 2, 9), pick(rng, 1, 3, 8)), 0.5, pick(rng, -1, 2, 9)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_roi_align_matches_the_reference(rng, dtype):
    for _ in range(12):
        maps, *rest = random_pooling(rng, dtype)
        result = visionops.roi_align_rotated(maps, *rest)
        assert result.dtype == dtype
        assert_allclose(result, references.roi_align_rotated(maps, *rest), atol=100 * np.finfo(dtype).eps + 1e-12)
        assert_array_equal(visionops.roi_align_rotated(restrided(rng, maps), *rest), result)


def test_roi_align_at_angle_0_is_the_aligned_one(rng):
    maps, corners = rng.normal(size=(1, 9, 20, 30)), random_boxes(rng, 20, 20, 30, 0.2).astype("f8")
    boxes = np.c_[(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2], np.zeros(20)]
    for ratio in (-1, 2):
        expected = visionops.roi_align(maps, [corners], (3, 4), 1, ratio, True)
        assert_allclose(visionops.roi_align_rotated(maps, [boxes], (3, 4), 1, ratio), expected, atol=1e-11)


def test_a_huge_roi_costs_only_what_the_map_holds():
    for angle in (0, 33, 90):
        pooled = visionops.roi_align_rotated(np.ones((1, 1, 3, 20_000)), [np.array([[9, 2, 4e9, 4e9, angle]])], 2)
        assert_allclose(pooled.sum() * 2e9**2, 4 * 20_001, rtol=0.26)
    assert visionops.roi_align_rotated(MAPS, np.zeros((0, 6)), 2).shape == (0, 8, 2, 2)


@needs_mprotect
@at_either_end
def test_beside_guard_pages(rng, at_end):
    for _ in range(20):
        maps, rois, *rest = random_pooling(rng, pick(rng, "f4", "f8"))
        boxes = rois[: rng.integers(1, 10), 1:]

        def results(maps, boxes):
            matches = visionops.match_boxes(boxes, boxes, fmt="cxcywhr")
            return visionops.roi_align_rotated(maps, rois, *rest), iou(boxes, boxes), *matches

        with guarded_outputs(at_end):
            fenced = results(guarded(maps, at_end), guarded(boxes, at_end))
        for ours, expected in zip(fenced, results(maps, boxes)):
            assert_array_equal(ours, expected)

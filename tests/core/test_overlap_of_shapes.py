"""Quadrilaterals against shapely, and "ios", merge_boxes and mask_iou against plain loops."""

import numpy as np
import pytest
from helpers import native_linux, peak_growth, pick, random_boxes, random_rotated, restrided
from numpy.testing import assert_allclose, assert_array_equal

import visionops
from visionops._core.box_formats import as_corners

QUAD = "xyxyxyxy"


def share(shared, first, second, mode):
    whole = {"iou": first + second - shared, "iof": first + 0 * second, "ios": np.minimum(first, second)}[mode]
    return np.divide(shared, whole, out=np.zeros(np.shape(shared)), where=whole > 0)


def upright_overlap(boxes, mode):
    boxes = boxes.astype("f8")
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return share(sides.clip(0).prod(-1), areas[:, None], areas, mode)


def greedy_owners(overlaps, scores, threshold):
    """Return the survivors, and the first of them that suppresses each box."""
    kept, owners = [], {}
    for index in np.argsort(-scores, kind="stable"):
        owners[index] = next((each for each in kept if overlaps[each, index] > threshold), index)
        if owners[index] == index:
            kept.append(index)
    return kept, np.array([owners[index] for index in range(len(scores))])


def shapely_overlap(first, second, mode):
    shapely = pytest.importorskip("shapely")
    shapes = []
    for boxes in (first, second):
        polygons = shapely.polygons(boxes.reshape(-1, 4, 2))
        shapes.append(np.where(shapely.is_valid(polygons), polygons, shapely.convex_hull(polygons)))
    shared = shapely.area(shapely.intersection(shapes[0][:, None], shapes[1]))
    return share(shared, shapely.area(shapes[0])[:, None], shapely.area(shapes[1]), mode)


@pytest.mark.parametrize("mode", ["iou", "iof", "ios"])
@pytest.mark.parametrize("kind", ["any corners", "on a small grid", "far from the origin"])
def test_quadrilaterals_against_shapely(rng, isa, kind, mode):
    """Random corners are convex, concave or crossed. On a grid they share edges, and some have no area."""
    boxes = rng.integers(0, 5, (70, 8)).astype("f8") if kind == "on a small grid" else rng.uniform(0, 50, (70, 8))
    expected = shapely_overlap(boxes[:30], boxes[30:], mode)
    boxes += 1e5 * (kind == "far from the origin")
    assert_allclose(visionops.box_iou(boxes[:30], boxes[30:], QUAD, mode=mode), expected, atol=3e-8)
    best, _ = visionops.match_boxes(boxes[:30], boxes[30:], fmt=QUAD, mode=mode)
    assert_allclose(best, expected.max(1), atol=3e-8)


def test_a_parallelogram_is_not_its_rectangle():
    box = np.array([[0.0, 0, 100, 0, 130, 30, 30, 30]])
    mirrored = np.array([[30.0, 0, 130, 0, 100, 30, 0, 30]])
    assert visionops.box_iou(box, np.roll(box, 2), QUAD) == 1
    assert visionops.box_iou(box, mirrored, QUAD) == pytest.approx(0.739, abs=1e-3)


@pytest.mark.parametrize("mode", ["iou", "ios"])
def test_nms_of_quadrilaterals_against_a_greedy_loop(rng, isa, mode):
    boxes = as_corners(random_rotated(rng, 150, 100, 100).astype("f8"), "cxcywhr") + rng.uniform(-3, 3, (150, 8))
    scores = rng.random(150)
    kept, _ = greedy_owners(shapely_overlap(boxes, boxes, mode), scores, 0.3)
    assert_array_equal(visionops.nms(boxes, scores, 0.3, fmt=QUAD, mode=mode), kept)


@pytest.mark.parametrize("mode", ["iou", "ios"])
@pytest.mark.parametrize(("count", "spread"), [(200, 0), (1500, 30)])  # the second is searched by a tree
def test_nms_and_merging_against_a_greedy_loop(rng, isa, mode, count, spread):
    boxes = random_boxes(rng, count, 100, 100).astype("f8") + np.tile(rng.uniform(0, 100 * spread, (count, 2)), 2)
    scores, classes = rng.integers(1, 50, count) / 50, rng.integers(0, pick(rng, 1, 3), count)
    overlaps = upright_overlap(boxes, mode)
    assert_allclose(visionops.box_iou(boxes, boxes, mode=mode), overlaps, atol=1e-12)
    kept, owners = greedy_owners(overlaps * (classes[:, None] == classes), scores, 0.1)
    assert_array_equal(visionops.batched_nms(boxes, scores, classes, 0.1, mode=mode), kept)

    unions, best, groups = visionops.merge_boxes(boxes, scores, 0.1, idxs=classes, mode=mode)
    means = visionops.merge_boxes(boxes, scores, 0.1, idxs=classes, mode=mode, method="weighted")[0]
    assert_array_equal(np.array(kept)[groups], owners)
    assert_array_equal(best, scores[kept])
    for row, owner in enumerate(kept):
        members = boxes[owners == owner]
        assert_array_equal(unions[row], [*members[:, :2].min(0), *members[:, 2:].max(0)])
        assert_allclose(means[row], np.average(members, 0, scores[owners == owner]))


@pytest.mark.parametrize("mode", ["iou", "iof", "ios"])
def test_mask_iou_against_numpy(rng, isa, mode):
    for _ in range(25):
        size = rng.integers(1, pick(rng, 9, 120), 2)
        first, second = (rng.random((count, *size)) < rng.choice([0, 0.01, 0.5, 1], (count, 1, 1)) for count in (5, 4))
        shared = (first[:, None] & second).sum((2, 3))
        expected = share(shared, first.sum((1, 2))[:, None], second.sum((1, 2)), mode)
        dtype = np.dtype(pick(rng, "?", "u1", "i2", "i4", "i8"))
        first = first.astype(dtype) if dtype.kind == "b" else first.astype(dtype) << dtype.type(8 * dtype.itemsize - 1)
        layout = pick(rng, np.asarray, np.asfortranarray, lambda masks: restrided(rng, masks))
        assert_array_equal(visionops.mask_iou(layout(first), layout(second), mode=mode), expected.astype("f4"))


@native_linux
@pytest.mark.subprocess
def test_mask_iou_needs_under_a_quarter_of_the_masks_memory():
    setup = "import numpy as np, visionops; masks = np.ones((120, 480, 640), bool)"
    assert peak_growth(setup, "visionops.mask_iou(masks[:100], masks[100:])") < 120 * 480 * 640 / 4


def test_empty_inputs():
    assert visionops.mask_iou(np.zeros((0, 4, 4), "?"), np.zeros((3, 4, 4), "?")).shape == (0, 3)
    assert visionops.mask_iou(np.zeros((2, 0, 4), "?"), np.zeros((3, 0, 4), "?")).tolist() == [[0] * 3] * 2
    assert [each.shape for each in visionops.merge_boxes(np.zeros((0, 4)), np.zeros(0), 0.5)] == [(0, 4), (0,), (0,)]
    assert visionops.box_iou(np.zeros((0, 8)), np.zeros((2, 8)), QUAD).shape == (0, 2)


def test_errors_name_the_argument():
    masks, boxes, scores = np.zeros((1, 4, 4), "?"), np.ones((2, 4)), np.ones(2)
    for call, message in [
        (lambda: visionops.mask_iou(masks[0], masks), "masks1 must have shape"),
        (lambda: visionops.mask_iou(masks, masks * 0.5), "masks2 must be bool or integer"),
        (lambda: visionops.mask_iou(masks, masks[:, 1:]), "one height and width"),
        (lambda: visionops.mask_iou(masks, masks, mode="giou"), "mode must be"),
        (lambda: visionops.nms(boxes, scores, 0.5, mode="iof"), "mode must be"),
        (lambda: visionops.merge_boxes(boxes, scores, -1), "threshold must not be negative"),
        (lambda: visionops.merge_boxes(boxes, scores, 0.5, method="mean"), "method must be"),
        (lambda: visionops.merge_boxes(boxes, -scores, 0.5, method="weighted"), "scores must be finite and not neg"),
        (lambda: visionops.merge_boxes(boxes, scores, 0.5, idxs=scores[:1]), "idxs must have shape"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()

"""NMS in every format, by neighbourhood, and soft."""

import numpy as np
import pytest
import references
from helpers import native_linux, pick, random_rotated, run_code
from numpy.testing import assert_allclose, assert_array_equal

import visionops
from visionops._core.jobs import SpecialPath, switch_off

pytestmark = pytest.mark.usefixtures("isa")

FORMATS = ["xyxy", "xywh", "cxcywh", "cxcywhr", "xywhr", "xyxyxyxy"]
BOXES, SCORES = np.float32([[0, 0, 10, 10], [0, 0, 10, 5], [20, 20, 30, 30]]), np.float32([0.9, 0.8, 0.5])


def scene(rng, count, fmt, side):
    """On a grid of whole numbers, so that overlaps tie."""
    boxes = random_rotated(rng, count, 60, 60).round()
    boxes[:, :2] = rng.integers(-side, side, (count, 2))
    if fmt == "xyxyxyxy":
        return np.float32([references.rotated_corners(box).ravel() for box in boxes])
    if fmt == "xyxy":
        boxes[:, 2:4] += boxes[:, :2]
    return boxes if fmt.endswith("r") else boxes[:, :4]


@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize(("count", "side"), [(1, 9), (200, 20), (2300, 300)])
def test_nms_is_the_greedy_one(rng, fmt, count, side):
    boxes, scores = scene(rng, count, fmt, side).astype(pick(rng, "f4", "f8")), rng.integers(0, 50, count)
    overlaps, classes = visionops.box_iou(boxes, boxes, fmt), (rng.random(count) < 0.1).astype(int)
    for threshold in (0, 0.25, 0.5):
        expected = references.greedy(overlaps, scores, threshold)
        assert_array_equal(visionops.nms(boxes, scores, threshold, fmt=fmt), expected)
    assert_array_equal(visionops.nms(boxes, scores, 0.5, fmt=fmt, max_output=1600), expected[:1600])
    expected = references.greedy(overlaps * (classes == classes[:, None]), scores, 0.3)
    assert_array_equal(visionops.batched_nms(boxes, scores, classes, 0.3, fmt=fmt), expected)


@pytest.mark.parametrize("fmt", ["xyxy", "cxcywhr"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_tree_changes_nothing_whatever_the_boxes(rng, fmt, dtype):
    count = pick(rng, 4096 + 128, 4097 + 128, 6001)
    boxes, scores = scene(rng, count, fmt, 700).astype(dtype), rng.random(count)
    oddities = [1e30, -1e30, 1e4, 0, -1, *([np.nan, np.inf, -np.inf] if fmt == "xyxy" else [])]
    boxes[rng.integers(0, count, 60), rng.integers(0, 4, 60)] = rng.choice(oddities, 60)
    boxes[-300:] = boxes[-1]
    result = visionops.nms(boxes, scores, 0.2, fmt=fmt)
    switch_off(SpecialPath.NEIGHBOURHOODS)
    assert_array_equal(result, visionops.nms(boxes, scores, 0.2, fmt=fmt))
    assert 1500 < len(result) < count - 300


def test_the_tree_may_start_after_a_crowd(rng):
    halves = np.geomspace(5, 500, 400)[rng.integers(0, 400, (400, 2))]
    boxes, scores = np.vstack([np.hstack([-halves, halves]), scene(rng, 4000, "xyxy", 700)]), -np.arange(4400)
    result = visionops.nms(boxes, scores, 0.8)
    switch_off(SpecialPath.NEIGHBOURHOODS)
    assert_array_equal(result, visionops.nms(boxes, scores, 0.8))
    assert (result < 400).sum() > 128


@pytest.mark.parametrize("function", [lambda *given: visionops.nms(*given, 0.5), visionops.soft_nms])
def test_too_many_boxes_are_refused_before_they_are_read(function):
    with pytest.raises(ValueError, match="boxes has 137438953472 rows, past the limit"):
        function(np.broadcast_to(BOXES[0], (2**37, 4)), np.broadcast_to(SCORES[0], 2**37))


@native_linux
def test_signals_are_heeded_while_crossing_boxes_are_measured(isa):
    """A timer on CPU time finds the longest stretch of work in which no handler could run."""
    code = """
        import signal, time, numpy as np, visionops
        sticks = np.zeros((30_000, 5))
        sticks[:, 2:] = np.random.default_rng(0).uniform((900, 0.01, 0), (1000, 0.02, 180), (30_000, 3))
        def note(*_):
            moments.append(time.process_time())
            if len(moments) == 3:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        signal.signal(signal.SIGVTALRM, note)
        for function, options in ((visionops.nms, {"iou_threshold": 0.4}), (visionops.soft_nms, {})):
            moments = []
            note()
            try:
                function(sticks, np.ones(30_000), fmt="cxcywhr", **options)
            except KeyboardInterrupt:
                print(max(np.diff(moments)) - 0.1)
    """
    delays = run_code(code, env={"VISIONOPS_ISA": isa}).stdout.split()
    assert len(delays) == 2
    assert max(map(float, delays)) < 0.2


@pytest.mark.parametrize("fmt", ["xyxy", "cxcywh", "cxcywhr"])
@pytest.mark.parametrize("method", ["gaussian", "linear"])
def test_soft_nms_matches_the_plain_loop(rng, fmt, method):
    for count in (0, 1, 9, 300):
        boxes, scores = scene(rng, count, fmt, 40).astype("f8"), rng.integers(0, 20, count) / 20
        sigma, threshold, least = pick(rng, 0.1, 0.5), pick(rng, 0, 0.3), pick(rng, 1e-3, 0.1)
        keep, final = references.soft_nms(visionops.box_iou(boxes, boxes, fmt), scores, method, sigma, threshold, least)
        options = {"method": method, "sigma": sigma, "iou_threshold": threshold, "score_threshold": least, "fmt": fmt}
        indices, lowered = visionops.soft_nms(boxes, scores, **options)
        assert_array_equal(indices, keep)
        assert_allclose(lowered, final, rtol=1e-12)


def test_soft_nms_by_hand():
    indices, scores = visionops.soft_nms(BOXES, SCORES)
    assert (indices.tolist(), scores.dtype) == ([0, 2, 1], np.float32)
    assert_allclose(scores, [0.9, 0.5, 0.8 * np.exp(-0.5)], rtol=1e-6)
    assert visionops.soft_nms(BOXES, SCORES, method="linear", score_threshold=0.45)[0].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "hard"}, "method must be"),
        ({"sigma": 0}, "sigma must be positive"),
        ({"score_threshold": -1}, "score_threshold must not be negative"),
        ({"iou_threshold": np.nan}, "iou_threshold must be finite"),
        ({"scores": SCORES * [1, np.nan, 1]}, "NaN, but row 1"),
        ({"scores": SCORES * [1, 1, np.inf]}, "infinity, but row 2"),
        ({"scores": SCORES[:2]}, "one per box"),
    ],
)
def test_soft_nms_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        visionops.soft_nms(**{"boxes": BOXES, "scores": SCORES} | options)

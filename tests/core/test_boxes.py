import numpy as np
import pytest
import references
from helpers import native_linux, peak_growth, pick, random_boxes, restrided
from numpy.testing import assert_allclose, assert_array_equal

import visionops

pytestmark = pytest.mark.usefixtures("isa")

each_mode = pytest.mark.parametrize("mode", ["iou", "iof", "giou", "diou", "ciou"])
each_float = pytest.mark.parametrize("dtype", ["f4", "f8"])
BOXES = np.array([[0, 0, 10, 10], [5, 0, 15, 10], [20, 20, 30, 30]], "f4")
SCORES = np.array([0.9, 0.8, 0.7], "f4")


@each_mode
@each_float
@pytest.mark.parametrize("offset", [0, 1])
def test_overlap_matches_the_reference_in_every_format(rng, dtype, mode, offset):
    first, second = (random_boxes(rng, rng.integers(1, 20), 100, 100).astype(dtype) for _ in range(2))
    expected = np.array([[references.box_overlap(a, b, mode, offset) for b in second] for a in first])
    for fmt, convert in {
        "xyxy": lambda b: restrided(rng, b),
        "xywh": lambda b: np.hstack([b[:, :2], b[:, 2:] - b[:, :2] + offset]),
        "cxcywh": lambda b: np.hstack([(b[:, :2] + b[:, 2:]) / 2, b[:, 2:] - b[:, :2] + offset]),
    }.items():
        result = visionops.box_iou(convert(first), convert(second), fmt, mode=mode, offset=offset)
        assert result.dtype == dtype
        assert_allclose(result, expected, atol=1e-5 if dtype == "f4" else 1e-12)


@each_mode
@each_float
def test_paired_batched_and_matched_agree_with_the_matrix(rng, dtype, mode):
    count = rng.integers(513, 700)
    first, second = (random_boxes(rng, 2 * count, 30, 30).round().astype(dtype).reshape(2, -1, 4) for _ in range(2))
    matrix = visionops.box_iou(first, second, mode=mode)
    assert_array_equal(matrix[1], visionops.box_iou(first[1], second[1], mode=mode))
    assert_array_equal(visionops.box_iou(first, second[0], mode=mode)[0], matrix[0])
    assert_array_equal(visionops.box_iou(first, second, mode=mode, paired=True), matrix.diagonal(0, 1, 2))
    overlaps, indices = visionops.match_boxes(first, second, mode=mode)
    assert_array_equal(overlaps, matrix.max(-1), strict=True)
    assert_array_equal(indices, matrix.argmax(-1))


@pytest.mark.parametrize(("mode", "lowest"), [("iou", 0), ("giou", -1), ("diou", -1), ("ciou", -1.5)])
def test_overlap_is_symmetric_and_bounded(rng, mode, lowest):
    boxes = np.vstack([random_boxes(rng, 200, 100, 100), rng.integers(0, 4, (100, 4))]).astype("f4")  # some inverted
    matrix = visionops.box_iou(boxes, boxes, mode=mode)
    assert_array_equal(matrix, matrix.T)
    assert_allclose(matrix.diagonal()[:200], 1, atol=1e-6)
    assert lowest <= matrix[:200, :200].min() <= matrix.max() <= 1 + 1e-6


def test_narrow_and_wide_integers():
    assert visionops.box_iou(np.array([[0, 0, 9, 9]], "u1"), np.array([[20, 20, 29, 29]], "u1")).item() == 0
    for dtype, shift in (("i4", 0), ("u2", 0), ("f2", 0), ("i8", 2**40)):
        wide = (np.array([[0, 0, 49_152, 49_152], [0, 0, 24_576, 49_152]]) + shift).astype(dtype)
        assert_array_equal(visionops.box_iou(wide[:1], wide[1:]), np.float32([[0.5]]), strict=True)
        assert visionops.nms(wide, np.array([1, 2], "u1"), 0.4).tolist() == [1]


def test_empty_inputs_and_empty_boxes():
    none = BOXES[:0]
    assert visionops.box_iou(none, BOXES).shape == (0, 3)
    assert visionops.box_iou(BOXES, none).shape == (3, 0)
    assert visionops.box_iou(none, none, paired=True).shape == (0,)
    assert [result.tolist() for result in visionops.match_boxes(BOXES, none)] == [[0, 0, 0], [-1, -1, -1]]
    assert visionops.encode_boxes(none, none).shape == (0, 4)
    assert visionops.decode_boxes(none, np.zeros((0, 8))).shape == (0, 8)
    assert_array_equal(visionops.nms(none, SCORES[:0], 0.5), np.zeros(0, "i8"), strict=True)
    assert_array_equal(visionops.batched_nms(none, SCORES[:0], SCORES[:0], 0.5), np.zeros(0, "i8"), strict=True)
    for mode in ("iou", "iof", "giou", "diou", "ciou"):
        assert visionops.box_iou(np.ones((1, 4)), np.ones((1, 4)), mode=mode).item() == 0
        assert np.isnan(visionops.box_iou(BOXES, BOXES * (np.nan, 1, 1, 1), mode=mode)).all()


@each_float
@pytest.mark.parametrize("offset", [0, 1])
def test_encode_matches_the_reference_and_decode_inverts_it(rng, dtype, offset):
    for count in (1, 7, 8, 9, 5000):
        anchors, targets = (random_boxes(rng, count, 500, 500).astype(dtype) for _ in range(2))
        options = {"means": rng.normal(0, 0.1, 4), "stds": rng.uniform(0.1, 1, 4), "offset": offset}
        deltas = visionops.encode_boxes(restrided(rng, anchors), targets, **options)
        tolerance = 1e-5 if dtype == "f4" else 1e-13
        assert_allclose(
            deltas, references.encode_boxes(anchors, targets, **options), atol=5 * tolerance, rtol=tolerance
        )
        assert_allclose(visionops.decode_boxes(anchors, deltas, **options), targets, atol=100 * tolerance)


def test_float32_logarithm_and_exponential_over_their_whole_range():
    sides = np.float32([0, 1e-42, *np.geomspace(1e-37, 1e37, 4001), *np.linspace(0.5, 2, 4001), np.inf, -1, np.nan])
    unit = np.tile(np.float32([0, 0, 1, 1]), (len(sides), 1))
    with np.errstate(all="ignore"):
        logs = np.log(sides.astype("f8"))
        assert_allclose(visionops.encode_boxes(unit, np.where(unit, sides[:, None], unit))[:, 2], logs, rtol=4e-7)
    deltas = np.where(unit, logs[:, None], 0).astype("f4")[2:-3]
    boxes = visionops.decode_boxes(unit[2:-3] - 0.5, deltas, wh_ratio_clip=1e-300)
    assert_allclose(boxes[:, 2], np.exp(deltas[:, 2].astype("f8")) / 2, rtol=3e-7)


def test_decode_clips_and_takes_classes_and_batches(rng):
    anchor = np.array([[10.0, 10, 20, 20]])
    assert_allclose(
        visionops.decode_boxes(anchor, np.array([[0, 0, 99, -99]]), wh_ratio_clip=0.5), [[5, 12.5, 25, 17.5]]
    )
    assert visionops.decode_boxes(anchor, np.array([[0, 0, 3, 3]]), max_shape=(30, 40)).tolist() == [[0, 0, 40, 30]]
    anchors, deltas = random_boxes(rng, 11, 99, 99), rng.normal(size=(2, 11, 12)).astype("f4")
    assert_array_equal(
        visionops.decode_boxes(anchors, deltas)[1, :, 4:8], visionops.decode_boxes(anchors, deltas[1, :, 4:8])
    )


@each_float
def test_nms_equals_the_greedy_reference_ties_included(rng, dtype):
    for _ in range(12):
        count, threshold = rng.integers(1, 90), pick(rng, 0, 0.25, 0.5, 0.75, 1)
        boxes = (random_boxes(rng, count, 12, 12).round() - 5).astype(dtype)  # IoUs often equal the threshold
        scores = pick(rng, rng.normal(size=count), rng.integers(0, 4, count)).astype(pick(rng, "f4", "f8", "i8"))
        classes, limit = rng.integers(-1, 2, count) * pick(rng, 1, 2**50, 0.5), pick(rng, None, 0, 3, 1000)
        expected = references.nms(boxes, scores, threshold)[:limit]
        assert visionops.nms(restrided(rng, boxes), scores, threshold, max_output=limit).tolist() == expected
        expected = references.nms(boxes, scores, threshold, classes)[:limit]
        assert visionops.batched_nms(boxes, scores, classes, threshold, max_output=limit).tolist() == expected


def test_classes_never_interact():
    boxes = np.array([[-10, -10, 1, 1]] * 2, "f4")
    assert visionops.batched_nms(boxes, SCORES[:2], np.arange(2), 0.5).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: visionops.box_iou(BOXES[:, :3], BOXES), r"boxes1 must have shape \[..., N, 4\]"),
        (lambda: visionops.box_iou(BOXES, BOXES[0]), "boxes2 must have shape"),
        (lambda: visionops.box_iou(BOXES, BOXES[:2], paired=True), "as many"),
        (lambda: visionops.box_iou(np.zeros((2, 1, 4)), np.zeros((3, 1, 4))), "do not broadcast"),
        (lambda: visionops.box_iou(BOXES, BOXES, mode="siou"), "mode"),
        (lambda: visionops.box_iou(BOXES, BOXES, "yxyx"), "fmt"),
        (lambda: visionops.box_iou(*[np.broadcast_to(BOXES[0], (2**20, 4))] * 2), "limit"),
        (lambda: visionops.match_boxes(BOXES, BOXES, offset=np.nan), "offset"),
        (lambda: visionops.encode_boxes(BOXES, BOXES[:2]), "one row each"),
        (lambda: visionops.encode_boxes(BOXES[:1], BOXES), "one row each"),
        (lambda: visionops.encode_boxes(BOXES, BOXES, stds=(1, 1, 0, 1)), "stds must not be zero"),
        (lambda: visionops.encode_boxes(BOXES, BOXES, means=(0, 0)), "means must be 4"),
        (lambda: visionops.decode_boxes(BOXES, np.zeros((3, 6))), r"4\*classes"),
        (lambda: visionops.decode_boxes(BOXES, BOXES, wh_ratio_clip=0), "wh_ratio_clip"),
        (lambda: visionops.decode_boxes(BOXES, BOXES, max_shape=5), "max_shape"),
        (lambda: visionops.nms(BOXES, SCORES[:2], 0.5), "scores must have shape"),
        (lambda: visionops.nms(BOXES, SCORES * (1, np.nan, 1), 0.5), "row 1"),
        (lambda: visionops.nms(BOXES, SCORES, np.nan), "iou_threshold"),
        (lambda: visionops.nms(BOXES, SCORES, 0.5, max_output=-1), "max_output"),
        (lambda: visionops.batched_nms(BOXES, SCORES, np.arange(2), 0.5), "idxs must have shape"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@native_linux
@pytest.mark.parametrize(
    ("statement", "most"),
    [("box_iou(boxes, boxes)", 1.1 * 4e8), ("match_boxes(boxes, boxes)", 4e6), ("nms(boxes, boxes[:, 0], 0.9)", 4e6)],
)
def test_memory(statement, most):
    setup = "import numpy as np, visionops; boxes = np.random.default_rng(0).random((10_000, 4), 'f4').cumsum(1)"
    assert peak_growth(setup, f"visionops.{statement}") < most


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u1"])
def test_nms_compares_with_the_threshold_as_box_iou_does(dtype):
    for width, threshold in [(3, 0.3), (1, 0.1), (7, 0.7), (6, 0.6), (3, 0.2999999)]:
        boxes = np.array([[0, 0, width, 1], [0, 0, 10, 1]], dtype)
        overlaps = visionops.box_iou(boxes, boxes)[0, 1:] > threshold
        assert len(visionops.nms(boxes, np.ones(2), threshold)) == 2 - overlaps[0] == 2 - (threshold == 0.2999999)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u2", "u8", "?"])
def test_nms_ranks_scores_and_parts_classes_of_any_dtype(rng, dtype):
    values = (rng.normal(0, 50, 700) * rng.integers(0, 2, 700)).astype("i8" if dtype[0] != "f" else dtype).astype(dtype)
    expected = sorted(range(700), key=lambda index: -values[index].item())
    boxes = np.tile([0.0, 0, 1, 1], (700, 1))
    assert visionops.nms(boxes, values, 1).tolist() == expected
    firsts = sorted(np.unique(values, return_index=True)[1])
    assert visionops.batched_nms(boxes, np.ones(700), values, 0.5).tolist() == firsts

"""Overlaps of upright boxes, NMS and the boxes of masks, against stock."""

import functools
import itertools
import math

import pytest
import torch
from helpers import pick, random_boxes
from plugin_helpers import X86, assert_same, check, falls_back, fast, needs_torchscript, outcome, stock
from torchvision import ops, tv_tensors

import transforms_plugin

pytestmark = pytest.mark.usefixtures("isa")


def boxes_of(rng, count, dtype=torch.float32):
    boxes = torch.from_numpy(random_boxes(rng, count, 300, 400)).clamp(min=0)
    return pick(rng, boxes, (boxes / 50).round()).to(dtype)  # the second has ties and empty boxes


def test_overlaps_equal_stock(rng):
    for _ in range(60):
        dtype = pick(rng, torch.float32, torch.float32, torch.float64, torch.int32)
        first, second = (boxes_of(rng, pick(rng, 0, 2, 18, 600), dtype) for _ in range(2))
        if dtype.is_floating_point and len(first):
            first[0, rng.integers(4)] = pick(rng, math.nan, math.inf, -math.inf, 1e4)
        first = pick(rng, first, first.reshape(2, len(first) // 2, 4), first.repeat(1, 2)[:, :4])
        fmt = pick(rng, "xyxy", "xywh", "cxcywh") if dtype.is_floating_point else "xyxy"
        check(lambda: ops.box_iou(first, second, fmt), "box_iou")
        check(lambda: ops.generalized_box_iou(first, second), "generalized_box_iou")
    columns = torch.rand(4, 9).cumsum(0).T
    for boxes in (columns, torch.rand(9, 2, 4).cumsum(2).transpose(0, 1)):
        result = falls_back(lambda: ops.box_iou(boxes, boxes[..., :5, :]), "box_iou", "transposed boxes")
        assert_same(result, stock(lambda: ops.box_iou(boxes, boxes[..., :5, :])))
    wrapped = tv_tensors.BoundingBoxes(boxes_of(rng, 5), format="xyxy", canvas_size=(300, 400))
    check(lambda: ops.box_iou(wrapped, wrapped), "box_iou")


@pytest.mark.skipif(not X86, reason="elsewhere torchvision's compiler may fuse the IoU")
def test_nms_equals_stock(rng):
    for _ in range(80):
        dtype, count = pick(rng, torch.float32, torch.float32, torch.float64), pick(rng, 0, 1, 50, 1000, 1001, 1500)
        boxes, scores = boxes_of(rng, count, dtype), torch.from_numpy(rng.normal(size=count)).to(dtype)
        scores = pick(rng, scores, scores.round(), scores.where(scores < 2, math.nan), scores.clone().requires_grad_())
        classes, threshold = (
            torch.from_numpy(rng.integers(0, 90, count)) // pick(rng, 1, 30),
            pick(rng, 0, 0.2, 1 / 3, 0.5, 0.7),
        )
        check(lambda: ops.batched_nms(boxes, scores, classes, threshold), "batched_nms")
        boxes[:1, 2] = pick(rng, math.nan, math.inf, -5)
        check(lambda: ops.nms(boxes, scores, threshold), "nms")


def test_integer_boxes_do_not_overflow():
    def iou(first, second, dtype):
        return ops.box_iou(*torch.tensor([[first], [second]], dtype=dtype)).item()

    assert iou([0, 0, 9, 9], [20, 20, 29, 29], torch.uint8) == 0
    assert iou([0, 0, 50_000, 50_000], [0, 0, 25_000, 50_000], torch.int32) == pytest.approx(0.5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("count", [200, 1200])
def test_half_precision_nms_is_computed_in_float32(rng, dtype, count):
    boxes, scores, classes = boxes_of(rng, count, dtype), torch.rand(count).to(dtype), torch.arange(count) % 80
    assert_same(fast(lambda: ops.nms(boxes, scores, 0.5), "nms"), ops.nms(boxes.float(), scores.float(), 0.5))
    expected = ops.batched_nms(boxes.float(), scores.float(), classes, 0.5)
    assert_same(fast(lambda: ops.batched_nms(boxes, scores, classes, 0.5), "batched_nms"), expected)


@pytest.mark.parametrize(
    ("boxes", "classes", "kept"),
    [
        ([[-10, -10, 1, 1]] * 2, [0, 1], [0, 1]),
        ([[0, 0, 1, 1]] * 2, [10**9] * 2, [0]),
        ([[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, math.inf, 1]], [0, 0, 1], [0, 2]),
    ],
)
def test_classes_are_not_shifted_where_that_is_unsound(boxes, classes, kept):
    arguments = torch.tensor(boxes).float(), -torch.arange(len(boxes)).float(), torch.tensor(classes), 0.5
    assert fast(lambda: ops.batched_nms(*arguments), "batched_nms").tolist() == kept


def test_inexact_mode_gives_zero_for_two_empty_boxes():
    assert ops.box_iou(torch.ones(1, 4), torch.ones(1, 4)).isnan()
    transforms_plugin.patch(exact=False)
    assert ops.box_iou(torch.ones(1, 4), torch.ones(1, 4)) == 0


def test_what_goes_to_stock(rng):
    boxes = torch.from_numpy(random_boxes(rng, 5, 99, 99))
    assert falls_back(lambda: ops.box_iou(boxes.clone().requires_grad_(), boxes), "box_iou", "needs a gradient").grad_fn
    falls_back(lambda: pytest.raises(ValueError, ops.box_iou, boxes, boxes, "x"), "box_iou", "unknown format")
    falls_back(
        lambda: pytest.raises(RuntimeError, ops.nms, boxes, torch.ones(2), 0.5), "nms", "unusual shape of scores"
    )


@needs_torchscript
@pytest.mark.filterwarnings("ignore")
def test_scripted_and_traced_calls_follow_their_input(rng):
    boxes = torch.from_numpy(random_boxes(rng, 5, 99, 99))
    for captured in (torch.jit.script(ops.box_iou), torch.jit.trace(ops.box_iou, (boxes, boxes))):
        assert_same(captured(boxes + 3, boxes), stock(lambda: ops.box_iou(boxes + 3, boxes)))

    def suppress(boxes):
        return ops.batched_nms(boxes, boxes[:, 0], (boxes[:, 1] > 20).long(), 0.1)

    assert_same(torch.jit.trace(suppress, boxes)(boxes.flip(0)), stock(lambda: suppress(boxes.flip(0))))


@pytest.mark.parametrize("default", [torch.float32, torch.float64])
def test_integer_boxes_that_do_not_overflow_equal_stock(rng, default):
    pair = torch.tensor([[425, 318, 5170, 5793], [152, 293, 5975, 4970]])
    torch.set_default_dtype(default)
    try:
        for boxes in [pair, *(torch.from_numpy(rng.integers(0, high, (40, 4)).cumsum(1)) for high in (300, 5000))]:
            first, second = boxes.int(), boxes.to(pick(rng, torch.int16, torch.int32, torch.int64, torch.float32))
            for function in (ops.box_iou, ops.generalized_box_iou, lambda *pair: ops.box_iou(*pair, "cxcywh")):
                assert_same(function(first, second), stock(lambda: function(first, second)))
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_slightly_negative_coordinate_keeps_stocks_rounding(rng):
    for _ in range(40):
        boxes, scores = torch.from_numpy(random_boxes(rng, 900, 800, 1000)).clamp(min=0), torch.rand(900)
        boxes[0, 0], classes = -1, torch.from_numpy(rng.integers(0, 80, 900))
        boxes[450:], classes[450:] = boxes[:450], classes[:450]
        boxes[450:, 2] = (boxes[:450, 0] + boxes[:450, 2]) / 2  # so rounding decides each pair
        check(lambda: ops.batched_nms(boxes, scores, classes, 0.5), "batched_nms")


@pytest.mark.parametrize("shapes", [((700, 1), (700, 1)), ((1100,), (1,)), ((90, 5), (90, 3)), ((3, 1, 7), (4, 2))])
def test_rows_too_short_for_a_vector_equal_stock(rng, shapes):
    for dtype in (torch.float32, torch.float64):
        first, second = (boxes_of(rng, math.prod(shape), dtype).reshape(*shape, 4) for shape in shapes)
        check(lambda: ops.box_iou(first, second), "box_iou")
        check(lambda: ops.generalized_box_iou(first, second), "generalized_box_iou")


def test_the_threshold_is_compared_as_in_stock():
    boxes = torch.tensor([[0.0, 0, 3, 1], [0, 0, 10, 1]])
    assert len(check(lambda: ops.nms(boxes, boxes[:, 2], 0.3), "nms")) == 1


@pytest.mark.parametrize("op", ["box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou"])
@pytest.mark.parametrize("batch", [(), (1,), (2,), (1, 2)])
def test_a_lone_box_or_batch_has_stocks_strides(rng, op, batch):
    def layouts(count):
        boxes = torch.from_numpy(random_boxes(rng, count * math.prod(batch), 99, 99)).reshape(*batch, count, 4)
        with_scores = torch.cat([boxes, boxes[..., :1]], -1)
        return boxes, with_scores[..., :4], torch.empty(*batch, 4, count).mT.copy_(boxes)

    for count1, count2 in [(1, 1), (1, 5), (5, 1), (5, 3)]:
        for first, second in itertools.product(layouts(count1), layouts(count2)):
            call = functools.partial(getattr(ops, op), first, second)
            assert_same(outcome(call), stock(lambda: outcome(call)))
    assert transforms_plugin.stats()[op]["fast"] >= 16


@pytest.mark.parametrize("op", ["distance_box_iou", "complete_box_iou"])
def test_distance_and_complete_iou(rng, op):
    for _ in range(30):
        dtype = pick(rng, torch.float32, torch.float64, torch.int32 if op == "distance_box_iou" else torch.float32)
        first, second = (torch.from_numpy(random_boxes(rng, pick(rng, 0, 2, 18, 600), 300, 400)) for _ in range(2))
        first = pick(rng, first, (first / 50).round()).to(dtype)
        if dtype.is_floating_point and len(first):
            first[0, rng.integers(4)] = pick(rng, math.nan, math.inf, -math.inf, 1e4)
        first, epsilon = pick(rng, first, first.reshape(2, len(first) // 2, 4)), pick(rng, 1e-7, 0.1, 0.0)
        check(lambda: getattr(ops, op)(first, second.to(dtype), epsilon), op)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float32])
def test_masks_to_boxes(rng, dtype):
    masks = -torch.from_numpy(rng.random((5, pick(rng, 1, 70), 230)) < 0.001).to(torch.int8)
    masks[:, 0, 100] = 1
    masks = masks.to(dtype)[..., 3:]
    check(lambda: ops.masks_to_boxes(masks), "masks_to_boxes")
    masks[2] = 0
    try:
        expected = stock(lambda: ops.masks_to_boxes(masks))
    except RuntimeError:
        pytest.raises(RuntimeError, ops.masks_to_boxes, masks)
    else:
        assert_same(fast(lambda: ops.masks_to_boxes(masks), "masks_to_boxes"), expected)


@pytest.mark.parametrize("threshold", [-0.1, 0.0, 0.4])
def test_nms_in_a_large_scene(rng, threshold):
    boxes = torch.from_numpy(
        random_boxes(rng, 4000, 60, 60) + rng.uniform(0, 900, (4000, 2)).repeat(2, 0).reshape(-1, 4)
    )
    boxes[5], boxes[9, 1], scores = torch.tensor([0, 0, 999, 999]), math.nan, torch.from_numpy(rng.random(4000))
    check(lambda: ops.nms(boxes.float(), scores.float(), threshold), "nms")

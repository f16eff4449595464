import math

import pytest
import torch
from helpers import pick, random_boxes
from plugin_helpers import X86, assert_same, check, falls_back, fast, stock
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
        first = pick(rng, first, first.reshape(2, len(first) // 2, 4), first.T.contiguous().T)
        fmt = pick(rng, "xyxy", "xywh", "cxcywh")
        check(lambda: ops.box_iou(first, second, fmt), "box_iou", exactly=True)
        check(lambda: ops.generalized_box_iou(first, second), "generalized_box_iou", exactly=True)
    wrapped = tv_tensors.BoundingBoxes(boxes_of(rng, 5), format="xyxy", canvas_size=(300, 400))
    check(lambda: ops.box_iou(wrapped, wrapped), "box_iou", exactly=True)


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
        check(lambda: ops.batched_nms(boxes, scores, classes, threshold), "batched_nms", exactly=True)
        boxes[:1, 2] = pick(rng, math.nan, math.inf, -5)
        check(lambda: ops.nms(boxes, scores, threshold), "nms", exactly=True)


def test_integer_boxes_do_not_overflow():
    def iou(first, second, dtype):
        return fast(lambda: ops.box_iou(*torch.tensor([[first], [second]], dtype=dtype)), "box_iou").item()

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


@pytest.mark.filterwarnings("ignore")
def test_what_goes_to_stock(rng):
    boxes = torch.from_numpy(random_boxes(rng, 5, 99, 99))
    assert falls_back(lambda: ops.box_iou(boxes.clone().requires_grad_(), boxes), "box_iou", "needs a gradient").grad_fn
    falls_back(
        lambda: pytest.raises(ValueError, ops.box_iou, boxes, boxes, "x"), "box_iou", "rotated or unknown format"
    )
    falls_back(lambda: pytest.raises(RuntimeError, ops.nms, boxes, torch.ones(2), 0.5), "nms", "unusual argument")
    for captured in (torch.jit.script(ops.box_iou), torch.jit.trace(ops.box_iou, (boxes, boxes))):
        assert_same(captured(boxes + 3, boxes), stock(lambda: ops.box_iou(boxes + 3, boxes)))

    def suppress(boxes):
        return ops.batched_nms(boxes, boxes[:, 0], (boxes[:, 1] > 20).long(), 0.1)

    assert_same(torch.jit.trace(suppress, boxes)(boxes.flip(0)), stock(lambda: suppress(boxes.flip(0))))

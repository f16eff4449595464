from functools import partial

import pytest
import torch
from helpers import random_boxes
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder

import visionops


@pytest.fixture
def pair(rng):
    return [torch.from_numpy(random_boxes(rng, 9, 20, 20)).double().requires_grad_() for _ in range(2)]


@pytest.mark.parametrize(
    ("mode", "theirs"),
    [
        ("iou", ops.box_iou),
        ("giou", ops.generalized_box_iou),
        ("diou", ops.distance_box_iou),
        ("ciou", ops.complete_box_iou),
    ],
)
def test_values_and_gradients_match_torchvision(pair, mode, theirs):
    ours, expected = visionops.box_iou(*pair, mode=mode, paired=True), theirs(*pair).diagonal()
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), pair), torch.autograd.grad(expected.sum(), pair))


@pytest.mark.parametrize(
    "function",
    [
        *[partial(visionops.box_iou, mode=mode, paired=True) for mode in ("iou", "iof", "giou", "diou")],
        partial(visionops.box_iou, fmt="xywh", offset=1),
        partial(visionops.box_iou, fmt="cxcywh", mode="giou", offset=1),
        partial(visionops.encode_boxes, means=(1, 2, 3, 4), stds=(0.1, 0.1, 0.2, 0.2), offset=1),
        partial(visionops.decode_boxes, stds=(0.01, 0.01, 0.2, 0.2), offset=1, max_shape=(30, 25), wh_ratio_clip=0.1),
    ],
)
def test_the_differentiable_form_is_the_kernels_function(isa, pair, function):
    assert torch.autograd.gradcheck(function, pair)
    with torch.no_grad():
        expected = function(*pair)
    torch.testing.assert_close(function(*pair), expected)


@pytest.mark.parametrize("mode", ["iou", "iof", "giou", "diou", "ciou"])
def test_empty_boxes_have_finite_gradients(mode):
    boxes = torch.ones(1, 4, requires_grad=True)
    visionops.box_iou(boxes, boxes, mode=mode, paired=True).backward()
    assert boxes.grad.isfinite().all()


def test_coding_matches_torchvision(isa, pair):
    anchors, targets = (boxes.detach().float() for boxes in pair)
    coder, stds = BoxCoder((10, 10, 5, 5)), (0.1, 0.1, 0.2, 0.2)
    deltas = visionops.encode_boxes(anchors, targets, stds=stds)
    torch.testing.assert_close(deltas, coder.encode_single(targets, anchors))
    torch.testing.assert_close(visionops.decode_boxes(anchors, deltas, stds=stds), coder.decode_single(deltas, anchors))


def test_gradients_are_never_dropped(pair):
    with pytest.raises(ValueError, match="boxes1 requires a gradient"):
        visionops.match_boxes(*pair)
    assert torch.equal(visionops.nms(pair[0], pair[1][:, 0], 0.3), ops.nms(pair[0], pair[1][:, 0], 0.3))
    with pytest.raises(ValueError, match="CPU"):
        visionops.box_iou(pair[0].to("meta"), pair[1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.uint8])
def test_narrow_tensors_are_widened(pair, dtype):
    first, second = (boxes.detach().abs().to(dtype) for boxes in pair)
    assert torch.equal(visionops.box_iou(first, second), visionops.box_iou(first.float(), second.float()))
    assert torch.equal(visionops.nms(first, second[:, 0], 0.3), visionops.nms(first.float(), second[:, 0].float(), 0.3))


def test_a_compiled_loss(pair):
    def loss(anchors, targets):
        boxes = visionops.decode_boxes(anchors, targets / 100, max_shape=(30, 30))
        return visionops.box_iou(boxes, targets, mode="giou", paired=True).sum()

    torch.testing.assert_close(torch.compile(loss, backend="aot_eager", fullgraph=True)(*pair), loss(*pair))

from functools import partial

import pytest
import torch
from helpers import random_boxes, random_rotated
from torchvision import ops, tv_tensors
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


def labelled(boxes, source, fmt):
    return tv_tensors.BoundingBoxes(ops.box_convert(boxes, source, fmt), format=fmt.upper(), canvas_size=(20, 20))


def test_boxes_that_know_their_format_overlap_themselves():
    boxes = tv_tensors.BoundingBoxes([[10, 10, 5, 5]], format="XYWH", canvas_size=(20, 20))
    assert visionops.box_iou(boxes, boxes) == visionops.box_iou(boxes, boxes[:1], "xywh") == 1
    with pytest.raises(ValueError, match="fmt is 'cxcywh', but the format that boxes1 carries is 'xywh'"):
        visionops.box_iou(boxes, boxes, "cxcywh")


@pytest.mark.parametrize("fmt", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize(
    "function",
    [
        lambda boxes, others: visionops.box_iou(boxes, others, mode="giou"),
        lambda boxes, others: visionops.box_iou(others.numpy(), boxes, mode="iof"),
        lambda boxes, others: visionops.match_boxes(boxes, labelled(others, "xyxy", "cxcywh")),
        lambda boxes, others: visionops.nms(boxes, others[:, 0], 0.01),
        lambda boxes, others: visionops.batched_nms(boxes, others[:, 0], others[:, 1] > 5, 0.01),
        lambda boxes, others: visionops.soft_nms(boxes, others[:, 0]),
        lambda boxes, others: visionops.encode_boxes(boxes, labelled(others, "xyxy", "xywh")),
        lambda boxes, others: visionops.decode_boxes(boxes, others / 20),
        lambda boxes, others: visionops.roi_align(others[None, None], [boxes], 2, 0.3),
    ],
)
def test_upright_boxes_are_read_in_their_own_format(pair, function, fmt):
    boxes, others = (each.detach() for each in pair)
    torch.testing.assert_close(function(labelled(boxes, "xyxy", fmt), others), function(boxes, others))


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_rotated_boxes_are_read_in_their_own_format(rng, pair, fmt):
    boxes, upright = torch.from_numpy(random_rotated(rng, 9, 20, 20)).double(), pair[0].detach()
    given, scores, maps = labelled(boxes, "cxcywhr", fmt), upright[:, 0], upright[None, None]
    unturned = torch.nn.functional.pad(ops.box_convert(upright, "xyxy", "cxcywh"), (0, 1))
    torch.testing.assert_close(visionops.box_iou(given, upright), visionops.box_iou(boxes, unturned, "cxcywhr"))
    assert torch.equal(visionops.nms(given, scores, 0.01), visionops.nms(boxes, scores, 0.01, fmt="cxcywhr"))
    with pytest.raises(ValueError, match=f"anchors must be 'xyxy' boxes, not '{fmt}'"):
        visionops.encode_boxes(given, upright)
    if fmt != "xyxyxyxy":
        expected = visionops.roi_align_rotated(maps, [boxes], 2, 0.3)
        torch.testing.assert_close(visionops.roi_align_rotated(maps, [given], 2, 0.3), expected)

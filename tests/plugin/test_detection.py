"""Rotated and distance IoU, masks_to_boxes, large NMS and deformable convolution."""

import math

import pytest
import torch
from helpers import pick, random_boxes, random_rotated
from plugin_helpers import assert_same, check, falls_back, fast, stock
from torchvision import ops

import transforms_plugin
import visionops

pytestmark = pytest.mark.usefixtures("isa")
has_rotated = pytest.mark.skipif(not hasattr(torch.ops.torchvision, "box_iou_rotated"), reason="torchvision is too old")


def check_rotated(first, second, fmt="cxcywhr", *, is_fast=True):
    """Each overlap has stock's bits if those are within 0.001 of the truth, and is otherwise the truth."""

    def call():
        return ops.box_iou(first, second, fmt)

    result, expected = fast(call, "box_iou") if is_fast else call(), stock(call)
    first, second = (ops.box_convert(boxes, fmt, "cxcywhr").double() for boxes in (first, second))
    truth = visionops.box_iou(first.nan_to_num(), second.nan_to_num(), fmt="cxcywhr").float()
    has_area = [(boxes[:, 2:4] > 0).all(1) & boxes.isfinite().all(1) for boxes in (first, second)]
    is_wrong = ~((expected - truth).abs() <= 0.001) & has_area[0][:, None] & has_area[1]
    assert_same(result, torch.where(is_wrong, truth, expected))
    return result


@has_rotated
@pytest.mark.parametrize("others", [0, 5, 200])
@pytest.mark.parametrize("awkward", [1.0, math.nan, 1e9])
def test_one_rotated_box_under_two_descriptions_overlaps_itself_fully(rng, others, awkward):
    rest = torch.from_numpy(random_rotated(rng, others, 500, 500)).float()
    rest[:1, 0] *= awkward
    first = torch.cat([torch.tensor([[170.0, 290, 130, 380, 65]]), rest])
    second = torch.cat([torch.tensor([[170.0, 290, 380, 130, 155]]), rest])
    assert check_rotated(first, second, is_fast=(others, awkward) == (200, 1))[0, 0] == pytest.approx(1, abs=1e-6)


@has_rotated
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_rotated_iou(rng, fmt, dtype):
    boxes = torch.from_numpy(random_rotated(rng, 300, 100, 100)).to(dtype)
    boxes[:, :2] *= pick(rng, 0.1, 4, 9)
    boxes[:3, 2:4] *= torch.tensor([[0], [-1], [1e-4]])
    boxes = ops.box_convert(boxes, "cxcywhr", fmt)
    check_rotated(boxes[:40], boxes[::2], fmt)


@has_rotated
def test_rotated_boxes_in_a_row_keep_only_torchvisions_small_errors(rng):
    """Edges on one line are where its float32 finds crossings that do not exist."""
    for _ in range(12):
        angle, scale, height = rng.uniform(-180, 180), pick(rng, 1e-3, 1, 1, 100), pick(rng, 1e-4, 0.01, 1, 12)
        along = torch.arange(150) * rng.uniform(9, 11)
        centres = [along * math.cos(math.radians(angle)), along * -math.sin(math.radians(angle))]
        boxes = torch.stack([*centres, *(torch.full([150], value) for value in (10.0, float(height), angle))], 1)
        boxes[:, :4] *= scale
        check_rotated(boxes, boxes)


@has_rotated
def test_rotated_boxes_that_go_to_torchvision(rng):
    boxes = torch.from_numpy(random_rotated(rng, 100, 99, 99))
    broken = boxes.index_fill(0, torch.tensor(3), math.nan)
    for first, second, reason in [(boxes[:0], boxes, "few boxes"), (boxes, broken, "very large or not finite")]:
        falls_back(lambda: check_rotated(first, second, is_fast=False), "box_iou", reason)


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


def convolution(rng, dtype):
    images, groups, offset_groups = pick(rng, 1, 2, 3, 34), pick(rng, 1, 1, 2), pick(rng, 1, 1, 3)
    channels, (height, width) = groups * offset_groups * pick(rng, 1, 4, 11, 35), rng.integers(5, 14, 2).tolist()
    kernel, stride, padding, dilation = (rng.integers(*each, 2).tolist() for each in [(1, 4), (1, 3), (0, 3), (1, 3)])
    size = [
        (n + 2 * p - d * (k - 1) - 1) // s + 1
        for n, k, s, p, d in zip((height, width), kernel, stride, padding, dilation)
    ]

    def normal(*shape):
        return torch.from_numpy(rng.normal(size=shape)).to(dtype)

    samples, outputs = offset_groups * kernel[0] * kernel[1], groups * pick(rng, 1, 5)
    offset = normal(images, 2 * samples, *size) * 2
    tensors = {
        "input": normal(images, height, width, channels).permute(0, 3, 1, 2),
        "offset": pick(rng, offset, offset, offset.round(), offset * 1e-9),
        "weight": normal(outputs, channels // groups, *kernel),
        "bias": pick(rng, None, normal(outputs)),
        "mask": pick(rng, None, normal(images, samples, *size)),
    }
    tensors = {name: each.requires_grad_() for name, each in tensors.items() if each is not None}
    return tensors, {"stride": stride, "padding": padding, "dilation": dilation}, normal(images, outputs, *size)


def train(tensors, options, gradient):
    result = ops.deform_conv2d(**tensors, **options)
    return result, torch.autograd.grad(result, list(tensors.values()), gradient)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_deform_conv2d(rng, dtype):
    for _ in range(25):
        torch.set_num_threads(pick(rng, 1, 2))
        case = convolution(rng, dtype)
        check(lambda: train(*case), "deform_conv2d", "deform_conv2d_backward")


@pytest.mark.parametrize("size", [(1, 1), (1, 4), (4, 1), (5, 4)])
@pytest.mark.parametrize(("channels", "taps"), [(1, 1), (1, 3), (4, 1), (4, 3)])
def test_deform_conv2d_of_channels_last_tensors_with_an_axis_of_length_one(rng, channels, taps, size):
    """Such tensors count as contiguous, though their strides are not the usual ones."""

    def channels_last(images, planes, height, width):
        return torch.from_numpy(rng.normal(size=(images, height, width, planes))).float().permute(0, 3, 1, 2)

    tensors = {
        "input": channels_last(2, channels, *size).requires_grad_(),
        "offset": channels_last(2, 2 * taps**2, *size).requires_grad_(),
        "weight": channels_last(3, channels, taps, taps).requires_grad_(),
        "mask": channels_last(2, taps**2, *size).requires_grad_(),
    }
    gradient = channels_last(2, 3, *size).contiguous()
    case = tensors, {"padding": taps // 2}, gradient
    try:
        expected = stock(lambda: train(*case))
    except RuntimeError as error:
        assert "refer to a single memory location" in str(error)
        pytest.skip("this torchvision has no gradient for a channels-last 1x1 weight")
    if size == (1, 1):
        actual = falls_back(lambda: train(*case), "deform_conv2d_backward", "a channels-last tensor of one pixel")
    else:
        actual = fast(lambda: train(*case), "deform_conv2d", "deform_conv2d_backward")
    assert_same(actual, expected)


def test_offsets_that_are_huge_or_not_finite(rng):
    tensors, options, gradient = convolution(rng, torch.float32)
    offset = tensors["offset"].detach()
    offset[0, 0, 0, 0], offset[0, 1, -1, -1] = 1e30, -1e9
    check(lambda: train(tensors, options, gradient), "deform_conv2d", "deform_conv2d_backward")
    offset[0, :2, 0, 0] = torch.tensor([math.inf, 0])
    check(lambda: ops.deform_conv2d(**tensors, **options), "deform_conv2d")
    offset[0, :2, 0, 0] = math.nan  # torchvision would read out of bounds
    result, (by_input, *_) = fast(lambda: train(tensors, options, gradient), "deform_conv2d")
    assert result[0, :, 0, 0].isnan().any()
    assert result.flatten(2)[..., 1:].isfinite().all() and by_input.isfinite().all()


def test_what_deform_conv2d_refuses():
    image, offset, weight = torch.ones(1, 2, 5, 5), torch.zeros(1, 18, 3, 3), torch.ones(4, 2, 3, 3)
    with pytest.raises(RuntimeError, match="stride must be positive"):
        ops.deform_conv2d(image, offset, weight, stride=0)
    for arguments, reason in [
        ((image, offset[..., :2], weight), "unusual shape of offset"),
        ((image, offset, weight, torch.ones(3)), "unusual shape of weight or bias"),
    ]:
        falls_back(lambda: pytest.raises(RuntimeError, ops.deform_conv2d, *arguments), "deform_conv2d", reason)
    empty = falls_back(
        lambda: ops.deform_conv2d(image[:0], offset[:0], weight),
        "deform_conv2d",
        "an empty tensor, or one without 4 dimensions",
    )
    assert empty.shape == (0, 4, 3, 3)


def test_a_deformable_layer_compiled_and_under_autocast():
    layer, image, offset = ops.DeformConv2d(4, 6, 3), torch.rand(2, 4, 7, 7), torch.randn(2, 18, 5, 5)
    compiled = torch.compile(layer, backend="aot_eager")
    assert_same(fast(lambda: compiled(image, offset), "deform_conv2d"), stock(lambda: layer(image, offset)))
    with torch.autocast("cpu"):
        check(lambda: layer(image, offset), "deform_conv2d")


@has_rotated
def test_inexact_mode_knows_one_rotated_box_under_two_descriptions():
    transforms_plugin.patch(exact=False)
    first, second = torch.tensor([[170.0, 290, 130, 380, 65]]), torch.tensor([[170.0, 290, 380, 130, 155]])
    assert fast(lambda: ops.box_iou(first, second, "cxcywhr"), "box_iou").item() == pytest.approx(1, abs=1e-5)

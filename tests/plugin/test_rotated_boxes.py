"""The IoU of rotated boxes has stock's bits, unless those are wrong."""

import math

import pytest
import torch
from helpers import pick, random_rotated
from plugin_helpers import assert_same, falls_back, fast, stock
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


@has_rotated
def test_inexact_mode_knows_one_rotated_box_under_two_descriptions():
    transforms_plugin.patch(exact=False)
    first, second = torch.tensor([[170.0, 290, 130, 380, 65]]), torch.tensor([[170.0, 290, 380, 130, 155]])
    assert fast(lambda: ops.box_iou(first, second, "cxcywhr"), "box_iou").item() == pytest.approx(1, abs=1e-5)

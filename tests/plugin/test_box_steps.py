"""RandomIoUCrop and SanitizeBoundingBoxes, against stock."""

import numpy as np
import pytest
import torch
from helpers import pick, random_boxes
from PIL import Image
from plugin_helpers import assert_same, check, default_dtype, falls_back, fast, needs_torchscript, outcome, stock
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import transforms_plugin

CROP, SANITIZE = "random_iou_crop", "sanitize_bounding_boxes"
UPRIGHT = ["XYXY", "XYWH", "CXCYWH"]


def boxes_on(rng, size, dtype=torch.float32, count=None):
    """Boxes that may overhang. Some are whole, so that they tie with a limit, and some are inverted or not finite."""
    corners = random_boxes(rng, rng.integers(0, 9) if count is None else count, *size, overhang=0.1).astype("f8")
    corners = pick(rng, corners, corners.round(), corners / 3)
    if len(corners) and rng.random() < 0.3:
        corners[0] = corners[0, [2, 1, 0, 3]]
    if len(corners) and dtype.is_floating_point and rng.random() < 0.2:
        corners[-1, rng.integers(4)] = pick(rng, np.nan, np.inf, -np.inf)
    boxes = tv_tensors.BoundingBoxes(torch.from_numpy(corners).to(dtype), format="XYXY", canvas_size=size)
    return F.convert_bounding_box_format(boxes, new_format=pick(rng, *UPRIGHT))


def with_next_draw(seed, call):
    torch.manual_seed(seed)
    return outcome(call), torch.rand(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=str)
def test_iou_crop_draws_and_chooses_as_stock_does(rng, dtype):
    crops = 0
    for seed in rng.integers(2**31, size=80).tolist():
        size = tuple(rng.integers(4, pick(rng, 12, 90, 3000), 2).tolist())
        scales, options = (
            pick(rng, (0.3, 1.0), (0.7, 0.9), (1, 1), (0.5, 1.5)),
            pick(rng, None, [0.25, 0.5, 1], (0, 1.0)),
        )
        step = v2.RandomIoUCrop(*scales, sampler_options=options, trials=pick(rng, 3, 12))
        sample = [torch.zeros(()).expand(3, *size), boxes_on(rng, size, dtype)]

        def call():
            return with_next_draw(seed, lambda: step.make_params(sample))

        with np.errstate(all="raise"):
            ours = fast(call, CROP)
        assert_same(ours, stock(call))
        crops += bool(ours[0])
    assert crops > 5  # the other calls drew an overlap of 1


@pytest.mark.parametrize("least_overlap", [0.25, 0.3, 0.7])
def test_an_overlap_that_ties_is_enough(least_overlap):
    """The window is the whole image. In float32 0.3 is a little more than in Python, and 0.7 a little less."""
    boxes = tv_tensors.BoundingBoxes([[0.0, 0, 20 * least_overlap, 20]], format="XYXY", canvas_size=(20, 20))
    step = v2.RandomIoUCrop(1, 1, sampler_options=[least_overlap] * 9 + [1], trials=1)
    assert check(lambda: step.make_params([Image.new("L", (20, 20)), boxes]), CROP)["width"] == 20


def test_a_window_with_no_height_raises_after_the_same_draws(rng):
    step, sample = v2.RandomIoUCrop(sampler_options=[0.5]), (Image.new("L", (9, 1)), boxes_on(rng, (1, 9)))

    def call():
        return with_next_draw(0, lambda: step(*sample))

    assert call()[0][0] is ZeroDivisionError
    assert_same(call(), stock(call))


def test_the_self_check_leaves_the_users_draws_alone(rng):
    sample = Image.new("RGB", (60, 40)), boxes_on(rng, (40, 60), count=5)
    transforms_plugin.unpatch()
    transforms_plugin.patch()  # so that the check runs again
    check(lambda: [v2.RandomIoUCrop()(*sample) for _ in range(5)], CROP)
    assert torch.initial_seed() == 0


@pytest.mark.parametrize(
    ("row", "box_format", "default", "reason"),
    [
        (torch.tensor([5.0, 5, 30, 30]).half(), "XYXY", torch.float32, "unsupported dtype"),
        (torch.tensor([20.0, 20, 9, 9, 30]), "CXCYWHR", torch.float32, "rotated or unusual boxes"),
        (torch.tensor([5.0, 5, 30, 30]), "XYXY", torch.float64, "another default dtype"),
    ],
)
def test_what_iou_crop_leaves_to_stock(row, box_format, default, reason):
    sample = Image.new("L", (40, 40)), tv_tensors.BoundingBoxes(row, format=box_format, canvas_size=(40, 40))

    def call():
        with default_dtype(default):
            return with_next_draw(0, lambda: v2.RandomIoUCrop(sampler_options=[0.1])(*sample))

    assert_same(falls_back(call, CROP, reason), stock(call))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_sanitizing_keeps_stocks_boxes_labels_and_masks(rng, without_floors, dtype):
    for _ in range(80):
        height, width = size = tuple(rng.integers(2, 40, 2).tolist())
        boxes = boxes_on(rng, size, dtype, int(rng.integers(1, 6)))
        planes = torch.from_numpy(rng.integers(0, 2, (len(boxes), 2 * height, 2 * width)))
        planes = planes.to(pick(rng, torch.uint8, torch.bool, torch.int64, torch.float32))
        window = pick(rng, planes[:, ::2, ::2], planes[:, 1 : height + 1, :width])
        masks = tv_tensors.Mask(
            pick(rng, window, window.contiguous(), window.permute(1, 2, 0).contiguous().permute(2, 0, 1))
        )
        sample = {"boxes": boxes, "labels": torch.arange(len(boxes)), "masks": masks}
        step = v2.SanitizeBoundingBoxes(pick(rng, 1, 2.0, 3.3), pick(rng, 1.0, 6, 20.1))
        with np.errstate(all="raise"):
            result = check(lambda: step(sample), SANITIZE)
        assert transforms_plugin.stats()[SANITIZE]["fast"] == 2  # the boxes, and the masks
        assert result["masks"].data_ptr() != masks.data_ptr()


@pytest.mark.parametrize(
    ("masks", "are_labels"),
    [
        (torch.arange(35).reshape(5, 7), False),
        (torch.arange(70).reshape(2, 5, 7), False),
        (torch.arange(105).reshape(3, 7, 5).transpose(1, 2), False),
        (torch.arange(105).reshape(3, 5, 7), True),
    ],
    ids=["a label map", "too few", "transposed", "the labels themselves"],
)
def test_other_masks_get_stocks_result_or_error(without_floors, masks, are_labels):
    boxes = tv_tensors.BoundingBoxes([[0.0, 0, 4, 4], [1, 1, 1, 1], [2, 1, 7, 5]], format="XYXY", canvas_size=(5, 7))
    sample = {"boxes": boxes, "masks": tv_tensors.Mask(masks)}
    step = v2.SanitizeBoundingBoxes(labels_getter=lambda sample: sample["masks"] if are_labels else None)
    assert_same(outcome(lambda: step(sample)), stock(lambda: outcome(lambda: step(sample))))
    assert transforms_plugin.stats()[SANITIZE]["fast"] == 1


def test_sanitizing_no_boxes(rng):
    sample = {"boxes": boxes_on(rng, (5, 7), count=0), "labels": torch.arange(0)}
    check(lambda: v2.SanitizeBoundingBoxes()(sample), SANITIZE)


@needs_torchscript
def test_the_functional_still_scripts():
    boxes, options = torch.tensor([[0.0, 0, 4, 4], [1, 1, 1, 1]]), (tv_tensors.BoundingBoxFormat.XYXY, (5, 7))
    expected = check(lambda: F.sanitize_bounding_boxes(boxes, *options), SANITIZE)
    assert_same(torch.jit.script(F.sanitize_bounding_boxes)(boxes, *options), expected)

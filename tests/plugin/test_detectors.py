"""Pasting masks and the frozen batch norm. test_detection_models.py runs them in whole models."""

import pytest
import torch
from helpers import pick, random_boxes
from plugin_helpers import assert_same, check, falls_back, needs_torchscript, outcome, stock
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.ops import FrozenBatchNorm2d


@pytest.mark.parametrize("threads", [1, 3])
def test_pasting(rng, isa, threads):
    torch.set_num_threads(threads)
    for _ in range(40):
        height, width = rng.integers(1, pick(rng, 9, 200), 2).tolist()
        boxes = torch.from_numpy(random_boxes(rng, 12, height, width).clip(0, min(height, width) - 0.01))
        side, padding = pick(rng, 28, 14, 1), pick(rng, 1, 1, 0, 3)
        masks = torch.from_numpy(rng.random((12, 1, side, side), "f4"))
        check(lambda: paste_masks_in_image(masks, boxes, (height, width), padding), "paste_masks_in_image")


@pytest.mark.parametrize("box", [[90, 9, 99, 20], [-30, 2, -9, 8], [20, 5, 9, 9]])
def test_odd_boxes_keep_stocks_results_and_errors(box):
    def paste():
        return outcome(lambda: paste_masks_in_image(masks, torch.tensor([box]).float(), (40, 50)))

    masks = torch.rand(1, 1, 28, 28)
    reason = "a box that is inverted, very large or off the image"
    assert_same(falls_back(paste, "paste_masks_in_image", reason), stock(paste))


def test_a_nan_box_keeps_stocks_result():
    """torch turns NaN into the least integer on x86, which we decline, and into 0 on Arm, which we paste."""

    def paste():
        return outcome(lambda: paste_masks_in_image(masks, torch.tensor([[1, 2, float("nan"), 9]]), (40, 50)))

    masks = torch.rand(1, 1, 28, 28)
    assert_same(paste(), stock(paste))


def test_no_masks():
    assert paste_masks_in_image(torch.rand(0, 1, 28, 28), torch.rand(0, 4), (9, 8)).shape == (0, 1, 9, 8)


def random_norm(rng, channels):
    module = FrozenBatchNorm2d(channels, eps=pick(rng, 0.0, 1e-5))
    module.weight, module.bias, module.running_mean = torch.from_numpy(rng.standard_normal((3, channels), "f4"))
    module.running_var = torch.from_numpy(rng.random(channels, "f4").round(2))  # some are 0
    return module


def test_frozen_norm(rng, isa):
    for _ in range(40):
        shape = pick(rng, 1, 2, 3), pick(rng, 1, 3, 64), *rng.integers(3, 40, 2).tolist()
        module, maps = random_norm(rng, shape[1]), torch.from_numpy(rng.standard_normal(shape, "f4"))
        maps = pick(rng, maps, maps, maps[..., 1:, 1:])
        check(lambda: module(maps), "frozen_batch_norm")


def test_a_norm_that_needs_a_gradient_or_is_channels_last_is_torchs(rng):
    module, maps = random_norm(rng, 64), torch.randn(1, 64, 96, 96)
    assert falls_back(lambda: module(maps.clone().requires_grad_()), "frozen_batch_norm", "needs a gradient").grad_fn
    turned = maps.contiguous(memory_format=torch.channels_last)
    assert_same(
        falls_back(lambda: module(turned), "frozen_batch_norm", "unusual strides"), stock(lambda: module(turned))
    )


@needs_torchscript
def test_a_norm_still_scripts_and_traces(rng):
    model, maps = torch.nn.Sequential(random_norm(rng, 64)), torch.randn(1, 64, 96, 96)
    expected = check(lambda: model(maps), "frozen_batch_norm")
    for captured in (torch.jit.script(model), torch.jit.trace(model, maps * 2), torch.fx.symbolic_trace(model)):
        assert_same(captured(maps), expected)

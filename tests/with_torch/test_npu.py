"""Expected values are the figures that torch_npu publishes."""

import pickle

import pytest
import references
import torch
from helpers import random_rois

import visionops
from visionops import npu

pytestmark = pytest.mark.usefixtures("isa")
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
ANCHORS, OTHERS = torch.tensor([[1, 2, 3, 4], [3, 4, 5, 6]]), torch.tensor([[5, 6, 7, 8], [7, 8, 9, 6]])


def assert_figures(result, expected, dtype):
    torch.testing.assert_close(result, torch.tensor(expected, dtype=dtype), atol=1e-3, rtol=1e-3)


@each_dtype
@pytest.mark.parametrize("gradient", [False, True])
def test_iou(dtype, gradient):
    boxes = torch.tensor([[0, 0, 10, 10], [10, 10, 20, 20], [32, 32, 38, 42]], dtype=dtype, requires_grad=gradient)
    truths = torch.tensor([[0, 0, 10, 20], [0, 10, 10, 10], [10, 10, 20, 20]], dtype=dtype)
    assert_figures(npu.npu_iou(boxes, truths), [[0.4985, 0, 0], [0, 0, 0], [0, 0.9961, 0]], dtype)
    assert_figures(npu.npu_ptiou(boxes, truths, 1), [[0.4990, 0, 0], [0, 0, 0], [0, 0.9980, 0]], dtype)
    assert npu.npu_iou(boxes[:2], truths).shape == (3, 2)


@each_dtype
@pytest.mark.parametrize("gradient", [False, True])
def test_coding(dtype, gradient):
    anchors, others = ANCHORS.to(dtype), OTHERS.to(dtype).requires_grad_(gradient)
    deltas = npu.npu_bounding_box_encode(anchors, others, 0, 0, 0, 0, 0.1, 0.1, 0.2, 0.2)
    assert_figures(deltas, [[13.333, 13.333, 0, 0], [13.333, 6.667, 0, -5.493]], dtype)
    boxes = npu.npu_bounding_box_decode(anchors, others, 0, 0, 0, 0, 1, 1, 1, 1, (10, 10), 0.1)
    assert_figures(boxes, [[2.5, 6.5, 9, 9], [9, 9, 9, 9]], dtype)


@each_dtype
def test_roi_align(dtype):
    maps, rois = torch.arange(1, 37, dtype=dtype).reshape(1, 1, 6, 6), torch.tensor([[0, -2, -2, 22, 22]], dtype=dtype)
    result = [npu.npu_roi_align(maps, rois, 0.25, 3, 3, 2, mode) for mode in range(4)]
    assert_figures(result[0], [[[[4.5, 6.5, 8.5], [16.5, 18.5, 20.5], [28.5, 30.5, 32.5]]]], dtype)
    assert torch.equal(result[1], visionops.roi_align(maps, torch.tensor([[0, -2, -2, 23, 23]]), 3, 0.25, 2))
    assert torch.equal(result[2], visionops.roi_align(maps, rois, 3, 0.25, 2, True))
    assert torch.equal(result[3], result[2])


def test_ps_roi_pooling_trains_prints_and_pickles(rng):
    maps, rows = rng.normal(size=(2, 12, 6, 7)), random_rois(rng, 6, 2, 12, 14)
    features, rois = torch.from_numpy(maps).requires_grad_(), torch.from_numpy(rows).reshape(2, 3, 5).mT
    module = pickle.loads(pickle.dumps(npu.PSROIPool(2, 2, 0.5, 2, 3)))
    assert repr(module) == "PSROIPool(pooled_height=2, pooled_width=2, spatial_scale=0.5, group_size=2, output_dim=3)"
    expected = references.position_sensitive(references.pixel_pool(maps, rows, (2, 2), 0.5, "rfcn"))
    torch.testing.assert_close(module(features, rois), torch.from_numpy(expected.copy()))
    assert torch.autograd.gradcheck(lambda x: module(x, rois), features, fast_mode=True)


def test_bad_arguments():
    maps = torch.zeros(1, 12, 5, 5)
    for call, message in [
        (lambda: npu.PSROIPool(7, 7, 1, 3), "must be equal"),
        (lambda: npu.npu_ps_roi_pooling(maps, torch.zeros(1, 5, 2), 1, 2, 4), r"\[N, 16, H, W\]"),
        (lambda: npu.npu_ps_roi_pooling(maps, torch.zeros(2, 5), 1, 2, 3), r"\[B, 5, R\]"),
        (lambda: npu.npu_roi_align(maps, torch.zeros(2, 5), 1, 2, 2, 2, 4), "roi_end_mode"),
        (lambda: npu.npu_iou(ANCHORS, OTHERS, 2), "mode"),
        (lambda: npu.npu_bounding_box_encode(ANCHORS, OTHERS[:1], *[1] * 8), "ground_truth_box"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_published_example_whose_boxes_are_off_the_map():
    maps, rois = torch.arange(1.0, 17).reshape(2, 8, 1, 1), torch.arange(1.0, 11).reshape(2, 5, 1)
    result = npu.npu_ps_roi_pooling(maps.requires_grad_(), rois, 0.5, 2, 2)
    assert torch.equal(result, torch.zeros(2, 2, 2, 2))
    assert not torch.autograd.grad(result.sum(), maps)[0].any()
    with pytest.raises(ValueError, match="image index 6"):
        npu.npu_ps_roi_pooling(maps, torch.tensor([[[6.0], [0], [0], [1], [1]]]), 0.5, 2, 2)

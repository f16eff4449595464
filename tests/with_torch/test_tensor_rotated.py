"""Rotated boxes and soft NMS on tensors."""

import io
import pickle

import pytest
import torch
from helpers import random_rotated

import visionops
import visionops.nn

ROIS = torch.tensor([[1, 3.2, 2.5, 5, 3, 25], [0, 0.5, 4, 4, 9, -110], [1, 3, 3, 40, 0.5, 80]])


def maps(channels=7, dtype=torch.float32):
    values = torch.randn(2, channels, 5, 19, dtype=dtype, generator=torch.Generator().manual_seed(0))
    return values.requires_grad_()


@pytest.mark.parametrize("ratio", [-1, 2])
@pytest.mark.parametrize("channels", [1, 9])
def test_gradcheck(isa, channels, ratio):
    assert torch.autograd.gradcheck(
        lambda x: visionops.roi_align_rotated(x, ROIS, (2, 3), 1.0, ratio), maps(channels, torch.float64)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_narrow_gradients_follow_the_wide_one(isa, dtype):
    narrow = maps(35, dtype)
    wide = narrow.detach().double().requires_grad_()
    for each in (narrow, wide):
        visionops.roi_align_rotated(each, ROIS, 9).sum().backward()
    torch.testing.assert_close(narrow.grad, wide.grad.to(dtype))


def test_opcheck():
    ops, spec = torch.ops.visionops, (2, 3, 0.5, -1)
    torch.library.opcheck(ops.roi_align_rotated.default, (maps(), ROIS, *spec))
    torch.library.opcheck(ops.roi_align_rotated_backward.default, (torch.ones(3, 7, 2, 3), ROIS, maps().shape, *spec))


def test_the_module_is_pickled_compiled_and_exported():
    module, inputs = visionops.nn.RoIAlignRotated(2, 0.9, 2), (maps().detach(), ROIS)
    torch.export.save(torch.export.export(module, inputs), file := io.BytesIO())
    expected = torch.from_numpy(visionops.roi_align_rotated(inputs[0].numpy(), ROIS.numpy(), 2, 0.9, 2))
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    for each in (pickle.loads(pickle.dumps(module)), compiled, torch.export.load(file).module()):
        assert torch.equal(each(*inputs), expected)
    assert torch.equal(module(inputs[0], [ROIS[1:2, 1:], ROIS[::2, 1:]]), expected[[1, 0, 2]])


def test_tensors_give_tensors_and_no_gradient_is_lost():
    boxes, scores = ROIS[:, 1:], torch.tensor([0.5, 0.9, 0.7])
    assert visionops.box_iou(boxes, boxes, "cxcywhr").diag().tolist() == [1, 1, 1]
    assert visionops.nms(boxes, scores, 0.5, fmt="cxcywhr").tolist() == [1, 2, 0]
    assert [each.dtype for each in visionops.soft_nms(boxes, scores, fmt="cxcywhr")] == [torch.int64, torch.float32]
    with pytest.raises(ValueError, match="boxes1 requires a gradient"):
        visionops.box_iou(boxes.clone().requires_grad_(), boxes, "cxcywhr")
    with pytest.raises(ValueError, match="scores requires a gradient"):
        visionops.soft_nms(boxes, scores.requires_grad_(), fmt="cxcywhr")


@pytest.mark.parametrize("mode", ["iou", "iof", "ios"])
@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_paired_overlap_has_the_kernels_value_and_a_true_gradient(rng, fmt, mode):
    first = rng.uniform(0, 30, (12, 8)) if fmt == "xyxyxyxy" else random_rotated(rng, 12, 50, 50).astype("f8")
    pair = [torch.tensor(each, requires_grad=True) for each in (first, first + rng.uniform(0.2, 3, first.shape))]

    def overlap(*boxes):
        return visionops.box_iou(*boxes, fmt, mode=mode, paired=True)

    torch.testing.assert_close(overlap(*pair), overlap(*[each.detach() for each in pair]), atol=1e-9, rtol=0)
    assert overlap(*pair).count_nonzero() > 6
    assert torch.autograd.gradcheck(overlap, pair)
    with pytest.raises(ValueError, match="only with paired=True"):
        visionops.box_iou(*pair, fmt)

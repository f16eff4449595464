"""torch.compile gives what it gives without the plugin."""

import pytest
import torch
from plugin_helpers import assert_same, stock
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin

pytestmark = pytest.mark.filterwarnings("ignore")

BILINEAR = InterpolationMode.BILINEAR
FIRST, SECOND = torch.rand(2, 1, 4, 12, 14, generator=torch.Generator().manual_seed(0))
ROIS, SHIFTS = torch.tensor([[0, 1.0, 2, 9, 10]]), torch.full((1, 12, 14, 2), 0.07)
CORNERS = [[0, 0], [13, 0], [13, 11], [0, 11]], [[1, 2], [12, 1], [11, 10], [2, 9]]


def boxes(x):
    return x.reshape(-1, 4)[:30].cumsum(1)


CALLS = {
    "box_iou": lambda x: ops.box_iou(boxes(x), boxes(x)),
    "generalized_box_iou": lambda x: ops.generalized_box_iou(boxes(x), boxes(x)),
    "nms": lambda x: ops.nms(boxes(x), boxes(x)[:, 0], 0.5),
    "batched_nms": lambda x: ops.batched_nms(boxes(x), boxes(x)[:, 0], torch.arange(30) % 3, 0.5),
    "roi_align": lambda x: ops.roi_align(x, ROIS, 2),
    "roi_pool": lambda x: ops.roi_pool(x, ROIS, 2),
    "ps_roi_align": lambda x: ops.ps_roi_align(x, ROIS, 2),
    "ps_roi_pool": lambda x: ops.ps_roi_pool(x, ROIS, 2),
}
for version, F in (("v1", F1), ("v2", F2)):
    CALLS |= {
        f"rotate {version}": lambda x, F=F: F.rotate(x, 30.0, BILINEAR),
        f"affine {version}": lambda x, F=F: F.affine(x, 30.0, [1, 2], 1.1, [3.0, 4.0], BILINEAR),
        f"perspective {version}": lambda x, F=F: F.perspective(x, *CORNERS),
        f"elastic {version}": lambda x, F=F: F.elastic_transform(x, SHIFTS),
    }


def outcome(function, **options):
    """Two results, since one could be a stored constant, or else the kind of error."""
    torch.compiler.reset()
    compiled = torch.compile(function, backend="eager", **options)
    try:
        return compiled(FIRST), compiled(SECOND)
    except torch._dynamo.exc.TorchDynamoException as error:
        return type(error)


@pytest.mark.parametrize("name", CALLS)
def test_each_op_compiles_before_and_after_patching(name):
    call = CALLS[name]

    def with_breaks(x):
        torch._dynamo.graph_break()
        result = call(x + 0)
        torch._dynamo.graph_break()
        return result + 0

    transforms_plugin.unpatch()
    whole, expected = outcome(call, fullgraph=True), (call(FIRST), call(SECOND))
    for switch in (transforms_plugin.patch, transforms_plugin.unpatch):
        switch()
        if isinstance(whole, type):  # torchvision's own code cannot be one graph
            assert outcome(call, fullgraph=True) is whole
        else:
            assert_same(outcome(call, fullgraph=True), whole)
        if transforms_plugin.is_patched():
            assert_same(outcome(with_breaks), expected)


@pytest.mark.parametrize("name", ["rotate v2", "box_iou", "nms"])
def test_a_compiled_function_outlives_a_switch(name):
    torch.compiler.reset()
    compiled = torch.compile(CALLS[name], backend="eager")
    for switch in (transforms_plugin.unpatch, transforms_plugin.patch, transforms_plugin.unpatch):
        switch()
        assert_same(compiled(FIRST), stock(lambda: CALLS[name](FIRST)))


def test_a_whole_detector_compiles():
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, returned_layers=[1, 2])
    anchors = detection.anchor_utils.AnchorGenerator(((16,), (32,), (64,)), ((1.0,),) * 3)
    options = {"box_score_thresh": 0.0, "rpn_post_nms_top_n_test": 30, "rpn_anchor_generator": anchors}
    model, images = detection.FasterRCNN(backbone, 3, 64, 64, **options).eval(), [torch.rand(3, 64, 64)]
    torch.compiler.reset()
    with torch.no_grad():
        expected = stock(lambda: model(images))
        assert len(expected[0]["boxes"]) > 0
        assert_same(torch.compile(model, backend="eager")(images), expected)
    assert {"nms", "roi_align"} <= set(transforms_plugin.stats())

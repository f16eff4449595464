"""Whole detection models give the same results, and train the same, as without the plugin."""

import io

import pytest
import torch
from plugin_helpers import X86, check, needs_torchscript
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import transforms_plugin

pytestmark = pytest.mark.skipif(not X86, reason="identical results are promised on x86-64")

IMAGES = list(torch.rand(2, 3, 128, 160, generator=torch.Generator().manual_seed(0)))
RCNN = {
    "box_score_thresh": 0.0,
    "box_detections_per_img": 10,
    "rpn_post_nms_top_n_test": 100,
    "box_batch_size_per_image": 32,
}


def build(kind, **options):
    """Built before the patch, as a model may be."""
    transforms_plugin.unpatch()
    torch.manual_seed(0)
    model = kind(resnet_fpn_backbone(backbone_name="resnet18", weights=None), 4, min_size=128, max_size=160, **options)
    transforms_plugin.patch()
    return model


@pytest.mark.parametrize(
    ("kind", "options", "ops"),
    [
        (detection.MaskRCNN, RCNN, ["roi_align", "batched_nms"]),
        (detection.FasterRCNN, RCNN, ["roi_align", "batched_nms"]),
        (detection.RetinaNet, {"score_thresh": 0.0}, ["batched_nms"]),
    ],
)
def test_detections_are_identical(kind, options, ops):
    model = build(kind, **options).eval()
    with torch.no_grad():
        assert len(check(lambda: model(IMAGES), *ops)[0]["boxes"]) > 0


def test_a_mask_rcnn_training_step_is_identical():
    model = build(detection.MaskRCNN, **RCNN).train()
    masks = torch.zeros(2, 128, 160, dtype=torch.uint8)
    masks[0, 20:70, 15:80] = masks[1, 60:110, 90:140] = 1
    target = {
        "boxes": torch.tensor([[10.0, 15, 90, 80], [80, 50, 150, 120]]),
        "labels": torch.tensor([1, 3]),
        "masks": masks,
    }
    torch.set_num_threads(1)  # torch's own threaded backward is not repeatable

    def step():
        losses = model(IMAGES, [target, target])
        return losses, torch.autograd.grad(sum(losses.values()), [p for p in model.parameters() if p.requires_grad])

    check(step, "roi_align", "roi_align_backward", "box_iou", "batched_nms")


def reloaded_detector():
    file = io.BytesIO()
    torch.save(build(detection.FasterRCNN, **RCNN).eval(), file)
    assert b"transforms_plugin" not in file.getvalue()
    file.seek(0)
    return torch.load(file, weights_only=False)


def test_a_model_stays_picklable():
    model = reloaded_detector()
    with torch.no_grad():
        check(lambda: model(IMAGES), "roi_align", "batched_nms")


@needs_torchscript
@pytest.mark.filterwarnings("ignore")
def test_a_model_stays_scriptable():
    scripted = torch.jit.script(reloaded_detector())
    with torch.no_grad(), torch.jit.optimized_execution(False):
        check(lambda: scripted(IMAGES)[1], "roi_align", "nms")

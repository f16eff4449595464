"""Pooling against torchvision and onnxruntime, and a whole detector."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision

import visionops

from .inputs import photograph, random_boxes
from .timing import Call, Table, ms, patched, race, seeded, stock, thread_gains, times


class Case(NamedTuple):
    name: str
    shape: tuple[int, int, int]
    scale: float
    boxes: int
    size: int
    ratio: int
    channels_last: bool = False
    training: bool = False  # whether forward must keep what backward needs

    def inputs(self) -> tuple[torch.Tensor, torch.Tensor]:
        maps = seeded(lambda: torch.randn(1, *self.shape))
        corners = random_boxes(self.boxes, self.shape[1] / self.scale, self.shape[2] / self.scale)
        rois = torch.nn.functional.pad(torch.from_numpy(corners), (1, 0))
        return maps.contiguous(memory_format=torch.channels_last) if self.channels_last else maps, rois


BOX_HEAD = Case("box head", (256, 200, 272), 1 / 4, 1000, 7, 2)
HEADS = [
    BOX_HEAD,
    Case("mask head", (256, 100, 136), 1 / 8, 100, 14, 2),
    Case("C4", (1024, 50, 68), 1 / 16, 300, 14, 0),
]
FEW = [BOX_HEAD._replace(name="1 box", boxes=1), BOX_HEAD._replace(name="10 boxes", boxes=10)]
OTHERS = [
    *FEW,
    BOX_HEAD._replace(name="box head, channels-last", channels_last=True),
    Case("mask targets, one channel", (1, 800, 1088), 1, 100, 28, 0),
]
R_FCN = Case("R-FCN", (22 * 49, 38, 50), 1 / 16, 300, 7, 2)


def onnx_session(op: str, inputs: dict[str, np.ndarray], output_type: int, **attributes: Any) -> Call:
    helper = onnx.helper
    declared = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None) for k, v in inputs.items()
    ]
    node = helper.make_node(op, list(inputs), ["output"], **attributes)
    graph = helper.make_graph([node], op, declared, [helper.make_tensor_value_info("output", output_type, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, inputs)[0]


def onnx_roi_align(case: Case, maps: torch.Tensor, rois: torch.Tensor) -> Call:
    inputs = {
        "X": maps.contiguous().numpy(),
        "rois": rois[:, 1:].numpy().copy(),
        "batch": np.zeros(len(rois), np.int64),
    }
    return onnx_session(
        "RoiAlign",
        inputs,
        onnx.TensorProto.FLOAT,
        coordinate_transformation_mode="output_half_pixel",
        output_height=case.size,
        output_width=case.size,
        sampling_ratio=case.ratio,
        spatial_scale=float(case.scale),
    )


def contenders(op: str, case: Case, backward: bool) -> list[Call]:
    """Stock, the plugin, visionops, a copy of the output, and for RoIAlign's forward onnxruntime."""
    maps, rois = case.inputs()
    arguments = (
        maps.requires_grad_(backward or case.training),
        rois,
        case.size,
        case.scale,
        *[case.ratio] * op.endswith("align"),
    )

    def call(module: Any) -> Call:
        function = getattr(module, op)
        if not backward:
            return lambda: function(*arguments)
        pooled = function(*arguments)
        gradient = seeded(lambda: torch.randn(pooled.shape))
        return lambda: torch.autograd.grad(pooled, maps, gradient, retain_graph=True)[0]

    theirs = call(torchvision.ops)
    calls = [stock(theirs), patched(theirs, op + "_backward" * backward), call(visionops)]
    expected, from_plugin, from_visionops = (each() for each in calls)
    assert torch.equal(from_plugin, from_visionops)
    stock_is_wrong = op == "ps_roi_pool" and backward  # at the map's border
    assert stock_is_wrong or torch.equal(from_plugin, expected)
    calls.append(expected.detach().numpy().copy)
    if op == "roi_align" and not backward:
        calls.append(onnx_roi_align(case, maps, rois))
        np.testing.assert_allclose(calls[-1](), expected, atol=1e-3)
    return calls


def add_case(table: Table, op: str, case: Case, backward: bool) -> float:
    theirs, plugin, ours, copy, *runtime = race(*contenders(op, case, backward), rounds=3)
    peer = min([theirs, *runtime])
    name = f"{op}{' backward' * backward}, {case.name}"
    cells = [ms(theirs), ms(runtime[0]) if runtime else "", ms(plugin), ms(ours), ms(copy)]
    table.add(name, *cells, times(peer / plugin), times(peer / ours))
    return peer / ours


def detector() -> Table:
    table = Table("A whole detector (ms)", ["Case", "Stock", "Plugin", "Plugin / stock"])
    image = torch.from_numpy(photograph(600, 800, "float32")).permute(2, 0, 1) / 255
    models = torchvision.models.detection
    for name, build in [
        ("Faster R-CNN, MobileNetV3 FPN", models.fasterrcnn_mobilenet_v3_large_fpn),
        ("Mask R-CNN, ResNet-50 FPN", models.maskrcnn_resnet50_fpn),
    ]:
        model = seeded(lambda build=build: build(weights=None, weights_backbone=None, box_score_thresh=0.0)).eval()
        detect = torch.no_grad()(lambda model=model: model([image]))
        theirs, plugin = race(stock(detect), patched(detect, "roi_align"), rounds=3)
        table.add(name, ms(theirs), ms(plugin), times(theirs / plugin))
    table.footer = "Inference on one 600×800 photograph, with seeded random weights and no score threshold."
    return table


def run() -> Iterator[Table]:
    header = [
        "Case",
        "Stock",
        "onnxruntime",
        "Plugin",
        "visionops",
        "Copy",
        "Plugin / best peer",
        "visionops / best peer",
    ]
    table = Table("RoIAlign (ms)", header)
    means = [geometric_mean([add_case(table, "roi_align", case, back) for case in HEADS]) for back in (False, True)]
    for backward in (False, True):
        for case in OTHERS:
            add_case(table, "roi_align", case, backward)
    threaded, separate = map(times, thread_gains(contenders("roi_align", BOX_HEAD, False)[2]))
    table.footer = (
        f"Geometric means over the three heads: forward **{times(means[0])}**, backward **{times(means[1])}**. "
        f"On the box head two threads give {threaded}, and two separate calls {separate}."
    )
    yield table

    table = Table("Other pooling (ms)", header)
    one_box = R_FCN._replace(name="1 box", boxes=1)
    for op, cases in [
        ("roi_pool", [*HEADS, HEADS[2]._replace(name="C4, needing a gradient", training=True), FEW[0]]),
        ("ps_roi_pool", [R_FCN, one_box]),
        ("ps_roi_align", [R_FCN, one_box]),
    ]:
        for case in cases:
            add_case(table, op, case, False)
        for case in HEADS if op == "roi_pool" else cases:
            add_case(table, op, case, True)
    yield table
    yield detector()

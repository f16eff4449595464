"""Box operations against torchvision, pycocotools, powerboxes, onnxruntime and OpenCV."""

from collections.abc import Iterator

import cv2
import numpy as np
import onnx
import powerboxes
import pycocotools.mask
import torch
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder

import visionops

from .inputs import random_boxes
from .pooling import onnx_session
from .timing import Table, ms, patched, race, stock, times


def xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)


def add_iou(table: Table, rows: int, cols: int) -> None:
    arrays = random_boxes(rows), random_boxes(cols, seed=1)
    tensors, coco, crowd = list(map(torch.from_numpy, arrays)), list(map(xywh, arrays)), np.zeros(cols, np.uint8)
    calls = [
        stock(lambda: ops.box_iou(*tensors)),
        lambda: pycocotools.mask.iou(*coco, crowd),
        lambda: powerboxes.iou_distance(*arrays),
        patched(lambda: ops.box_iou(*tensors), "box_iou"),
        lambda: visionops.box_iou(*arrays),
    ]
    expected = calls[0]().numpy()
    assert np.array_equal(calls[3](), expected) and np.array_equal(calls[4](), expected)
    assert np.allclose(calls[1](), expected, atol=1e-4) and np.allclose(1 - calls[2](), expected, atol=1e-4)
    result = race(*calls, expected.copy)
    table.add(f"{rows:,}×{cols:,}", *map(ms, result), times(result[0] / result[3]), times(result[0] / result[4]))


def clustered_boxes(count: int, objects: int = 50) -> np.ndarray:
    """As a detector gives them: copies of a few boxes, with each side moved by about a twentieth of the size."""
    rng = np.random.default_rng(2)
    boxes = random_boxes(objects)[rng.integers(0, objects, count)]
    sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return (boxes + rng.normal(0, 0.05, (count, 4)) * sizes).astype(np.float32)


def add_nms(table: Table, boxes: np.ndarray, kind: str) -> None:
    count = len(boxes)
    scores = (np.random.default_rng(1).permutation(count) + 1).astype(np.float32) / count
    tensors, rectangles = (torch.from_numpy(boxes), torch.from_numpy(scores)), xywh(boxes)
    inputs = {"boxes": boxes[None], "scores": scores[None, None], "most": np.array([count]), "iou": np.float32([0.7])}
    calls = [
        stock(lambda: ops.nms(*tensors, 0.7)),
        onnx_session("NonMaxSuppression", inputs, onnx.TensorProto.INT64),
        lambda: cv2.dnn.NMSBoxes(rectangles, scores, 0.0, 0.7),
        patched(lambda: ops.nms(*tensors, 0.7), "nms"),
        lambda: visionops.nms(boxes, scores, 0.7),
    ]
    expected = calls[0]().numpy()
    assert all(np.array_equal(kept, expected) for kept in (calls[1]()[:, 2], calls[2](), calls[3](), calls[4]()))
    result = race(*calls, rounds=3)
    name = f"{count:,} {kind}, keeping {len(expected):,}"
    table.add(name, *map(ms, result), times(result[0] / result[3]), times(result[0] / result[4]))


def coding() -> Table:
    table = Table("Coding 200,000 boxes (ms)", ["Case", "BoxCoder", "visionops", "Copy", "visionops / BoxCoder"])
    anchors, targets = (torch.from_numpy(random_boxes(200_000, seed=seed)) for seed in (0, 1))
    coder, stds = BoxCoder((10, 10, 5, 5)), (0.1, 0.1, 0.2, 0.2)
    deltas = coder.encode_single(targets, anchors)
    for name, theirs, ours in [
        (
            "encode",
            lambda: coder.encode_single(targets, anchors),
            lambda: visionops.encode_boxes(anchors, targets, stds=stds),
        ),
        (
            "decode",
            lambda: coder.decode_single(deltas, anchors),
            lambda: visionops.decode_boxes(anchors, deltas, stds=stds),
        ),
    ]:
        torch.testing.assert_close(ours(), theirs(), atol=1e-3, rtol=1e-4)
        result = race(theirs, ours, anchors.clone)
        table.add(name, *map(ms, result), times(result[0] / result[1]))
    return table


def run() -> Iterator[Table]:
    ratios = ["Plugin / stock", "visionops / stock"]
    table = Table("IoU (ms)", ["Boxes", "Stock", "pycocotools", "powerboxes", "Plugin", "visionops", "Copy", *ratios])
    for rows, cols in [(20, 200_000), (2000, 2000), (100, 100)]:
        add_iou(table, rows, cols)
    yield table
    table = Table("NMS at 0.7 (ms)", ["Boxes", "Stock", "onnxruntime", "OpenCV", "Plugin", "visionops", *ratios])
    for count in (1000, 5000, 20_000):
        add_nms(table, random_boxes(count), "scattered")
    add_nms(table, clustered_boxes(5000), "on 50 objects")
    yield table
    yield coding()

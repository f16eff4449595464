"""Rotated boxes, NMS in large scenes, deformable convolution, and the plugin's other box ops."""

from collections.abc import Iterator
from typing import Any

import cv2
import lsnms
import numpy as np
import torch
from torchvision import ops

import visionops
from visionops._core.jobs import SpecialPath, switch_off

from .inputs import random_boxes, rotated_boxes
from .pooling import BOX_HEAD
from .timing import Call, Prepared, Table, ms, patched, race, seeded, stock, times


def scores_for(count: int) -> np.ndarray:
    return (np.random.default_rng(1).permutation(count) + 1).astype(np.float32) / count


def rotated() -> Table:
    table = Table("Rotated boxes (ms)", ["Case", "Peer", "Its time", "Ours", "Ratio"])
    arrays = rotated_boxes(1000), rotated_boxes(1000, seed=1)

    def iou() -> torch.Tensor:
        return ops.box_iou(*map(torch.from_numpy, arrays), "cxcywhr")

    calls = [stock(iou), patched(iou, "box_iou"), lambda: visionops.box_iou(*arrays, "cxcywhr")]
    assert torch.equal(calls[0](), calls[1]()) and np.allclose(calls[2](), calls[1](), atol=0.01)
    slow, *others = race(*calls, rounds=3)
    for name, quick in zip(("the plugin", "visionops"), others):
        table.add(f"IoU of 1,000×1,000, {name}", "torchvision", ms(slow), ms(quick), times(slow / quick))

    for count in (1000, 5000):
        boxes, scores = rotated_boxes(count), scores_for(count)
        rectangles = [((x, y), (width, height), -angle) for x, y, width, height, angle in boxes.tolist()]
        calls = [
            lambda rectangles=rectangles, scores=scores: cv2.dnn.NMSBoxesRotated(rectangles, scores, 0.0, 0.7),
            lambda boxes=boxes, scores=scores: visionops.nms(boxes, scores, 0.7, fmt="cxcywhr"),
        ]
        kept = [set(call().tolist()) for call in calls]
        slow, quick = race(*calls, rounds=1)
        name = f"NMS of {count:,} at 0.7, keeping {len(kept[1]):,} (OpenCV: {len(kept[0]):,})"
        table.add(name, "OpenCV", ms(slow), ms(quick), times(slow / quick))

    maps, rois = BOX_HEAD.inputs()
    turned = torch.from_numpy(np.pad(rotated_boxes(BOX_HEAD.boxes), ((0, 0), (1, 0))))
    settings = BOX_HEAD.size, BOX_HEAD.scale, BOX_HEAD.ratio
    upright, ours = race(
        lambda: visionops.roi_align(maps, rois, *settings, True),
        lambda: visionops.roi_align_rotated(maps, turned, *settings),
    )
    table.add("RoIAlign, box head", "our `roi_align`", ms(upright), ms(ours), times(upright / ours))
    return table


def add_scene(table: Table, name: str, boxes: np.ndarray, has_peer: bool = False) -> None:
    scores = scores_for(len(boxes))

    def nms() -> np.ndarray:
        return visionops.nms(boxes, scores, 0.7)

    calls: list[Call] = [
        Prepared(lambda: switch_off(SpecialPath.NEIGHBOURHOODS), nms),
        Prepared(lambda: switch_off(0), nms),
    ]
    if has_peer:
        wide = boxes.astype(np.float64), scores.astype(np.float64)
        calls.append(lambda: lsnms.nms(*wide, 0.7))
        assert len(set(calls[2]().tolist()) ^ set(calls[1]().tolist())) < 5
    plain, ours, *peer = race(*calls, rounds=2, seconds=0.5)
    table.add(name, ms(plain), ms(ours), *((ms(peer[0]), times(peer[0] / ours)) if peer else ("", "")))


def scenes() -> Table:
    header = ["Scene", "Without the tree", "visionops", "lsnms", "visionops / lsnms"]
    table = Table("NMS by neighbourhood, at 0.7 (ms)", header)
    for count in (10_000, 100_000):
        side = (count / 1000) ** 0.5
        add_scene(table, f"{count:,} boxes", random_boxes(count, 800 * side, 1088 * side), True)
    boxes = random_boxes(10_000, 2530, 3440)
    boxes[np.argsort(scores_for(10_000))[-500]] = 0, 0, 3440, 2530
    add_scene(table, "10,000, one of them covering the scene", boxes)
    boxes = random_boxes(100_000, 8000, 10_880)
    halves = np.exp(np.random.default_rng(2).uniform(np.log(10), np.log(1000), (200, 2))) / 2
    boxes[np.argsort(scores_for(100_000))[-200:]] = np.hstack([-halves, halves]) + 4000
    add_scene(table, "100,000, the best 200 on one spot", boxes)
    halves = random_boxes(10_000, 1e4, 1e4)
    halves = (halves[:, 2:] - halves[:, :2]) / 2
    add_scene(table, "10,000 on one spot", np.hstack([-halves, halves]))
    table.footer = "A scene has 1,000 boxes for each 800×1088 pixels."
    return table


def plugin_ops() -> Table:
    table = Table("More of the plugin (ms)", ["Case", "Stock", "Plugin", "Plugin / stock"])
    shapes = (1, 128, 64, 64), (1, 18, 64, 64), (128, 128, 3, 3), (128,), (1, 9, 64, 64)
    *tensors, mask = leaves = seeded(lambda: [torch.randn(shape, requires_grad=True) for shape in shapes])
    first, second = (torch.from_numpy(random_boxes(2000, seed=seed)) for seed in (0, 1))
    masks = torch.zeros(20, 800, 1088, dtype=torch.uint8)
    for each, (left, top, right, bottom) in zip(masks, random_boxes(20).astype(int)):
        each[top:bottom, left:right] = 1

    def convolve() -> Any:
        return ops.deform_conv2d(*tensors, padding=1, mask=mask)

    result = convolve()
    for name, op, call in [
        ("1×128×64×64, 3×3, 128 outputs", "deform_conv2d", lambda: [convolve()]),
        ("the same", "deform_conv2d_backward", lambda: torch.autograd.grad(result, leaves, result, retain_graph=True)),
        ("2,000×2,000", "distance_box_iou", lambda: [ops.distance_box_iou(first, second)]),
        ("2,000×2,000", "complete_box_iou", lambda: [ops.complete_box_iou(first, second)]),
        ("20×800×1088", "masks_to_boxes", lambda: [ops.masks_to_boxes(masks)]),
    ]:
        calls = stock(call), patched(call, op)
        assert all(map(torch.equal, calls[0](), calls[1]()))
        slow, quick = race(*calls, rounds=2)
        table.add(f"`{op}`, {name}", ms(slow), ms(quick), times(slow / quick))
    return table


def run() -> Iterator[Table]:
    yield rotated()
    yield scenes()
    yield plugin_ops()

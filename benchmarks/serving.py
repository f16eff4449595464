"""The steps around a detector, against OpenCV, pycocotools and torchvision."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch
from pycocotools import mask as coco
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.ops import FrozenBatchNorm2d

import visionops

from .detection import scores_for
from .inputs import random_boxes, sharp_photograph
from .recipes import MEAN, STD
from .timing import Call, Table, ms, patched, race, stock, times

Case = tuple[str, str, Call, Call]  # a name, the peer's name, its call, and ours


def crops() -> Case:
    frame, boxes = sharp_photograph(1080, 1920), random_boxes(100, 1080, 1920).astype(int)
    mean, std = np.array(MEAN, "f4"), np.array(STD, "f4")

    def opencv() -> np.ndarray:
        resized = np.stack([cv2.resize(frame[y1:y2, x1:x2], (128, 256)) for x1, y1, x2, y2 in boxes])
        return np.ascontiguousarray(((resized.astype("f4") / 255 - mean) / std).transpose(0, 3, 1, 2))

    ours = partial(visionops.crop_and_resize, frame, boxes, (256, 128), mean=MEAN, std=STD)
    assert np.median(abs(opencv() - ours())) < 0.01
    return "100 crops of a 1080p frame to 256×128, normalised", "OpenCV and NumPy", opencv, ours


def letterbox(height: int, width: int) -> Case:
    frame = sharp_photograph(height, width)

    def opencv() -> np.ndarray:
        resized = cv2.resize(frame, (640, 360))
        padded = cv2.copyMakeBorder(resized, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114, 114, 114))
        return cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)

    ours = partial(visionops.letterbox, frame, 640, swap_rb=True)
    assert abs(opencv() - ours()[0]).max() <= 1 / 255
    return f"`letterbox` of {height}p to 640×640", "OpenCV", opencv, ours


def mask_iou() -> Case:
    masks = np.zeros((120, 480, 640), "u1")
    for mask, (x1, y1, x2, y2) in zip(masks, random_boxes(120, 480, 640).astype(int).tolist()):
        cv2.ellipse(mask, ((x1 + x2) // 2, (y1 + y2) // 2), ((x2 - x1) // 2, (y2 - y1) // 2), 0, 0, 360, 1, -1)
    columns = np.asfortranarray(masks.transpose(1, 2, 0))  # the layout that pycocotools needs, which is not timed

    def pycocotools() -> np.ndarray:
        return coco.iou(coco.encode(columns[..., :100]), coco.encode(columns[..., 100:]), [0] * 20)

    ours = partial(visionops.mask_iou, masks[:100], masks[100:])
    assert np.allclose(pycocotools(), ours())
    return "`mask_iou` of 100×20 at 480×640", "pycocotools, with its encoding", pycocotools, ours


def merging() -> Case:
    arguments = random_boxes(10_000, 2530, 3440), scores_for(10_000), 0.5
    nms, merge = partial(visionops.nms, *arguments), partial(visionops.merge_boxes, *arguments)
    return "`merge_boxes` of 10,000", "our `nms`", nms, merge


def with_plugin(name: str, op: str, call: Call) -> Case:
    calls = stock(call), patched(call, op)
    assert torch.equal(calls[0](), calls[1]())
    return f"the plugin: {name}", "torchvision", *calls


def cases() -> Iterator[Case]:
    yield from (crops(), letterbox(1080, 1920), letterbox(720, 1280), mask_iou(), merging())
    masks, boxes = torch.rand(100, 1, 28, 28), torch.from_numpy(random_boxes(100, 480, 640))
    paste = partial(paste_masks_in_image, masks, boxes, (480, 640))
    yield with_plugin("pasting 100 masks into 480×640", "paste_masks_in_image", paste)
    yield with_plugin("the same, and then torch's `> 0.5`", "paste_masks_in_image", lambda: paste() > 0.5)
    norm = partial(FrozenBatchNorm2d(256), torch.rand(1, 256, 200, 272))
    yield with_plugin("a frozen batch norm of 256×200×272", "frozen_batch_norm", norm)


def run() -> Iterator[Table]:
    table = Table("Around a detector (ms)", ["Case", "Peer", "Its time", "Ours", "Ratio"])
    for name, peer, *calls in cases():
        slow, quick = race(*calls)
        table.add(name, peer, ms(slow), ms(quick), times(slow / quick))
    yield table

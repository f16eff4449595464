"""Overlap, NMS and delta coding. Pickles from format 1 name this module."""

from .api import box_iou, decode_boxes, encode_boxes, match_boxes
from .masks import mask_iou
from .merging import merge_boxes
from .suppression import batched_nms, nms, soft_nms

__all__ = [
    "batched_nms",
    "box_iou",
    "decode_boxes",
    "encode_boxes",
    "mask_iou",
    "match_boxes",
    "merge_boxes",
    "nms",
    "soft_nms",
]

"""Fast CPU kernels for vision: decoding, warps, resizing, pooling and boxes, for NumPy arrays and torch tensors."""

from ._boxes import batched_nms, box_iou, decode_boxes, encode_boxes, mask_iou, match_boxes, merge_boxes, nms, soft_nms
from ._codecs import decode_image
from ._core.threads import get_num_threads, set_num_threads
from ._filters import resize
from ._pooling import ps_roi_align, ps_roi_pool, roi_align, roi_align_rotated, roi_pool
from ._serving import crop_and_resize, letterbox
from ._volumes import warp_volume
from ._warps import affine, perspective, remap, rotate, warp

__version__ = "0.2.0"

__all__ = [
    "affine",
    "batched_nms",
    "box_iou",
    "crop_and_resize",
    "decode_boxes",
    "decode_image",
    "encode_boxes",
    "get_num_threads",
    "letterbox",
    "mask_iou",
    "match_boxes",
    "merge_boxes",
    "nms",
    "perspective",
    "ps_roi_align",
    "ps_roi_pool",
    "remap",
    "resize",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "rotate",
    "set_num_threads",
    "soft_nms",
    "warp",
    "warp_volume",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # so that pickles hold no private name

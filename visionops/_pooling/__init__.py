"""RoI pooling. Pickles from format 1 name this module."""

from .api import ps_roi_align, ps_roi_pool, roi_align, roi_align_rotated, roi_pool

__all__ = ["ps_roi_align", "ps_roi_pool", "roi_align", "roi_align_rotated", "roi_pool"]

"""Warping and resizing of volumes."""

from .api import warp_volume

__all__ = ["warp_volume"]

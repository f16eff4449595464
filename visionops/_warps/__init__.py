"""Rotation, affine, perspective and fields. Pickles from format 1 name this module."""

from .api import affine, perspective, remap, rotate, warp

__all__ = ["affine", "perspective", "remap", "rotate", "warp"]

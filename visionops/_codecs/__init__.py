"""Decoding JPEG and PNG files."""

from .api import decode_image

__all__ = ["decode_image"]

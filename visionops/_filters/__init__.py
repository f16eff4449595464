"""Filters: resizing, blurring and smoothing."""

from .api import resize

__all__ = ["resize"]

"""From a frame to a network's input."""

from .api import crop_and_resize, letterbox

__all__ = ["crop_and_resize", "letterbox"]

"""What is patched in OpenCV, if the program imports it. The plugin itself never does."""

from .decoding import TARGETS

__all__ = ["TARGETS"]

"""Fuses the steps of torchvision's own Compose, with the same bits.

runs.pyx cuts a pipeline into runs of the steps that known.py lists. In a run each image is only described, and is made
once at the end: pending.pxi says how.
"""

from . import known, levels, resizes  # noqa: F401 (runs.pyx imports them, where PyInstaller cannot see it)
from .compose import TARGETS, observing

__all__ = ["TARGETS", "observing"]

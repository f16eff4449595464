"""Fuses the steps of torchvision's own Compose, with the same bits.

compose.py cuts a pipeline into runs of the steps that known.py vouches for. samples.py takes a sample through a run,
in which each image is only described (pending.py), and made once at the end.
"""

from .compose import TARGETS, observing

__all__ = ["TARGETS", "observing"]

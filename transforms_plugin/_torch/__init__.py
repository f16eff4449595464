"""What is patched in torch itself: the CPU kernels of ops on volumes. Their gradients stay torch's."""

from . import grid_sample

TARGETS = [*grid_sample.TARGETS]

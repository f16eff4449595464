"""What is patched in torch itself: the CPU kernels of two ops on volumes. Their gradients stay torch's."""

from . import grid_sample, interpolate

TARGETS = [*grid_sample.TARGETS, *interpolate.TARGETS]

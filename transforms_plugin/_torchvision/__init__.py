"""What is patched in torchvision. Each file holds a family's adapters, their check inputs and their targets."""

from . import boxes, elastic_noise, pooling, pooling_shortcuts, warps

TARGETS = [*warps.TARGETS, *elastic_noise.TARGETS, *boxes.TARGETS, *pooling.TARGETS, *pooling_shortcuts.TARGETS]

"""What is patched in torchvision. Each file holds a family's adapters, their check inputs and their targets."""

from . import (
    blur,
    box_steps,
    boxes,
    colour,
    conversions,
    decoding,
    deform,
    detectors,
    padding,
    policies,
    pooling,
    pooling_shortcuts,
    resizing,
    rotated_boxes,
    warps,
)

_FILES = [
    decoding,
    warps,
    resizing,
    padding,
    colour,
    blur,
    conversions,
    policies,
    box_steps,
    boxes,
    rotated_boxes,
    pooling,
    pooling_shortcuts,
    deform,
    detectors,
]
TARGETS = [target for file in _FILES for target in file.TARGETS]

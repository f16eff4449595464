"""What is patched in torchvision. Each file holds a family's adapters, their check inputs and their targets."""

from . import blur, boxes, colour, conversions, padding, policies, pooling, pooling_shortcuts, resizing, warps

_FILES = [warps, resizing, padding, colour, blur, conversions, policies, boxes, pooling, pooling_shortcuts]
TARGETS = [target for file in _FILES for target in file.TARGETS]

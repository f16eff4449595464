"""What is patched for PIL images. Each file holds a family's adapters, their check inputs and their targets."""

from . import channels, colour, conversions, decoding, enhancers, filters, warps

_FILES = [decoding, filters, warps, enhancers, colour, channels, conversions]
TARGETS = [target for file in _FILES for target in file.TARGETS]

"""What is patched for PIL images. Each file holds a family's adapters, their check inputs and their patches."""

from .._shared.targets import Patch
from . import colour, conversions, decoding, enhancers, filters, warps

_FILES = [decoding, filters, warps, enhancers, colour, conversions]
PATCHES: list[Patch] = [patch for file in _FILES for patch in file.PATCHES]

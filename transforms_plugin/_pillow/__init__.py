"""What is patched for PIL images. Each file holds a family's adapters, their check inputs and their patches."""

from .._targets import Patch
from . import colour, conversions, enhancers, filters, warps

PATCHES: list[Patch] = [*filters.PATCHES, *warps.PATCHES, *enhancers.PATCHES, *colour.PATCHES, *conversions.PATCHES]

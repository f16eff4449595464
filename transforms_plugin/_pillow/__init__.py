"""What is patched for PIL images. Each file holds a family's adapters, their check inputs and their targets."""

from . import colour, conversions, filters, warps

TARGETS = [*filters.TARGETS, *warps.TARGETS, *colour.TARGETS, *conversions.TARGETS]

"""The interface of this family's module."""

WARP_PANEL: object  # a capsule, for warp.Warp

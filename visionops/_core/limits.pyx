"""The limits of limits.pxd, for Python."""

"""limits.pxd has the values and their meanings."""

MAX_SIDE: int

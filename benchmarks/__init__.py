"""Benchmarks, run by `make bench`. docs/benchmarks.md gives the method."""

import os

# Or AlbumentationsX calls home on import.
os.environ.update(ALBUMENTATIONS_OFFLINE="1", ALBUMENTATIONS_NO_TELEMETRY="1", NO_ALBUMENTATIONS_UPDATE="1")

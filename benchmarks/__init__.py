"""Benchmarks, run by `make bench`. docs/benchmarks.md gives the method."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or it calls home on import

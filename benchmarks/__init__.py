"""Benchmarks, run by `make bench`. docs/benchmarks.md gives the method."""

import os

# Or AlbumentationsX, Hugging Face's libraries and Ultralytics call home, and the last installs packages.
os.environ.update(ALBUMENTATIONS_OFFLINE="1", ALBUMENTATIONS_NO_TELEMETRY="1", NO_ALBUMENTATIONS_UPDATE="1")
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")

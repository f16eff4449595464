"""The compiled kernels: one module per instruction set, of which the fastest usable one is active."""

import importlib
import os
from typing import TYPE_CHECKING

from ._cpu import instruction_sets

if TYPE_CHECKING:
    from types import ModuleType

    from . import _portable as active


def load(name: str) -> "ModuleType":
    """Import one instruction set's module. Its start-up code alone would crash a CPU without that set."""
    if name not in instruction_sets():
        raise ImportError(f"VISIONOPS_ISA is {name!r}, but this machine runs only: {', '.join(instruction_sets())}")
    return importlib.import_module(f"{__name__}._{name}")


def active_name() -> str:
    return active.__name__.rpartition("._")[2]


if not TYPE_CHECKING:
    active = load(os.environ.get("VISIONOPS_ISA", "").strip().lower() or instruction_sets()[0])

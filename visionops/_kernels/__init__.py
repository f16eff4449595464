"""The compiled kernels: a module for each family and instruction set. The fastest usable set is active."""

import functools
import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

from . import _cpu
from ._sets import INSTRUCTION_SETS


def instruction_sets() -> tuple[str, ...]:
    """Return the sets that this machine can run, fastest first."""
    return tuple(each.name for each in INSTRUCTION_SETS if each.features <= _cpu.features())


class Kernels:
    """One instruction set's families. Each is imported when it is first used."""

    if TYPE_CHECKING:
        from .box import family as box
        from .codec import family as codec
        from .filter import family as filter
        from .permute import family as permute
        from .pixel import family as pixel
        from .pool import family as pool
        from .volume import family as volume
        from .warp import family as warp

    def __init__(self, name: str) -> None:
        if name not in instruction_sets():  # a module's start-up code alone would crash this CPU
            raise ImportError(f"VISIONOPS_ISA is {name!r}, but this machine runs only: {', '.join(instruction_sets())}")
        self.name = name
        names = instruction_sets()
        self._usable = [each for each in INSTRUCTION_SETS if each.name in names[names.index(name) :]]
        self.has = functools.cache(self._has)  # each decoded file and each warp asks

    def _has(self, family: str) -> bool:
        """Say whether this set, or a slower one, has the family."""
        return any(each.has(family) for each in self._usable)

    def __getattr__(self, family: str) -> ModuleType:
        if family.startswith("_") or not self.has(family):
            raise AttributeError(family)
        name = next(each.name for each in self._usable if each.has(family))
        module = importlib.import_module(f"{__name__}.{family}._{name}")
        setattr(self, family, module)
        return module


active = Kernels(os.environ.get("VISIONOPS_ISA", "").strip().lower() or instruction_sets()[0])

"""Stands in for v1's and v2's Compose."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from torchvision.transforms import transforms as v1_module

from .._shared.guard import Floor
from .._shared.places import Function, private_module
from .._shared.targets import Counts, Target
from .._torchvision.images import IMAGE_OPS
from . import checks, runs

# Is given a stage's steps, None for a fused run or else why its one step is left out, and what runs the stage.
Observer = Callable[[tuple[Any, ...], str | None, Callable[[], Any]], Any]


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Within this block, each stage of a patched Compose is run through the observer."""
    before = runs.swap_observer(observer)
    try:
        yield
    finally:
        runs.swap_observer(before)


_V2_MODULE = private_module("torchvision.transforms.v2._container")
_FLOOR = Floor(1, measure=runs.size_for_floor)
_target = functools.partial(
    Target,
    "compose",
    plan=runs.plan,
    run=runs.run,
    library=IMAGE_OPS,
    counts=Counts.DECLINES,
    observe=checks.with_own_draws,
)
TARGETS = [
    _target(Function(v1_module, "Compose.__call__(self, img)", floor=_FLOOR), checks=checks.of_v1),
    _target(Function(_V2_MODULE, "Compose.forward(self, *inputs)", floor=_FLOOR), checks=checks.of_v2),
]

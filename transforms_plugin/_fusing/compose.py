"""Stands in for v1's and v2's Compose. Each run of known steps is fused, and every other step runs as it is."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torchvision.transforms import transforms as v1_module

from .. import _state
from .._shared.guard import Floor, check_modes, flushes_denormals
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline
from .._shared.targets import Counts, Target
from .._torchvision.images import IMAGE_OPS
from . import checks, known, runs

# Is given a stage's steps, None for a fused run or else why its one step is left out, and what runs the stage.
Observer = Callable[[tuple[Any, ...], str | None, Callable[[], Any]], Any]

_GLOBAL_HOOKS = [
    vars(torch.nn.modules.module).get(f"_global_{kind}_hooks") for kind in ("forward", "forward_pre", "backward")
]
_RETURN_TYPES = private_module("torchvision.tv_tensors._torch_function_helpers")

_observer: Observer | None = None


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Within this block, each stage of a patched Compose is run through the observer."""
    global _observer
    before, _observer = _observer, observer
    try:
        yield
    finally:
        _observer = before


class ComposePlan(NamedTuple):
    steps: Sequence[Any]
    sample: Any
    unpacks: bool  # whether the sample is a step's arguments, and not its one argument


def _setting_in_the_way() -> Decline | None:
    """Decline if something would see the steps run, or would change what they give."""
    if any(_GLOBAL_HOOKS):
        return Decline("hooks on all modules")
    if torch.get_default_dtype() is not torch.float32:
        return Decline("another default dtype")
    if torch.is_autocast_enabled("cpu"):
        return Decline("autocast")
    if flushes_denormals():
        return Decline("denormals are flushed")
    if getattr(_RETURN_TYPES, "_TORCHFUNCTION_SUBCLASS", True):
        return Decline("TVTensor return type")
    return None if _state.thread.is_checking else check_modes()  # the self-check draws under a mode of its own


def _size_for_floor(compose: Any, *inputs: Any) -> int | None:
    return runs.size_for_floor(compose, *inputs) if _observer is None else None  # an observer is told why


def plan(compose: Any, *inputs: Any) -> ComposePlan | Decline:
    steps = compose.transforms
    if type(steps) not in known.LISTS or not inputs or not len(steps):
        return NO_GAIN
    unpacks = len(inputs) > 1
    return _setting_in_the_way() or ComposePlan(steps, inputs if unpacks else inputs[0], unpacks)


def run(plan: ComposePlan, variant: None) -> Any:
    return runs.run(*plan, None if _observer is None or _state.thread.is_checking else _observer)


_FLOOR = Floor(1, measure=_size_for_floor)
_target = functools.partial(
    Target, "compose", plan=plan, run=run, library=IMAGE_OPS, counts=Counts.DECLINES, observe=checks.with_own_draws
)
_V2_MODULE = private_module("torchvision.transforms.v2._container")
TARGETS = [
    _target(Function(v1_module, "Compose.__call__(self, img)", floor=_FLOOR), checks=checks.of_v1),
    _target(Function(_V2_MODULE, "Compose.forward(self, *inputs)", floor=_FLOOR), checks=checks.of_v2),
]

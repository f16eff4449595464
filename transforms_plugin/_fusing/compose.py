"""Stands in for v1's and v2's Compose. Each run of known steps is fused, and every other step runs as it is."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torchvision.transforms import transforms as v1_module

from visionops.transforms._steps import GROUPS

from .. import _state
from .._shared.guard import check_modes, flushes_denormals
from .._shared.places import Function, private_module
from .._shared.plans import NO_GAIN, Decline
from .._shared.targets import Counts, Target
from .._torchvision.images import IMAGE_OPS
from . import checks, known
from .pending import count
from .samples import Sample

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


def plan(compose: Any, *inputs: Any) -> ComposePlan | Decline:
    steps = compose.transforms
    if type(steps) not in known.LISTS or not inputs or not len(steps):
        return NO_GAIN
    if _observer is None and known.KINDS.keys().isdisjoint(map(type, steps)):
        return NO_GAIN
    unpacks = len(inputs) > 1
    return _setting_in_the_way() or ComposePlan(steps, inputs if unpacks else inputs[0], unpacks)


def run(plan: ComposePlan, variant: None) -> Any:
    steps, sample, unpacks = plan
    waiting = []
    for step in steps:
        reason = known.obstacle(step)
        if reason is None:
            waiting.append(step)
            continue
        if waiting:
            sample, waiting = _run_known(waiting, sample, unpacks=unpacks), []
        sample = _run_alone(step, reason, sample, unpacks=unpacks)
    return _run_known(waiting, sample, unpacks=unpacks) if waiting else sample


def _run_alone(step: Any, reason: str, sample: Any, *, unpacks: bool) -> Any:
    if _observer is None or _state.thread.is_checking:
        return step(*sample) if unpacks else step(sample)
    return _observer((step,), reason, functools.partial(step, *(sample if unpacks else [sample])))


def _run_known(steps: list[Any], sample: Any, *, unpacks: bool) -> Any:
    if len(steps) == 1 and type(steps[0]) not in GROUPS:
        return _run_alone(steps[0], "no step beside it can be fused", sample, unpacks=unpacks)
    if unpacks and not (type(sample) is tuple and len(sample) > 1):
        reason: str | None = "an earlier step did not return a tuple"
    else:
        flat = Sample(sample)
        reason = flat.obstacle(steps)
    count("compose", reason)
    if reason is not None:
        for step in steps:
            sample = _run_alone(step, reason, sample, unpacks=unpacks)
        return sample
    if _observer is None or _state.thread.is_checking:
        return flat.after(steps)
    return _observer(tuple(steps), None, functools.partial(flat.after, steps))


_target = functools.partial(
    Target, "compose", plan=plan, run=run, library=IMAGE_OPS, counts=Counts.DECLINES, observe=checks.with_own_draws
)
TARGETS = [
    _target(Function(v1_module, "Compose.__call__(self, img)"), checks=checks.of_v1),
    _target(
        Function(private_module("torchvision.transforms.v2._container"), "Compose.forward(self, *inputs)"),
        checks=checks.of_v2,
    ),
]

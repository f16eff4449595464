"""A Compose that joins torchvision's own warps and resizes into one resampling."""

import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import PIL.Image
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision.transforms import v2

from . import _links, _samples, _steps

__all__ = ["Compose"]


class _Run(NamedTuple):
    geometry: list[Any]
    finish: list[Any]  # a conversion of PIL images, a cast and a Normalize, each optional


class _Alone(NamedTuple):
    step: Any
    reason: str | None = None  # why it is not fused, if it is of a kind that may be


_Stage = _Run | _Alone
_FINISHES = (_steps.TO_TENSOR, _steps.CASTS, _steps.NORMALIZERS)


def _resamplings(steps: list[Any]) -> list[Any]:
    return list(filter(_links.resamples, _steps.members(steps)))


def _why_alone(step: Any) -> str | None:
    if _links.is_geometric(step):
        return _links.obstacle(step)
    if any(type(step) in kinds for kinds in _FINISHES):
        return _steps.obstacle(step) or "it does not follow a fused geometric step"
    return None


def _plan(steps: Sequence[Any]) -> Iterator[_Stage]:
    """Group the steps, as they are set up now."""
    waiting = list(steps)[::-1]
    while waiting:
        run = _Run([], [])
        while waiting and _links.is_geometric(waiting[-1]) and _links.obstacle(waiting[-1]) is None:
            run.geometry.append(waiting.pop())
        if not run.geometry:
            step = waiting.pop()
            yield _Alone(step, _why_alone(step))
            continue
        for kinds in _FINISHES:
            if waiting and type(waiting[-1]) in kinds and _steps.obstacle(waiting[-1]) is None:
                run.finish.append(waiting.pop())
        if _resamplings(run.geometry):
            yield run
        else:
            yield from (_Alone(each, "nothing in its run resamples") for each in run.geometry + run.finish)


def _described(stage: _Stage) -> list[str]:
    """Return the lines that printing shows, with a comment on whatever is not fused."""
    if isinstance(stage, _Alone):
        return [f"{stage.step}  # not fused: {stage.reason}" if stage.reason else str(stage.step)]
    resamplings = _resamplings(stage.geometry)
    opening = "Fused("
    if _samples.is_one_resize(resamplings):
        opening += "  # only for floats and masks: one resize has nothing to be joined with"
    elif any(map(_links.is_bicubic_resize, resamplings)):
        opening += "  # not for PIL images, whose bicubic resize always antialiases"
    elif len(resamplings) == 1 and not stage.finish:
        opening += "  # not for PIL images: it is one warp, and no conversion follows"
    return [opening, *(f"  {step}" for step in stage.geometry + stage.finish), ")"]


def _through_torchvision(steps: list[Any], sample: Any, *, unpacks: bool) -> Any:
    """Run steps in torchvision's Compose, where the plugin fuses what it can with the same bits."""
    if not steps:
        return sample
    compose = types.SimpleNamespace(transforms=steps)  # a module would cost more to make than some steps do to run
    return v2.Compose.forward(compose, *sample) if unpacks else v2.Compose.forward(compose, sample)


class Compose(v2.Compose):
    """A drop-in for `torchvision.transforms.v2.Compose` that resamples once for each run of geometric steps.

    Rotation, affine, perspective, resizes, resized crop, crops, padding and flips are fused, inside `RandomApply` too,
    together with the conversion to floats and the `Normalize` that follow them. They may be v1's or v2's, on tensors or
    PIL images. All else is left to torchvision's `Compose`. The same seed draws the same parameters. Printing it shows
    what is fused, and why the rest is not.
    """

    transforms: Sequence[Callable[..., Any]]

    def forward(self, *inputs: Any) -> Any:
        if torch.compiler.is_compiling():
            return super().forward(*inputs)
        unpacks = len(inputs) > 1
        sample = inputs if unpacks else inputs[0]
        unfused = []
        for stage in _plan(self.transforms):
            if isinstance(stage, _Alone):
                unfused.append(stage.step)
                continue
            sample, unfused = _through_torchvision(unfused, sample, unpacks=unpacks), []
            is_bare = isinstance(sample, (torch.Tensor, PIL.Image.Image))
            leaves, structure = ([sample], None) if is_bare else tree_flatten(sample)
            if _samples.transform_in_place(leaves, stage.geometry, stage.finish, is_bare=is_bare):
                sample = leaves[0] if structure is None else tree_unflatten(leaves, structure)
            else:
                unfused = stage.geometry + stage.finish
        return _through_torchvision(unfused, sample, unpacks=unpacks)

    def extra_repr(self) -> str:
        return "\n".join(line for stage in _plan(self.transforms) for line in _described(stage))

"""A Compose that fuses torchvision's own transforms."""

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import PIL.Image
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms import v2

from . import _pictures, _samples, _steps

__all__ = ["Compose"]

_IMAGES = (torch.Tensor, tv_tensors.Image, tv_tensors.Video)


class _Run(NamedTuple):
    geometry: list[Any]
    finish: list[Any]  # a conversion of PIL images, a cast and a Normalize, each optional


class _Alone(NamedTuple):
    transform: Any
    reason: str | None = None  # why it is not fused, if it is of a kind that may be


_Stage = _Run | _Alone
_FINISHES = (_pictures.TO_TENSOR, _samples.CASTS, _samples.NORMALIZERS)


def _resamplings(run: _Run) -> list[Any]:
    return list(filter(_steps.resamples, _steps.members(run.geometry)))


def _repays_fusing(run: _Run) -> bool:
    """Tell whether a run gains from fusing.

    Crops, flips and conversions are views and plain copies already. Fusing them helps only a Normalize.
    """
    if _resamplings(run):
        return True
    return bool(run.finish) and type(run.finish[0]) not in _pictures.TO_TENSOR and type(run.finish[-1]) is v2.Normalize


def _is_as_quick_unfused(run: _Run, sample: object) -> bool:
    """Tell whether it is one resize of a lone image of bytes.

    This is asked first, since a closer look would slow it.
    """
    if run.finish:
        return False
    if isinstance(sample, PIL.Image.Image):
        return len(_resamplings(run)) == 1
    if isinstance(sample, torch.Tensor) and type(sample) in _IMAGES and sample.dtype is torch.uint8:
        resamplings = _resamplings(run)
        return len(resamplings) == 1 and _steps.is_antialiased_resize(resamplings[0])
    return False


def _is_still_fusable(run: _Run) -> bool:
    """Tell whether a run can still be fused. A step's settings and hooks may have changed since it was planned."""
    return not any(map(_steps.obstacle, run.geometry)) and not any(map(_steps.has_hooks, run.finish))


def _why_alone(transform: Any) -> str | None:
    if _steps.is_geometric(transform):
        return _steps.obstacle(transform)
    if any(type(transform) in kinds for kinds in _FINISHES):
        return "it has hooks" if _steps.has_hooks(transform) else "it does not follow a fused geometric step"
    return None


def _plan(transforms: Sequence[Any]) -> Iterator[_Stage]:
    pending = list(transforms)[::-1]
    while pending:
        run = _Run([], [])
        while pending and _steps.is_geometric(pending[-1]) and _steps.obstacle(pending[-1]) is None:
            run.geometry.append(pending.pop())
        if not run.geometry:
            transform = pending.pop()
            yield _Alone(transform, _why_alone(transform))
            continue
        for kinds in _FINISHES:
            if pending and type(pending[-1]) in kinds and not _steps.has_hooks(pending[-1]):
                run.finish.append(pending.pop())
        if _repays_fusing(run):
            yield run
        else:
            yield from (_Alone(each, "nothing in its run resamples") for each in run.geometry + run.finish)


def _described(stage: _Stage) -> list[str]:
    """Return the lines that printing shows, with a comment on whatever is not fused."""
    if isinstance(stage, _Alone):
        return [f"{stage.transform}  # not fused: {stage.reason}" if stage.reason else str(stage.transform)]
    resamplings = _resamplings(stage)
    if not stage.finish and len(resamplings) == 1:
        comment = "  # not fused for every image: it is its run's only resampling, and no conversion follows"
        resampling_steps = [step for step in stage.geometry if _resamplings(_Run([step], []))]
        return [f"{step}{comment}" if step in resampling_steps else str(step) for step in stage.geometry]
    opening = "Fused("
    if any(map(_steps.is_bicubic_resize, resamplings)):
        opening += "  # not for PIL images, whose bicubic resize always antialiases"
    return [opening, *(f"  {step}" for step in stage.geometry + stage.finish), ")"]


_plans: "weakref.WeakKeyDictionary[Compose, tuple[Sequence[Any], list[_Stage]]]" = weakref.WeakKeyDictionary()


class Compose(v2.Compose):
    """A drop-in for `torchvision.transforms.v2.Compose` that resamples once for each run of geometric steps.

    Rotation, affine, perspective, resizes, resized crop, crops, padding and flips are fused, inside `RandomApply` too,
    together with the conversion to floats and the `Normalize` that follow them. They may be v1's or v2's, on tensors or
    PIL images. Any other step runs as it is. The same seed draws the same parameters. Printing it shows what is fused,
    and why the rest is not.
    """

    transforms: Sequence[Callable[..., Any]]

    def _stages(self) -> list[_Stage]:
        """Return the plan, made again if the list is edited.

        It is kept apart, so a pickle holds only torchvision's objects.
        """
        key = list(self.transforms)
        planned, stages = _plans.get(self, ((), []))
        if len(key) != len(planned) or not all(map(operator.is_, key, planned)):
            _, stages = _plans[self] = key, list(_plan(self.transforms))
        return stages

    def forward(self, *inputs: Any) -> Any:
        if torch.compiler.is_compiling():
            return super().forward(*inputs)
        unpacks = len(inputs) > 1
        sample = inputs if unpacks else inputs[0]
        for stage in self._stages():
            if isinstance(stage, _Alone):
                transforms = [stage.transform]
            else:
                if not _is_as_quick_unfused(stage, sample) and _is_still_fusable(stage):
                    is_bare = isinstance(sample, (torch.Tensor, PIL.Image.Image))
                    leaves, structure = ([sample], None) if is_bare else tree_flatten(sample)
                    if _samples.transform_in_place(leaves, stage.geometry, stage.finish, is_bare=is_bare):
                        sample = leaves[0] if structure is None else tree_unflatten(leaves, structure)
                        continue
                transforms = stage.geometry + stage.finish
            for transform in transforms:
                sample = transform(*sample) if unpacks else transform(sample)
        return sample

    def extra_repr(self) -> str:
        return "\n".join(line for stage in _plan(self.transforms) for line in _described(stage))

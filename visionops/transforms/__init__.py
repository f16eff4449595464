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


def _repays_fusing(run: _Run) -> bool:
    resamplings = sum(map(_steps.resamples, _steps.members(run.geometry)))
    if run.finish and type(run.finish[0]) in _pictures.TO_TENSOR:  # one patched resampling of a PIL image is as quick
        return resamplings > _pictures.is_pillow_patched()
    # Crops, flips and a cast are views and plain copies already.
    return resamplings > 0 or (bool(run.finish) and type(run.finish[-1]) is v2.Normalize)


def _is_as_quick_unfused(run: _Run, sample: object) -> bool:
    """One patched resize of a lone image. This is asked first, since a closer look would make it slower."""
    if run.finish or not (isinstance(sample, PIL.Image.Image) or type(sample) in _IMAGES):
        return False
    resamplings = list(filter(_steps.resamples, _steps.members(run.geometry)))
    if len(resamplings) != 1 or not isinstance(sample, torch.Tensor):
        return len(resamplings) == 1
    return _pictures.is_pillow_patched() and _steps.is_antialiased_resize(resamplings[0])


def _is_still_fusable(run: _Run) -> bool:
    """A step's settings and hooks may have changed since it was planned."""
    return all(map(_steps.is_geometric, run.geometry)) and not any(map(_steps.has_hooks, run.finish))


def _plan(transforms: Sequence[Any]) -> Iterator[Any]:
    pending = list(transforms)[::-1]
    while pending:
        run = _Run([], [])
        while pending and _steps.is_geometric(pending[-1]):
            run.geometry.append(pending.pop())
        if not run.geometry:
            yield pending.pop()
            continue
        for kinds in (_pictures.TO_TENSOR, _samples.CASTS, _samples.NORMALIZERS):
            if pending and type(pending[-1]) in kinds and not _steps.has_hooks(pending[-1]):
                run.finish.append(pending.pop())
        yield from [run] if _repays_fusing(run) else run.geometry + run.finish


_plans: "weakref.WeakKeyDictionary[Compose, tuple[Sequence[Any], list[Any]]]" = weakref.WeakKeyDictionary()


class Compose(v2.Compose):
    """A drop-in for `torchvision.transforms.v2.Compose` that resamples once for each run of geometric steps.

    Rotation, affine, perspective, resize, resized crop, crops, padding and flips are fused, inside `RandomApply` too,
    together with the conversion to floats and the `Normalize` that follow them. They may be v1's or v2's, on tensors or
    PIL images. Any other step runs as it is. The same seed draws the same parameters.
    """

    transforms: Sequence[Callable[..., Any]]

    def _stages(self) -> list[Any]:
        """Planned again if the list is edited. The plan is kept apart, so a pickle holds only torchvision's objects."""
        key = [*self.transforms, _pictures.is_pillow_patched()]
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
            transforms = [stage]
            if type(stage) is _Run:
                if not _is_as_quick_unfused(stage, sample) and _is_still_fusable(stage):
                    is_bare = isinstance(sample, (torch.Tensor, PIL.Image.Image))
                    leaves, structure = ([sample], None) if is_bare else tree_flatten(sample)
                    if _samples.transform_in_place(leaves, is_bare, *stage):
                        sample = leaves[0] if structure is None else tree_unflatten(leaves, structure)
                        continue
                transforms = stage.geometry + stage.finish
            for transform in transforms:
                sample = transform(*sample) if unpacks else transform(sample)
        return sample

    def extra_repr(self) -> str:
        lines = []
        for stage in self._stages():
            if type(stage) is not _Run:
                lines.append(str(stage))
            elif _is_still_fusable(stage) and (
                stage.finish or sum(map(_steps.resamples, _steps.members(stage.geometry))) > 1
            ):
                lines += ["Fused(", *(f"  {transform}" for transform in stage.geometry + stage.finish), ")"]
            else:  # with one resampling and nothing after it, some samples go through the steps themselves
                lines += map(str, stage.geometry + stage.finish)
        return "\n".join(lines)

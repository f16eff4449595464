"""A Compose that fuses torchvision's own transforms."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision.transforms import v2

from . import _samples, _steps

__all__ = ["Compose"]


class _Run(NamedTuple):
    geometry: list[Any]
    finish: list[Any]  # a ToDtype, then a Normalize, either optional


class Compose(v2.Compose):
    """A drop-in for `torchvision.transforms.v2.Compose` that resamples once for each run of geometric steps.

    Rotation, affine, perspective, resize, resized crop, crops and flips are fused, together with a `ToDtype` and
    a `Normalize` that follow them. Any other step runs as it is. The same seed draws the same parameters.
    """

    transforms: Sequence[Callable[..., Any]]

    def _stages(self) -> Iterator[Any]:
        """Worked out on each call, so the list may be edited and a pickle holds only torchvision's objects."""
        pending = list(self.transforms)[::-1]
        while pending:
            run = _Run([], [])
            while pending and _steps.is_geometric(pending[-1]):
                run.geometry.append(pending.pop())
            if not run.geometry:
                yield pending.pop()
                continue
            for kind in (v2.ToDtype, v2.Normalize):
                if pending and type(pending[-1]) is kind and not _steps.has_hooks(pending[-1]):
                    run.finish.append(pending.pop())
            if any(type(step) is v2.Normalize for step in run.finish) or any(map(_steps.resamples, run.geometry)):
                yield run
            else:  # crops, flips and a cast are views and plain copies already
                yield from run.geometry + run.finish

    def forward(self, *inputs: Any) -> Any:
        if torch.compiler.is_compiling():
            return super().forward(*inputs)
        unpacks = len(inputs) > 1
        sample = inputs if unpacks else inputs[0]
        for stage in self._stages():
            transforms = [stage]
            if type(stage) is _Run:
                leaves, structure = tree_flatten(sample)
                if _samples.transform_in_place(leaves, *stage):
                    sample = tree_unflatten(leaves, structure)
                    continue
                transforms = stage.geometry + stage.finish
            for transform in transforms:
                sample = transform(*sample) if unpacks else transform(sample)
        return sample

    def extra_repr(self) -> str:
        lines = []
        for stage in self._stages():
            if type(stage) is _Run:
                lines += ["Fused(", *(f"  {transform}" for transform in stage.geometry + stage.finish), ")"]
            else:
                lines.append(str(stage))
        return "\n".join(lines)

"""The self-check of the fused Compose: pipelines whose results and draws must be stock's."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from visionops.transforms._steps import members

from .._pillow.common import sample
from .._shared.self_check import tensor_pattern
from . import runs

_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_DRAWING = (torch.rand, torch.randint, torch.Tensor.uniform_, torch.Tensor.random_)


class _OwnDraws(TorchFunctionMode):
    """Sends this thread's draws to a generator of its own, so that the user's is left as it is."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = torch.Generator()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        more = {"generator": self.generator} if func in _DRAWING else {}
        return func(*args, **(kwargs or {}), **more)


def with_own_draws(function: Callable[..., object], compose: Any, *inputs: Any) -> object:
    """Return a check's result, and the state in which it leaves the generator."""
    if not any(type(step).__name__.startswith("Random") for step in members(compose.transforms)):
        return function(compose, *inputs)  # under a mode, no tensor would be fused
    with _OwnDraws() as mode:
        result = function(compose, *inputs)
    return result, mode.generator.get_state()


def _usable(api: Any, cases: list[tuple[list[Any], Any]]) -> Iterator[tuple[Any, ...]]:
    """Leave out what is not fused, so that no other library's replacement is called."""
    return ((api.Compose(steps), image) for steps, image in cases if not any(map(runs.obstacle, steps)))


def _cases(api: Any, to_floats: list[Any]) -> list[tuple[list[Any], Any]]:
    picture, pixels = sample("RGB", 21, 13), tensor_pattern(13, 21, 3, dtype="uint8").permute(2, 0, 1)
    crop, flips = api.RandomCrop((15, 19), 2, fill=9), [api.RandomHorizontalFlip(1), api.RandomVerticalFlip()]
    normalize = api.Normalize(_MEAN, _STD)
    return [
        ([api.RandomResizedCrop((9, 10)), api.CenterCrop((6, 13)), api.RandomApply(flips, 0.9)], picture),
        ([api.RandomResizedCrop(5, (2, 3)), api.RandomCrop(3), api.RandomResizedCrop(2, ratio=(3, 4))], picture),
        ([crop, api.PILToTensor(), *flips, *to_floats, normalize], picture),
        ([api.Pad([1, 2, 3, 4], 7), api.CenterCrop(10), *to_floats, api.CenterCrop(7)], pixels),
    ]


def of_v1() -> Iterator[tuple[Any, ...]]:
    cases = _cases(v1, [v1.ConvertImageDtype(torch.float32)])
    return _usable(v1, [*cases, ([v1.ToTensor(), v1.Normalize([0.1], [0.3])], sample("L", 9, 7))])


def of_v2() -> Iterator[tuple[Any, ...]]:
    cases = _cases(v2, [v2.ToDtype(torch.float32, scale=True)])
    labelled = sample("L", 9, 7), tv_tensors.Mask(tensor_pattern(7, 9, dtype="uint8"))
    return _usable(v2, [*cases, ([v2.Pad(1), v2.ToImage()], labelled)])

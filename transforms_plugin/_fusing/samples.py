"""Takes a sample through a run of known steps. It is flattened once, and a lone image not at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms import functional, v2

from visionops.transforms import _draws
from visionops.transforms._steps import READERS, Drawn, Move, members

from .known import V1_KINDS
from .pending import Pending
from .sources import made, pending

_LONE = (Image.Image, Tensor, np.ndarray)
_WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
_WITHOUT_DRAWS = v2.Transform.make_params
_MOST_ROLES = 256

# Which leaves a step transforms, by its class and their types.
_roles: dict[tuple[type, ...], list[int]] = {}


class Sample:
    """A sample's leaves, of which those that can be are pending images."""

    __slots__ = ("given", "leaves", "structure")

    def __init__(self, given: Any) -> None:
        self.given = given
        if isinstance(given, _LONE):
            self.leaves, self.structure = [pending(given)], None
        else:
            leaves, self.structure = tree_flatten(given)
            self.leaves = list(map(pending, leaves))

    def obstacle(self, steps: Sequence[Any]) -> str | None:
        """Return why these steps must take this sample one by one, or None."""
        if Pending not in map(type, self.leaves):
            return "the sample has no ordinary image of bytes"
        if self.structure is not None and not V1_KINDS.isdisjoint(map(type, [*steps, *members(steps)])):
            return "v1's steps take only a lone image"
        return None

    def after(self, steps: Sequence[Any]) -> Any:
        """Return what the steps make of the sample."""
        leaves, is_changed = self.leaves, False
        for step in _draws.applied(steps):
            is_changed = True
            if type(step) in V1_KINDS:
                leaves[0] = _apply_v1(step, leaves[0])
            else:
                _apply_v2(step, leaves)
        if not is_changed:
            return self.given
        return made(leaves[0]) if self.structure is None else tree_unflatten(map(made, leaves), self.structure)


def _ready_for(move: Move, leaf: Any) -> Any:
    return pending(leaf.made()) if type(leaf) is Pending and leaf.is_in_the_way_of(move) else leaf


def _apply_v1(step: Any, leaf: Any) -> Any:
    """Take a lone image through a step whose toss, if it has one, is won."""
    is_ours = type(leaf) is Pending and leaf.kind not in _WRAPPERS
    if type(step) not in READERS:
        return leaf if is_ours and leaf.convert(step) else pending(step(made(leaf)))
    if not (is_ours and leaf.kind is not np.ndarray) and "p" not in vars(step):
        return pending(step(made(leaf)))
    for move in _draws.v1_moves(step, leaf.size if is_ours else (0, 0)):  # only a flip comes here with no size
        leaf = _ready_for(move, leaf)
        if not (is_ours and type(leaf) is Pending and leaf.move(step, move, is_v2=False)):
            leaf = pending(_replay_v1(step, move, made(leaf)))
    return leaf


def _replay_v1(step: Any, move: Move, image: Any) -> Any:
    """Make the calls that a step of v1 makes after it has drawn."""
    if move.padding is not None:
        settings = vars(step)
        image = functional.pad(image, move.padding, settings.get("fill", 0), settings.get("padding_mode", "constant"))
    if move.crop is not None:
        image = functional.crop(image, *move.crop)
    if move.size is not None:
        image = functional.resize(image, list(move.size), step.interpolation, antialias=step.antialias)
    if move.flip:
        image = functional.hflip(image) if move.flip == -1 else functional.vflip(image)
    return image


def _apply_v2(step: Any, leaves: list[Any]) -> None:
    """Do what a step's `forward` does to the leaves, once its toss is won."""
    taken = _taken(step, leaves)
    drawn: Drawn = {}
    if type(step).make_params is not _WITHOUT_DRAWS:
        inputs = [leaves[index] for index in taken]
        drawn = step.make_params([_draws.stand_in(each.size) if type(each) is Pending else each for each in inputs])
    reader = READERS.get(type(step))
    for index in taken:
        leaf = leaves[index]
        if type(leaf) is Pending:
            if reader is None:
                is_done = leaf.convert(step)
            else:
                move = reader(step, drawn, leaf.size)
                leaf = leaves[index] = _ready_for(move, leaf)
                is_done = type(leaf) is Pending and leaf.move(step, move, is_v2=True)
            if is_done:
                continue
        leaves[index] = pending(step.transform(made(leaf), drawn))


def _taken(step: Any, leaves: list[Any]) -> list[int]:
    """Ask a step which leaves it transforms. If it refuses the sample, its own error is raised."""
    key = (type(step), *[leaf.kind if type(leaf) is Pending else type(leaf) for leaf in leaves])
    taken = _roles.get(key)
    if taken is None:
        alike = [leaf.levels.ramp if type(leaf) is Pending else leaf for leaf in leaves]
        step.check_inputs(alike)
        taken = [index for index, is_taken in enumerate(step._needs_transform_list(alike)) if is_taken]
        if len(_roles) >= _MOST_ROLES:
            _roles.clear()
        _roles[key] = taken
    return taken

"""v1's augmentation policies make the same tables of magnitudes for every sample. This remembers them."""

from typing import Any

import torch
from torchvision.transforms import autoaugment

from .._shared.guard import check_modes
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline
from .._shared.targets import Counts, Target

_MOST_TABLES = 64  # they depend on the image's size
_tables: dict[tuple[object, ...], dict[str, Any]] = {}


def _plan(policy: Any, *sizes: Any) -> tuple[Any, ...] | Decline:
    is_subclass = type(policy).__module__ != autoaugment.__name__  # which may edit the tables
    if is_subclass or type(sizes[-1]) not in (int, tuple):
        return NO_GAIN
    return check_modes() or (policy, *sizes)


def _remembering(signature: str) -> Target:
    place = Function(autoaugment, signature)

    def magnitudes(arguments: tuple[Any, ...], variant: None) -> object:
        policy, *sizes = arguments
        key = type(policy), vars(policy).get("all_ops"), torch.get_default_dtype(), *sizes
        table = _tables.get(key)
        if table is None:
            if len(_tables) >= _MOST_TABLES:
                _tables.clear()
            table = _tables[key] = place.original(*arguments)
        return table.copy()

    return Target("auto_augment", place, _plan, magnitudes, None, counts=Counts.NOTHING)


TARGETS = [
    _remembering("AutoAugment._augmentation_space(self, num_bins, image_size)"),
    _remembering("RandAugment._augmentation_space(self, num_bins, image_size)"),
    _remembering("TrivialAugmentWide._augmentation_space(self, num_bins)"),
    _remembering("AugMix._augmentation_space(self, num_bins, image_size)"),
]

"""v1's augmentation policies make the same tables of magnitudes for every sample. This remembers them."""

from typing import Any

import torch
from torchvision.transforms import autoaugment

from .._shared.guard import check_modes
from .._shared.places import Function
from .._shared.targets import Saving

_MOST_TABLES = 64  # they depend on the image's size
_tables: dict[tuple[object, ...], dict[str, Any]] = {}


def _remembering(signature: str) -> Saving:
    place = Function(autoaugment, signature)

    def magnitudes(policy: Any, *sizes: Any) -> object:
        is_subclass = type(policy).__module__ != autoaugment.__name__  # which may edit them
        if is_subclass or type(sizes[-1]) not in (int, tuple) or check_modes() is not None:
            return NotImplemented
        key = type(policy), vars(policy).get("all_ops"), torch.get_default_dtype(), *sizes
        table = _tables.get(key)
        if table is None:
            if len(_tables) >= _MOST_TABLES:
                _tables.clear()
            table = _tables[key] = place.original(policy, *sizes)
        return table.copy()

    return Saving("auto_augment", place, magnitudes)


PATCHES = [
    _remembering("AutoAugment._augmentation_space(self, num_bins, image_size)"),
    _remembering("RandAugment._augmentation_space(self, num_bins, image_size)"),
    _remembering("TrivialAugmentWide._augmentation_space(self, num_bins)"),
    _remembering("AugMix._augmentation_space(self, num_bins, image_size)"),
]

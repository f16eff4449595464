"""v1's augmentation policies make the same tables of magnitudes for every sample. This remembers them."""

from typing import Any

import torch

from .._guard import UNUSUAL, Fallback, check_modes
from .._targets import Target

_MOST_TABLES = 64  # they depend on the image's size
_POLICIES = {
    "AutoAugment": "self num_bins image_size",
    "RandAugment": "self num_bins image_size",
    "TrivialAugmentWide": "self num_bins",
    "AugMix": "self num_bins image_size",
}
_tables: dict[tuple[object, ...], dict[str, Any]] = {}


def magnitudes(target: Target, policy: Any, *sizes: Any) -> dict[str, Any]:
    check_modes()
    if type(policy).__module__ != target.module.__name__ or type(sizes[-1]) not in (
        int,
        tuple,
    ):  # a subclass may edit them
        raise Fallback(UNUSUAL)
    key = type(policy), vars(policy).get("all_ops"), torch.get_default_dtype(), *sizes
    if (table := _tables.get(key)) is None:
        if len(_tables) >= _MOST_TABLES:
            _tables.clear()
        table = _tables[key] = target.original(policy, *sizes)
    return table.copy()


TARGETS = [
    Target(
        "auto_augment",
        f"torchvision.transforms.autoaugment:{name}._augmentation_space",
        magnitudes,
        parameters=parameters,
        is_counted=False,
    )
    for name, parameters in _POLICIES.items()
]

"""The nearest that AlbumentationsX comes to the first eight recipes. It does not antialias, and its output is HWC."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import albumentations as A
import cv2
import numpy as np

from .recipes import MEAN, STD

cv2.setNumThreads(1)


def decode(file: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB)


def read(path: Path) -> Any:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def jitter(light: float, saturation: float, hue: float, p: float) -> Any:
    return A.ColorJitter(*[(1 - each, 1 + each) for each in (light, light, saturation)], (-hue, hue), p=p)


def _crop(size: int = 224, **options: Any) -> list[Any]:
    return [A.RandomResizedCrop((size, size), **options), A.HorizontalFlip()]


def _policy(count: int, interpolation: int = cv2.INTER_LINEAR, p: float = 1) -> list[Any]:
    """The fourteen ops of RandAugment and its relatives, of which each step picks one."""

    def ops() -> list[Any]:
        warps = [{"shear": {axis: (-17, 17)}} for axis in "xy"] + [
            {"translate_percent": {axis: (-0.2, 0.2)}} for axis in "xy"
        ]
        return [
            A.NoOp(p=1),
            *[A.Affine(**warp, interpolation=interpolation, p=1) for warp in warps],
            A.Rotate((-30, 30), interpolation, p=1),
            A.RandomBrightnessContrast((-0.3, 0.3), (0, 0), p=1),
            A.RandomBrightnessContrast((0, 0), (-0.3, 0.3), p=1),
            jitter(0, 0.3, 0, 1),
            A.Sharpen(p=1),
            A.Posterize(p=1),
            A.Solarize(p=1),
            A.AutoContrast(p=1),
            A.Equalize(p=1),
        ]

    return [A.OneOf(ops(), p=p) for _ in range(count)]


def _view(steps: list[Any], erasing: float = 0) -> Callable[[np.ndarray], Any]:
    pipeline = A.Compose([*steps, A.Normalize(MEAN, STD), *[A.Erasing(p=erasing)] * bool(erasing)], seed=0)
    return lambda image: pipeline(image=image)["image"]


def _views(*views: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], Any]:
    return lambda image: [view(image) for view in views]


def _dino(size: int, scale: tuple[float, float], blurs: float, solarises: float = 0) -> Callable[[np.ndarray], Any]:
    colour = [jitter(0.4, 0.2, 0.1, 0.8), A.ToGray(p=0.2), A.GaussianBlur((0, 0), (0.1, 2), blurs)]
    return _view([*_crop(size, scale=scale, interpolation=cv2.INTER_CUBIC), *colour, A.Solarize(p=solarises)])


_simclr = _view([*_crop(), jitter(0.8, 0.8, 0.2, 0.8), A.ToGray(p=0.2), A.GaussianBlur((23, 23), (0.1, 2), 0.5)])
RECIPES = {
    "ImageNet train": _view(_crop()),
    "ImageNet eval": _view([A.SmallestMaxSize(256), A.CenterCrop(224, 224)]),
    "Rotation": _view([A.Rotate((-30, 30), cv2.INTER_LINEAR, p=1), *_crop()]),
    "TrivialAugment": _view([*_crop(), *_policy(1)], 0.1),
    "RandAugment": _view([*_crop(), *_policy(2)]),
    "timm": _view([*_crop(interpolation=cv2.INTER_CUBIC), *_policy(2, cv2.INTER_CUBIC, 0.5)], 0.25),
    "SimCLR": _views(_simclr, _simclr),
    "DINO": _views(_dino(224, (0.4, 1), 1), _dino(224, (0.4, 1), 0.1, 0.2), *[_dino(96, (0.05, 0.4), 0.5)] * 8),
}

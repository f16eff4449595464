"""Twelve training pipelines, as people write them. The tests run these too."""

import io
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import skimage.data
import timm.data
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.io import decode_jpeg
from torchvision.transforms import InterpolationMode, v2

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC

Chain = Callable[[list[Any]], Any]  # a Compose


def open_picture(file: bytes) -> Image.Image:
    return Image.open(io.BytesIO(file)).convert("RGB")


def open_tensor(file: bytes) -> torch.Tensor:
    return decode_jpeg(torch.frombuffer(bytearray(file), dtype=torch.uint8))


def open_video(file: bytes) -> tv_tensors.Video:
    """Decoders give frames of interleaved pixels."""
    return tv_tensors.Video(torch.stack([open_tensor(file).permute(1, 2, 0) for _ in range(16)]).permute(0, 3, 1, 2))


class Recipe(NamedTuple):
    build: Callable[[Chain], Callable[[Any], Any]]
    decode: Callable[[bytes], Any] = open_picture
    size: tuple[int, int] = (500, 375)
    labelled: Callable[[Any], Any] = lambda image: image
    compose: Chain = v1.Compose

    def files(self) -> list[bytes]:
        files = []
        for photograph in (skimage.data.astronaut, skimage.data.chelsea, skimage.data.coffee, skimage.data.rocket):
            Image.fromarray(photograph()).resize(self.size).save(file := io.BytesIO(), "JPEG", quality=90)
            files.append(file.getvalue())
        return files


def seed(number: int = 0) -> None:
    torch.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def crop(api: Any, size: int = 224, **options: Any) -> list[Any]:
    return [api.RandomResizedCrop(size, **options), api.RandomHorizontalFlip()]


def finish(api: Any) -> list[Any]:
    return [v1.ToTensor() if api is v1 else v2.ToDtype(torch.float32, scale=True), api.Normalize(MEAN, STD)]


def rotation(antialias: bool = True) -> list[Any]:
    return [v2.RandomRotation(30, BILINEAR), *crop(v2, antialias=antialias), *finish(v2)]


class Views:
    def __init__(self, views: list[Any]) -> None:
        self.transforms = views

    def __call__(self, image: Image.Image) -> list[Any]:
        return [view(image) for view in self.transforms]


def simclr(chain: Chain) -> Views:
    colour = [v1.RandomApply([v1.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), v1.RandomGrayscale(0.2)]
    return Views([chain([*crop(v1), *colour, v1.RandomApply([v1.GaussianBlur(23)], 0.5), *finish(v1)])] * 2)


def dino(chain: Chain) -> Views:
    def view(size: int, scale: tuple[float, float], blurs: float, solarises: float = 0) -> Any:
        def blur(image: Image.Image) -> Image.Image:
            return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2))) if random.random() < blurs else image

        def solarise(image: Image.Image) -> Image.Image:
            return ImageOps.solarize(image) if random.random() < solarises else image

        colour = [v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), v1.RandomGrayscale(0.2)]
        return chain([*crop(v1, size, scale=scale, interpolation=BICUBIC), *colour, blur, solarise, *finish(v1)])

    return Views([view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5)] * 8])


def timm_recipe(chain: Chain) -> Any:
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25}
    return chain(timm.data.create_transform(224, is_training=True, **options).transforms)


_BOXES = torch.tensor([[40.0 * n, 30 * n, 40 * n + 200, 30 * n + 150] for n in range(7)])
_MASKS = torch.zeros(7, 480, 640, dtype=torch.uint8)
for _mask, (_left, _top, _right, _bottom) in zip(_MASKS, _BOXES.int()):
    _mask[_top:_bottom, _left:_right] = 1
_OBJECTS = {
    "boxes": tv_tensors.BoundingBoxes(_BOXES, format="XYXY", canvas_size=(480, 640)),
    "labels": torch.arange(7),
    "masks": tv_tensors.Mask(_MASKS),
}
_LABELS = tv_tensors.Mask((torch.arange(375)[:, None] // 60 + torch.arange(500) // 70).to(torch.uint8))


def detection(chain: Chain) -> Any:
    resize = v2.RandomShortestSize(list(range(480, 801, 32)), 1333)
    steps = [v2.RandomPhotometricDistort(), resize, v2.RandomHorizontalFlip()]
    return chain([*steps, v2.ToImage(), *finish(v2), v2.SanitizeBoundingBoxes()])


def segmentation(chain: Chain) -> Any:
    geometry = [v2.RandomResize(260, 1040), v2.RandomHorizontalFlip(), v2.RandomCrop(480, pad_if_needed=True)]
    return chain([*geometry, v2.ToImage(), *finish(v2)])


def rand_augment(chain: Chain) -> Any:
    return chain([*crop(v2), v2.RandAugment(interpolation=BILINEAR), *finish(v2)])


def cifar(chain: Chain) -> Any:
    policy = v1.AutoAugment(v1.AutoAugmentPolicy.CIFAR10)
    return chain([v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), policy, *finish(v1)])


def trivial_augment(chain: Chain) -> Any:
    return chain([*crop(v1), v1.TrivialAugmentWide(interpolation=BILINEAR), *finish(v1), v1.RandomErasing(0.1)])


RECIPES = {
    "ImageNet train": Recipe(lambda chain: chain([*crop(v1), *finish(v1)])),
    "ImageNet eval": Recipe(lambda chain: chain([v1.Resize(256), v1.CenterCrop(224), *finish(v1)])),
    "Rotation": Recipe(lambda chain: chain(rotation()), open_tensor, compose=v2.Compose),
    "TrivialAugment": Recipe(trivial_augment),
    "RandAugment": Recipe(rand_augment, open_tensor, compose=v2.Compose),
    "timm": Recipe(timm_recipe),
    "SimCLR": Recipe(simclr),
    "DINO": Recipe(dino),
    "CIFAR": Recipe(cifar, size=(32, 32)),
    "Detection": Recipe(detection, size=(640, 480), labelled=lambda image: (image, _OBJECTS), compose=v2.Compose),
    "Segmentation": Recipe(segmentation, labelled=lambda image: (image, _LABELS), compose=v2.Compose),
    "Video": Recipe(rand_augment, open_video, (340, 256), compose=v2.Compose),
}

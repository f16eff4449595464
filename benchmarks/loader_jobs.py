"""The loader benchmark's jobs: how each reads its files, transforms a sample and collates a batch."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets.folder import pil_loader
from torchvision.io import decode_image
from torchvision.transforms import v2

from .recipes import BILINEAR, RECIPES, crop, finish
from .volume_recipe import TurnAndFlip


class Files(NamedTuple):
    """A dataset's files. Those of a kind that ends in "array" are held in memory, as torchvision holds CIFAR."""

    kind: str  # loader_files.py has each
    size: tuple[int, int] = (500, 375)
    count: int = 16

    @property
    def are_arrays(self) -> bool:
        return self.kind.endswith("array")

    def folder(self, root: Path) -> Path:
        return root / f"{self.count} {self.kind} {self.size[0]}"

    def archive(self, root: Path) -> Path:
        """Name the one file that holds all the arrays."""
        return self.folder(root).with_suffix(".npy")

    def paths(self, root: Path) -> list[Path]:
        """Name the pictures. A labelled JPEG has a PNG of the same stem beside it, and a boxed one has a text file."""
        suffix = "png" if self.kind.endswith("PNG") else "jpg"
        return [self.folder(root) / f"{number}.{suffix}" for number in range(self.count)]


class Samples(Dataset[Any]):
    """Pairs of a transformed file and a class, as ImageFolder gives."""

    def __init__(self, job: "Job", root: Path) -> None:
        self.job, self.transform = job, job.build()
        self.sources = np.load(job.files.archive(root)) if job.files.are_arrays else job.files.paths(root)
        if job.files.kind == "RGB array":  # CIFAR's files hold planes, of which torchvision's dataset keeps a view
            self.sources = np.ascontiguousarray(self.sources.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)

    def __len__(self) -> int:
        return self.job.batch_size * self.job.batches

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(self.job.read(self.sources[index % len(self.sources)])), index % 1000


class Job(NamedTuple):
    build: Callable[[], Callable[[Any], Any]] | None = None  # the transform
    read: Callable[[Any], Any] = pil_loader  # from a path, or from an array
    files: Files = Files("JPEG")
    batch_size: int = 32
    batches: int = 6  # in an epoch
    collate: Callable[[list[Any]], Any] = default_collate
    workers: int = 1
    persistent: bool = True
    dataset: Callable[["Job", Path], Any] = Samples  # another has no use for `build`, `read` and `batches`


@functools.cache
def _albumentations() -> ModuleType:
    """Import it only for the jobs that use it, as a user's program would."""
    return importlib.import_module("benchmarks.albumentations_recipes")


def with_albumentations(job: Job, recipe: str) -> Job:
    """Make the same job as AlbumentationsX's users write it."""
    return job._replace(build=lambda: _albumentations().RECIPES[recipe], read=read_with_opencv)


def read_array(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels)  # looked up at each call, as torchvision's datasets do


def read_with_opencv(path: Path) -> np.ndarray:
    return _albumentations().read(path)


def read_tensor(path: Path) -> torch.Tensor:
    return decode_image(str(path))


def read_clip(path: Path) -> tv_tensors.Video:
    """Read one file as each of 16 frames, with interleaved pixels as video decoders give."""
    frames = [read_tensor(path).permute(1, 2, 0) for _ in range(16)]
    return tv_tensors.Video(torch.stack(frames).permute(0, 3, 1, 2))


def read_with_objects(path: Path) -> Any:
    image, objects = RECIPES["Detection"].labelled(pil_loader(path))
    return image, {name: value.clone() for name, value in objects.items()}  # a dataset makes them for each sample


def read_with_boxes(path: Path) -> Any:
    image, objects = RECIPES["Detection"].labelled(pil_loader(path))
    return image, {name: objects[name].clone() for name in ("boxes", "labels")}


def read_with_label_map(path: Path) -> Any:
    return pil_loader(path), tv_tensors.Mask(Image.open(path.with_suffix(".png")))


def collate_lists(samples: list[Any]) -> Any:
    return tuple(zip(*samples))


_MIX_UP = v2.MixUp(num_classes=1000)


def collate_mixed(samples: list[Any]) -> Any:
    return _MIX_UP(*default_collate(samples))


def _recipe(name: str, **options: Any) -> Job:
    recipe = RECIPES[name]
    return Job(lambda: recipe.build(recipe.compose), **options)


def _scans() -> Any:
    return v1.Compose([v1.Resize(256), v1.RandomCrop(224), v1.ToTensor(), v1.Normalize([0.5], [0.25])])


def _cut_outs() -> Any:
    return v1.Compose([v1.RandomRotation(30, BILINEAR), v1.Resize((224, 224)), v1.ToTensor()])


def _clips() -> Any:
    return v2.Compose([*crop(v2, antialias=False), *finish(v2)])


def _plain_cifar(api: Any) -> Any:
    steps = [api.RandomCrop(32, padding=4), api.RandomHorizontalFlip()]
    return api.Compose([*steps, *finish(v1)] if api is v1 else [*steps, v2.ToImage(), *finish(v2)])


def _mnist() -> Any:
    return v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.1307], [0.3081])])


def _ssd() -> Any:
    geometry = [v2.RandomZoomOut(fill=(123, 117, 104)), v2.RandomIoUCrop(), v2.RandomHorizontalFlip()]
    steps = [v2.RandomPhotometricDistort(), *geometry]
    return v2.Compose([*steps, v2.ToImage(), *finish(v2), v2.SanitizeBoundingBoxes()])


_CLIPS: dict[str, Any] = {"read": read_clip, "files": Files("JPEG", (340, 256)), "batch_size": 4, "batches": 5}
_OBJECTS: dict[str, Any] = {"files": Files("JPEG", (640, 480)), "batch_size": 2, "collate": collate_lists}
_TINY: dict[str, Any] = {"read": read_array, "batch_size": 128, "batches": 16}
_CIFAR_ARRAYS = Files("RGB array", (32, 32), 2048)

JOBS = {
    "ImageNet train": _recipe("ImageNet train"),
    "ImageNet eval": _recipe("ImageNet eval"),
    "Rotation": _recipe("Rotation", read=read_tensor, batches=4),
    "TrivialAugment": _recipe("TrivialAugment"),
    "RandAugment": _recipe("RandAugment", read=read_tensor),
    "timm": _recipe("timm"),
    "SimCLR": _recipe("SimCLR", batch_size=16, batches=4),
    "DINO": _recipe("DINO", batch_size=16, batches=4),
    "CIFAR": _recipe("CIFAR", files=Files("JPEG", (32, 32)), batch_size=128, batches=8),
    "Detection": _recipe("Detection", read=read_with_objects, batches=12, **_OBJECTS),
    "Segmentation": _recipe("Segmentation", read=read_with_label_map, files=Files("labelled JPEG"), batch_size=8),
    "Video": _recipe("Video", **_CLIPS),
    "12 megapixels": _recipe("ImageNet train", files=Files("JPEG", (4000, 3000), 4), batch_size=2, batches=4),
    "MixUp": _recipe("ImageNet train", collate=collate_mixed),
    "Grey PNGs": Job(_scans, Image.open, Files("grey PNG", (1024, 1024), 8), batch_size=16, batches=4),
    "RGBA PNGs": Job(_cut_outs, Image.open, Files("RGBA PNG", count=8), batch_size=16, batches=4),
    "Clips": Job(_clips, **_CLIPS),
    "Plain CIFAR, v1": Job(lambda: _plain_cifar(v1), files=_CIFAR_ARRAYS, **_TINY),
    "Plain CIFAR, v2": Job(lambda: _plain_cifar(v2), files=_CIFAR_ARRAYS, **_TINY),
    "MNIST": Job(_mnist, files=Files("grey array", (28, 28), 2048), **_TINY),
    "SSD": Job(_ssd, read_with_boxes, batches=24, **_OBJECTS),
    "Web": _recipe("ImageNet train", files=Files("web JPEG", (1200, 840)), batches=3),
    "OpenCV": with_albumentations(_recipe("ImageNet train"), "ImageNet train"),
    "Volumes": Job(lambda: TurnAndFlip(128), np.asarray, Files("volume array", (128, 128), 2), batch_size=2, batches=1),
}

# ImageNet train, with the DataLoader's other ways of working. A new worker's start is spread over its 512 samples.
WORKERS = {
    "A new worker each epoch": _recipe("ImageNet train", persistent=False, batches=16),
    "No workers": _recipe("ImageNet train", workers=0, persistent=False),
}


def _ready_image() -> Callable[[Any], Any]:
    image = torch.rand(3, 224, 224)
    return lambda _: image.clone()


def _ready_objects() -> Callable[[Any], Any]:
    pixels, masks = torch.rand(3, 800, 1066), torch.ones(7, 800, 1066, dtype=torch.uint8)

    def make(_: Any) -> Any:
        height = 480 + 32 * int(torch.randint(11, ()))
        window = (..., slice(height), slice(height * 4 // 3))
        objects = {"boxes": torch.rand(7, 4), "labels": torch.arange(7), "masks": masks[window].clone()}
        return pixels[window].clone(), objects

    return make


# Samples that cost only a copy, so that nearly all of a loader's time is the hand-over's.
HAND_OVERS = {
    "ImageNet batches": Job(_ready_image, str, batches=16),
    "Detection lists": Job(_ready_objects, str, batch_size=2, batches=32, collate=collate_lists),
}

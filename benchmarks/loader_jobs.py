"""The loader benchmark's jobs: how each reads its files, transforms a sample and collates a batch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch.utils.data import Dataset, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets.folder import pil_loader
from torchvision.io import decode_image
from torchvision.transforms import v2

from .recipes import BILINEAR, RECIPES, crop, finish


class Files(NamedTuple):
    kind: str  # "JPEG", "labelled JPEG", "grey PNG" or "RGBA PNG"
    size: tuple[int, int] = (500, 375)
    count: int = 16

    def paths(self, root: Path) -> list[Path]:
        """Name the files. A labelled JPEG has a PNG of the same stem beside it."""
        suffix = "png" if self.kind.endswith("PNG") else "jpg"
        return [root / f"{self.kind} {self.size[0]} {number}.{suffix}" for number in range(self.count)]


class Job(NamedTuple):
    build: Callable[[], Callable[[Any], Any]]  # the transform
    read: Callable[[Path], Any] = pil_loader
    files: Files = Files("JPEG")
    batch_size: int = 32
    batches: int = 6  # in an epoch
    collate: Callable[[list[Any]], Any] = default_collate


class Samples(Dataset[Any]):
    """Pairs of a transformed file and a class, as ImageFolder gives."""

    def __init__(self, job: Job, root: Path) -> None:
        self.job, self.paths, self.transform = job, job.files.paths(root), job.build()

    def __len__(self) -> int:
        return self.job.batch_size * self.job.batches

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(self.job.read(self.paths[index % len(self.paths)])), index % 1000


def read_tensor(path: Path) -> torch.Tensor:
    return decode_image(str(path))


def read_clip(path: Path) -> tv_tensors.Video:
    """Read one file as each of 16 frames, with interleaved pixels as video decoders give."""
    frames = [read_tensor(path).permute(1, 2, 0) for _ in range(16)]
    return tv_tensors.Video(torch.stack(frames).permute(0, 3, 1, 2))


def read_with_objects(path: Path) -> Any:
    image, objects = RECIPES["Detection"].labelled(pil_loader(path))
    return image, {name: value.clone() for name, value in objects.items()}  # a dataset makes them for each sample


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


_CLIPS: dict[str, Any] = {"read": read_clip, "files": Files("JPEG", (340, 256)), "batch_size": 4, "batches": 5}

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
    "Detection": _recipe(
        "Detection",
        read=read_with_objects,
        files=Files("JPEG", (640, 480)),
        batch_size=2,
        batches=12,
        collate=collate_lists,
    ),
    "Segmentation": _recipe("Segmentation", read=read_with_label_map, files=Files("labelled JPEG"), batch_size=8),
    "Video": _recipe("Video", **_CLIPS),
    "12 megapixels": _recipe("ImageNet train", files=Files("JPEG", (4000, 3000), 4), batch_size=2, batches=4),
    "MixUp": _recipe("ImageNet train", collate=collate_mixed),
    "Grey PNGs": Job(_scans, Image.open, Files("grey PNG", (1024, 1024), 8), batch_size=16, batches=4),
    "RGBA PNGs": Job(_cut_outs, Image.open, Files("RGBA PNG", count=8), batch_size=16, batches=4),
    "Clips": Job(_clips, **_CLIPS),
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

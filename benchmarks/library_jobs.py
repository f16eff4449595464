"""Loader jobs as the users of other libraries write them. Each library is imported only by its own jobs."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm.data
from PIL import Image

from .loader_jobs import Files, Job, read_with_opencv
from .recipes import MEAN, STD


class LibraryJob(NamedTuple):
    library: str  # the name that it is imported by
    job: Job
    not_covered: str


def _timm(**options: Any) -> Job:
    """As timm's train.py runs: batches of bytes, which its prefetcher normalises on the GPU."""

    def build() -> Any:
        return timm.data.create_transform(224, interpolation="bicubic", use_prefetcher=True, **options)

    return Job(build, collate=timm.data.loader.fast_collate)


def _processor(name: str, **options: Any) -> Job:
    def build() -> Callable[[Image.Image], Any]:
        import transformers

        processor = getattr(transformers, name)()
        return lambda image: processor(image, return_tensors="pt")["pixel_values"][0]

    return Job(build, **options)


def _albumentations() -> Callable[[np.ndarray], Any]:
    import albumentations as A
    from albumentations.pytorch import ToTensorV2

    geometry = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Affine(rotate=(-15, 15), p=0.5)]
    colour = [A.RandomBrightnessContrast(), A.HueSaturationValue()]
    pipeline = A.Compose([*geometry, *colour, A.Normalize(MEAN, STD), ToTensorV2()], seed=0)
    return lambda image: pipeline(image=image)["image"]


def _read_with_pillow(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def _yolo(mode: str) -> Job:
    """Ultralytics' own dataset, with its default settings. It remembers the last 8 batches' files, so we have more."""

    def dataset(job: Job, root: Path) -> Any:
        home = Path(tempfile.mkdtemp(dir=root))  # it writes its settings, and a cache beside the files
        pictures = shutil.copytree(job.files.folder(root), home / "pictures")
        os.environ["YOLO_CONFIG_DIR"] = str(home)
        from ultralytics.cfg import get_cfg
        from ultralytics.data import build_yolo_dataset

        data = {"names": {0: "object"}, "nc": 1, "channels": 3}
        return build_yolo_dataset(get_cfg(), str(pictures), job.batch_size, data, mode, rect=mode == "val")

    def collate(samples: list[Any]) -> Any:
        from ultralytics.data import YOLODataset

        return YOLODataset.collate_fn(samples)

    return Job(files=Files("boxed JPEG", (640, 480), 80), batch_size=8, collate=collate, dataset=dataset)


LIBRARY_JOBS = {
    "timm, training": LibraryJob(
        "timm",
        _timm(is_training=True, auto_augment="rand-m9-mstd0.5-inc1"),
        "`fast_collate`, and the tables that its ops build in Python",
    ),
    "timm, evaluation": LibraryJob("timm", _timm(), "`fast_collate`"),
    "transformers, `ViTImageProcessor`": LibraryJob(
        "transformers", _processor("ViTImageProcessor"), "its checks, and its own copies and casts"
    ),
    "transformers, `CLIPImageProcessor`": LibraryJob("transformers", _processor("CLIPImageProcessor"), "the same"),
    "transformers, `ViTImageProcessorPil`": LibraryJob(
        "transformers", _processor("ViTImageProcessorPil"), "rescaling and normalising, which it does in NumPy"
    ),
    "albumentations, with `cv2.imread`": LibraryJob(
        "albumentations", Job(_albumentations, read_with_opencv), "every transform, since they run on OpenCV and NumPy"
    ),
    "albumentations, with Pillow": LibraryJob("albumentations", Job(_albumentations, _read_with_pillow), "the same"),
    "Ultralytics, training": LibraryJob(
        "ultralytics", _yolo("train"), "the mosaic, the warp and the colour jitter, which run on OpenCV and NumPy"
    ),
    "Ultralytics, validation": LibraryJob("ultralytics", _yolo("val"), "its letterbox, and its copy into a tensor"),
}

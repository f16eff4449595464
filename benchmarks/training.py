"""A training pipeline against torchvision, albumentations and kornia."""

import itertools
import multiprocessing
import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import albumentations
import cv2
import kornia
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_jpeg, encode_jpeg
from torchvision.transforms import InterpolationMode, v2

import visionops
from visionops.transforms import Compose

from .inputs import photograph
from .timing import Call, Table, ms, patched, race, seeded, stock, times

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SAMPLES = 32  # per timed call, since the crop's size is random


def steps(antialias: bool = True) -> list[Any]:
    return [
        v2.RandomRotation(30, InterpolationMode.BILINEAR),
        v2.RandomResizedCrop(224, antialias=antialias),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
    ]


def albumentations_pipeline() -> Callable[[np.ndarray], np.ndarray]:
    pipeline = albumentations.Compose(
        [
            albumentations.Rotate(30, cv2.INTER_LINEAR, p=1),
            albumentations.RandomResizedCrop((224, 224)),
            albumentations.HorizontalFlip(),
            albumentations.Normalize(MEAN, STD),
        ],
        seed=0,
    )
    return lambda image: pipeline(image=image)["image"]


def jpegs() -> list[torch.Tensor]:
    pictures = [photograph(375, 500, name=name) for name in ("astronaut", "chelsea", "coffee", "rocket")]
    return [encode_jpeg(torch.from_numpy(picture).permute(2, 0, 1), quality=90) for picture in pictures]


def over(inputs: list[Any], transform: Callable[[Any], Any]) -> Call:
    def run() -> Any:
        for each in itertools.islice(itertools.cycle(inputs), SAMPLES):
            result = transform(each)
        return result

    return run


def pipeline() -> Table:
    table = Table("The loader's pipeline (ms per image)", ["Case", "Peer", "Peer's time", "Ours", "Ratio"])

    def add(name: str, peer: str, theirs: Call, ours: Call) -> None:
        slow, quick = race(theirs, ours, seconds=3)
        table.add(name, peer, ms(slow / SAMPLES), ms(quick / SAMPLES), times(slow / quick))

    files, unmodified = jpegs(), v2.Compose(steps())
    load = over(files, lambda file: unmodified(decode_jpeg(file)))
    calls = stock(load), patched(load, "rotate")
    assert torch.equal(*map(seeded, calls))
    add("The plugin, with decoding", "stock", *calls)

    images = [decode_jpeg(file) for file in files]
    arrays = [np.ascontiguousarray(image.permute(1, 2, 0).numpy()) for image in images]
    for antialias in (False, True):
        fused = over(images, Compose(steps(antialias)))
        assert (seeded(fused) - seeded(stock(over(images, v2.Compose(steps(antialias)))))).abs().mean() < 0.05
        add(f"Compose, antialias={antialias}", "albumentations", over(arrays, albumentations_pipeline()), fused)
    for name, chain in [("Resize(256) alone", [v2.Resize(256)]), ("a flip, ToDtype and Normalize", steps()[2:])]:
        add(f"Compose of {name}", "stock", stock(over(images, v2.Compose(chain))), over(images, Compose(chain)))
    return table


class Photographs(Dataset[Any]):
    def __init__(self, load: Callable[[torch.Tensor], Any]) -> None:
        self.files, self.load = jpegs(), load

    def __len__(self) -> int:
        return 1024

    def __getitem__(self, index: int) -> Any:
        return self.load(self.files[index % len(self.files)])


def loader() -> Table:
    table = Table("Images per second through a DataLoader", ["Workers", "Stock", "Plugin", "albumentations", "Compose"])
    unmodified, fused, theirs = v2.Compose(steps()), Compose(steps()), albumentations_pipeline()

    def epoch(workers: int, load: Callable[[torch.Tensor], Any]) -> Call:
        batches = DataLoader(
            Photographs(load), 32, num_workers=workers, multiprocessing_context="fork" if workers else None
        )
        return lambda: sum(map(len, batches))

    def with_torchvision(file: torch.Tensor) -> torch.Tensor:
        return unmodified(decode_jpeg(file))

    for workers in (0, 2):
        plugin = patched(lambda: with_torchvision(jpegs()[0]), "rotate")
        plugin.call = epoch(workers, with_torchvision)
        result = race(
            stock(epoch(workers, with_torchvision)),
            plugin,
            epoch(workers, lambda file: theirs(cv2.imdecode(file.numpy(), cv2.IMREAD_COLOR_RGB))),
            epoch(workers, lambda file: fused(decode_jpeg(file))),
            rounds=1,
            seconds=0,
        )
        table.add(str(workers), *[f"{1024 / seconds:,.0f}" for seconds in result])
    table.footer = "One epoch of 1,024 JPEGs in batches of 32, with decoding, collation and starting the workers."
    return table


def rotations() -> tuple[Call, Call]:
    image = torch.from_numpy(photograph(224, 224)).permute(2, 0, 1)
    batch, angles = (image / 255).expand(64, -1, -1, -1).contiguous(), torch.linspace(-180, 180, 64)
    return lambda: kornia.geometry.transform.rotate(batch, angles), lambda: visionops.rotate(batch, angles, "bilinear")


def rotation_times() -> list[float]:
    torch.set_num_threads(1)
    return race(*rotations())


def rotation_times_without_page_faults() -> list[float]:
    """kornia's best case: a process in which glibc keeps what is freed, so its large temporaries are never fresh."""
    with (
        mock.patch.dict(os.environ, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**32)),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(rotation_times)


def batches() -> Table:
    table = Table("Per-sample and elastic warps (ms)", ["Case", "Peer", "Peer's time", "Ours", "Ratio"])

    def add(name: str, peer: str, slow: float, quick: float) -> None:
        table.add(name, peer, ms(slow), ms(quick), times(slow / quick))

    def checked_race(theirs: Call, ours: Call) -> list[float]:
        expected = seeded(theirs).float()
        assert (seeded(ours) - expected).abs().mean() < 0.01 * expected.mean()
        return race(theirs, ours)

    add("Rotate 64×3×224×224 float32, an angle each", "kornia", *checked_race(*rotations()))
    add("The same, with glibc told to keep freed memory", "kornia", *rotation_times_without_page_faults())
    image, elastic = torch.from_numpy(photograph(224, 224)).permute(2, 0, 1), v2.ElasticTransform()
    for exact in (True, False):
        seconds = checked_race(stock(lambda: elastic(image)), patched(lambda: elastic(image), "elastic", exact))
        add(f"ElasticTransform, 224×224, exact={exact}", "stock", *seconds)
    return table


def run() -> Iterator[Table]:
    yield pipeline()
    yield batches()
    yield loader()

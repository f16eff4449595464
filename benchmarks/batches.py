"""Warps of whole batches against kornia, and ElasticTransform."""

import multiprocessing
import os
from collections.abc import Iterator
from unittest import mock

import kornia
import torch
from torchvision.transforms import v2

import visionops

from .inputs import photograph
from .timing import Call, Table, ms, patched, race, seeded, stock, times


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
    yield batches()

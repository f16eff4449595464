"""`visionops demo`: one DataLoader, run on stock torchvision and then with the plugin."""

import hashlib
import sys
import time
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import InterpolationMode, v2
from tqdm import tqdm

import transforms_plugin
from transforms_plugin._patching import verdicts

from .. import _kernels
from .pictures import SIZE, contact_sheet, read_pictures, test_card

BATCH_SIZE = 8
SHOWN = 6


def _fail(problem: str) -> NoReturn:
    sys.exit(f"visionops demo: {problem}")


def _fast_calls() -> int:
    counts = transforms_plugin.stats().get("rotate")
    return counts["fast"] if counts else 0


class Rotated(Dataset[tuple[torch.Tensor, int]]):
    """Yields a rotated picture, and whether the process that rotated it took the fast path."""

    def __init__(self, images: list[torch.Tensor], length: int) -> None:
        self.images, self.length = images, length
        self.transform = v2.RandomRotation(45, InterpolationMode.BILINEAR)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        before = _fast_calls()
        return self.transform(self.images[index % len(self.images)]), _fast_calls() - before


class Run(NamedTuple):
    images_per_second: float
    fast_calls: int
    digest: bytes
    shown: list[np.ndarray]


def _load(dataset: Rotated, workers: int, label: str) -> Run:
    """One timed pass, then an untimed one that is compared: hashing takes about as long as a patched rotation."""
    loader = DataLoader(dataset, BATCH_SIZE, num_workers=workers)
    with tqdm(total=2 * len(dataset), desc=f"{label:8}", unit="image", leave=False) as progress:
        digest, fast_calls, shown = hashlib.sha256(), 0, None
        torch.manual_seed(0)
        for batch, fast in loader:
            digest.update(batch.numpy().tobytes())
            fast_calls += int(fast.sum())
            shown = shown or list(batch[:SHOWN].permute(0, 2, 3, 1).numpy())
            progress.update(len(batch))

        start = time.perf_counter()
        for batch, fast in loader:
            fast_calls += int(fast.sum())
            progress.update(len(batch))
        return Run(len(dataset) / (time.perf_counter() - start), fast_calls, digest.digest(), shown or [])


def run_demo(source: Path | None, output: Path, samples: int, workers: int) -> None:
    if not transforms_plugin.is_patched():
        _fail("the plugin is off: unset VISIONOPS_DISABLE")
    if verdict := verdicts()["rotate"]:
        _fail(f"rotate is {verdict}")
    if source is not None and not source.exists():
        _fail(f"{source} does not exist")
    pictures = [test_card()] if source is None else read_pictures(source)
    if not pictures:
        _fail(f"found no readable image in {source}")
    dataset = Rotated([v2.functional.pil_to_tensor(picture) for picture in pictures], samples)
    torch.set_num_threads(1)  # as in a worker
    print(
        f"RandomRotation on {samples} samples of {len(pictures)} picture(s) at {SIZE[0]}x{SIZE[1]}, {workers} workers"
    )

    with transforms_plugin.disabled():
        stock = _load(dataset, workers, "stock")
    patched = _load(dataset, workers, "patched")
    if stock.fast_calls != 0 or patched.fast_calls != 2 * samples:
        _fail(f"wrong path: {stock.fast_calls} stock and {patched.fast_calls} of {2 * samples} patched calls were fast")
    if stock.digest != patched.digest:
        _fail("the patched batches differ from stock's")

    rates = [f"{run.images_per_second:,.0f} images/s" for run in (stock, patched)]
    ratio = patched.images_per_second / stock.images_per_second
    print(f"stock:   {rates[0]}")
    print(f"patched: {rates[1]}, {ratio:.1f}x, on the {_kernels.active.name} kernels")
    print("The batches are identical.")
    try:
        contact_sheet({f"torchvision: {rates[0]}": stock.shown, f"with the plugin: {rates[1]}": patched.shown}).save(
            output
        )
    except (OSError, ValueError) as error:
        _fail(f"cannot write {output}: {error}")
    print(f"Wrote {output}")

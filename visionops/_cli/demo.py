"""`visionops demo`: a training recipe on an ImageFolder, run on stock torchvision and then with the plugin."""

import hashlib
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from tqdm import tqdm

import transforms_plugin
from transforms_plugin._patching import verdicts

from .. import _kernels
from .pictures import SIZE, contact_sheet, read_pictures, test_card

BATCH_SIZE = 8
SHOWN = 6
MOST_COMPARED = 100
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def _fail(problem: str) -> NoReturn:
    sys.exit(f"visionops demo: {problem}")


def _recipe() -> transforms.Compose:
    return transforms.Compose(
        [
            transforms.RandomRotation(30, transforms.InterpolationMode.BILINEAR),
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.4, 0.4, 0.4, 0.1),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


class Run(NamedTuple):
    images_per_second: float
    fast_rotations: int
    digest: bytes
    shown: list[np.ndarray]


def _load(dataset: Dataset[Any], samples: int, workers: int, label: str) -> Run:
    """Load the dataset twice: once to hash it, which takes as long as a patched sample, and once to time it."""
    loader = DataLoader(dataset, BATCH_SIZE, num_workers=workers)
    transforms_plugin.stats(reset=True)
    with tqdm(total=2 * samples, desc=f"{label:8}", unit="image", leave=False) as progress:
        digest, shown = hashlib.sha256(), None
        torch.manual_seed(0)
        for batch, _ in loader:
            digest.update(batch.numpy().tobytes())
            shown = shown or list(
                ((batch[:SHOWN].permute(0, 2, 3, 1).numpy() * STD + MEAN) * 255).round().astype(np.uint8)
            )
            progress.update(len(batch))

        start = time.perf_counter()
        for batch, _ in loader:
            progress.update(len(batch))
        rate = samples / (time.perf_counter() - start)
    counts = transforms_plugin.stats(workers=True).get("rotate")
    return Run(rate, counts["fast"] if counts else 0, digest.digest(), shown or [])


def _default_workers() -> int:
    """Return 1, or 0 on a system that lacks the semaphores of a worker's queues, as some serverless ones do."""
    try:
        multiprocessing.Lock()
    except (ImportError, OSError):
        return 0
    return 1


def run_demo(source: Path | None, output: Path, samples: int, workers: int | None) -> None:
    """Compare stock with the plugin, print both speeds, and write a sheet of their samples."""
    if workers is None:
        workers = _default_workers()
    if not transforms_plugin.is_patched():
        _fail("the plugin is off: unset VISIONOPS_DISABLE")
    if verdict := verdicts()["rotate"]:
        print(f"Here, some or all of rotate is {verdict}", file=sys.stderr)
    if source is not None and not source.exists():
        _fail(f"{source} does not exist")
    pictures = [test_card()] if source is None else read_pictures(source)
    if not pictures:
        _fail(f"found no readable image in {source}")
    torch.set_num_threads(1)  # as in a worker
    print(f"{samples} samples of {len(pictures)} picture(s), as JPEGs of {SIZE[0]}x{SIZE[1]} in an ImageFolder")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pictures").mkdir()
        for number, picture in enumerate(pictures):
            picture.save(Path(folder, "pictures", f"{number:03}.jpg"), quality=90)
        dataset = Subset(ImageFolder(folder, _recipe()), [number % len(pictures) for number in range(samples)])
        report = transforms_plugin.compare(DataLoader(dataset, BATCH_SIZE, num_workers=workers), MOST_COMPARED)
        print(f"\n{report}\n\nThrough a DataLoader with {workers} worker(s):")
        with transforms_plugin.disabled():
            stock = _load(dataset, samples, workers, "stock")
        patched = _load(dataset, samples, workers, "patched")
    if stock.fast_rotations or not (patched.fast_rotations or verdict):
        _fail(f"wrong path: {stock.fast_rotations} stock and {patched.fast_rotations} patched rotations were fast")
    if stock.digest != patched.digest or not report.identical:
        _fail("the patched batches differ from stock's")

    rates = [f"{run.images_per_second:,.0f} images/s" for run in (stock, patched)]
    ratio = patched.images_per_second / stock.images_per_second
    print(f"stock:   {rates[0]}")
    print(f"patched: {rates[1]}, {ratio:.1f}x, on the {_kernels.active.name} kernels")
    print("The batches are identical.")
    rows = {f"torchvision: {rates[0]}": stock.shown, f"with the plugin: {rates[1]}": patched.shown}
    try:
        contact_sheet(rows).save(output)
    except (OSError, ValueError) as error:
        _fail(f"cannot write {output}: {error}")
    print(f"Wrote {output}")

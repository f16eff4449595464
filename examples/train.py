"""Trains a small classifier on an image folder, with a fused Compose in the DataLoader's workers.

    python examples/train.py [FOLDER]
    torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 examples/train.py [FOLDER]

FOLDER holds one subfolder of images per class. Without it, a small set of shapes is drawn and used.
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2

from visionops.transforms import Compose

AUGMENT = Compose(
    [
        v2.ToImage(),  # ImageFolder yields PIL images, and only tensors are fused
        v2.RandomRotation(30, InterpolationMode.BILINEAR),
        v2.RandomResizedCrop(48, scale=(0.6, 1.0)),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5] * 3, [0.25] * 3),
    ]
)


def draw_shapes(folder: Path) -> None:
    choose = random.Random(0).randint
    for name in ("disc", "ring", "stripes"):
        (folder / name).mkdir()
        for index in range(96):
            picture = Image.new("RGB", (96, 96), tuple(choose(0, 80) for _ in range(3)))
            pen, colour = ImageDraw.Draw(picture), tuple(choose(150, 255) for _ in range(3))
            box = (choose(12, 28), choose(12, 28), choose(68, 84), choose(68, 84))
            if name == "stripes":
                for y in range(box[1], box[3], 10):
                    pen.line((box[0], y, box[2], y), colour, 4)
            else:
                pen.ellipse(box, colour if name == "disc" else None, colour, 4)
            picture.save(folder / name / f"{index}.jpg")


def build_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def train(folder: Path, epochs: int, workers: int) -> None:
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    torch.manual_seed(rank)
    dataset = ImageFolder(folder, AUGMENT)
    sampler = DistributedSampler(dataset, processes, rank)
    loader = DataLoader(dataset, 16, sampler=sampler, num_workers=workers, persistent_workers=workers > 0)
    model = build_model(len(dataset.classes))
    if processes > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)

    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        start, total = time.perf_counter(), 0.0
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        if rank == 0:
            rate = len(dataset) / (time.perf_counter() - start)
            print(f"epoch {epoch + 1}: loss {total / len(loader):.3f}, {rate:,.0f} images/s")
    if processes > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as shapes:
        if options.folder is None:
            draw_shapes(Path(shapes))
        train(options.folder or Path(shapes), options.epochs, options.workers)

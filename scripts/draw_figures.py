"""Draws the manual's picture of each transform."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torchvision.transforms import InterpolationMode, v2

import visionops
from visionops._cli.pictures import test_card
from visionops.transforms import Compose

BILINEAR = InterpolationMode.BILINEAR
card = v2.functional.pil_to_tensor(test_card().resize((240, 180)))
y, x = np.indices((180, 240)) + 0.5

transforms = [
    v2.RandomRotation((20, 20), BILINEAR),
    v2.RandomAffine(0, scale=(0.8, 0.8), shear=(20, 20), interpolation=BILINEAR),
    v2.RandomPerspective(p=1),
    v2.Resize((90, 240)),
    v2.RandomResizedCrop((180, 240), (0.3, 0.3)),
    v2.CenterCrop(120),
    v2.RandomCrop((180, 240), 40),
    v2.RandomHorizontalFlip(1),
    v2.RandomVerticalFlip(1),
    v2.ElasticTransform(90.0),
]
torch.manual_seed(0)
pictures = {type(transform).__name__: Compose([transform])(card) for transform in transforms}
for border in ("replicate", "reflect", "wrap"):
    pictures[f'border="{border}"'] = visionops.affine(card, 20, (0, 0), 0.5, 0, "bilinear", border=border)
pictures["bicubic"] = visionops.affine(card, 0, (0, 0), 5, 0, "bicubic")
pictures["remap"] = visionops.remap(card, x + 6 * np.sin(y / 8), y)

figure = Figure(figsize=(9, 4.8), dpi=90, layout="constrained")
for axes, (name, picture) in zip(figure.subplots(3, 5).flat, pictures.items()):
    axes.imshow(picture.permute(1, 2, 0))
    axes.set_title(name, fontsize=10)
    axes.set_axis_off()
figure.savefig(Path(__file__).parent.parent / "docs" / "images" / "transforms.png")

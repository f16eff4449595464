"""Draws the manual's picture of each transform, and that of a rotated box."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Polygon
from torchvision.transforms import InterpolationMode, v2

import visionops
from visionops._cli.pictures import test_card
from visionops.transforms import Compose

IMAGES = Path(__file__).parent.parent / "docs" / "images"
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
figure.savefig(IMAGES / "transforms.png")

centre, along, across = np.array([60, 42]), np.array([3**0.5, -1]) * 17, np.array([1, 3**0.5]) * 8
corners = [centre + u * along + v * across for u, v in [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
figure = Figure(figsize=(4.6, 3.4), dpi=90, layout="constrained")
axes = figure.subplots()
axes.set(xlim=(0, 120), ylim=(85, 0), xlabel="x", ylabel="y", aspect="equal")
axes.add_patch(Polygon(corners, facecolor="aliceblue", edgecolor="steelblue"))
axes.add_patch(Arc(centre, 36, 36, theta1=-30, theta2=0))
axes.plot(*np.transpose([centre + np.array([30, 0]), centre, centre + along]), "k--", linewidth=1)
labels = {"(cx, cy)": centre + np.array([-7, 6]), "r = 30°": centre + np.array([27, -5])}
labels |= {"w": centre - 1.3 * across, "h": centre - 1.14 * along}
labels |= {str(number): centre + 1.12 * (corner - centre) for number, corner in enumerate(corners, 1)}
for text, place in labels.items():
    axes.text(*place, text, ha="center", va="center", fontsize=9)
figure.savefig(IMAGES / "rotated-box.png")

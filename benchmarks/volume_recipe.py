"""The spatial augmentation of medical training, in nnU-Net's manner: plain tensors, and `grid_sample`."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

LABELS = 4


class TurnAndFlip:
    """Turns, zooms and flips a cube `[C, side, side, side]` and its labels, which are shells about the middle."""

    def __init__(self, side: int) -> None:
        axis = (torch.arange(side) + 0.5) * (2 / side) - 1
        self.points = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij")[::-1], -1)
        self.labels = (self.points.norm(dim=-1) * LABELS).clamp(max=LABELS - 1).to(torch.int16)[None]

    def __call__(self, voxels: np.ndarray) -> tuple[Tensor, Tensor]:
        angles = torch.empty(3, 3).uniform_(-0.5, 0.5).triu(1)  # up to about 30 degrees around each axis
        matrix = torch.linalg.matrix_exp(angles - angles.T) * torch.empty(()).uniform_(0.7, 1.4)
        grid = (self.points @ matrix)[None]

        def warped(volume: Tensor) -> Tensor:
            return grid_sample(volume[None], grid, align_corners=False)[0]

        image, labels = warped(torch.from_numpy(voxels)), torch.zeros_like(self.labels)
        for label in range(LABELS):  # each is interpolated by itself, since a blend of two labels means nothing
            labels.masked_fill_(warped((self.labels == label).float()) >= 0.5, label)
        axes = [axis for axis in (1, 2, 3) if torch.rand(()) < 0.5]
        return image.flip(axes), labels.flip(axes)

"""Volumes: the plugin against torch, and warp_volume against torch and SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

import visionops

from .inputs import sharp_photograph
from .timing import Call, Table, ms, patched, race, stock, times

SIDE = 128
TURN = Rotation.from_euler("xyz", [20, -25, 30], degrees=True).as_matrix()  # from output points to source points


def cube(side: int, channels: int = 1, dtype: torch.dtype = torch.float32) -> Tensor:
    """Make a batch of one volume, whose slices are photographs."""
    slices = sharp_photograph(channels * side * side, side)[..., 1]
    return torch.tensor(slices, dtype=dtype).reshape(1, channels, side, side, side)


def turned_grid(volume: Tensor) -> Tensor:
    theta = torch.tensor(np.column_stack([TURN, np.zeros(3)]), dtype=volume.dtype)
    return F.affine_grid(theta[None], list(volume.shape), align_corners=False)


def turn_about_middle(turn: np.ndarray, middle: float) -> np.ndarray:
    return np.column_stack([turn, middle - turn.sum(axis=1) * middle])


def plugin_table() -> Table:
    table = Table(f"torch's ops on a {SIDE}³ volume (ms)", ["Case", "Stock", "Plugin", "Plugin / stock"])

    def add(name: str, call: Call, op: str) -> None:
        contenders = stock(call), patched(call, op)
        assert torch.equal(contenders[0](), contenders[1]())
        before, after = race(*contenders, seconds=0, rounds=5)
        table.add(name, ms(before), ms(after), times(before / after))

    for name, volume, mode, padding in [
        ("trilinear", cube(SIDE), "bilinear", "zeros"),
        ("trilinear, border", cube(SIDE), "bilinear", "border"),
        ("trilinear, reflection", cube(SIDE), "bilinear", "reflection"),
        ("trilinear, 4 channels", cube(SIDE, 4), "bilinear", "zeros"),
        ("trilinear, float64", cube(SIDE, dtype=torch.float64), "bilinear", "zeros"),
        ("nearest", cube(SIDE), "nearest", "zeros"),
    ]:
        call = partial(F.grid_sample, volume, turned_grid(volume), mode, padding, align_corners=False)
        add(f"grid_sample, {name}", call, "grid_sample")
    add("trilinear interpolate, from 96³", partial(F.interpolate, cube(96), SIDE, mode="trilinear"), "interpolate")
    return table


def warps(volume: Tensor, interpolation: str) -> list[Call]:
    """Stock torch, SciPy and visionops, checked to give the same volume."""
    array, blends = volume[0, 0].numpy(), interpolation == "trilinear"
    reversed_inverse = turn_about_middle(TURN[::-1, ::-1], (SIDE - 1) / 2)  # SciPy's points are (z, y, x)

    def with_torch() -> Tensor:
        floats = volume.float()
        turned = F.grid_sample(floats, turned_grid(floats), "bilinear" if blends else "nearest", align_corners=False)
        return (turned.round() if blends and not volume.is_floating_point() else turned).to(volume.dtype)[0, 0]

    calls = [
        stock(with_torch),
        partial(ndimage.affine_transform, array, reversed_inverse, order=int(blends), mode="grid-constant"),
        partial(visionops.warp_volume, array, turn_about_middle(TURN.T, SIDE / 2), interpolation=interpolation),
    ]
    for peer in calls[:2]:
        assert (abs(np.asarray(peer(), np.float32) - calls[2]()) > 1).mean() < 0.001
    return calls


def warp_table() -> Table:
    header = ["Case", "torch", "SciPy", "visionops", "visionops / torch", "visionops / SciPy"]
    table = Table(f"Turning a {SIDE}³ volume by a matrix (ms)", header)
    for dtype, interpolation in [("float32", "trilinear"), ("int16", "trilinear"), ("uint8", "nearest")]:
        contenders = warps(cube(SIDE, dtype=getattr(torch, dtype)), interpolation)
        by_torch, by_scipy, ours = race(*contenders, seconds=0, rounds=5)
        ratios = times(by_torch / ours), times(by_scipy / ours)
        table.add(f"{dtype} {interpolation}", ms(by_torch), ms(by_scipy), ms(ours), *ratios)
    table.footer = "torch is stock `affine_grid` and `grid_sample`. SciPy is `affine_transform` with the same border."
    return table


def scaling_table() -> Table:
    table = Table("Turning larger float32 volumes (ns a voxel)", ["Side", "Plugin's grid_sample", "warp_volume"])
    for side in (128, 256, 512):
        volume = cube(SIDE).repeat(1, 1, *[side // SIDE] * 3)
        by_grid = patched(partial(F.grid_sample, volume, turned_grid(volume), align_corners=False), "grid_sample")
        by_matrix = partial(visionops.warp_volume, volume, turn_about_middle(TURN.T, side / 2))
        seconds = race(by_grid, by_matrix, seconds=0, rounds=3 if side < 512 else 1)
        table.add(str(side), *[f"{each / side**3 * 1e9:.1f}" for each in seconds])
    return table


def run() -> Iterator[Table]:
    yield plugin_table()
    yield warp_table()
    yield scaling_table()

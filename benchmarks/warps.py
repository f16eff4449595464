"""Warps against torchvision v2 and OpenCV."""

import itertools
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import cv2
import numpy as np
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

import visionops

from .inputs import photograph
from .timing import Call, Table, instruction_set, ms, patched, race, stock, thread_gains, times

HEADER = ["Case", "Stock", "Plugin", "OpenCV", "visionops", "Copy", "Plugin / stock", "visionops / OpenCV"]


def contenders(
    size: tuple[int, int],
    dtype: str,
    mode: str,
    planar: bool,
    op: str = "rotate",
    angle: float = -41.3,
    grey: bool = False,
) -> list[Call]:
    """Stock, the plugin, OpenCV, visionops and a plain copy, checked to give the same picture."""
    height, width = size
    array = np.ascontiguousarray(photograph(height, width, dtype)[..., : 1 if grey else 3])
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    if planar:
        tensor = tensor.contiguous()
        array = tensor.numpy()

    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    arguments: tuple[Any, ...] = (angle,)
    cv_warp: Any = cv2.warpAffine
    if op == "affine":
        arguments = (-angle, [10.0, -5.0], 1.2, [0.0, 0.0])
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1.2)
        matrix[:, 2] += (10, -5)
    elif op == "perspective":
        start = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width, height)
        end = (np.array([[0.1, 0.05], [0.85, 0.15], [0.95, 0.9], [0.05, 0.8]]) * (width, height)).astype(int)
        arguments, cv_warp = (start.tolist(), end.tolist()), cv2.warpPerspective
        matrix = cv2.getPerspectiveTransform((start - 0.5).astype("f4"), (end - 0.5).astype("f4"))

    interpolation, layout = InterpolationMode(mode), "CHW" if planar else "HWC"
    flags = cv2.INTER_LINEAR if mode == "bilinear" else cv2.INTER_NEAREST
    theirs, ours = getattr(F, op), getattr(visionops, op)

    def opencv() -> Any:
        if planar:
            return [cv_warp(plane, matrix, (width, height), flags=flags) for plane in array]
        return cv_warp(array, matrix, (width, height), flags=flags)

    calls = [
        stock(lambda: theirs(tensor, *arguments, interpolation)),
        patched(lambda: theirs(tensor, *arguments, interpolation), op),
        opencv,
        lambda: ours(array, *arguments, mode, layout=layout),
        array.copy,
    ]
    assert torch.equal(calls[0](), calls[1]())
    assert (abs(np.reshape(opencv(), array.shape).astype("f4") - calls[3]()) > 1).mean() < 0.01
    return calls


def add_case(table: Table, size: tuple[int, int], dtype: str, mode: str, planar: bool, **options: Any) -> list[float]:
    result = race(*contenders(size, dtype, mode, planar, **options))
    layout = "one channel" if options.get("grey") else "planar" if planar else "interleaved"
    change = options.get("op") or (f"{options['angle']}°" if "angle" in options else "")
    name = f"{size[0]}×{size[1]} {dtype} {mode} {layout}" + (f", {change}" if change else "")
    table.add(name, *map(ms, result), times(result[0] / result[1]), times(result[2] / result[3]))
    return result


def reversed_channels() -> Table:
    """Time `image[..., ::-1]`, which is how BGR usually becomes RGB, beside the image itself."""
    table = Table("Rotating a view with reversed channels, 480×360 (ms)", ["Case", "Plain", "Reversed", "Ratio"])
    for dtype, mode in itertools.product(["uint8", "float32"], ["nearest", "bilinear"]):
        image = photograph(480, 360, dtype)
        plain, backwards = race(*[partial(visionops.rotate, each, -41.3, mode) for each in (image, image[..., ::-1])])
        table.add(f"{dtype} {mode}", ms(plain), ms(backwards), times(backwards / plain))
    return table


def run() -> Iterator[Table]:
    table = Table("Rotating RGB by -41.3° (ms)", HEADER)
    sizes, modes = [(224, 224), (480, 360), (1080, 1920)], ["nearest", "bilinear"]
    cases = itertools.product(sizes, ["uint8", "float32"], modes, [False, True])
    results = {case: add_case(table, *case) for case in cases}
    summaries = []
    for label, slow, quick in [("plugin / stock", 0, 1), ("visionops / OpenCV", 2, 3), ("plugin / OpenCV", 2, 1)]:
        ratios = [result[slow] / result[quick] for result in results.values()]
        summaries.append(f"{label} **{times(geometric_mean(ratios))}** (worst {times(min(ratios))})")
    table.footer = f"Geometric means: {'; '.join(summaries)}."
    parts = {"uint8": [case for case in results if case[1] == "uint8"]}
    parts["interleaved"] = [case for case in results if not case[3]]
    parts["planar"] = [case for case in results if case[3]]
    means = [
        f"{times(geometric_mean(results[case][2] / results[case][3] for case in part))} on the {name} cases"
        for name, part in parts.items()
    ]
    table.footer += f" Against OpenCV, which runs once for each plane, visionops has {', '.join(means)}."
    yield table

    table = Table("Other warps (ms)", HEADER)
    for op, size, (dtype, mode) in itertools.product(
        ["affine", "perspective"], sizes[:2], [("uint8", "nearest"), ("uint8", "bilinear"), ("float32", "bilinear")]
    ):
        add_case(table, size, dtype, mode, False, op=op)
    for mode in modes:
        add_case(table, (32, 32), "uint8", mode, False)
        add_case(table, (480, 360), "uint8", mode, False, grey=True)
    for angle in (1.0, 89.0, 135.0):
        add_case(table, (1080, 1920), "uint8", "bilinear", False, angle=angle)
    for planar in (False, True):
        add_case(table, (1024, 1024), "uint8", "bilinear", planar, angle=89.0)
    yield table

    yield reversed_channels()

    header = ["Case", "2 threads / 1", "2 separate calls / 1", "Portable visionops / stock"]
    table = Table("Threads and the portable module, 1080×1920", header)
    for dtype, mode, planar in itertools.product(["uint8", "float32"], modes, [False, True]):
        theirs, _, _, ours, _ = contenders((1080, 1920), dtype, mode, planar)
        gains = thread_gains(ours)
        with instruction_set("portable"):
            slow, quick = race(theirs, ours, rounds=3, seconds=0)
        table.add(f"{dtype} {mode} {'planar' if planar else 'interleaved'}", *map(times, gains), times(slow / quick))
    yield table

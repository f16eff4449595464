"""Looks for calls that the plugin slows down: every patched op on small, ordinary, many-channel and declined inputs."""

import io
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torch import Tensor
from torch.nn import functional
from torchvision import ops, tv_tensors
from torchvision import transforms as v1
from torchvision.models.detection.roi_heads import paste_masks_in_image
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
from transforms_plugin._patching import TARGETS

from .inputs import photograph, random_boxes, rotated_boxes
from .timing import Call, Table, patched, race, seeded, stock, times, us

BILINEAR, NEAREST = InterpolationMode.BILINEAR, InterpolationMode.NEAREST
# A call is too slow only if it passes both.
MOST_RATIO, MOST_SECONDS = 1.1, 5e-6

Case = tuple[str, Call]


def _smaller(image: Tensor) -> list[int]:
    return [side * 3 // 4 for side in image.shape[-2:]]


def _corners(width: int, height: int) -> tuple[list[list[int]], list[list[int]]]:
    return [[0, 0], [width, 0], [width, height], [0, height]], [[2, 1], [width - 3, 2], [width, height], [1, height]]


def _other_dtype(image: Tensor) -> torch.dtype:
    return torch.uint8 if image.dtype is torch.float32 else torch.float32


@torch.inference_mode()
def _normalize_for_inference(F: Any, image: Tensor) -> Tensor:
    return F.normalize(image.clone(), [0.5], [0.25], inplace=True)


TENSOR_OPS: dict[str, Callable[[Any, Tensor], Any]] = {
    "rotate": lambda F, image: F.rotate(image, 20.0),
    "affine": lambda F, image: F.affine(image, 20.0, [1, 2], 1.1, [3.0, 0.0], BILINEAR),
    "perspective": lambda F, image: F.perspective(image, *_corners(image.shape[-1], image.shape[-2])),
    "elastic": lambda F, image: F.elastic_transform(image, torch.zeros(1, *image.shape[-2:], 2)),
    "resize": lambda F, image: F.resize(image, _smaller(image)),
    "resize, no antialiasing": lambda F, image: F.resize(image, _smaller(image), antialias=False),
    "resize, nearest": lambda F, image: F.resize(image, _smaller(image), NEAREST),
    "pad": lambda F, image: F.pad(image, [4]),
    "pad, reflect": lambda F, image: F.pad(image, [4], padding_mode="reflect"),
    "blur, 3 pixels": lambda F, image: F.gaussian_blur(image, [3, 3]),
    "blur, 9 pixels": lambda F, image: F.gaussian_blur(image, [9, 9]),
    "grey": lambda F, image: F.rgb_to_grayscale(image),
    "brightness": lambda F, image: F.adjust_brightness(image, 0.7),
    "contrast": lambda F, image: F.adjust_contrast(image, 0.7),
    "saturation": lambda F, image: F.adjust_saturation(image, 0.7),
    "hue": lambda F, image: F.adjust_hue(image, 0.1),
    "sharpness": lambda F, image: F.adjust_sharpness(image, 1.4),
    "solarize": lambda F, image: F.solarize(image, 0.5),
    "autocontrast": lambda F, image: F.autocontrast(image),
    "equalize": lambda F, image: F.equalize(image),
    "normalize": lambda F, image: F.normalize(image, [0.5], [0.25]),
    "normalize in place, under inference_mode": _normalize_for_inference,
    "to_dtype": lambda F, image: F.convert_image_dtype(image, _other_dtype(image)),
    "to_pil_image": lambda F, image: F.to_pil_image(image),
}
# Each is a shape, a dtype, and whether the channels are interleaved. Most ops decline the last two.
TENSORS = [
    ((1, 28, 28), torch.uint8, False),
    ((1, 28, 28), torch.float32, False),
    ((1, 48, 48), torch.float32, False),
    ((3, 32, 32), torch.uint8, True),
    ((3, 32, 32), torch.float32, False),
    ((3, 224, 224), torch.uint8, True),
    ((4, 224, 224), torch.float32, True),
    ((512, 1, 28, 28), torch.float32, False),
    ((2000, 3, 7, 7), torch.float32, False),
    ((8, 256, 14, 14), torch.float32, False),
    ((1, 64, 56, 56), torch.float32, True),
    ((3, 32, 32), torch.float64, False),
    ((3, 32, 32), torch.int16, False),
]


def _tensor(shape: tuple[int, ...], dtype: torch.dtype, *, interleaved: bool) -> Tensor:
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    image = (values if dtype.is_floating_point else values * 255).to(dtype)
    return image.movedim(-3, -1).contiguous().movedim(-1, -3) if interleaved else image


def tensor_cases() -> Iterator[Case]:
    for shape, dtype, interleaved in TENSORS:
        image = _tensor(shape, dtype, interleaved=interleaved)
        kind = f"{'×'.join(map(str, shape))} {str(dtype).removeprefix('torch.')}{' interleaved' if interleaved else ''}"
        for (name, op), (version, F) in itertools.product(TENSOR_OPS.items(), [("v1", F1), ("v2", F2)]):
            yield f"{version} {name}, {kind}", partial(op, F, image)


def _reopen(picture: Image.Image, format: str) -> Call:
    file = io.BytesIO()
    picture.save(file, format)
    return lambda: Image.open(io.BytesIO(file.getvalue())).load()


PICTURE_OPS: dict[str, Callable[[Image.Image], Any]] = {
    "resize": lambda picture: picture.resize((picture.width * 3 // 4,) * 2, Image.Resampling.BILINEAR),
    "resize, nearest": lambda picture: picture.resize((picture.width * 3 // 4,) * 2, Image.Resampling.NEAREST),
    "Resize(32)": lambda picture: F1.resize(picture, [32]),
    "resized_crop": lambda picture: F1.resized_crop(picture, 1, 2, 20, 21, [24, 24]),
    "rotate, nearest": lambda picture: picture.rotate(20),
    "rotate, bilinear": lambda picture: picture.rotate(20, Image.Resampling.BILINEAR),
    "perspective": lambda picture: F1.perspective(picture, *_corners(*picture.size)),
    "GaussianBlur": lambda picture: picture.filter(ImageFilter.GaussianBlur(1)),
    "Brightness": lambda picture: ImageEnhance.Brightness(picture).enhance(0.7),
    "Brightness by 1": lambda picture: ImageEnhance.Brightness(picture).enhance(1),
    "Contrast": lambda picture: ImageEnhance.Contrast(picture).enhance(0.7),
    "Color": lambda picture: ImageEnhance.Color(picture).enhance(0.7),
    "Sharpness": lambda picture: ImageEnhance.Sharpness(picture).enhance(0.7),
    "adjust_brightness": lambda picture: F1.adjust_brightness(picture, 0.7),
    "adjust_hue": lambda picture: F1.adjust_hue(picture, 0.1),
    "rgb_to_grayscale": F1.rgb_to_grayscale,
    "permute_channels": lambda picture: F2.permute_channels(picture, [1, 2, 0]),
    "solarize": ImageOps.solarize,
    "equalize": ImageOps.equalize,
    "autocontrast": ImageOps.autocontrast,
    "to_tensor": F1.to_tensor,
    "pil_to_tensor": F1.pil_to_tensor,
}


def picture_cases() -> Iterator[Case]:
    for side, mode in itertools.product([28, 32, 224], ["RGB", "L", "RGBA", "P"]):
        picture = Image.fromarray(photograph(side, side)).convert(mode)
        kind = f"{side}×{side} {mode}"
        for name, op in PICTURE_OPS.items():
            yield f"{name}, {kind}", partial(op, picture)
        yield f"load a PNG, {kind}", _reopen(picture, "PNG")
        if mode in ("RGB", "L"):
            yield f"load a JPEG, {kind}", _reopen(picture, "JPEG")
            for convert in (F1.to_tensor, F2.to_image, F1.to_pil_image):
                yield f"{convert.__name__}, {kind} array", partial(convert, np.array(picture))


def _with_backward(op: Callable[..., Tensor], first: Tensor, *rest: Any) -> Call:
    leaf = first.clone().requires_grad_()
    return lambda: torch.autograd.grad(op(leaf, *rest).sum(), leaf)


def box_cases() -> Iterator[Case]:
    overlaps = [ops.box_iou, ops.generalized_box_iou, ops.distance_box_iou, ops.complete_box_iou]
    for count1, count2 in [(1, 1), (10, 80), (1, 1000), (300, 300)]:
        first, second = torch.from_numpy(random_boxes(count1)), torch.from_numpy(random_boxes(count2, seed=1))
        for op in overlaps:
            yield f"{op.__name__}, {count1}×{count2}", partial(op, first, second)
            yield (
                f"{op.__name__}, {count1}×{count2} with a gradient",
                partial(op, first.clone().requires_grad_(), second),
            )
        first, second = torch.from_numpy(rotated_boxes(count1)), torch.from_numpy(rotated_boxes(count2, seed=1))
        yield f"rotated box_iou, {count1}×{count2}", partial(ops.box_iou, first, second, "cxcywhr")
    for count in (1, 10, 1000):
        boxes, scores = torch.from_numpy(random_boxes(count)), torch.rand(count)
        yield f"nms, {count}", partial(ops.nms, boxes, scores, 0.5)
        yield f"batched_nms, {count}", partial(ops.batched_nms, boxes, scores, torch.arange(count) % 5, 0.5)
    for side, drawn in itertools.product([28, 128, 480], [2, 20]):
        masks = torch.zeros(20, side, side, dtype=torch.bool)
        masks[:drawn, 5 : side // 2, 9 : side // 2] = True
        yield f"masks_to_boxes, {side}×{side}, {drawn} of 20 not empty", partial(ops.masks_to_boxes, masks)


def layer_cases() -> Iterator[Case]:
    poolings = [ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool]
    for op, channels, count in itertools.product(poolings, [4, 256], [1, 100]):
        maps, boxes = torch.rand(1, channels, 50, 68), [torch.from_numpy(random_boxes(count))]
        kind = f"{count} boxes on {channels} channels"
        yield f"{op.__name__}, {kind}", partial(op, maps, boxes, 2, 1 / 16)
        yield f"{op.__name__} and its backward, {kind}", _with_backward(op, maps, boxes, 2, 1 / 16)
    for channels, side, stride in [(1, 8, 1), (1, 512, 4), (1, 512, 8), (3, 64, 2), (64, 32, 1)]:
        outputs = (side - 3) // stride + 1
        tensors = (
            torch.rand(1, channels, side, side),
            torch.rand(1, 18, outputs, outputs),
            torch.rand(8, channels, 3, 3),
        )
        kind = f"{channels}×{side}×{side}, stride {stride}"
        yield f"deform_conv2d, {kind}", partial(ops.deform_conv2d, *tensors, None, stride)
        yield f"deform_conv2d and its backward, {kind}", _with_backward(ops.deform_conv2d, *tensors, None, stride)


def compose_cases() -> Iterator[Case]:
    """Make short pipelines, in which there is little to fuse."""
    for side, (version, api) in itertools.product([28, 224], [("v1", v1), ("v2", v2)]):
        pixels = photograph(side, side)
        planes = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
        images = {"PIL": Image.fromarray(pixels), "grey PIL": Image.fromarray(pixels[..., 0])}
        flip, crop = api.RandomHorizontalFlip(1), api.CenterCrop(side - 4)
        pipelines = {
            "a flip": [flip],
            "a crop and a flip": [crop, flip],
            "a resize and a crop": [api.Resize(side - 2), crop],
            "steps that are not fused": [api.RandomInvert(0), api.RandomInvert(0)],
            "a conversion": [api.PILToTensor(), api.ConvertImageDtype(torch.float32)],
        }
        for kind, image in (images | {"uint8": planes, "float32": planes / 255}).items():
            for name, steps in pipelines.items():
                yield f"{version} Compose of {name}, {side}×{side} {kind}", partial(api.Compose(steps), image)


def detector_cases() -> Iterator[Case]:
    for count, size in [(1, (32, 32)), (20, (200, 300))]:
        masks, boxes = torch.rand(count, 1, 28, 28), torch.from_numpy(random_boxes(count, *size))
        yield f"paste_masks_in_image, {count}", partial(paste_masks_in_image, masks, boxes, size)
    for count, side, dtype in [
        (1, 32, torch.float32),
        (1, 128, torch.float32),
        (7, 480, torch.int32),
        (500, 64, torch.float32),
    ]:
        corners, masks = torch.from_numpy(random_boxes(count, side, side)), torch.ones(count, side, side).byte()
        boxes = tv_tensors.BoundingBoxes(corners.to(dtype), format="XYXY", canvas_size=(side, side))
        sample, kind = (Image.new("L", (side, side)), boxes, tv_tensors.Mask(masks)), f"{count} at {side}×{side}"
        yield f"RandomIoUCrop, {kind}", partial(seeded, partial(v2.RandomIoUCrop(), sample))
        yield f"SanitizeBoundingBoxes, {kind}", partial(v2.SanitizeBoundingBoxes(labels_getter=None), sample)
    for shape in [(1, 8, 7, 7), (1, 64, 40, 40), (8, 2048, 7, 7), (1, 2048, 25, 34)]:
        norm, maps = ops.FrozenBatchNorm2d(shape[1]), torch.rand(shape)
        yield f"FrozenBatchNorm2d, {shape}", partial(norm, maps)
        yield f"FrozenBatchNorm2d, {shape} with a gradient", partial(norm, maps.clone().requires_grad_())


def volume_cases() -> Iterator[Case]:
    for channels, side in [(1, 4), (1, 16), (64, 16), (2, 48)]:
        volume, kind = torch.rand(1, channels, side, side, side), f"{channels}×{side}³"
        grid = torch.rand(1, side, side, side, 3) * 2 - 1
        for mode in ("bilinear", "nearest"):
            yield f"grid_sample, {mode}, {kind}", partial(functional.grid_sample, volume, grid, mode, "zeros", False)
        for factor in (0.5, 1.5):
            resize = partial(functional.interpolate, volume, scale_factor=factor, mode="trilinear")
            yield f"trilinear interpolate by {factor}, {kind}", resize


def _is_accepted(call: Call) -> bool:
    """Tell whether stock takes a call. Many ops refuse some of the inputs."""
    try:
        with transforms_plugin.disabled():
            call()
    except (RuntimeError, TypeError, ValueError, OSError):
        return False
    return True


def _excess(before: float, after: float) -> float:
    """Measure a loss against what is allowed. Above 1, a call is too slow."""
    return (after - before) / max((MOST_RATIO - 1) * before, MOST_SECONDS)


def _race_all(cases: list[Case], rounds: int) -> dict[str, tuple[float, float]]:
    """Time the cases a few at a time, since patching and unpatching take longer than most calls."""
    results = {}
    for start in range(0, len(cases), 8):
        names, calls = zip(*cases[start : start + 8])
        contenders = [stock(calls[0]), *calls[1:], patched(calls[0], None), *calls[1:]]
        seconds = race(*contenders, seconds=0, rounds=rounds)
        results |= dict(zip(names, zip(seconds, seconds[len(calls) :])))
    return results


def run(containing: str = "", shown: int = 10) -> Iterator[Table]:
    transforms_plugin.patch()
    every_case = [
        *tensor_cases(),
        *picture_cases(),
        *box_cases(),
        *layer_cases(),
        *compose_cases(),
        *detector_cases(),
        *volume_cases(),
    ]
    cases = [(name, call) for name, call in every_case if containing in name and _is_accepted(call)]
    transforms_plugin.stats(reset=True)
    for _, call in cases:
        call()
    missed = {target.op for target in TARGETS if target.checks is not None and target.is_the_op} - set(
        transforms_plugin.stats()
    )
    assert containing or not missed, f"the sweep lacks {missed}"

    results = _race_all(cases, rounds=1)
    suspects = [(name, call) for name, call in cases if _excess(*results[name]) > 0.5]
    results |= _race_all(suspects, rounds=15)
    table = Table(f"The {shown} worst of {len(cases):,} calls (µs)", ["Call", "Stock", "Plugin", "Plugin's time"])
    for name in sorted(results, key=lambda name: -_excess(*results[name]))[:shown]:
        before, after = results[name]
        table.add(name, us(before), us(after), times(after / before))
    too_slow = sum(_excess(*pair) > 1 for pair in results.values())
    table.footer = f"Calls that are both 10% and 5 µs slower than stock: {too_slow}."
    yield table

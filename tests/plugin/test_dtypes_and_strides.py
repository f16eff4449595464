"""Every op on image tensors, in every dtype, batch, channel count and layout, equals stock in its bytes and strides.

The shipped size floors are on. Each op says which of its cases must take the fast path.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch
from helpers import run_python
from plugin_helpers import X86, assert_same, has_onednn, outcome, stock
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
from transforms_plugin._shared.self_check import tensor_pattern

NEAREST, EXACT = InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
NUMERIC = (torch.uint8, torch.float32)
INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
WARPED = (*INTEGERS, torch.float32, torch.float64)  # stock's own warps of half precision are garbage
ANY = (*WARPED, torch.float16, torch.bfloat16)
LAYOUTS = ("planar", "interleaved", "planar crop", "interleaved crop", "interleaved, then batched")
CORNERS = [[0, 0], [60, 0], [60, 44], [0, 44]], [[4, 3], [55, 6], [58, 40], [2, 43]]


class Case(NamedTuple):
    F: object
    dtype: torch.dtype
    batch: tuple[int, ...]
    channels: int
    layout: str

    @property
    def is_interleaved(self):
        return "interleaved" in self.layout

    def image(self, height, width):
        margin = 3 if "crop" in self.layout else 0
        batch = () if "batched" in self.layout else self.batch
        values = tensor_pattern(*batch, height + margin, width + margin, self.channels)
        if self.dtype is torch.bool:
            values = values > 99
        values = (values / 255 if self.dtype.is_floating_point else values).to(self.dtype).movedim(-1, -3)
        if not self.is_interleaved:
            values = torch.empty(values.shape, dtype=self.dtype).copy_(values)
        if "batched" in self.layout:
            values = values[(None,) * len(self.batch)]
        return values[..., margin // 2 : margin // 2 + height, margin:] if margin else values


def always(case):
    return True


def colour(case):
    return case.channels in (1, 3) and case.dtype in NUMERIC


def three_channels(case):
    return case.channels == 3 and case.dtype in NUMERIC


def numeric(case):
    return case.dtype in NUMERIC


def not_double(case):
    return case.dtype is not torch.float64


def convolved(case):
    """oneDNN multiplies matrices for one interleaved channel of a batch."""
    return numeric(case) and has_onednn() and not (case.channels == 1 and case.is_interleaved and case.batch)


def sharpened(case):
    """A single small plane of floats goes to torch's BLAS."""
    is_one_plane = case.channels == 1 and math.prod(case.batch) == 1
    return colour(case) and (case.dtype is torch.uint8 or (convolved(case) and not is_one_plane))


def equalized(case):
    return numeric(case) if case.F is F2 else colour(case) and case.dtype is torch.uint8


def resized_without_antialiasing(case):
    if case.F is F2 and case.dtype is torch.uint8:
        return F2._geometry._do_native_uint8_resize_on_cpu(BILINEAR)
    if case.channels == 4 and case.is_interleaved and case.dtype is torch.float32:
        return False
    return numeric(case) and (X86 or case.channels < 4)


def is_split_into_planes(case):
    return case.is_interleaved and case.channels > 1 and not case.batch


def cast_for_padding(case):
    return not case.dtype.is_floating_point


@dataclass
class Op:
    name: str  # in stats()
    call: Callable
    must_be_fast: Callable[[Case], bool]
    dtypes: tuple[torch.dtype, ...] = (*NUMERIC, torch.float64)
    size: tuple[int, int] = (64, 80)
    smallest: tuple[int, int] = (1, 1)  # the height and width below which stock refuses the call


def elastic(F, image, *options):
    return F.elastic_transform(image, tensor_pattern(1, *image.shape[-2:], 2) / 2000, *options)


def converted(F, image):
    return F.convert_image_dtype(image, torch.float32 if image.dtype is torch.uint8 else torch.uint8)


def normalized(F, image):
    return F.normalize(image, [0.4, 0.5, 0.6, 0.7][: image.shape[-3]], [0.2, 0.3, 0.1, 0.4][: image.shape[-3]])


def of_floats(case):
    return case.dtype is torch.float32


SMALL, LARGE = (17, 23), (272, 280)
OPS = {
    "rotate, nearest": Op("rotate", lambda F, x: F.rotate(x, 23.7), not_double, WARPED, SMALL),
    "rotate, nearest, fill": Op("rotate", lambda F, x: F.rotate(x, 23.7, fill=1), not_double, WARPED, SMALL),
    "rotate, bilinear, fill": Op(
        "rotate", lambda F, x: F.rotate(x, 23.7, BILINEAR, True, fill=1), not_double, WARPED, SMALL
    ),
    "affine": Op("affine", lambda F, x: F.affine(x, 9.0, [1, 2], 1.1, [5, 0], BILINEAR), not_double, WARPED, SMALL),
    "perspective": Op("perspective", lambda F, x: F.perspective(x, *CORNERS, fill=1), not_double, WARPED, SMALL),
    "elastic": Op("elastic", lambda F, x: elastic(F, x, BILINEAR, 1), not_double, WARPED, SMALL),
    "resize, nearest": Op("resize", lambda F, x: F.resize(x, [9, 300], NEAREST), not_double, ANY, (7, 156)),
    "resize, nearest-exact": Op("resize", lambda F, x: F.resize(x, [29, 35], EXACT), not_double, ANY, (32, 40)),
    "resize, bilinear": Op("resize", lambda F, x: F.resize(x, [29, 35], BILINEAR), numeric),
    "resize, bicubic": Op("resize", lambda F, x: F.resize(x, [70, 41], BICUBIC), numeric),
    "resize, no antialiasing": Op(
        "resize", lambda F, x: F.resize(x, [70, 91], BILINEAR, antialias=False), resized_without_antialiasing
    ),
    "pad, constant": Op(
        "pad",
        lambda F, x: F.pad(x, [1, 2, 3, 4], 1),
        lambda case: is_split_into_planes(case) and case.dtype.itemsize == 1,
        ANY,
        (100, 120),
    ),
    "pad, edge": Op("pad", lambda F, x: F.pad(x, [2], padding_mode="edge"), cast_for_padding, ANY),
    "pad, reflect": Op(
        "pad", lambda F, x: F.pad(x, [1, 2], padding_mode="reflect"), cast_for_padding, ANY, smallest=(3, 2)
    ),
    "pad, symmetric": Op("pad", lambda F, x: F.pad(x, [1, 2], padding_mode="symmetric"), always, ANY, smallest=(2, 1)),
    "grey": Op("rgb_to_grayscale", lambda F, x: F.rgb_to_grayscale(x), three_channels),
    "grey, thrice": Op("rgb_to_grayscale", lambda F, x: F.rgb_to_grayscale(x, 3), three_channels),
    "brightness": Op("adjust_brightness", lambda F, x: F.adjust_brightness(x, 1.1), colour, size=LARGE),
    "contrast": Op("adjust_contrast", lambda F, x: F.adjust_contrast(x, 1.1), colour, size=(544, 560)),
    "saturation": Op("adjust_saturation", lambda F, x: F.adjust_saturation(x, 0.7), three_channels),
    "hue": Op("adjust_hue", lambda F, x: F.adjust_hue(x, 0.23), three_channels, size=SMALL),
    "sharpness": Op("adjust_sharpness", lambda F, x: F.adjust_sharpness(x, 1.9), sharpened),
    "solarize": Op("solarize", lambda F, x: F.solarize(x, 0.4 if x.is_floating_point() else 99), colour),
    "autocontrast": Op("autocontrast", lambda F, x: F.autocontrast(x), colour, size=LARGE),
    "equalize": Op("equalize", lambda F, x: F.equalize(x), equalized),
    "blur": Op("gaussian_blur", lambda F, x: F.gaussian_blur(x, [5, 7], [1.3, 1.3]), convolved, smallest=(4, 3)),
    "normalize": Op("normalize", normalized, of_floats),
    "normalize, by numbers": Op("normalize", lambda F, x: F.normalize(x, 0.5, 0.25), of_floats),
    "to_dtype": Op("to_dtype", converted, numeric, NUMERIC, (512, 512)),
    "to_pil_image": Op(
        "to_pil_image",
        lambda F, x: F.to_pil_image(x),
        lambda case: case.dtype is torch.uint8 and case.channels == 3 and not case.batch,
        (torch.uint8,),
    ),
}


def cases(F, dtypes):
    batches = [(), (0,), (1,), (2,)]
    if F is F2:
        batches += [(1, 2), (2, 1)]
    for case in itertools.starmap(Case, itertools.product([F], dtypes, batches, (1, 3, 4), LAYOUTS)):
        if "batched" not in case.layout or case.batch == (1,):
            yield case


def compare(op, case, image):
    """Check one case against stock, and tell whether it took the fast path."""
    transforms_plugin.stats(reset=True)
    ours = outcome(lambda: op.call(case.F, image))
    counts = transforms_plugin.stats().get(op.name, {"fast": 0})
    theirs = stock(lambda: outcome(lambda: op.call(case.F, image)))
    try:
        assert_same(ours, theirs)
        assert (ours is image) == (theirs is image)
    except AssertionError as error:
        raise AssertionError(f"{case[1:]}, of shape {image.shape} and strides {image.stride()}") from error
    return counts["fast"] > 0


each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)
both_apis = pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])


@both_apis
@each_op
def test_every_case(op, F):
    torch.set_num_threads(1)
    slow, required = [], 0
    for case in cases(F, op.dtypes):
        is_fast = compare(op, case, case.image(*op.size))
        if 0 not in case.batch and op.must_be_fast(case):
            required += 1
            if not is_fast:
                slow.append((case[1:], transforms_plugin.stats()))
    assert not slow or not X86
    assert required > 0 or op.name in ("resize", "gaussian_blur")  # these two have cases only on some builds


@both_apis
@each_op
def test_sides_of_one_pixel(op, F, without_floors):
    """Their strides are as arbitrary as those of a batch of one. torch's uint8 filters may fail an assertion."""
    dtypes = [torch.float32] if op.name == "resize" and op.dtypes is not ANY else op.dtypes[:3]
    slow = []
    for case in cases(F, dtypes):
        for size in [(1, 9), (9, 1), (1, 1)] if 0 not in case.batch and case.dtype is not torch.float64 else []:
            is_fast = compare(op, case, case.image(*size))
            is_taken = all(side >= least for side, least in zip(size, op.smallest))
            is_blended_by_torch = op.name == "adjust_contrast" and F is F2  # its blend is ours only in whole vectors
            if is_taken and op.must_be_fast(case) and not is_fast and not is_blended_by_torch:
                slow.append((case[1:], size, transforms_plugin.stats()))
    assert not slow or not X86


@both_apis
@each_op
def test_an_image_that_knows_its_type(op, F):
    torch.set_num_threads(1)
    for case in cases(F, [dtype for dtype in op.dtypes if dtype in NUMERIC]):
        if case.channels == 3 and case.batch in ((), (1,)) and case.layout in ("planar", "interleaved"):
            is_fast = compare(op, case, tv_tensors.Image(case.image(*op.size)))
            assert is_fast or not (X86 and op.must_be_fast(case))


@pytest.mark.subprocess
def test_without_torchs_vector_kernels():
    """torch then fuses nothing, as on Windows, and resizes bytes through floats."""
    test = f"{__file__}::test_every_case"
    run_python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", test, env={"ATEN_CPU_CAPABILITY": "default"})

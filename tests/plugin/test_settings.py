"""The settings of a user's process, and what other libraries do to it, change no result."""

import contextlib

import numpy as np
import pytest
import torch
from helpers import random_image, run_python
from PIL import Image, ImageEnhance, ImageFilter
from plugin_helpers import assert_same, check, falls_back, outcome, stock
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
from transforms_plugin._shared.self_check import tensor_pattern
from transforms_plugin._torchvision import precision

both_apis = pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
BILINEAR = InterpolationMode.BILINEAR
CORNERS = [[0, 0], [60, 0], [60, 44], [0, 44]], [[4, 3], [55, 6], [58, 40], [2, 43]]
ON_PICTURES = {
    "adjust_brightness": lambda image: [F1.adjust_brightness(image, 0.7), ImageEnhance.Brightness(image).enhance(0.7)],
    "adjust_contrast": lambda image: F1.adjust_contrast(image, 0.7),
    "adjust_saturation": lambda image: F1.adjust_saturation(image, 0.7),
    "adjust_sharpness": lambda image: F1.adjust_sharpness(image, 1.7),
    "adjust_hue": lambda image: F1.adjust_hue(image, 0.2),
    "rgb_to_grayscale": F1.rgb_to_grayscale,
    "equalize": F1.equalize,
    "autocontrast": F1.autocontrast,
    "point": F1.invert,
    "gaussian_blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.7)),
    "resize": lambda image: [image.resize(image.size[::-1]), F1.resized_crop(image, 3, 4, 50, 60, [20, 30])],
    "rotate": lambda image: [image.rotate(20), image.rotate(20, Image.Resampling.BILINEAR, expand=True)],
    "perspective": lambda image: F1.perspective(image, *CORNERS),
    "to_tensor": F1.to_tensor,
    "pil_to_tensor": F1.pil_to_tensor,
}
ON_TENSORS = {
    "rotate": lambda F, image: F.rotate(image, 20, BILINEAR, fill=0.3),
    "resize": lambda F, image: [F.resize(image, [29, 35]), F.resize(image, [29, 35], InterpolationMode.NEAREST)],
    "pad": lambda F, image: [F.pad(image, [2], -0.0, mode) for mode in ("constant", "edge", "reflect", "symmetric")],
    "adjust_brightness": lambda F, image: F.adjust_brightness(image, 1.1),
    "adjust_contrast": lambda F, image: F.adjust_contrast(image, 1.1),
    "adjust_saturation": lambda F, image: F.adjust_saturation(image, 0.7),
    "adjust_sharpness": lambda F, image: F.adjust_sharpness(image, 1.9),
    "adjust_hue": lambda F, image: F.adjust_hue(image, 0.23),
    "solarize": lambda F, image: F.solarize(image, 0.5),
    "autocontrast": lambda F, image: F.autocontrast(image),
    "gaussian_blur": lambda F, image: F.gaussian_blur(image, [23, 23], [0.2, 0.2]),
    "normalize": lambda F, image: F.normalize(image, [0.0], [0.5]),
}


def picture(rng):
    return Image.fromarray(random_image(rng, (130, 150, 3), "u1"))


def interleaved_floats():
    return (tensor_pattern(32, 40, 3) / 256).permute(2, 0, 1)


def assert_as_stock(call):
    expected = stock(call)
    assert_same(call(), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("op", ON_PICTURES)
def test_sizes_that_are_a_subclass_of_tuple(rng, monkeypatch, op):
    """Importing fastai makes them so."""

    class Size(tuple):
        pass

    monkeypatch.setattr(Image.Image, "size", property(lambda image: Size(image._size)))
    image = picture(rng)
    check(lambda: ON_PICTURES[op](image), op)


@pytest.mark.parametrize("op", ON_PICTURES)
def test_a_subclass_that_makes_images_of_its_own_kind(rng, op):
    class Labelled(Image.Image):
        def _new(self, pixels):
            made = super()._new(pixels)
            made.__class__ = Labelled
            return made

    image = picture(rng)
    image.__class__ = Labelled
    assert_as_stock(lambda: ON_PICTURES[op](image))


@both_apis
@pytest.mark.parametrize("op", ON_TENSORS)
def test_numpy_that_raises_on_every_error(without_floors, F, op):
    with np.errstate(all="raise"):
        for image in (interleaved_floats(), (interleaved_floats() * 255).byte()):
            if op != "normalize" or image.is_floating_point():
                check(lambda: ON_TENSORS[op](F, image), op)


@contextlib.contextmanager
def flushing_denormals():
    torch.set_num_threads(1)  # the setting is a thread's own
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@both_apis
@pytest.mark.parametrize("op", ON_TENSORS)
def test_flushed_denormals(F, op):
    image = interleaved_floats().clone()
    image[:, ::2] *= 1e-39
    with flushing_denormals():
        ours, theirs = ON_TENSORS[op](F, image), stock(lambda: ON_TENSORS[op](F, image))
    assert_same(ours, theirs)


@both_apis
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("op", [op for op in ON_TENSORS if op != "rotate"])  # stock's warps then move pixels
def test_autocast(without_floors, F, dtype, op):
    image = (interleaved_floats() * (255 if dtype is torch.uint8 else 1)).to(dtype)
    with torch.autocast("cpu"):
        assert_as_stock(lambda: outcome(lambda: ON_TENSORS[op](F, image)))


@both_apis
def test_a_fill_of_negative_zero(without_floors, F):
    for image in (interleaved_floats(), interleaved_floats().half(), interleaved_floats().contiguous()):
        assert_as_stock(lambda: F.pad(image, [2], -0.0))


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("rotate", lambda image: F2.rotate(image, 20, BILINEAR)),
        ("perspective", lambda image: F1.perspective(image, *CORNERS)),
        ("adjust_hue", lambda image: F1.adjust_hue(image, 0.2)),
        ("gaussian_blur", lambda image: F1.gaussian_blur(image, [5, 5])),
    ],
)
def test_matrix_products_made_rough_after_the_self_check(monkeypatch, op, call):
    image = interleaved_floats()
    check(lambda: call(image), op)
    torch.set_float32_matmul_precision("medium")
    try:
        assert_as_stock(lambda: call(image))
        monkeypatch.setattr(precision, "_do_products_change", lambda *_: True)  # as they are on a CPU with AMX
        falls_back(lambda: call(image), op, "matrix products in low precision")
    finally:
        torch.set_float32_matmul_precision("highest")


def test_each_call_is_counted_once_under_its_own_name(without_floors, rng):
    def counts(call):
        transforms_plugin.stats(reset=True)
        call()
        return transforms_plugin.stats()

    image = picture(rng)
    (resize,) = counts(lambda: image.convert("RGBA").resize((40, 30), reducing_gap=2)).values()
    assert resize["fast"] + sum(resize["fallback"].values()) == 1
    wide = image.convert("F")
    assert counts(lambda: wide.rotate(20, Image.Resampling.BILINEAR)) == {
        "rotate": {"fast": 0, "fallback": {"mode F": 1}}
    }
    odd = tensor_pattern(3, 9, 21) / 256  # whose last elements torch blends one by one
    contrast = counts(lambda: F2.adjust_contrast(odd, 0.7))["adjust_contrast"]
    assert contrast["fast"] == 0 or torch.backends.cpu.get_cpu_capability() == "DEFAULT"
    assert contrast["fast"] + sum(contrast["fallback"].values()) == 1


@pytest.mark.subprocess
def test_under_coverage_and_at_exit(tmp_path):
    """An exception that passes through compiled code makes coverage look for that code's source."""
    pytest.importorskip("coverage")
    (tmp_path / "train.py").write_text("""
import atexit, torch, torchvision, transforms_plugin
from PIL import Image
from torchvision.transforms.v2 import functional as F

maps = torch.rand(1, 40, 20, 20, requires_grad=True)
torchvision.ops.roi_align(maps, torch.tensor([[0, 1.0, 2, 15, 17]]), 7).sum().backward()
F.rotate(torch.rand(3, 9, 9).double(), 20), F.resize(torch.rand(3, 9, 9).mT, [5, 5]), F.rotate(maps, 20)
Image.new("P", (9, 9)).resize((5, 5))
assert not [op for op, verdict in transforms_plugin._patching.verdicts().items() if "raises" in str(verdict)]

image = Image.radial_gradient("L")
atexit.register(lambda: print(transforms_plugin.stats()["affine"]["fast"]))
atexit.register(image.transform, (99, 99), Image.Transform.AFFINE, [1, 0.2, 0, 0, 1, 0], Image.Resampling.BILINEAR)
""")
    run = run_python("-m", "coverage", "run", "train.py", cwd=tmp_path)
    assert "Traceback" not in run.stderr
    assert run.stdout == "1\n"
    assert "train.py" in run_python("-m", "coverage", "report", "--include=train.py", cwd=tmp_path).stdout

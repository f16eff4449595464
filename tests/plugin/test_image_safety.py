"""The kernels for image tensors stay inside their buffers, and take little memory."""

import numpy as np
import pytest
import torch
from helpers import native_linux, pick, run_code
from memory_guards import at_either_end, guarded, needs_mprotect
from plugin_helpers import assert_same, stock
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
from visionops._torch import tensors


def guarded_tensor(shape, strides, dtype, at_end):
    blank = torch.empty(shape, dtype=dtype) if strides is None else torch.empty_strided(shape, strides, dtype=dtype)
    memory = torch.from_numpy(guarded(np.zeros(blank.nbytes, np.uint8), at_end))
    return memory.view(dtype).as_strided(shape, blank.stride())


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=["uint8", "float32"])
def test_kernels_beside_guard_pages(rng, isa, monkeypatch, dtype, at_end):
    monkeypatch.setattr(tensors, "empty", lambda shape, strides, kind, _: guarded_tensor(shape, strides, kind, at_end))
    for _ in range(25):
        channels, (height, width), F = pick(rng, 1, 3, 3), rng.integers(3, 70, 2).tolist(), pick(rng, F1, F2)
        strides = pick(rng, None, (1, width * channels, channels)) if channels > 1 else None
        image = guarded_tensor((channels, height, width), strides, dtype, at_end)
        image[...] = torch.from_numpy(rng.integers(0, 256, image.shape)) / (1 if dtype is torch.uint8 else 255)
        size, mode = rng.integers(2, 70, 2).tolist(), InterpolationMode(pick(rng, "nearest", "bilinear", "bicubic"))

        def run():
            ops = [F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue, F.adjust_sharpness]
            results = [op(image, 0.3) for op in (*ops, F.solarize)]
            results += [op(image) for op in (F.rgb_to_grayscale, F.autocontrast, F2.equalize)]
            results += [F.gaussian_blur(image, [5, 2 * min(height, 12) - 1]), F.resize(image, size, mode)]
            results += [F.pad(image, [2], padding_mode="symmetric"), F.pad(image, [1, 2])]
            return results, F.normalize(image, [0.5], [0.2]) if dtype is torch.float32 else None

        assert_same(run(), stock(run))
    assert sum(entry["fast"] for entry in transforms_plugin.stats().values()) > 150


@native_linux
def test_24_megapixels_take_little_more_than_their_result():
    run_code(
        r"""
        import re, torch, transforms_plugin
        from torchvision.transforms.v2 import functional as F

        def resident(field):
            return 1024 * int(re.search(field + r":\s+(\d+)", open("/proc/self/status").read())[1])

        pixels = torch.arange(18000).to(torch.uint8).view(6000, 3).repeat(4000, 1, 1).permute(2, 0, 1)
        for image, op, arguments in [
            *((pixels, f"adjust_{name}", [0.3]) for name in ("brightness", "saturation", "hue", "sharpness")),
            (pixels, "adjust_contrast", [0.3]),
            (pixels, "equalize", []),
            (pixels, "autocontrast", []),
            (pixels, "gaussian_blur", [[9, 9]]),
            (pixels, "resize", [[3500, 5000]]),
            (pixels, "to_dtype", [torch.float32, True]),
            (pixels[:, :2000].float(), "resize", [[2100, 5000]]),
        ]:
            getattr(F, op)(image[:, :300, :300], *arguments)
            transforms_plugin.stats(reset=True)
            with open("/proc/self/clear_refs", "w") as file:
                file.write("5")
            before = resident("VmRSS")
            result = getattr(F, op)(image, *arguments)
            assert resident("VmHWM") - before - result.nbytes < 1.2 * result.nbytes, op
            assert transforms_plugin.stats()[op]["fast"] == 1, op
            del result
        """
    )

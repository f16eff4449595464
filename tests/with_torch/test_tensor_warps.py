import numpy as np
import pytest
import torch
from helpers import pick
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

import visionops

BILINEAR = InterpolationMode.BILINEAR


def test_warps_mean_what_torchvision_v2_means(rng, isa):
    for _ in range(60):
        height, width = rng.integers(5, 70, 2).tolist()
        image = torch.from_numpy(rng.random((2, 3, height, width), np.float32))
        angle = pick(rng, rng.uniform(-400, 400), 45, 90, -90, 180, 0, 1e-4, 53.13010235415598)
        center = pick(rng, None, rng.integers(0, 40, 2).tolist(), rng.uniform(0, 40, 2).tolist())
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], float)
        for name, arguments in [
            ("rotate", (angle, BILINEAR, pick(rng, False, True), center)),
            ("affine", (angle, [1.5, -2], 1.3, pick(rng, 10, [10], [10, -20]), BILINEAR, None, center)),
            ("perspective", (corners.tolist(), (corners + rng.uniform(-1, 1, (4, 2))).tolist())),
        ]:
            expected = getattr(F, name)(image, *arguments)
            torch.testing.assert_close(getattr(visionops, name)(image, *arguments), expected, atol=3e-4, rtol=0)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_once(isa, dtype, interpolation):
    image = torch.rand(3, 224, 224).to(dtype)
    for view in (image, image[0], image.mT):
        expected = visionops.rotate(view.float(), 30, interpolation, fill=0.5).to(dtype)
        torch.testing.assert_close(visionops.rotate(view, 30, interpolation, fill=0.5), expected, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, torch.uint16, torch.int64, torch.float64])
def test_a_tensor_gives_what_an_array_gives(dtype):
    image = (torch.rand(30, 40, 3) * 100).to(dtype)
    expected = torch.from_numpy(visionops.rotate(image.numpy(), 30, "bilinear", fill=1))
    assert torch.equal(
        visionops.rotate(image, torch.tensor(30), BILINEAR, fill=torch.tensor(1), layout="HWC"), expected
    )
    with torch.autocast("cpu"):
        result = visionops.rotate(tv_tensors.Image(image.permute(2, 0, 1)), 30, BILINEAR, fill=1)
    assert result.dtype == dtype
    assert torch.equal(result, expected.permute(2, 0, 1))


def test_a_negative_view_is_read_with_its_sign():
    image = torch.rand(3, 9, 9)
    assert torch.equal(visionops.rotate(torch.complex(image, image).conj().imag, 0), -image)


@pytest.mark.filterwarnings("ignore")
def test_what_would_be_lost_silently_is_refused():
    image = torch.rand(3, 9, 9)
    for call, error, message in [
        (lambda: visionops.rotate(image.clone().requires_grad_(), 3), ValueError, "image requires a gradient"),
        (lambda: visionops.rotate(image, torch.tensor(3.0, requires_grad=True)), ValueError, "angle requires a grad"),
        (lambda: visionops.rotate(image.to("meta"), 3), ValueError, "image must be on the CPU"),
        (lambda: visionops.rotate(image.to_sparse(), 3), TypeError, "image must be a dense"),
        (lambda: visionops.rotate(image.cfloat(), 3), TypeError, "real dtype"),
        (lambda: visionops.rotate(torch.zeros(48, 64, 3), 3), ValueError, 'layout="HWC"'),
        (lambda: make_fx(lambda x: visionops.rotate(x, 3))(image), RuntimeError, "traced"),
        (lambda: torch.vmap(lambda x: visionops.rotate(x, 3))(image), RuntimeError, "torch.func"),
    ]:
        with pytest.raises(error, match=message):
            call()
    with forward_ad.dual_level(), pytest.raises(ValueError, match="gradient"):
        visionops.rotate(forward_ad.make_dual(image, image), 3)
    if hasattr(torch.jit, "trace"):
        with pytest.raises(RuntimeError, match="traced"):
            torch.jit.trace(lambda x: visionops.rotate(x, 3), image)
    with torch.no_grad():
        assert torch.equal(visionops.rotate(image.clone().requires_grad_(), 0), image)


def test_compiled_code_may_call_a_warp():
    compiled = torch.compile(lambda x: visionops.rotate(x * 2, 30) + 1, backend="eager")
    for image in torch.rand(2, 3, 9, 9):
        assert torch.equal(compiled(image), visionops.rotate(image * 2, 30) + 1)


def test_the_thread_count_follows_torch():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert visionops.get_num_threads() == 3
        visionops.set_num_threads(5)
        assert visionops.get_num_threads() == 5
    finally:
        torch.set_num_threads(before)


def test_every_thread_flushes_denormals_as_the_caller_does():
    tiny = torch.full((3, 900, 900), 1e-40)
    visionops.set_num_threads(3)
    assert visionops.rotate(tiny, 180, "bilinear").all()  # the pool has started
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush")
    try:
        flushed = [visionops.rotate(tiny, 180, "bilinear") for _ in range(10)]
    finally:
        torch.set_flush_denormal(False)
    assert not any(result.any() for result in flushed)
    assert visionops.rotate(tiny, 180, "bilinear").all()


@pytest.mark.parametrize("dtype", [torch.int16, torch.bfloat16])
def test_a_conversion_past_the_size_limit_is_refused(dtype):
    vast = torch.zeros(1, dtype=dtype).expand(1, 2**20, 2**20)
    for size in (None, 4):
        with pytest.raises(ValueError, match="past the limit"):
            visionops.warp(vast, np.eye(3), size)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
def test_resize_of_a_tensor_equals_that_of_an_array_and_keeps_its_memory_order(rng, dtype):
    pixels = torch.from_numpy(rng.integers(0, 256, (2, 30, 40, 3), "u1")).to(dtype)
    array = pixels.numpy() if dtype is torch.uint8 else pixels.float().numpy()
    expected = torch.from_numpy(visionops.resize(array, (17, 50), "bicubic")).to(dtype).permute(0, 3, 1, 2)
    for image in (pixels.permute(0, 3, 1, 2), pixels.permute(0, 3, 1, 2).contiguous()):
        result = visionops.resize(image, (17, 50), "bicubic")
        assert torch.equal(result, expected)
        assert result.is_contiguous() == image.is_contiguous() or dtype is torch.bfloat16

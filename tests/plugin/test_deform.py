"""Deformable convolution and its gradients, against stock."""

import math

import pytest
import torch
from helpers import pick
from plugin_helpers import assert_same, check, falls_back, fast, stock
from torchvision import ops

pytestmark = pytest.mark.usefixtures("isa")


def convolution(rng, dtype):
    images, groups, offset_groups = pick(rng, 1, 2, 3, 34), pick(rng, 1, 1, 2), pick(rng, 1, 1, 3)
    channels, (height, width) = groups * offset_groups * pick(rng, 1, 4, 11, 35), rng.integers(5, 14, 2).tolist()
    kernel, stride, padding, dilation = (rng.integers(*each, 2).tolist() for each in [(1, 4), (1, 3), (0, 3), (1, 3)])
    size = [
        (n + 2 * p - d * (k - 1) - 1) // s + 1
        for n, k, s, p, d in zip((height, width), kernel, stride, padding, dilation)
    ]

    def normal(*shape):
        return torch.from_numpy(rng.normal(size=shape)).to(dtype)

    samples, outputs = offset_groups * kernel[0] * kernel[1], groups * pick(rng, 1, 5)
    offset = normal(images, 2 * samples, *size) * 2
    tensors = {
        "input": normal(images, height, width, channels).permute(0, 3, 1, 2),
        "offset": pick(rng, offset, offset, offset.round(), offset * 1e-9),
        "weight": normal(outputs, channels // groups, *kernel),
        "bias": pick(rng, None, normal(outputs)),
        "mask": pick(rng, None, normal(images, samples, *size)),
    }
    tensors = {name: each.requires_grad_() for name, each in tensors.items() if each is not None}
    return tensors, {"stride": stride, "padding": padding, "dilation": dilation}, normal(images, outputs, *size)


def train(tensors, options, gradient):
    result = ops.deform_conv2d(**tensors, **options)
    return result, torch.autograd.grad(result, list(tensors.values()), gradient)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_deform_conv2d(rng, dtype):
    for _ in range(25):
        torch.set_num_threads(pick(rng, 1, 2))
        case = convolution(rng, dtype)
        check(lambda: train(*case), "deform_conv2d", "deform_conv2d_backward")


@pytest.mark.parametrize("size", [(1, 1), (1, 4), (4, 1), (5, 4)])
@pytest.mark.parametrize(("channels", "taps"), [(1, 1), (1, 3), (4, 1), (4, 3)])
def test_deform_conv2d_of_channels_last_tensors_with_an_axis_of_length_one(rng, channels, taps, size):
    """Such tensors count as contiguous, though their strides are not the usual ones."""

    def channels_last(images, planes, height, width):
        return torch.from_numpy(rng.normal(size=(images, height, width, planes))).float().permute(0, 3, 1, 2)

    tensors = {
        "input": channels_last(2, channels, *size).requires_grad_(),
        "offset": channels_last(2, 2 * taps**2, *size).requires_grad_(),
        "weight": channels_last(3, channels, taps, taps).requires_grad_(),
        "mask": channels_last(2, taps**2, *size).requires_grad_(),
    }
    gradient = channels_last(2, 3, *size).contiguous()
    case = tensors, {"padding": taps // 2}, gradient
    try:
        expected = stock(lambda: train(*case))
    except RuntimeError as error:
        assert "refer to a single memory location" in str(error)
        pytest.skip("this torchvision has no gradient for a channels-last 1x1 weight")
    if size == (1, 1):
        actual = falls_back(lambda: train(*case), "deform_conv2d_backward", "a channels-last tensor of one pixel")
    else:
        actual = fast(lambda: train(*case), "deform_conv2d", "deform_conv2d_backward")
    assert_same(actual, expected)


def test_offsets_that_are_huge_or_not_finite(rng):
    tensors, options, gradient = convolution(rng, torch.float32)
    offset = tensors["offset"].detach()
    offset[0, 0, 0, 0], offset[0, 1, -1, -1] = 1e30, -1e9
    check(lambda: train(tensors, options, gradient), "deform_conv2d", "deform_conv2d_backward")
    offset[0, :2, 0, 0] = torch.tensor([math.inf, 0])
    check(lambda: ops.deform_conv2d(**tensors, **options), "deform_conv2d")
    offset[0, :2, 0, 0] = math.nan  # torchvision would read out of bounds
    result, (by_input, *_) = fast(lambda: train(tensors, options, gradient), "deform_conv2d")
    assert result[0, :, 0, 0].isnan().any()
    assert result.flatten(2)[..., 1:].isfinite().all() and by_input.isfinite().all()


def test_what_deform_conv2d_refuses():
    image, offset, weight = torch.ones(1, 2, 5, 5), torch.zeros(1, 18, 3, 3), torch.ones(4, 2, 3, 3)
    with pytest.raises(RuntimeError, match="stride must be positive"):
        ops.deform_conv2d(image, offset, weight, stride=0)
    for arguments, reason in [
        ((image, offset[..., :2], weight), "unusual shape of offset"),
        ((image, offset, weight, torch.ones(3)), "unusual shape of weight or bias"),
    ]:
        falls_back(lambda: pytest.raises(RuntimeError, ops.deform_conv2d, *arguments), "deform_conv2d", reason)
    empty = falls_back(
        lambda: ops.deform_conv2d(image[:0], offset[:0], weight),
        "deform_conv2d",
        "an empty tensor, or one without 4 dimensions",
    )
    assert empty.shape == (0, 4, 3, 3)


def test_a_deformable_layer_compiled_and_under_autocast():
    layer, image, offset = ops.DeformConv2d(4, 6, 3), torch.rand(2, 4, 7, 7), torch.randn(2, 18, 5, 5)
    compiled = torch.compile(layer, backend="aot_eager")
    assert_same(fast(lambda: compiled(image, offset), "deform_conv2d"), stock(lambda: layer(image, offset)))
    with torch.autocast("cpu"):
        check(lambda: layer(image, offset), "deform_conv2d")

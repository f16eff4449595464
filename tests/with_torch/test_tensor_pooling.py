import pickle
from functools import partial

import pytest
import torch
from helpers import native_linux, peak_growth, random_rois

import visionops
import visionops.nn
from visionops._core.jobs import SpecialPath, switch_off

OPS = {
    "avg": visionops.roi_align,
    "avg aligned fixed": partial(visionops.roi_align, sampling_ratio=3, aligned=True),
    "max": partial(visionops.roi_align, mode="max"),
    "max_corner": partial(visionops.roi_align, mode="max_corner", sampling_ratio=2),
    "roi_pool": visionops.roi_pool,
    "ps_roi_align": visionops.ps_roi_align,
    "ps_roi_pool": visionops.ps_roi_pool,
    "ps_roi_pool rfcn": partial(visionops.ps_roi_pool, convention="rfcn"),
}
each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)
# Inside, the whole map, over each corner, and wholly outside.
ROIS = torch.tensor(
    [[0, 1.2, 0.7, 4.1, 3.3], [1, 0, 0, 6, 5], [1, -2.3, -1.6, 2.2, 2.4], [0, 3.1, 2.2, 9, 8], [0, 20, 20, 30, 30]]
)


def maps(channels=12, dtype=torch.float32):
    return torch.randn(2, channels, 5, 6, generator=torch.Generator().manual_seed(0)).to(dtype).requires_grad_()


def value_and_gradient(function, input):
    pooled = function(input)
    return pooled, torch.autograd.grad(pooled, input, pooled.detach().cos())[0]


@each_op
@pytest.mark.parametrize("channels", [4, 20])
def test_gradcheck(isa, op, channels):
    assert torch.autograd.gradcheck(lambda x: op(x, ROIS, 2), maps(channels, torch.float64))


@each_op
def test_opcheck(op, monkeypatch):
    """On the very arguments that the public function passes."""
    calls, forward = [], torch.ops.visionops.roi_pooling.default
    monkeypatch.setattr(torch.ops.visionops.roi_pooling, "default", lambda *a: calls.append(a) or forward(*a))
    op(maps(), ROIS, 2)
    monkeypatch.undo()
    (arguments,) = calls
    torch.library.opcheck(forward, arguments)
    pooled, winners = forward(*arguments)
    backward_arguments = (pooled.detach(), ROIS, winners, arguments[0].shape, *arguments[2:-1])
    torch.library.opcheck(torch.ops.visionops.roi_pooling_backward.default, backward_arguments)


@each_op
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_training(op, dynamic):
    def function(x):
        return op(x * 2, [ROIS[:2, 1:], ROIS[2:, 1:]], (2, 2), 0.5)

    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    torch.testing.assert_close(
        value_and_gradient(compiled, maps()), value_and_gradient(function, maps()), atol=0, rtol=0
    )


@each_op
def test_layouts_precisions_and_threads_agree(rng, isa, op):
    rois = torch.from_numpy(random_rois(rng, 300, 2, 20, 30))
    input = torch.from_numpy(rng.normal(size=(2, 9 * 20, 20, 30))).bfloat16().float().requires_grad_()
    function = partial(op, boxes=rois, output_size=3)
    visionops.set_num_threads(1)
    expected = value_and_gradient(function, input)
    assert (function(input.detach().numpy()) == expected[0].detach().numpy()).all()
    visionops.set_num_threads(3)
    channels_last = input.contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(value_and_gradient(function, channels_last), expected, atol=0, rtol=0)
    pooled, gradient = value_and_gradient(function, input.bfloat16())
    assert torch.equal(pooled, expected[0].bfloat16())
    assert gradient.dtype == torch.bfloat16
    (of_sum,) = torch.autograd.grad(function(input).sum(), input)  # a gradient with zero strides
    assert torch.equal(of_sum, torch.autograd.grad(function(input), input, torch.ones_like(expected[0]))[0])


def test_bad_tensors_are_refused():
    with pytest.raises(ValueError, match="input must be on the CPU"):
        visionops.roi_align(maps().to("meta"), ROIS, 2)
    with pytest.raises(TypeError, match="floating-point"):
        visionops.roi_align(maps().long(), ROIS, 2)
    with pytest.raises(ValueError, match="row 1 has image index 1"):
        visionops.roi_align(maps()[:1], ROIS, 2)
    input = maps()
    (gradient,) = torch.autograd.grad(visionops.roi_align(input, ROIS, 2).square().sum(), input, create_graph=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        gradient.sum().backward()


@pytest.mark.parametrize(
    ("module", "text", "op"),
    [
        (visionops.nn.RoIAlign(2, mode="max"), "sampling_ratio=-1, aligned=False, mode='max'", OPS["max"]),
        (visionops.nn.RoIPool(2), "RoIPool(output_size=2, spatial_scale=1.0)", OPS["roi_pool"]),
        (visionops.nn.PSRoIAlign(2), "sampling_ratio=-1", OPS["ps_roi_align"]),
        (visionops.nn.PSRoIPool(2, convention="rfcn"), "convention='rfcn'", OPS["ps_roi_pool rfcn"]),
    ],
)
def test_modules_print_and_pickle(module, text, op):
    module = pickle.loads(pickle.dumps(module))
    assert text in repr(module)
    assert torch.equal(module(maps(), ROIS), op(maps(), ROIS, 2))


@each_op
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels", [4, 160])
def test_half_gradients_are_the_float32_ones_rounded_once(rng, isa, op, dtype, channels):
    input = torch.from_numpy(rng.normal(size=(2, channels, 21, 35))).to(dtype)
    for count in (1, 60):
        rois = torch.from_numpy(random_rois(rng, count, 2, 21, 35))
        shape = op(input, rois, 2).shape
        gradient = torch.from_numpy(rng.normal(size=shape) * 10 ** rng.uniform(-9, 5, shape)).to(dtype)
        half, full = (
            torch.autograd.grad(op(each, rois, 2), each, gradient.to(each.dtype))[0]
            for each in (input.clone().requires_grad_(), input.float().requires_grad_())
        )
        torch.testing.assert_close(half, full.to(dtype), atol=0, rtol=0, equal_nan=True)


@native_linux
def test_one_box_does_not_convert_a_whole_half_map():
    setup = """
        import torch, visionops
        maps, rois = torch.ones(2, 256, 200, 304, dtype=torch.float16), torch.tensor([[1, 5.0, 5, 30, 30]])
        visionops.roi_pool(maps[:, :1, :9], rois, 7)
    """
    assert peak_growth(setup, "visionops.roi_pool(maps, rois, 7)") < 2e7


@each_op
@pytest.mark.parametrize("size", [1, (9, 10)])
def test_few_channels_give_the_same_bits_with_and_without_a_plan(rng, isa, op, size):
    if "ps_" in getattr(op, "func", op).__name__:
        size = 1
    function = partial(op, boxes=torch.from_numpy(random_rois(rng, 300, 2, 5, 6)), output_size=size)
    direct = value_and_gradient(function, maps(3))
    switch_off(SpecialPath.DIRECT_POOLING)
    torch.testing.assert_close(direct, value_and_gradient(function, maps(3)), atol=0, rtol=0)

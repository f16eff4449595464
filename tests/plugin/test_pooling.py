import functools
import math

import pytest
import torch
from helpers import native_linux, needs_memory, pick, random_rois, run_code
from plugin_helpers import HAS_TORCHSCRIPT, assert_same, check, falls_back, fast, stock
from torch.fx.experimental.proxy_tensor import make_fx
from torchvision import ops

import transforms_plugin
from visionops._core.jobs import SpecialPath, switch_off

NAMES = ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"]
each_op = pytest.mark.parametrize("name", NAMES)
MAPS, ROIS = torch.rand(2, 20, 17, 23, generator=torch.Generator().manual_seed(0)), torch.tensor([[1, 1.0, 2, 30, 20]])


def value_and_gradient(function, input, *arguments):
    input = input.detach().requires_grad_()
    pooled = function(input, *arguments)
    return pooled, torch.autograd.grad(pooled, input, torch.randn_like(pooled))[0]


@each_op
@pytest.mark.parametrize("threads", [1, 3])
def test_outputs_and_gradients_equal_stock(rng, isa, name, threads):
    torch.set_num_threads(threads)
    for _ in range(40):
        size, scale = rng.integers(1, pick(rng, 4, 12), 2).tolist(), pick(rng, 1.0, 0.25, 0.3)
        channels = pick(rng, 1, 3, 16, 22, 40) * (math.prod(size) if name.startswith("ps") else 1)
        dtype = pick(rng, torch.float32, torch.float32, torch.float64)
        maps = torch.from_numpy(rng.normal(size=(2, channels, *rng.integers(1, 30, 2)))).to(dtype)
        maps = pick(rng, maps, maps.round(), maps.contiguous(memory_format=torch.channels_last))
        rois = torch.from_numpy(random_rois(rng, pick(rng, 1, 5, 60), 2, maps.shape[2] / scale, maps.shape[3] / scale))
        options = [pick(rng, -1, 1, 2, 3), pick(rng, False, True)][: {"roi_align": 2, "ps_roi_align": 1}.get(name, 0)]
        arguments = (maps, rois.to(dtype), size, scale, *options)
        check(lambda: getattr(ops, name)(*arguments), name)
        if name == "ps_roi_pool":  # stock's gradient is wrong for a box that reaches the last row or column
            arguments = (torch.nn.functional.pad(maps, (0, 4, 0, 4)), *arguments[1:])
            arguments[1][:, 1:].clamp_(max=torch.tensor([maps.shape[3], maps.shape[2]] * 2) / scale)
        check(lambda: value_and_gradient(getattr(ops, name), *arguments), name, f"{name}_backward")


@pytest.mark.parametrize(("name", "options"), [("roi_align", (2, True)), ("roi_pool", ())])
@pytest.mark.parametrize("count", [100, 1300])  # the larger result is streamed
def test_a_large_map_equals_stock(rng, isa, name, options, count):
    torch.set_num_threads(2)
    maps = torch.from_numpy(rng.standard_normal((2, 70, 400, 130), "f4"))
    starts = torch.from_numpy(rng.uniform(-10, (130, 400), (count, 2)))
    sides = torch.from_numpy(rng.uniform(0, 40, (count, 2)))
    rois = torch.cat([torch.arange(count)[:, None] % 2, starts, starts + sides], 1).float()
    check(lambda: getattr(torch.ops.torchvision, name)(maps, rois, 1.0, 7, 7, *options), name)


@pytest.mark.parametrize("name", NAMES[1:])
def test_backward_makes_no_gradient_for_the_integer_output(name):
    pytest.importorskip("torchvision._autograd_registrations")

    def zero_fills():
        pooled = getattr(ops, name)(MAPS.clone().requires_grad_(), ROIS, 2)
        gradient = torch.ones_like(pooled)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            pooled.backward(gradient)
        return sum(event.name == "aten::zeros" for event in profile.events())

    assert fast(zero_fills, f"{name}_backward") == 0 < stock(zero_fills)


@each_op
def test_a_call_that_nothing_records_skips_the_dispatcher(name, monkeypatch):
    call = functools.partial(getattr(ops, name), MAPS, [ROIS[:, 1:], ROIS[:, 1:] / 2], (2, 5))
    expected = check(call, name)
    monkeypatch.setattr(torch.ops.torchvision, name, None)
    assert_same(fast(call, name), expected)
    assert transforms_plugin.stats()[name]["fast"] == 1


@each_op
@pytest.mark.filterwarnings("ignore")
def test_captured_calls_follow_their_input(name):
    module = {"roi_align": ops.RoIAlign, "roi_pool": ops.RoIPool, "ps_roi_align": ops.PSRoIAlign}.get(
        name, ops.PSRoIPool
    )
    pool = module(2, 1.0, *[2] * name.endswith("align"))
    for captured in (
        *([torch.jit.script(pool), torch.jit.trace(pool, (MAPS, ROIS))] if HAS_TORCHSCRIPT else []),
        torch.fx.symbolic_trace(pool),
        make_fx(pool)(MAPS, ROIS),
        torch.compile(pool, backend="eager", fullgraph=True),
    ):
        assert_same(fast(lambda: captured(1 - MAPS, ROIS), name), stock(lambda: pool(1 - MAPS, ROIS)))


@each_op
def test_tensors_with_odd_memory(name):
    unaligned = torch.frombuffer(bytearray(b"0" + MAPS.numpy().tobytes()), dtype=torch.float32, offset=1)
    pool = functools.partial(getattr(ops, name), boxes=ROIS.repeat(3, 2)[:, :5], output_size=2)
    assert_same(fast(lambda: pool(unaligned.view(MAPS.shape)), name), pool(MAPS))
    assert not fast(lambda: pool(torch._efficientzerotensor(MAPS.shape)), name).any()


@pytest.mark.parametrize("name", ["roi_align", "ps_roi_align"])
def test_any_negative_sampling_ratio_is_adaptive(name):
    def pool(ratio):
        return value_and_gradient(getattr(ops, name), MAPS, ROIS, 2, 1.0, ratio)[0]

    assert_same(fast(lambda: pool(-(2**40) - 1), name, f"{name}_backward"), stock(lambda: pool(-1)))
    past_64_bits = fast(lambda: getattr(ops, name)(MAPS, ROIS, 2, 1.0, -(2**70)), name)
    assert_same(past_64_bits, stock(lambda: pool(-1)).detach())


def test_second_results_equal_stock():
    maps = MAPS.clone()
    maps[1, 0], maps[1, 1, 3, 3] = -math.inf, math.nan
    rois = torch.cat([ROIS] * 9 + [torch.tensor([[0, 50.0, 50, 60, 60]])])
    check(lambda: torch.ops.torchvision.roi_pool(maps, rois, 1.0, 2, 2), "roi_pool")
    check(lambda: ops.roi_pool(maps, rois, 2), "roi_pool")
    check(lambda: torch.ops.torchvision.ps_roi_pool(MAPS, rois, 1.0, 2, 2), "ps_roi_pool")
    check(lambda: torch.ops.torchvision.ps_roi_align(MAPS, rois, 1.0, 2, 2, 2), "ps_roi_align")


@each_op
def test_what_crashes_stock_is_an_error(name):
    op = getattr(ops, name)
    for row, message in [
        *[([index, 1, 1, 5, 5], "row 1 has image index") for index in (-1, 2, 1000)],
        *[([0, 1, 1, corner, 5], "row 1 is not finite") for corner in (math.nan, math.inf)],
    ]:
        with pytest.raises(ValueError, match=message):
            op(MAPS, torch.cat([ROIS, torch.tensor([row])]), 2)
    with pytest.raises(ValueError, match="output_size"):
        op(MAPS, ROIS, 0)
    with pytest.raises(ValueError, match="no pixels"):
        op(MAPS[..., :0], ROIS, 2)
    with pytest.raises(ValueError, match=r"\[N, C, H, W\]"):
        op(MAPS[0], ROIS, 2)
    assert fast(lambda: value_and_gradient(op, MAPS, ROIS[:0], 2), name)[1].count_nonzero() == 0


def test_awkward_boxes():
    maps = MAPS.clone()
    maps[:, :, 0, 0] = math.nan
    for name, options in [("roi_align", {"aligned": True}), ("ps_roi_align", {})]:

        def pool(maps, *box):
            rois = torch.tensor([[0.0, *box]])
            return fast(lambda: value_and_gradient(lambda x: getattr(ops, name)(x, rois, 2, **options), maps), name)

        assert pool(MAPS, 0, 0, 1e5, 1e5)[0].abs().max() < 1e-5
        assert not any(result.any() for box in [(9, 2, 3, 8), (4, 4, 4, 4)] for result in pool(MAPS, *box))
        assert pool(maps, 15, 10, 40, 30)[0].isfinite().all()


@each_op
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(name, dtype):
    op, maps = getattr(ops, name), (0.5 + 0.01 * torch.randn(1, 1, 201, 201)).to(dtype)
    rois = torch.tensor([[0, 0, 0, 200, 200]], dtype=dtype)
    pooled, gradient = fast(lambda: value_and_gradient(op, maps, rois, 1), name, f"{name}_backward")
    assert_same(pooled, op(maps.float(), rois.float(), 1).to(dtype))
    assert pooled.item() == pytest.approx(0.5, abs=0.06)
    assert gradient.dtype == dtype


@native_linux
@needs_memory(12)
def test_more_than_two_to_the_31_elements():
    maps, rois = torch.rand(1, 256, 9, 9), torch.tensor([[0, 1.0, 2, 7, 8]]).repeat(8200, 1)
    pooled = fast(lambda: ops.roi_align(maps, rois, 32), "roi_align")
    assert pooled.numel() > 2**31
    assert_same(pooled[-1:], stock(lambda: ops.roi_align(maps, rois[:1], 32)))


def test_stock_keeps_its_own_errors():
    with pytest.raises(RuntimeError) as expected:
        stock(lambda: ops.roi_align(MAPS, ROIS.double(), 2))
    with pytest.raises(RuntimeError) as actual:
        ops.roi_align(MAPS, ROIS.double(), 2)
    assert str(actual.value).splitlines()[0] == str(expected.value).splitlines()[0]
    falls_back(
        lambda: pytest.raises(RuntimeError, ops.ps_roi_pool, MAPS, ROIS, 3),
        "ps_roi_pool",
        "channels that output_size does not divide",
    )


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("box", [(2, 2, 8, 8), (-3, 1, 20, 5), (7, 7, 9, 9), (1, 1, 5, 6)], ids=str)
def test_ps_roi_pool_has_the_gradient_of_its_forward_at_the_border_too(box, exact):
    transforms_plugin.patch(exact=exact)
    maps, rois = MAPS[:1, :4, :8, :8].double().requires_grad_(), torch.tensor([[0, *box]], dtype=torch.float64)
    assert fast(lambda: torch.autograd.gradcheck(lambda x: ops.ps_roi_pool(x, rois, 2), maps), "ps_roi_pool_backward")


@pytest.mark.filterwarnings("ignore")
def test_scripted_and_compiled_modules_get_the_kernels():
    module = ops.RoIAlign((3, 3), 0.5, 2)
    scripted = [torch.jit.script(module)] if HAS_TORCHSCRIPT else []
    for captured in (*scripted, torch.compile(module, backend="aot_eager")):
        check(lambda: value_and_gradient(captured, MAPS, ROIS), "roi_align", "roi_align_backward")
    with torch.autocast("cpu"):
        check(lambda: module(MAPS.bfloat16(), ROIS), "roi_align")


def test_patching_prints_nothing_and_unpatching_restores_the_kernel():
    code = """
        import torch, torchvision
        before = torch._C._dispatch_dump("torchvision::roi_align")
        import transforms_plugin
        assert torch._C._dispatch_dump("torchvision::roi_align") != before
        transforms_plugin.unpatch()
        assert torch._C._dispatch_dump("torchvision::roi_align") == before
        transforms_plugin.patch()
    """
    result = run_code(code)
    assert result.stdout + result.stderr == ""


@each_op
@pytest.mark.parametrize("path", [SpecialPath.POOLING_SHORT_CUTS, SpecialPath.UNUSED_GRADIENTS])
def test_results_are_stocks_without_each_special_path(name, path):
    switch_off(path)
    check(lambda: getattr(ops, name)(MAPS, ROIS, 2), name)
    check(lambda: value_and_gradient(getattr(ops, name), MAPS, ROIS, 2, 0.5), name, f"{name}_backward")

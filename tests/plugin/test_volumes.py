"""grid_sample and interpolate of volumes equal torch's."""

import itertools
import json

import numpy as np
import pytest
import torch
from helpers import pick, run_python
from memory_guards import at_either_end, guarded, needs_mprotect, needs_overcommit, untouched_zeros
from plugin_helpers import X86, assert_same, check, falls_back, fast, outcome, stock
from torch.nn import functional as F

import transforms_plugin

MODES = list(itertools.product(["bilinear", "nearest"], ["zeros", "border", "reflection"], [False, True]))
ODD_NUMBERS = [np.nan, np.inf, -np.inf, 1e9, -3e9, 1e19, -1e30, 3e38, 0.0, -0.0, 1e-42]
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def random_sides(rng):
    return [int(pick(rng, 1, 2, rng.integers(1, 10), rng.integers(8, 24), rng.integers(8, 40))) for _ in range(3)]


def laid_out(rng, array):
    """Make a tensor of these values with random strides: in any order, with gaps, or with an axis that repeats."""
    order = pick(rng, range(5), range(5), (0, 2, 3, 4, 1), (0, 4, 1, 2, 3), rng.permutation(5))
    steps = [pick(rng, 1, 1, 2) for _ in order] if rng.random() < 0.3 else [1] * 5
    memory = torch.from_numpy(np.ones([array.shape[axis] * step for axis, step in zip(order, steps)], array.dtype))
    tensor = memory[tuple(slice(None, None, step) for step in steps)].permute(*np.argsort(order))
    tensor.copy_(torch.from_numpy(array))
    return tensor.narrow(int(rng.integers(5)), 0, 1).expand(array.shape) if rng.random() < 0.1 else tensor


def with_odd_numbers(rng, array):
    is_odd = rng.random(array.shape) < pick(rng, 0, 0, 0.02)
    return np.where(is_odd, rng.choice(ODD_NUMBERS, array.shape), array)


def random_volumes(rng, dtype, most_channels=5):
    shape = (rng.integers(1, 3), rng.integers(1, most_channels + 1), *random_sides(rng))
    return with_odd_numbers(rng, rng.normal(size=shape)).astype(dtype)


def random_grid(rng, volumes, size, align_corners):
    """Make points that are scattered, or smooth, or on the centres and faces of voxels."""
    shape, sides = (len(volumes), *size, 3), np.array(volumes.shape[:1:-1])
    kind = pick(rng, "scattered", "smooth", "ties")
    if kind == "scattered":
        grid = rng.uniform(-1, 1, shape) * pick(rng, 0.7, 1.2, 4, 300)
    elif kind == "smooth":
        steps = np.moveaxis(np.indices(size), 0, -1) / size - 0.5
        grid = steps @ rng.normal(size=(len(volumes), 1, 1, 3, 3))
    else:
        grid = rng.integers(-3 * sides, 3 * sides + 1, shape) / np.maximum(sides - align_corners, 1)
    return with_odd_numbers(rng, grid).astype(volumes.dtype)


def turned_grid(volumes):
    theta = torch.tensor([[[0.8, 0.5, 0.2, 0], [-0.5, 0.8, 0.1, 0.1], [-0.2, -0.1, 0.9, 0]]], dtype=volumes.dtype)
    return F.affine_grid(theta.expand(len(volumes), 3, 4), volumes.shape, align_corners=False)


def unpatched(call):
    """Unlike `stock`, this does not pass through the plugin's kernel."""
    transforms_plugin.unpatch()
    try:
        return call()
    finally:
        transforms_plugin.patch()


def sample(volumes, grid, mode="bilinear", padding="zeros", align_corners=False):
    return F.grid_sample(volumes, grid, mode, padding, align_corners)


def enlarge(volumes):
    return F.interpolate(volumes, scale_factor=1.3, mode="trilinear")


@each_dtype
@pytest.mark.parametrize(("mode", "padding", "align_corners"), MODES)
def test_grid_sample(isa, rng, mode, padding, align_corners, dtype):
    for _ in range(8):
        volumes = random_volumes(rng, dtype)
        grid = laid_out(rng, random_grid(rng, volumes, random_sides(rng), align_corners))
        volumes = laid_out(rng, volumes)
        check(lambda: sample(volumes, grid, mode, padding, align_corners), "grid_sample")


@each_dtype
@pytest.mark.parametrize("align_corners", [False, True])
def test_interpolate(isa, rng, align_corners, dtype):
    for _ in range(30):
        volumes = laid_out(rng, random_volumes(rng, dtype))
        if volumes.is_contiguous(memory_format=torch.channels_last_3d):
            volumes = volumes[:, :3]
        sides = volumes.shape[2:]
        size = [pick(rng, side, other, other) for side, other in zip(sides, random_sides(rng))]
        size[2] = pick(rng, size[2], size[2], size[2], 300)
        factors = [(new + rng.uniform(0.01, 0.99)) / old for old, new in zip(sides, size)]
        options = pick(rng, {"size": size}, {"scale_factor": factors})
        check(lambda: F.interpolate(volumes, mode="trilinear", align_corners=align_corners, **options), "interpolate")


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_large_volumes_on_several_threads(rng, threads):
    torch.set_num_threads(threads)
    volumes = torch.from_numpy(rng.normal(size=(2, 2, 70, 45, 67)).astype("float32"))
    grid = turned_grid(volumes)
    check(lambda: [sample(volumes, grid), sample(volumes, grid, "nearest", "reflection")], "grid_sample")
    check(lambda: enlarge(volumes), "interpolate")


def test_gradients_are_torchs(rng):
    volumes = torch.from_numpy(rng.normal(size=(1, 2, 20, 21, 22))).requires_grad_()
    grid = turned_grid(volumes).requires_grad_()

    def train():
        result = enlarge(sample(volumes, grid)).mul_(2)
        return result, torch.autograd.grad(result, (volumes, grid), result)

    check(train, "grid_sample", "interpolate")


class Scan(torch.Tensor):
    """A subclass that watches calls, as MONAI's MetaTensor does."""


class Augment(torch.nn.Module):
    def forward(self, volumes, grid):
        return enlarge(sample(volumes, grid))


def test_subclasses_and_modes(rng):
    volumes = torch.from_numpy(rng.normal(size=(1, 2, 20, 21, 22)).astype("float32"))
    grid = turned_grid(volumes)
    check(lambda: Augment()(volumes.as_subclass(Scan), grid), "grid_sample", "interpolate")
    check(
        lambda: torch.vmap(Augment(), (0, None))(volumes.expand(2, *volumes.shape), grid), "grid_sample", "interpolate"
    )
    for mode in (torch.inference_mode(), torch.autocast("cpu"), torch.device("meta")):
        with mode:
            check(lambda: Augment()(volumes, grid), "grid_sample", "interpolate")


@pytest.mark.filterwarnings("ignore")
def test_compiled_and_exported_programs(rng):
    volumes = torch.from_numpy(rng.normal(size=(1, 2, 20, 21, 22)).astype("float32"))
    grid = turned_grid(volumes)
    torch.compiler.reset()
    exported = torch.export.export(Augment(), (volumes * 0, grid * 0)).module()
    for program in (torch.compile(Augment(), backend="eager", fullgraph=True), exported):
        result = fast(lambda: program(volumes, grid), "grid_sample", "interpolate")
        assert_same(result, stock(lambda: Augment()(volumes, grid)))


def test_a_long_resize_that_is_declined_is_torchs_in_each_mode():
    volumes = torch.rand(1, 8, 20, 21, 22).contiguous(memory_format=torch.channels_last_3d).requires_grad_()

    def train():
        result = enlarge(volumes)
        with torch.inference_mode():
            others = enlarge(volumes), enlarge(volumes.as_subclass(Scan)), enlarge(volumes.bfloat16().contiguous())
        return result, torch.autograd.grad(result, volumes, result), others

    result = train()
    assert transforms_plugin.stats()["interpolate"]["fast"] == 0
    assert_same(result, unpatched(train))


def test_images_and_small_volumes_are_not_counted():
    images, volumes = torch.rand(1, 3, 99, 99), torch.rand(1, 1, 4, 4, 4)
    sample(images, torch.rand(1, 99, 99, 2))
    F.interpolate(images, scale_factor=2, mode="bilinear")
    assert_same(Augment()(volumes, turned_grid(volumes)), unpatched(lambda: Augment()(volumes, turned_grid(volumes))))
    assert transforms_plugin.stats() == {}


def test_what_is_left_to_torch_keeps_its_result_or_error(without_floors):
    volumes, grid = torch.rand(1, 4, 5, 6, 7), torch.rand(1, 3, 4, 5, 3)
    channels_last = volumes.contiguous(memory_format=torch.channels_last_3d)
    resize = torch.ops.aten.upsample_trilinear3d.default
    for call, op, reason in [
        (lambda: sample(volumes.bfloat16(), grid.bfloat16()), "grid_sample", "unsupported dtype"),
        (lambda: sample(volumes, grid.double()), "grid_sample", "unusual grid"),
        (lambda: sample(volumes, grid[..., :2]), "grid_sample", "unusual grid"),
        (lambda: sample(volumes, grid[:, :0]), "grid_sample", "unusual grid"),
        (lambda: sample(volumes, grid.expand(2, -1, -1, -1, -1)), "grid_sample", "unusual grid"),
        (lambda: sample(volumes[:, :, :0], grid), "grid_sample", "empty or very large volume"),
        (
            lambda: torch.grid_sampler_3d(volumes[0], grid, 0, 0, False),
            "grid_sample",
            "unsupported number of dimensions",
        ),
        (lambda: torch.grid_sampler_3d(volumes, grid, 2, 0, False), "grid_sample", "unusual mode or padding_mode"),
        (lambda: enlarge(channels_last), "interpolate", "many channels, channels-last"),
        (lambda: enlarge(volumes[:0]), "interpolate", "empty or very large volume"),
        (lambda: resize(volumes, [3, 0, 3], False), "interpolate", "unusual size"),
        (lambda: resize(volumes, [3, 3, 3], False, -1.0), "interpolate", "unusual scale_factor"),
    ]:
        assert_same(falls_back(lambda: outcome(call), op, reason), unpatched(lambda: outcome(call)))


@needs_mprotect
@at_either_end
@each_dtype
def test_no_call_reads_outside_its_tensors(isa, rng, dtype, at_end):
    for modes in MODES:
        array = random_volumes(rng, dtype, most_channels=3)
        points = random_grid(rng, array, random_sides(rng), modes[2])
        volumes, grid = (torch.from_numpy(guarded(each, at_end)) for each in (array, points))
        planes = torch.from_numpy(guarded(np.moveaxis(points, -1, 0), at_end)).movedim(0, -1)
        check(lambda: [sample(volumes, grid, *modes), sample(volumes, planes, *modes)], "grid_sample")
        check(lambda: enlarge(volumes), "interpolate")


@needs_overcommit
def test_a_volume_of_over_two_to_the_31_voxels(without_floors, rng):
    volumes = torch.from_numpy(untouched_zeros((1, 1, 1300, 1300, 1300), "float32"))
    volumes[..., -9:, -9:, -9:] = torch.rand(9, 9, 9)
    grid = torch.from_numpy(rng.uniform(0.99, 1.0001, (1, 4, 4, 32, 3)).astype("float32"))
    assert check(lambda: sample(volumes, grid), "grid_sample").all()
    assert check(lambda: F.interpolate(volumes, 5, mode="trilinear", align_corners=True), "interpolate").any()


# It uses plain multiprocessing, as nnU-Net does, and never names the plugin before its results are in.
COMMAND = """#!/usr/bin/env python
import json, multiprocessing, sys, torch
from torch.nn import functional as F

def augment(seed):
    torch.manual_seed(seed)
    volumes, grid = torch.randn(1, 2, 20, 21, 22), torch.rand(1, 20, 20, 20, 3) * 2.2 - 1.1
    result = F.interpolate(F.grid_sample(volumes, grid, align_corners=False), (31, 17, 29), mode="trilinear")
    return result.numpy().tobytes()

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        results = pool.map(augment, range(3))
    plugin = sys.modules["transforms_plugin"]
    counts = plugin.stats(workers=True)
    with plugin.disabled():
        print(json.dumps([results == [augment(seed) for seed in range(3)], counts]))
"""


@pytest.mark.subprocess
def test_a_console_commands_workers_gain_where_torch_uses_no_vectors(tmp_path):
    command = tmp_path / "train"
    command.write_text(COMMAND)
    printed = run_python("-m", "transforms_plugin", command, env={"ATEN_CPU_CAPABILITY": "default"}).stdout
    is_identical, counts = json.loads(printed)
    assert is_identical
    assert set(counts) == {"grid_sample", "interpolate"}
    assert all(each == {"fast": 3, "fallback": {}} for each in counts.values()) or not X86

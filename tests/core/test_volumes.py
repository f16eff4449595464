"""warp_volume, against a float64 reference and SciPy."""

import itertools

import numpy as np
import pytest
from helpers import native_linux, peak_growth, pick, restrided
from memory_guards import at_either_end, guarded, guarded_outputs, needs_mprotect, needs_overcommit, untouched_zeros
from numpy.testing import assert_allclose, assert_array_equal

import visionops
from visionops import warp_volume
from visionops._core import jobs

BORDERS = ["constant", "replicate", "reflect", "wrap"]
BLENDED = ["uint8", "int16", "uint16", "float32", "float64"]
IDENTITY = np.eye(4)


def random_volume(rng, shape, dtype):
    """Integers span their whole range."""
    if np.dtype(dtype).kind in "fb":
        return rng.integers(-2000, 2000, shape).clip(0 if dtype == "bool" else -2000).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def random_sides(rng):
    return tuple(int(pick(rng, 1, 2, rng.integers(1, 12), rng.integers(8, 40), rng.integers(8, 40))) for _ in range(3))


def random_matrix(rng, sides, size):
    """Turn, stretch and shift the middle of the source to near the middle of the output."""
    linear = np.linalg.qr(rng.normal(size=(3, 3)))[0] * np.exp(rng.uniform(-0.7, 0.9, 3))
    shift = np.array(size[::-1]) / 2 - linear @ sides[::-1] / 2 + rng.normal(size=3) * pick(rng, 1, 1, 1, 50)
    return np.vstack([np.column_stack([linear, shift]), IDENTITY[3]])


def positions(matrix, size):
    """Where each output voxel comes from, as z, y and x, with centres at halves."""
    inverse, centres = np.linalg.inv(matrix), np.indices(size)[::-1] + 0.5
    return (np.einsum("ij,jdhw->idhw", inverse[:3, :3], centres) + inverse[:3, 3, None, None, None])[::-1]


def voxels_at(volume, indices, border, fill):
    is_inside, moved = True, []
    for index, side in zip(indices, volume.shape[-3:]):
        is_inside = is_inside & (index >= 0) & (index < side)
        if border == "reflect":
            index = np.minimum(index % (2 * side), 2 * side - 1 - index % (2 * side))
        moved.append(index % side if border == "wrap" else index.clip(0, side - 1))
    return np.where(is_inside | (border != "constant"), volume[(..., *moved)], np.array(fill, volume.dtype))


def trilinear(volume, matrix, size, border, fill):
    points = positions(matrix, size) - 0.5
    first, total = np.floor(points).astype(int), 0
    for corner in itertools.product((0, 1), repeat=3):
        indices = first + np.reshape(corner, (3, 1, 1, 1))
        total = total + (1 - abs(points - indices)).prod(0) * voxels_at(volume, indices, border, fill)
    return total


def assert_close(actual, expected):
    if actual.dtype.kind == "f":
        assert_allclose(actual, expected, rtol=0, atol=1e-3 if actual.itemsize == 4 else 1e-8)
    else:
        assert abs(actual - expected).max() < 0.52


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", BLENDED)
def test_trilinear_agrees_with_float64(isa, rng, dtype, border):
    for _ in range(6):
        sides, size = random_sides(rng), random_sides(rng)
        volume, matrix = random_volume(rng, (2, *sides), dtype), random_matrix(rng, sides, size)
        result = warp_volume(volume, matrix, size, border=border, fill=77)
        assert (result.dtype, result.shape, result.flags.c_contiguous) == (volume.dtype, (2, *size), True)
        assert_close(result, trilinear(volume, matrix, size, border, 77))
        assert_array_equal(warp_volume(restrided(rng, volume), matrix[:3], size, border=border, fill=77), result)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "uint32", "int64", "longdouble"])
def test_nearest_copies_any_dtype(isa, rng, dtype):
    for border in BORDERS * 3:
        sides, size = random_sides(rng), random_sides(rng)
        volume, matrix = restrided(rng, random_volume(rng, sides, dtype)), random_matrix(rng, sides, size)
        result = warp_volume(volume, matrix, size, interpolation="nearest", border=border, fill=1)
        assert_array_equal(
            result, voxels_at(volume, np.floor(positions(matrix, size)).astype(int), border, 1), strict=True
        )


@pytest.mark.parametrize(("border", "mode"), list(zip(BORDERS, ["grid-constant", "nearest", "reflect", "grid-wrap"])))
def test_it_agrees_with_scipy(rng, border, mode):
    ndimage = pytest.importorskip("scipy.ndimage")
    sides, size = (21, 30, 26), (33, 19, 41)
    volume, matrix = random_volume(rng, sides, "float64"), random_matrix(rng, sides, size)
    for order, interpolation in enumerate(["nearest", "trilinear"]):
        expected = ndimage.map_coordinates(volume, positions(matrix, size) - 0.5, order=order, mode=mode, cval=-5)
        assert_close(warp_volume(volume, matrix, size, interpolation=interpolation, border=border, fill=-5), expected)


@pytest.mark.parametrize("interpolation", ["nearest", "trilinear"])
@pytest.mark.parametrize("dtype", BLENDED)
def test_quarter_turns_are_exact(isa, rng, dtype, interpolation):
    volume = random_volume(rng, (11, 18, 23), dtype)
    if volume.dtype.kind == "f":
        volume /= 7
        volume.flat[::37], volume.flat[::41], volume.flat[::43] = np.nan, np.inf, np.finfo(dtype).min
    for (a, b), turns, border in itertools.product([(0, 1), (0, 2), (1, 2)], range(4), BORDERS):
        expected, angle = np.rot90(volume, turns, (2 - a, 2 - b)), turns * np.pi / 2
        linear = np.eye(3)
        linear[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
        matrix = np.column_stack([linear, np.array(expected.shape[::-1]) / 2 - linear @ volume.shape[::-1] / 2])
        result = warp_volume(volume, matrix, expected.shape, interpolation=interpolation, border=border)
        assert_array_equal(result, expected)


def test_nearest_sends_ties_the_same_way_everywhere(isa):
    row = np.arange(4).reshape(1, 1, 4)
    shift = [[1, 0, 0, 4.5], [0, 1, 0, 0], [0, 0, 1, 0]]
    result = warp_volume(row, shift, (1, 1, 12), interpolation="nearest", border="reflect")
    assert result.ravel().tolist() == [3, 2, 1, 0, 0, 1, 2, 3, 3, 2, 1, 0]


@pytest.mark.parametrize("dtype", BLENDED)
def test_a_flat_volume_stays_flat(isa, rng, dtype):
    value = np.iinfo(dtype).max if np.dtype(dtype).kind != "f" else 0.1
    volume = np.full((9, 20, 30), value, dtype)
    assert_array_equal(warp_volume(volume, random_matrix(rng, volume.shape, volume.shape), fill=value), volume)


def test_infinity_and_a_nan_fill_reach_only_the_samples_that_weigh_them(isa):
    row = np.array([[[1, np.inf, 3, -3e38, 3e38]]], np.float32)
    result = warp_volume(row, [[1, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0]], fill=np.nan)
    assert_array_equal(result.ravel(), np.array([np.nan, np.inf, np.inf, -1.5e38, 0], np.float32))


def test_each_sample_may_have_a_matrix_and_each_channel_a_fill(isa, rng):
    volumes = random_volume(rng, (2, 2, 3, 6, 9, 20), "int16")
    matrices = np.array([random_matrix(rng, (6, 9, 20), (12, 12, 12)) for _ in range(4)]).reshape(2, 2, 4, 4)
    for given in (matrices, matrices[:, 0]):
        result = warp_volume(volumes, given, 12, fill=(-1000, 0, 7))
        for sample, clip, channel in np.ndindex(2, 2, 3):
            matrix, fill = given[(sample, clip)[: given.ndim - 2]], (-1000, 0, 7)[channel]
            expected = warp_volume(volumes[sample, clip, channel], matrix, 12, fill=fill)
            assert_array_equal(result[sample, clip, channel], expected)


@pytest.mark.parametrize("interpolation", ["nearest", "trilinear"])
def test_threads_and_prefetching_change_nothing(isa, rng, interpolation):
    volume = random_volume(rng, (70, 65, 90), "float32")
    matrix, results = random_matrix(rng, volume.shape, volume.shape), []
    for threads, paths_off in [(1, 0), (2, 0), (5, jobs.SpecialPath.PREFETCHING)]:
        visionops.set_num_threads(threads)
        jobs.switch_off(paths_off)
        results.append(warp_volume(volume, matrix, interpolation=interpolation, border="reflect").tobytes())
    assert len(set(results)) == 1


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("dtype", BLENDED)
def test_no_matrix_reaches_outside_the_arrays(isa, rng, dtype, at_end):
    for border, interpolation, scale in itertools.product(BORDERS, ["nearest", "trilinear"], [1, 1, 1e-9, 1e-90, 1e90]):
        sides, size = random_sides(rng), random_sides(rng)
        volume, matrix = random_volume(rng, sides, dtype), random_matrix(rng, sides, size)
        matrix[:3, :3] *= scale
        if rng.random() < 0.2:  # this one reads the very first and last voxels
            matrix, size = IDENTITY, sides
        expected = warp_volume(volume, matrix, size, interpolation=interpolation, border=border)
        with guarded_outputs(at_end):
            result = warp_volume(guarded(volume, at_end), matrix, size, interpolation=interpolation, border=border)
        assert_array_equal(result, expected)
        assert min(volume.min(), 0) <= result.min() <= result.max() <= max(volume.max(), 0)


@needs_overcommit
@pytest.mark.parametrize("interpolation", ["nearest", "trilinear"])
def test_a_volume_of_over_two_to_the_32_voxels_is_right(isa, rng, interpolation):
    volume = untouched_zeros((1100, 2000, 2000), "uint8")
    corner = volume[-20:, -20:, -20:]
    corner[...] = random_volume(rng, corner.shape, "uint8")
    matrix = np.array([[2, 0, 0, -3], [0, 2, 0, -3], [0, 0, 2, -3], [0, 0, 0, 1]])
    far = matrix @ np.array([[1, 0, 0, -1980], [0, 1, 0, -1980], [0, 0, 1, -1080], [0, 0, 0, 1]])
    expected = warp_volume(corner.copy(), matrix, 41, interpolation=interpolation)
    assert_array_equal(warp_volume(volume, far, 41, interpolation=interpolation), expected)


@native_linux
@pytest.mark.subprocess
def test_it_needs_no_memory_beside_its_result():
    setup = """
import numpy as np, visionops
volume = np.ones((256, 256, 256), np.int16).T
matrix = [[0.8, 0.6, 0, 0], [-0.6, 0.8, 0, 99], [0, 0, 1, 0]]
visionops.warp_volume(volume, matrix, 8)
"""
    assert peak_growth(setup, "visionops.warp_volume(volume, matrix)") < 2 * 256**3 + 3e6


def test_an_empty_batch_gives_an_empty_one():
    assert warp_volume(np.zeros((0, 2, 4, 4, 4)), np.zeros((0, 3, 4)), 5).shape == (0, 2, 5, 5, 5)


VOLUME = np.zeros((2, 3, 4, 5), np.uint8)
REFUSALS = [
    ({"volume": [[[1]]]}, TypeError, "volume must be a NumPy array"),
    ({"volume": VOLUME[0, 0]}, ValueError, "volume must have at least 3 dimensions"),
    ({"volume": VOLUME[:, :0], "size": 3}, ValueError, "volume has no voxels"),
    ({"volume": np.broadcast_to(0.0, (1, 1, 2**23 + 1))}, ValueError, "volume has shape .* past the limit"),
    ({"volume": VOLUME.astype(np.int64)}, TypeError, 'volume is int64, .* interpolation="nearest"'),
    ({"matrix": np.eye(3)}, ValueError, "matrix must be 3x4 or 4x4"),
    ({"matrix": IDENTITY * np.nan}, ValueError, "matrix must be finite"),
    ({"matrix": IDENTITY + np.eye(4, k=-1) / 100}, ValueError, "matrix must be affine"),
    ({"matrix": np.arange(12).reshape(3, 4) / 10}, ValueError, "matrix is singular"),
    ({"matrix": np.diag([1e-200, 1, 1, 1])}, ValueError, "matrix has an inverse .* past the limit"),
    ({"matrix": [IDENTITY] * 3}, ValueError, r"matrix is for a batch of shape \(3,\)"),
    ({"size": (4, 4)}, ValueError, r"size must be an integer or \(depth, height, width\)"),
    ({"size": 2.5}, TypeError, "size must be an integer or"),
    ({"size": (4, 0, 4)}, ValueError, "size must be between 1 and"),
    ({"size": 5000}, ValueError, r"past the limit of 2\*\*36"),
    ({"interpolation": "bicubic"}, ValueError, "interpolation must be one of 'nearest', 'trilinear'"),
    ({"border": "zeros"}, ValueError, "border must be one of"),
    ({"fill": -1}, ValueError, "fill -1 does not fit the volume's dtype"),
    ({"fill": (1, 2, 3)}, ValueError, "fill has 3 values, but the volume has 2 channels"),
]


@pytest.mark.parametrize(("arguments", "error", "message"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        warp_volume(**{"volume": VOLUME, "matrix": IDENTITY} | arguments)

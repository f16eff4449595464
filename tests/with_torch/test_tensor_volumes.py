"""warp_volume on tensors."""

import pytest
import torch
from numpy.testing import assert_array_equal
from torch.nn import functional

from visionops import warp_volume

MATRIX = torch.tensor([[0.8, 0.6, 0.1, -3], [-0.6, 0.8, 0, 9], [0.1, 0.2, 1.1, -2]])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16, torch.float32, torch.float64])
def test_a_tensor_gives_a_tensor_with_an_arrays_values(rng, dtype):
    volume = torch.from_numpy(rng.integers(0, 200, (2, 9, 14, 20))).to(dtype).transpose(1, 3)
    result = warp_volume(volume, MATRIX, fill=3)
    assert (type(result), result.dtype, result.is_contiguous()) == (torch.Tensor, dtype, True)
    assert_array_equal(result.numpy(), warp_volume(volume.numpy(), MATRIX.numpy(), fill=3))


def test_it_agrees_with_affine_grid_and_grid_sample(rng):
    volume = torch.from_numpy(rng.normal(size=(1, 2, 20, 20, 20)))
    matrix = torch.cat([MATRIX.double(), torch.eye(4)[3:]])
    from_grid = torch.tensor([[10.0, 0, 0, 10], [0, 10, 0, 10], [0, 0, 10, 10], [0, 0, 0, 1]]).double()
    theta = from_grid.inverse() @ matrix.inverse() @ from_grid
    grid = functional.affine_grid(theta[None, :3], volume.shape, align_corners=False)
    torch.testing.assert_close(warp_volume(volume, matrix), functional.grid_sample(volume, grid, align_corners=False))


def test_nearest_takes_a_dtype_that_numpy_lacks(rng):
    volume = torch.from_numpy(rng.normal(size=(9, 14, 20))).bfloat16()
    expected = warp_volume(volume.float(), MATRIX, interpolation="nearest", fill=2.5).bfloat16()
    assert torch.equal(warp_volume(volume, MATRIX, interpolation="nearest", fill=2.5), expected)
    with pytest.raises(TypeError, match=r"volume is torch\.bfloat16"):
        warp_volume(volume, MATRIX)


def test_a_gradient_is_refused():
    with pytest.raises(ValueError, match="volume requires a gradient"):
        warp_volume(torch.zeros(3, 3, 3, requires_grad=True), MATRIX)


def test_a_compiled_function_calls_it_between_graphs():
    volume = torch.rand(9, 14, 20)
    compiled = torch.compile(lambda x: warp_volume(x + 1, MATRIX) * 2, backend="eager")
    assert torch.equal(compiled(volume), warp_volume(volume + 1, MATRIX) * 2)

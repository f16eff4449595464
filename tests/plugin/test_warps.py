import importlib.util
import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import native_linux, peak_growth, pick, run_python
from PIL import Image
from plugin_helpers import X86, assert_same, check, falls_back, fast, stock
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
import visionops
from visionops import _kernels
from visionops._warps import stock as _stock_warps

NEAREST, BILINEAR = MODES = InterpolationMode.NEAREST, InterpolationMode.BILINEAR
both_apis = pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
both_modes = pytest.mark.parametrize("mode", MODES, ids=["nearest", "bilinear"])
CORNERS, MOVED = [[0, 0], [39, 0], [39, 29], [0, 29]], [[3, 2], [35, 4], [38, 25], [1, 28]]


def noise(rng, *shape, dtype=torch.uint8):
    values = torch.from_numpy(rng.uniform(0, 256, shape))
    return values > 128 if dtype is torch.bool else (values / (2 if dtype is torch.int8 else 1)).to(dtype)


def each_warp(F, mode=BILINEAR, fill=None):
    displacement = torch.linspace(-0.1, 0.1, 30 * 40 * 2).reshape(1, 30, 40, 2)
    return {
        "rotate": lambda x: F.rotate(x, 30.0, mode, fill=fill),
        "affine": lambda x: F.affine(x, 30.0, [1, 2], 1.1, [3.0, 4.0], mode, fill),
        "perspective": lambda x: F.perspective(x, CORNERS, MOVED, mode, fill),
        "elastic": lambda x: F.elastic_transform(x, displacement, mode, fill),
    }.items()


@pytest.mark.skipif(not X86 or _kernels.active.name == "portable", reason="needs fused kernels")
@pytest.mark.parametrize("fuses", [False, True])
def test_either_kind_of_blas_is_matched(rng, monkeypatch, fuses):
    def fused_bmm(points, matrix):
        first = points[..., :1] * matrix[:, :1]
        if not fuses:
            return first + points[..., 1:2] * matrix[:, 1:2] + matrix[:, 2:]
        return (points[..., 1:2].double() * matrix[:, 1:2] + first).float() + matrix[:, 2:]

    monkeypatch.setattr(torch.Tensor, "bmm", fused_bmm)
    image = noise(rng, 3, 30, 40, dtype=torch.float32)
    for op, warp in [*each_warp(F1), *each_warp(F2, NEAREST)]:
        check(lambda: warp(image), op)


@both_modes
def test_the_headline_cases(rng, mode):
    photograph = torch.from_numpy(pytest.importorskip("skimage.data").chelsea()).permute(2, 0, 1)[None]
    floats = noise(rng, 4, 3, 480, 360, dtype=torch.float32)
    for image, angle, center, expand in [
        (photograph, -41.3, [0, 0], False),
        (photograph, -41.3, None, True),
        (floats, -41.3, [0, 0], False),
        (floats, -41.3, [180, 240], True),
        (noise(rng, 4, 3, 224, 224), 90, [112, 112], True),
        (noise(rng, 4, 3, 480, 360), -41.3, None, True),
    ]:
        check(lambda: F1.rotate(image, angle, mode, expand, center, [0.0, 0.0, 0.0]), "rotate")


@both_apis
@pytest.mark.parametrize("op", ["rotate", "affine", "perspective", "elastic"])
def test_random_calls_equal_stock(rng, F, op):
    for _ in range(150):
        height, width = (int(rng.integers(4, pick(rng, 10, 60, 60, 600))) for _ in range(2))
        channels, mode = pick(rng, 1, 2, 3, 3, 4, 5), pick(rng, *MODES)
        dtype = pick(rng, torch.uint8, torch.uint8, torch.float32, torch.float32, torch.int16, torch.int64, torch.bool)
        image = noise(rng, *pick(rng, (), (1,), (2,)), height + 1, width + 2, channels, dtype=dtype).movedim(-1, -3)
        image = pick(rng, image, image.contiguous())[..., 1:, 2:]
        image = pick(rng, image, image.clone(), image.mT.contiguous().mT)
        fill = pick(rng, None, 0, 7.5, [300], rng.uniform(0, 255, channels).tolist())
        angle = pick(rng, rng.uniform(-400, 400), rng.uniform(-30, 30), 45, 90, 180, 0)
        center = rng.uniform(0, (width, height)).round(pick(rng, 0, 5)).tolist()
        if angle % 90:
            center = pick(rng, None, center)
        if op == "rotate":
            arguments = (angle, mode, pick(rng, False, True), center, fill)
        elif op == "affine":
            translate, shear = (rng.uniform(-20, 20, 2).round(pick(rng, 0, 1)).tolist() for _ in range(2))
            arguments = (
                angle,
                translate,
                pick(rng, 1.0, 0.5, rng.uniform(0.1, 4)),
                pick(rng, 0, shear),
                mode,
                fill,
                center,
            )
        elif op == "perspective":
            corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], float)
            arguments = (corners.tolist(), rng.normal(corners, min(height, width) / 4).tolist(), mode, fill)
        else:
            arguments = (torch.from_numpy(rng.normal(0, 0.1, (1, height, width, 2))).float(), mode, fill)
        function = F.elastic_transform if op == "elastic" else getattr(F, op)
        check(lambda: function(image, *arguments), op)


@pytest.mark.parametrize("pixels", ["planar", "interleaved", "float32", "L", "RGB", "RGBA"])
def test_nearest_by_each_sets_tiles_equals_stock(rng, isa, pixels):
    if isa == "portable":
        pytest.skip("it has no tiles")
    for _ in range(40):
        height, width = (int(side) for side in rng.integers(16, 200, 2))
        image = noise(rng, height, width, 3, dtype=torch.float32 if pixels == "float32" else torch.uint8)
        if pixels in ("L", "RGB", "RGBA"):
            image = Image.fromarray(image.numpy()).convert(pixels)
        else:
            image = image.permute(2, 0, 1)
            image = image if pixels == "interleaved" else image.contiguous()
        angle, shift = rng.uniform(-180, 180), rng.uniform(-20, 20, 2).tolist()
        scale, fill = pick(rng, 1.0, rng.uniform(0.5, 2)), pick(rng, None, 200)
        check(lambda: F2.affine(image, angle, shift, scale, [0.0, 0.0], NEAREST, fill), "affine")


@both_apis
@both_modes
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_non_finite_pixels_and_positions_behave_as_in_stock(rng, F, mode, dtype):
    image = noise(rng, 3, 30, 40, dtype=dtype)
    if dtype is torch.float32:
        image[0, 5, 5], image[1, 0, 0] = math.nan, math.inf
    displacement = torch.zeros(1, 30, 40, 2)
    displacement[0, 3, :16, 0], displacement[0, 4, 4, 1], displacement[0, 9, :, 0] = math.nan, math.inf, 1e30
    for fill in (None, 5) if X86 else ():
        check(lambda: F.elastic_transform(image, displacement, mode, fill), "elastic")
    check(lambda: F.rotate(image, 20, mode, fill=5), "rotate")


def test_each_api_keeps_its_own_quarter_turn(rng):
    image = noise(rng, 1, 7, 8)
    assert check(lambda: F1.rotate(image, 90, expand=True), "rotate").shape == (1, 9, 8)
    turned = falls_back(lambda: F2.rotate(image, 90, expand=True), "rotate", "whole quarter turn")
    assert torch.equal(turned, image.rot90(1, (1, 2)))


@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
def test_transform_classes_reach_the_kernels(rng, T):
    image = noise(rng, 3, 50, 60)
    check(lambda: T.RandomRotation(30)(image), "rotate")
    check(lambda: T.RandomAffine(30, (0.1, 0.1), (0.5, 2), 10)(image), "affine")
    check(lambda: T.RandomPerspective(p=1)(image), "perspective")
    check(lambda: T.ElasticTransform(sigma=2.0)(image), "elastic")
    for policy in (T.RandAugment(), T.AutoAugment(), T.TrivialAugmentWide(), T.AugMix()):
        check(lambda: [policy(image) for _ in range(60)], "affine")
        assert transforms_plugin.stats()["rotate"]["fast"] > 0


def test_tv_tensors_keep_their_types(rng):
    sample = {
        "image": tv_tensors.Image(noise(rng, 3, 30, 40)),
        "video": tv_tensors.Video(noise(rng, 2, 2, 3, 30, 40)),
        "mask": tv_tensors.Mask(noise(rng, 30, 40, dtype=torch.int64)),
        "instances": tv_tensors.Mask(noise(rng, 7, 30, 40, dtype=torch.bool)),
    }
    for op, warp in each_warp(F2):
        check(lambda: {name: warp(value) for name, value in sample.items()}, op)
        assert transforms_plugin.stats()[op]["fast"] == 4
    check(lambda: F1.rotate(sample["image"], 30), "rotate")


def test_the_result_and_the_input_stay_ordinary_tensors():
    image = torch.ones(3, 20, 20)
    result = fast(lambda: F2.rotate(image, 30), "rotate")
    assert result._base is None
    assert image.resize_(10_000).shape == result.resize_(10_000).shape


@both_apis
def test_errors_are_stocks(F):
    image = torch.zeros(3, 30, 40)
    for call in (
        lambda: F.rotate(image, 30, InterpolationMode.BICUBIC),
        lambda: F.rotate(image, 30, fill=[1, 2]),
        lambda: F.rotate(image, 30, fill=[]),
        lambda: F.rotate(image, 30, fill=["1"]),
        lambda: F.rotate(image, "30"),
        lambda: F.rotate(image, 30, center=[1]),
        lambda: F.rotate(image[0], 30),
        lambda: F.rotate(image[0, 0], 30),
        lambda: F.affine(image, 30, [0, 0], -1, [0, 0]),
        lambda: F.affine(image, 30, [0], 1, [0, 0]),
        lambda: F.perspective(image, CORNERS[:3], MOVED),
        lambda: F.elastic_transform(image, torch.zeros(1, 3, 3, 2)),
        lambda: F2.rotate_image(image),
        lambda: F2.rotate_image(image, 30, colour=1),
    ):
        with pytest.raises(Exception) as expected:
            stock(call)
        with pytest.raises(expected.type) as actual:
            call()
        assert str(actual.value) == str(expected.value)


@both_apis
@both_modes
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_the_float32_result_rounded_once(rng, F, mode, dtype):
    image = noise(rng, 3, 30, 40, dtype=dtype)
    for op, warp in each_warp(F, mode, 0.3):
        assert_same(fast(lambda: warp(image), op), warp(image.float()).to(dtype))
    large = noise(rng, 1, 1024, 1024, dtype=dtype)
    assert_same(fast(lambda: F.rotate(large, 30, mode), "rotate"), F.rotate(large.float(), 30, mode).to(dtype))


@both_apis
@pytest.mark.parametrize("angle", [30, 90.001, 1e-5])
def test_autocast_changes_nothing(rng, F, angle):
    image = noise(rng, 3, 224, 224)
    with torch.autocast("cpu"):
        result = fast(lambda: F.rotate(image, angle, expand=True), "rotate")
    assert_same(result, check(lambda: F.rotate(image, angle, expand=True), "rotate"))


@both_apis
def test_wide_integers_survive(F):
    label = 2**24 + 1
    for op, warp in each_warp(F, NEAREST, label + 2):
        assert fast(lambda: warp(torch.full((1, 30, 40), label)), op).unique().tolist() == [label, label + 2]
    flat = torch.full((1, 60, 60), 1000, dtype=torch.uint16)
    assert (fast(lambda: F.rotate(flat, 30, BILINEAR), "rotate")[:, 20:40, 20:40].int() == 1000).all()


@both_apis
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float64])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_non_finite_geometry_is_refused(F, dtype, bad):
    image = torch.ones(3, 30, 40, dtype=dtype)
    with pytest.raises(ValueError, match=r"angle|domain|finite"):  # v1 takes the cosine before the plugin is reached
        F.rotate(image, bad)
    with pytest.raises(ValueError, match="center"):
        F.rotate(image, 30, center=[bad, 0])
    with pytest.raises(ValueError, match="translate"):
        F.affine(image, 30, [bad, 0], 1, [0, 0])
    with pytest.raises(ValueError, match="startpoints"):
        F.perspective(image, [[bad, 0], *CORNERS[1:]], MOVED)
    with pytest.raises(ValueError, match="coefficients"):
        F2.perspective(image, None, None, coefficients=[bad] * 8)


@both_apis
@pytest.mark.parametrize("fill", [[math.nan], [math.inf], [0.5, -math.inf, math.nan]], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_fill_that_is_not_finite_goes_only_where_it_contributes(rng, F, fill, dtype):
    """The other pixels are stock's for a fill of 0. Stock shows the fill's weight when it warps a black image."""
    image, finite = noise(rng, 2, 3, 30, 40, dtype=dtype), [value if math.isfinite(value) else 0 for value in fill]
    marks = torch.tensor(fill, dtype=dtype)[:, None, None].expand(image.shape)
    warps = zip(*(each_warp(F, BILINEAR, values) for values in (fill, finite, [1.0])))
    for (op, warp), (_, finite_warp), (_, weigh) in warps:
        result = fast(lambda: warp(image), op) if dtype is torch.float32 else warp(image)
        expected, weights = stock(lambda: finite_warp(image)), stock(lambda: weigh(image * 0))
        is_marked = ~result.isfinite()
        assert is_marked[(weights > 1e-4) & ~marks.isfinite()].all() and is_marked.any()
        assert not is_marked[(weights < 1e-7) | marks.isfinite()].any()
        assert_same(result, expected.copy_(torch.where(is_marked, marks, expected)))


@both_apis
def test_a_nan_fill_spares_the_images_that_would_go_to_torchvision(rng, F):
    for image in (noise(rng, 400, 3, 7, 7, dtype=torch.float32), noise(rng, 3, 7, 7, dtype=torch.float16)):
        result = F.rotate(image, 30, BILINEAR, fill=[math.nan])
        assert result[..., 0, 0].isnan().all() and result[..., 2:5, 2:5].isfinite().all()
        assert F.affine(image, 0, [0, 0], 1, [0, 0], BILINEAR, fill=[math.nan]).isfinite().all()


@both_apis
def test_inexact_mode_uses_visionops_arithmetic(rng, F):
    flat, image = torch.full((3, 30, 40), 128, dtype=torch.uint8), noise(rng, 3, 30, 40, dtype=torch.float32)
    assert F.rotate(flat, 30, BILINEAR, fill=128).min() < 100
    transforms_plugin.patch(exact=False)
    for op, warp in each_warp(F, BILINEAR, 128):
        assert torch.equal(fast(lambda: warp(flat), op), flat)
    for _, warp in each_warp(F):
        torch.testing.assert_close(warp(image), stock(lambda: warp(image)), atol=0.02, rtol=0)
    result = fast(lambda: F.rotate(image, 30, BILINEAR, fill=math.nan), "rotate")
    assert 0.1 < result.isnan().float().mean() < 0.3
    assert_same(result, visionops.rotate(image, 30, "bilinear", fill=math.nan))


@pytest.mark.skipif(not X86, reason="x86-64 only")
@pytest.mark.parametrize(("isa_name", "blas"), [("", {}), ("portable", {"MKL_CBWR": "COMPATIBLE"})])
def test_an_unfused_torch_is_matched_too(isa_name, blas):
    env = {"ATEN_CPU_CAPABILITY": "default", "VISIONOPS_ISA": isa_name, **blas}
    chosen = "(random_calls and (v2 or elastic)) or planes or non_finite_pixels or horizon"
    summary = run_python("-m", "pytest", "-q", __file__, "-k", chosen, env=env).stdout.splitlines()[-1]
    assert "passed" in summary
    assert "skipped" not in summary or importlib.util.find_spec("skimage") is None


@native_linux
def test_rotation_needs_little_memory_beyond_its_output():
    setup = """
        import torch, transforms_plugin
        from torchvision.transforms.v2.functional import rotate
        image = torch.ones(3, 4000, 6000, dtype=torch.uint8)
        rotate(image[:, :99, :99], 30)
    """
    assert peak_growth(setup, "rotate(image, -41.3, 2, fill=0)") < 1.2 * 72e6


@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
def test_inexact_elastic_blurs_the_same_noise_separably(rng, T):
    image, transform = noise(rng, 3, 60, 90, dtype=torch.float32), T.ElasticTransform(50.0, [3.0, 5.0])
    transforms_plugin.patch(exact=False)
    torch.manual_seed(0)
    expected = stock(lambda: transform(image))
    torch.manual_seed(0)
    result = fast(lambda: transform(image), "elastic", "elastic_blur")
    torch.testing.assert_close(result[:, 9:-9, 9:-9], expected[:, 9:-9, 9:-9], atol=0.05, rtol=0)  # the rims differ
    assert_same(T.GaussianBlur(5, 2.0)(image), stock(lambda: T.GaussianBlur(5, 2.0)(image)))
    transforms_plugin.patch(exact=True)
    check(lambda: transform(image), "elastic")
    assert "elastic_blur" not in transforms_plugin.stats()


@both_modes
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_images_that_outgrow_the_cache(rng, mode, dtype):
    image = noise(rng, 1201, 1250, 3, dtype=dtype).permute(2, 0, 1)
    for source in (image, image.contiguous()):
        angle, fill = rng.uniform(0, 360), pick(rng, None, [9.0])
        check(lambda: F2.rotate(source, angle, mode, fill=fill), "rotate")
        check(lambda: v2.RandomPerspective(0.6, 1, mode)(source), "perspective")


@both_apis
def test_three_float_planes_equal_stock(rng, F):
    """They are staged, at scales near 1 or above."""
    for shape in [(20, 2**16), *rng.integers(16, 300, (30, 2)).tolist()]:
        image = noise(rng, 2, 3, *shape, dtype=torch.float32) - 100
        image[1, rng.integers(3), pick(rng, 0, 9, -1), pick(rng, 0, 9, -1)] = pick(rng, 1, math.nan, math.inf)
        angle = rng.uniform(-180, 180) if shape[1] < 300 else 0.01
        translate, shear = rng.uniform(-20, 20, (2, 2)).tolist()
        scale, fill = pick(rng, 1.0, rng.uniform(0.8, 3)), pick(rng, None, [7.5], [1.0, -2.0, 0.3])
        check(lambda: F.affine(image, angle, translate, scale, shear, BILINEAR, fill), "affine")


def test_perspectives_up_to_the_horizon(rng):
    for _ in range(150):
        height, width = rng.integers(9, 150, 2).tolist()
        image, mode = noise(rng, pick(rng, 1, 3), height, width), pick(rng, *MODES)
        coefficients = np.eye(3).ravel()[:8] + rng.uniform(-1, 1, 8) * [1, 1, 30, 1, 1, 30, 0, 0] * pick(rng, 0, 0.1, 1)
        coefficients[6:] = rng.uniform(-0.5, pick(rng, 0, 1, 9), 2) / (width, height)
        check(lambda: F2.perspective(image, None, None, mode, coefficients=coefficients.tolist()), "perspective")


def test_perspective_coefficients_equal_stock(rng, monkeypatch):
    solver = Mock(wraps=_stock_warps.perspective_coefficients)
    monkeypatch.setattr(_stock_warps, "perspective_coefficients", solver)
    torch.manual_seed(int(rng.integers(2**31)))
    for _ in range(300):
        points = v1.RandomPerspective.get_params(*rng.integers(8, pick(rng, 50, 9000), 2).tolist(), rng.uniform(0, 0.7))
        assert F1._get_perspective_coeffs(*points) == stock(lambda: F1._get_perspective_coeffs(*points))
    assert solver.call_count >= 300


@both_apis
def test_another_default_dtype_gives_stocks_results(rng, F):
    image = noise(rng, 3, 30, 40, dtype=torch.float32)
    warps = each_warp(F, fill=3)
    torch.set_default_dtype(torch.float64)
    try:
        for _, warp in warps:
            assert_same(warp(image), stock(lambda: warp(image)))
    finally:
        torch.set_default_dtype(torch.float32)


@both_apis
@both_modes
def test_a_filled_float_batch_has_stocks_strides(rng, F, mode):
    for op, warp in each_warp(F, mode, [1.0, -0.0, 3.0]):
        result = check(lambda: warp(noise(np.random.default_rng(0), 2, 3, 30, 40, dtype=torch.float32)), op)
        assert result.is_contiguous() == ((F is F1) == (mode is BILINEAR))


@both_apis
def test_a_warp_past_the_size_limit_is_refused_before_any_conversion(F):
    with pytest.raises(ValueError, match="past the limit"):
        F.rotate(torch.zeros(1, dtype=torch.int16).expand(1, 2**20, 2**20), 30, BILINEAR)


def test_many_tiny_float_images_are_left_to_torchvision(rng):
    images = noise(rng, 40, 3, 8, 8, dtype=torch.float32)
    expected = F2.rotate(images, 30)
    assert transforms_plugin.stats() == {}
    with pytest.raises(ValueError, match="angle must be finite"):
        F2.rotate(images, math.nan)
    with torch.autocast("cpu"):
        assert_same(fast(lambda: F2.rotate(images, 30), "rotate"), expected)

"""An op that its library has changed goes to that library, and takes no other op with it."""

import math
import types
import warnings
from unittest import mock

import pytest
import torch
from helpers import run_code
from plugin_helpers import X86, assert_same, check, falls_back, stock
from torchvision import ops
from torchvision.transforms import InterpolationMode, _functional_tensor
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
from transforms_plugin import _patching, _self_check, _targets
from transforms_plugin._guard import Fallback
from transforms_plugin._targets import MISMATCH
from transforms_plugin._torchvision.blur import ARM_3X3

BILINEAR = InterpolationMode.BILINEAR
IMAGE = torch.rand(3, 30, 40, generator=torch.Generator().manual_seed(0))
BOXES = torch.tensor([[0.0, 0, 9, 9], [3, 3, 3, 3], [2, 1, 8, 12]])
MAPS, ROIS = IMAGE[None], torch.tensor([[0, 1.0, 2, 20, 21]])


@pytest.fixture
def edit(monkeypatch):
    """Changes torchvision as a new release would, before the plugin sees it. Returns the warnings of patching."""

    def change(owner, name, replacement):
        transforms_plugin.unpatch()
        monkeypatch.setattr(_targets, "_warned", set())
        if replacement is None:
            monkeypatch.delattr(owner, name)
        else:
            monkeypatch.setattr(owner, name, replacement)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            transforms_plugin.patch()
        return [str(warning.message) for warning in caught]

    yield change
    transforms_plugin.unpatch()


def border_sampler(image, grid, mode, padding_mode, align_corners):
    return torch.nn.functional.grid_sample(image, grid, mode, "border", align_corners)


def left_to_torchvision():
    return {op for op, verdict in _patching.verdicts().items() if verdict}


@pytest.mark.skipif(not X86, reason="elsewhere an op may rightly be left to its library")
def test_every_op_is_identical_here_and_checking_leaves_no_trace():
    state = torch.get_rng_state()
    assert not left_to_torchvision()
    assert torch.equal(torch.get_rng_state(), state)
    assert transforms_plugin.stats() == {}


def test_no_check_is_declined():
    """It would pass without comparing anything."""
    left_to_torchvision()
    for target in _patching.TARGETS:
        if target.checks is not None and target.undo is not None and target.problem is None:
            cases = list(target.checks())
            assert len(cases) > 1
            for case in cases:
                try:
                    target.adapter(target, *case)
                except Fallback as fallback:
                    assert fallback.reason == ARM_3X3  # real calls are declined too


@pytest.mark.filterwarnings("ignore:transforms_plugin")
def test_a_changed_sampler_costs_only_the_warps_that_use_it(edit):
    assert edit(_functional_tensor, "grid_sample", border_sampler) == []
    with pytest.warns(RuntimeWarning, match="leaves rotate to torchvision") as caught:
        results = [falls_back(lambda: F1.rotate(IMAGE, 30, BILINEAR), "rotate", MISMATCH) for _ in range(2)]
    assert len(caught) == 1
    assert_same(results[0], stock(lambda: F1.rotate(IMAGE, 30, BILINEAR)))
    check(lambda: F2.rotate(IMAGE, 30, BILINEAR), "rotate")
    check(lambda: ops.box_iou(BOXES, BOXES), "box_iou")
    assert _patching.verdicts()["rotate"] == f"left to torchvision: {MISMATCH}"


@pytest.mark.filterwarnings("ignore:transforms_plugin")
def test_a_warp_that_does_not_match_still_avoids_what_breaks_torchvision(edit):
    edit(_functional_tensor, "grid_sample", border_sampler)
    expected = stock(lambda: F1.rotate(IMAGE.half().float(), 30, BILINEAR))
    assert_same(F1.rotate(IMAGE.half(), 30, BILINEAR), expected.half())
    with torch.autocast("cpu"):
        assert_same(F1.rotate(IMAGE.half().float(), 30, BILINEAR), expected)
    with pytest.raises(ValueError, match="finite"):
        F1.rotate(IMAGE, 30, center=[math.nan, 0])
    transforms_plugin.patch(exact=False)
    transforms_plugin.stats(reset=True)
    F1.rotate(IMAGE, 30)
    assert transforms_plugin.stats()["rotate"]["fast"] == 1


@pytest.mark.filterwarnings("ignore:transforms_plugin")
def test_a_clamped_union_costs_only_the_overlaps(edit):
    real = ops.boxes._box_inter_union

    def clamped(*arguments, **options):
        shared, union = real(*arguments, **options)
        return shared, union.clamp(min=1e-6)

    before = left_to_torchvision()
    edit(ops.boxes, "_box_inter_union", clamped)
    assert falls_back(lambda: ops.box_iou(BOXES, BOXES), "box_iou", MISMATCH)[1, 1] == 0
    assert left_to_torchvision() - before == {
        f"{kind}box_iou" for kind in ("", "generalized_", "distance_", "complete_")
    }


@pytest.mark.filterwarnings("ignore:transforms_plugin")
def test_pooling_that_does_not_match_still_refuses_what_crashes_torchvision(monkeypatch):
    monkeypatch.setattr(_self_check, "first_match", lambda *_: None)
    result = falls_back(lambda: ops.roi_align(MAPS, ROIS, 2), "roi_align", MISMATCH)
    assert_same(result, stock(lambda: ops.roi_align(MAPS, ROIS, 2)))
    with pytest.raises(ValueError, match="row 0 has image index 7"):
        ops.roi_align(MAPS, ROIS + 7, 2)
    assert ops.roi_align(MAPS, torch.tensor([[0, 0, 0, 1e5, 1e5]]), 2).abs().max() < 1e-5
    assert not ops.roi_align(MAPS, torch.tensor([[0, 9.0, 2, 3, 8]]), 2, aligned=True).any()


def test_a_new_parameter_costs_only_its_op(edit):
    before, real = left_to_torchvision(), _functional_tensor.affine.__wrapped__
    scope = {"real": real}
    exec("def affine(img, matrix, interpolation, fill, new=0): return real(img, matrix, interpolation, fill)", scope)
    (warning,) = edit(_functional_tensor, "affine", scope["affine"])
    assert "leaves affine to torchvision" in warning
    assert "fill, new" in warning
    assert left_to_torchvision() - before == {"affine"}
    assert_same(F1.affine(IMAGE, 30, [0, 0], 1, [0, 0]), stock(lambda: F1.affine(IMAGE, 30, [0, 0], 1, [0, 0])))
    check(lambda: F1.rotate(IMAGE, 30), "rotate")


def test_a_new_default_is_followed(edit):
    real = F2.rotate_image.__wrapped__
    changed = types.FunctionType(real.__code__, real.__globals__, "rotate_image", (BILINEAR, *real.__defaults__[1:]))
    edit(F2._geometry, "rotate_image", changed)
    assert_same(check(lambda: changed(IMAGE, 30), "rotate"), F2.rotate(IMAGE, 30, BILINEAR))


def test_a_new_mode_goes_to_torchvision(edit):
    lenient = lambda img, matrix, interpolation, fill, supported_interpolation_modes, coeffs=None: None  # noqa: E731
    edit(_functional_tensor, "_assert_grid_transform_inputs", lenient)

    def turn():
        return F1.rotate(IMAGE, 30, InterpolationMode.BICUBIC)

    assert_same(falls_back(turn, "rotate", "unsupported interpolation"), stock(turn))


def test_a_missing_private_name_costs_only_its_op(edit):
    before = left_to_torchvision()
    (warning,) = edit(F2._geometry, "_perspective_coefficients", None)
    assert "leaves perspective" in warning
    assert left_to_torchvision() - before == {"perspective"}


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_torch_that_lacks_a_private_name(when):
    run_code(f"""
        import torch, torchvision
        from torchvision.transforms.functional import rotate
        image, boxes = torch.rand(3, 20, 20), torch.rand(9, 4).cumsum(1)
        expected = rotate(image, 30)
        if "{when}" == "after":
            import transforms_plugin
            rotate(image, 30)
        del torch._C._len_torch_function_stack
        import transforms_plugin, visionops
        assert torch.equal(rotate(image, 30), expected)
        torchvision.ops.nms(boxes, boxes[:, 0], 0.5)
        assert transforms_plugin.stats()["nms"]["fast"] == 1
        assert visionops.rotate(image, 90).shape == image.shape
    """)


def test_a_mock_is_neither_called_by_a_check_nor_remembered():
    with mock.patch.object(_functional_tensor, "grid_sample", return_value=torch.zeros(1, 3, 30, 40)) as sampler:
        assert not falls_back(lambda: F1.rotate(IMAGE, 30), "rotate", "mocked").any()
    assert sampler.call_count == 1
    check(lambda: F1.rotate(IMAGE, 30), "rotate")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("context", ["float64", "autocast", "inference"])
def test_a_verdict_does_not_depend_on_the_callers_settings(context):
    with warnings.catch_warnings(action="ignore"):
        expected = left_to_torchvision()
    transforms_plugin.unpatch()
    transforms_plugin.patch()
    torch.set_default_dtype(torch.float64 if context == "float64" else torch.float32)
    try:
        with torch.autocast("cpu", enabled=context == "autocast"), torch.inference_mode(context == "inference"):
            assert left_to_torchvision() == expected
    finally:
        torch.set_default_dtype(torch.float32)


def test_skipping_leaves_an_op_as_it_was(monkeypatch):
    monkeypatch.setenv("VISIONOPS_SKIP", " NMS, ")
    transforms_plugin.patch(skip=["rotate", "roi_align"])
    assert not hasattr(F2.rotate_image, "__wrapped__")
    F2.rotate(IMAGE, 30), ops.nms(BOXES, BOXES[:, 0], 0.5)
    ops.roi_align(MAPS.clone().requires_grad_(), ROIS, 2).sum().backward()
    assert transforms_plugin.stats() == {}
    assert _patching.verdicts()["nms"] == "left to torchvision: skipped"
    check(lambda: ops.box_iou(BOXES, BOXES), "box_iou")
    transforms_plugin.patch()
    check(lambda: F2.rotate(IMAGE, 30), "rotate")


def test_an_unknown_name_to_skip_is_an_error(monkeypatch):
    with pytest.raises(ValueError, match=r"skip names spin, but the ops are: .*rotate"):
        transforms_plugin.patch(skip=["spin", "rotate"])
    with pytest.raises(TypeError, match="skip must hold"):
        transforms_plugin.patch(skip=[F2.rotate])
    check(lambda: F2.rotate(IMAGE, 30), "rotate")
    monkeypatch.setenv("VISIONOPS_SKIP", "spin")
    with pytest.raises(ValueError, match="VISIONOPS_SKIP names spin"):
        transforms_plugin.patch()


def test_a_nan_offset_never_reaches_torchvisions_kernel(monkeypatch):
    (target,) = (each for each in _patching.TARGETS if each.op == "deform_conv2d")
    transforms_plugin.unpatch()
    transforms_plugin.patch()
    monkeypatch.setattr(target, "problem", MISMATCH)
    offset, weight = torch.zeros(1, 2, 30, 40), torch.ones(2, 3, 1, 1)
    falls_back(lambda: ops.deform_conv2d(MAPS, offset, weight), "deform_conv2d", MISMATCH)
    with pytest.raises(ValueError, match="offset must not hold NaN"):
        ops.deform_conv2d(MAPS, offset + math.nan, weight)


def test_without_vector_kernels_only_the_ops_that_still_gain_are_patched():
    code = """
        import torch, transforms_plugin
        from PIL import Image
        from torchvision import ops
        from torchvision.transforms.v2 import functional as F
        from transforms_plugin._patching import verdicts

        Image.radial_gradient("L").resize((99, 99))
        F.adjust_saturation(torch.rand(3, 99, 99), 0.7)
        ops.nms(torch.tensor([[0.0, 0, 9, 9], [1, 1, 9, 9]]), torch.tensor([0.5, 0.6]), 0.5)
        assert list(transforms_plugin.stats()) == ["nms"], transforms_plugin.stats()
        assert transforms_plugin.stats()["nms"]["fast"] == 1
        print(verdicts()["adjust_saturation"])
    """
    verdict = run_code(code, env={"VISIONOPS_ISA": "portable"}).stdout
    assert verdict == "left to torchvision: the portable kernels would not be faster\n"

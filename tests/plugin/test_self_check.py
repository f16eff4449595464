"""An op that its library has changed goes to that library, and takes no other op with it."""

import math
import types
import warnings
from unittest import mock

import pytest
import torch
from helpers import run_code
from plugin_helpers import X86, assert_same, check, default_dtype, falls_back, has_onednn, stock
from torchvision import ops
from torchvision.transforms import InterpolationMode, _functional_tensor, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
from transforms_plugin import _patching
from transforms_plugin._shared import self_check, targets
from transforms_plugin._shared.plans import Decline
from transforms_plugin._shared.targets import MISMATCH

BILINEAR = InterpolationMode.BILINEAR
IMAGE = torch.rand(3, 30, 40, generator=torch.Generator().manual_seed(0))
BOXES = torch.tensor([[0.0, 0, 9, 9], [3, 3, 3, 3], [2, 1, 8, 12]])
MAPS, ROIS = IMAGE[None], torch.tensor([[0, 1.0, 2, 20, 21]])


@pytest.fixture
def edit(monkeypatch):
    """Changes torchvision as a new release would, before the plugin sees it. Returns the warnings of patching."""

    def change(owner, name, replacement):
        transforms_plugin.unpatch()
        monkeypatch.setattr(targets, "_warned", set())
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


def target_of(op):
    """Return an op's first target, which is v1's for an op on images."""
    return next(target for target in _patching.TARGETS if target.op == op)


def left_to_torchvision():
    return {op for op, verdict in _patching.verdicts().items() if verdict}


@pytest.mark.skipif(not (X86 and has_onednn()), reason="elsewhere an op may rightly be left to its library")
def test_every_op_is_identical_here_and_checking_leaves_no_trace():
    state = torch.get_rng_state()
    assert not left_to_torchvision()
    assert torch.equal(torch.get_rng_state(), state)
    assert transforms_plugin.stats() == {}


def test_a_check_that_is_declined_gives_no_verdict():
    with default_dtype(torch.float64):  # under which the adapter takes masks, and no other image
        mask = (IMAGE > 0.5).to(torch.uint8)
        falls_back(lambda: F2.resize(mask, [9, 11], InterpolationMode.NEAREST), "resize", "another default dtype")
        assert _patching.verdicts()["resize"] == "left to torchvision: another default dtype"
    check(lambda: F2.resize(IMAGE, [9, 11]), "resize")


def test_blur_is_not_called_identical_without_onednn():
    with torch.backends.mkldnn.flags(enabled=False):
        assert _patching.verdicts()["gaussian_blur"] == "left to torchvision: another kind of convolution"


def test_a_target_with_no_checks_has_no_verdict(monkeypatch):
    monkeypatch.setattr(target_of("solarize"), "checks", lambda: [])
    falls_back(lambda: F1.solarize(IMAGE, 0.5), "solarize", "nothing to check it with")


@pytest.mark.parametrize("error", [TimeoutError, MemoryError, KeyboardInterrupt, RuntimeError, ValueError])
def test_an_error_from_outside_reaches_the_caller_and_the_next_call_checks_again(monkeypatch, error):
    real, errors = _functional_tensor.interpolate, [error("from a signal handler")]

    def interrupted(*arguments, **options):
        if errors:
            raise errors.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(_functional_tensor, "interpolate", interrupted)
    with torch.autocast("cpu"), pytest.raises(error, match="from a signal handler"):
        try:
            target_of("resize").variant()
        finally:
            assert torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")
    check(lambda: F1.resize(IMAGE, [9, 11]), "resize")


def test_an_error_that_repeats_itself_is_a_change_in_the_library(edit):
    def refuse(*arguments, **options):
        raise TypeError("a new argument")

    edit(_functional_tensor, "interpolate", refuse)
    with pytest.warns(RuntimeWarning, match="the check raises TypeError.*a new argument"):
        assert target_of("resize").variant() == Decline(MISMATCH)


def test_a_mismatch_names_its_input_and_the_first_difference(edit):
    real = _functional_tensor.invert

    def brighter(image):
        return real(image).add(image.new_ones(()))

    edit(_functional_tensor, "invert", brighter)
    given = r"for \(a torch.float32 tensor of shape \(2, 3, 11, 13\) and strides \(429, 1, 39, 3\), 1\)"
    difference = r"element \(0, 0, \d+, \d+\) in the data of the result is \S+ for us and \S+ for the library"
    with pytest.warns(RuntimeWarning, match=f"leaves solarize to torchvision: .*{given}, {difference}"):
        falls_back(lambda: F1.solarize(IMAGE, 0.5), "solarize", MISMATCH)


def test_a_check_sees_the_stride_of_a_side_of_one(edit):
    real = _functional_tensor.interpolate

    def restrided(*arguments, **options):
        result = real(*arguments, **options)
        strides = [7 if side == 1 else stride for side, stride in zip(result.shape, result.stride())]
        return result.as_strided(result.shape, strides)

    edit(_functional_tensor, "interpolate", restrided)
    with pytest.warns(RuntimeWarning, match="the stride of the result is"):
        falls_back(lambda: F1.resize(IMAGE, [9, 11]), "resize", MISMATCH)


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
    assert 0.1 < F1.rotate(IMAGE, 30, BILINEAR, fill=[math.nan]).isnan().float().mean() < 0.3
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
    monkeypatch.setattr(self_check, "compare", lambda target: self_check.Mismatch("by order"))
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
@pytest.mark.parametrize("context", ["autocast", "inference", "no_grad"])
def test_a_verdict_does_not_depend_on_the_callers_settings(context):
    with warnings.catch_warnings(action="ignore"):
        expected = left_to_torchvision()
    transforms_plugin.unpatch()
    transforms_plugin.patch()
    with {"autocast": torch.autocast("cpu"), "inference": torch.inference_mode(), "no_grad": torch.no_grad()}[context]:
        assert left_to_torchvision() == expected


@pytest.mark.filterwarnings("error")
def test_checks_under_another_default_dtype_leave_no_verdict_behind():
    with warnings.catch_warnings(action="ignore"):
        expected = _patching.verdicts()
    transforms_plugin.unpatch()
    transforms_plugin.patch()
    with default_dtype(torch.float64):
        changed = {verdict for op, verdict in _patching.verdicts().items() if verdict != expected[op]}
    assert {verdict.partition(": ")[2] for verdict in changed} == {"another default dtype"}
    assert _patching.verdicts() == expected


def test_every_name_in_stats_can_be_skipped():
    names = {target.op for target in _patching.TARGETS}
    assert {"elastic_blur", "roi_align_backward"} <= names
    transforms_plugin.patch(exact=False, skip=names)
    v2.ElasticTransform()(IMAGE)
    assert transforms_plugin.stats() == {}
    transforms_plugin.patch(exact=False, skip=["elastic_blur"])
    v2.ElasticTransform()(IMAGE)
    assert set(transforms_plugin.stats()) == {"elastic", "gaussian_blur"}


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


def test_a_nan_offset_never_reaches_torchvisions_kernel():
    target_of("deform_conv2d").give_up(MISMATCH)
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

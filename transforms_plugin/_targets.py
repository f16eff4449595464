"""The table of what is patched."""

import contextlib
import sys
from typing import Protocol

from torchvision import ops, transforms
from torchvision.ops import boxes
from torchvision.transforms import _functional_pil as pil
from torchvision.transforms import _functional_tensor as v1
from torchvision.transforms import functional
from torchvision.transforms.v2 import ElasticTransform
from torchvision.transforms.v2.functional import _geometry as v2
from torchvision.transforms.v2.functional import gaussian_blur_image

from . import _boxes, _elastic_noise, _pooling, _pooling_shortcuts, _warps
from ._dispatcher import KernelPatch
from ._functions import FunctionPatch, check_parameters


class Patch(Protocol):
    def apply(self) -> None: ...

    def revert(self) -> None: ...


def _autograd_patches() -> list[Patch]:
    """They only save time, so a torchvision that differentiates in C++, or in another way, goes without."""
    module = sys.modules.get("torchvision._autograd_registrations")
    patches: list[Patch] = []
    for op in ("roi_pool", "ps_roi_pool", "ps_roi_align"):
        with contextlib.suppress(AttributeError, TypeError):
            patches.append(FunctionPatch(None, getattr(module, f"_{op}_setup_context"), _pooling.remember_for_backward))
    return patches


def find_patches() -> list[Patch]:
    """Raises, having changed nothing, if a private name is missing or has another shape."""
    for helper, parameters in [
        (v1._assert_grid_transform_inputs, "img matrix interpolation fill supported_interpolation_modes coeffs"),
        (v2._assert_grid_transform_inputs, "image matrix interpolation fill supported_interpolation_modes coeffs"),
        (v1._compute_affine_output_size, "matrix w h"),
        (v2._compute_affine_output_size, "matrix w h"),
        (v2._affine_parse_args, "angle translate scale shear interpolation center"),
        (v2._check_interpolation, "interpolation"),
        (v2._get_inverse_affine_matrix, "center angle translate scale shear inverted"),
        (v2._perspective_coefficients, "startpoints endpoints coefficients"),
    ]:
        check_parameters(helper, parameters.split())

    return [
        FunctionPatch("rotate", v1.rotate, _warps.rotate_v1),
        FunctionPatch("rotate", v2.rotate_image, _warps.rotate_v2),
        FunctionPatch("rotate", pil.rotate, _warps.rotate_pil),
        FunctionPatch("affine", v1.affine, _warps.affine_v1),
        FunctionPatch("affine", v2.affine_image, _warps.affine_v2),
        FunctionPatch("affine", pil.affine, _warps.affine_pil),
        FunctionPatch("perspective", v1.perspective, _warps.perspective_v1),
        FunctionPatch("perspective", v2.perspective_image, _warps.perspective_v2),
        FunctionPatch("perspective", pil.perspective, _warps.perspective_pil),
        FunctionPatch(None, functional._get_perspective_coeffs, _warps.perspective_coefficients),
        FunctionPatch("elastic", v1.elastic_transform, _warps.elastic_v1),
        FunctionPatch("elastic", v2.elastic_image, _warps.elastic_v2),
        FunctionPatch(None, transforms.ElasticTransform.get_params, _elastic_noise.parameters_v1),
        FunctionPatch(None, ElasticTransform.make_params, _elastic_noise.parameters_v2),
        FunctionPatch(None, v1.gaussian_blur, _elastic_noise.blur_v1),
        FunctionPatch(None, gaussian_blur_image, _elastic_noise.blur_v2),
        FunctionPatch("box_iou", boxes.box_iou, _boxes.box_iou),
        FunctionPatch("generalized_box_iou", boxes.generalized_box_iou, _boxes.generalized_box_iou),
        # These two are behind wrappers that script them while tracing.
        FunctionPatch("batched_nms", boxes._batched_nms_coordinate_trick.__wrapped__, _boxes.batched_nms_shifting),
        FunctionPatch("batched_nms", boxes._batched_nms_vanilla.__wrapped__, _boxes.batched_nms_by_class),
        FunctionPatch(None, ops.roi_align, _pooling_shortcuts.roi_align),
        FunctionPatch(None, ops.roi_pool, _pooling_shortcuts.roi_pool),
        FunctionPatch(None, ops.ps_roi_align, _pooling_shortcuts.ps_roi_align),
        FunctionPatch(None, ops.ps_roi_pool, _pooling_shortcuts.ps_roi_pool),
        *_autograd_patches(),
        KernelPatch("nms", _boxes.nms),
        KernelPatch("roi_align", _pooling.roi_align),
        KernelPatch("_roi_align_backward", _pooling.roi_align_backward),
        KernelPatch("roi_pool", _pooling.roi_pool),
        KernelPatch("_roi_pool_backward", _pooling.roi_pool_backward),
        KernelPatch("ps_roi_align", _pooling.ps_roi_align),
        KernelPatch("_ps_roi_align_backward", _pooling.ps_roi_align_backward),
        KernelPatch("ps_roi_pool", _pooling.ps_roi_pool),
        KernelPatch("_ps_roi_pool_backward", _pooling.ps_roi_pool_backward),
    ]

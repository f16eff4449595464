"""A fast RoiAlign for ONNX's reference runtime: `ReferenceEvaluator(model, new_ops=[RoiAlign])`."""

import numpy as np

from ._core.checks import choice
from ._pooling import roi_align

try:
    from onnx.reference.op_run import OpRun
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("visionops.onnx needs the onnx package: pip install onnx", name="onnx") from error

__all__ = ["RoiAlign"]

_MODES = {"avg": "avg", "max": "max_corner"}
_ALIGNED = {"half_pixel": True, "output_half_pixel": False}
_COORDINATES = "coordinate_transformation_mode"


class RoiAlign(OpRun):
    """ONNX's RoiAlign, for opsets 10, 16 and 22."""

    op_domain = ""

    def _run(  # type: ignore[override]
        self,
        X: np.ndarray,
        rois: np.ndarray,
        batch_indices: np.ndarray,
        coordinate_transformation_mode: str | None = None,
        mode: str = "avg",
        output_height: int = 1,
        output_width: int = 1,
        sampling_ratio: int = 0,
        spatial_scale: float = 1.0,
    ) -> tuple[np.ndarray]:
        if rois.ndim != 2 or rois.shape[1] != 4 or batch_indices.shape != rois.shape[:1]:
            raise ValueError(f"rois must be [K, 4] and batch_indices [K], not {rois.shape} and {batch_indices.shape}")
        # The evaluator fills in the newest opset's defaults, but before 16 there was only the unaligned form.
        if coordinate_transformation_mode is None or all(a.name != _COORDINATES for a in self.onnx_node.attribute):
            aligned = self.run_params["opsets"][""] >= 16
        else:
            aligned = choice(coordinate_transformation_mode, _COORDINATES, _ALIGNED)
        maps = X.astype(np.float32) if X.dtype.name == "bfloat16" else X
        boxes = np.column_stack([batch_indices, rois.astype(np.float64)])
        size, mode = (output_height, output_width), choice(mode, "mode", _MODES)
        pooled = roi_align(maps, boxes, size, spatial_scale, sampling_ratio, aligned, mode=mode)
        return (pooled.astype(X.dtype, copy=False),)

import importlib

import pytest
from helpers import pick, random_rois
from numpy.testing import assert_allclose

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.usefixtures("isa")


def evaluate(model, inputs):
    from onnx.reference import ReferenceEvaluator

    from visionops.onnx import RoiAlign

    evaluator = ReferenceEvaluator(model, new_ops=[RoiAlign])
    assert type(evaluator.rt_nodes_[0]) is RoiAlign
    return evaluator.run(None, inputs)[0]


def make_model(opset, **attributes):
    helper, types = (
        onnx.helper,
        {"X": onnx.TensorProto.FLOAT, "rois": onnx.TensorProto.FLOAT, "batch": onnx.TensorProto.INT64},
    )
    graph = helper.make_graph(
        [helper.make_node("RoiAlign", list(types), ["Y"], **attributes)],
        "roi_align",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()],
        [helper.make_tensor_value_info("Y", onnx.TensorProto.FLOAT, None)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def test_onnxs_conformance_cases():
    importlib.import_module("onnx.backend.test.case.node.roialign")
    registered = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    cases = [case for case in registered if "roialign" in case.name]
    assert len(cases) >= 3
    for case in cases:
        inputs, (expected,) = case.data_sets[0]
        result = evaluate(case.model, {declared.name: value for declared, value in zip(case.model.graph.input, inputs)})
        assert_allclose(result, expected, rtol=case.rtol, atol=case.atol)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "coordinates"), [(10, None), (16, None), (22, None), (16, "half_pixel"), (22, "output_half_pixel")]
)
def test_random_cases_agree_with_onnxruntime(rng, opset, coordinates, mode):
    onnxruntime.set_default_logger_severity(3)
    for _ in range(8):
        rois = random_rois(rng, 12, 2, 40, 60)
        inputs = {
            "X": rng.normal(size=(2, 19, 20, 30)).astype("f4"),
            "rois": rois[:, 1:].copy(),
            "batch": rois[:, 0].astype("i8"),
        }
        sizes = {"output_height": 3, "output_width": 5, "sampling_ratio": pick(rng, 0, 1, 2), "spatial_scale": 0.5}
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, **pick(rng, sizes, sizes, {})}
        session = onnxruntime.InferenceSession(make_model(min(opset, 16), **attributes).SerializeToString())
        assert_allclose(evaluate(make_model(opset, **attributes), inputs), session.run(None, inputs)[0], atol=1e-4)

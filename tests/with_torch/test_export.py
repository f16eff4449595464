"""NMS and pooling under torch.export, torch.compile, TorchScript and both ONNX exporters."""

import io
import itertools

import pytest
import torch
from helpers import random_boxes, random_rois, random_rotated, run_code
from numpy.testing import assert_allclose, assert_array_equal

import visionops
import visionops.nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
either_exporter = pytest.mark.parametrize(
    "dynamo", [True, pytest.param(False, marks=needs_torchscript)], ids=["dynamo", "torchscript"]
)


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, first, second):
        return self.function(first, second)


class Head(torch.nn.Module):
    """The end of a detector. What follows NMS depends on how many boxes it kept."""

    def __init__(self):
        super().__init__()
        self.pools = torch.nn.ModuleList(
            [
                visionops.nn.RoIAlign((2, 3), 0.25, aligned=True),
                visionops.nn.RoIAlign(2, 0.25, 2, mode="max_corner"),
                visionops.nn.RoIPool(2, 0.25),
            ]
        )

    def forward(self, maps, boxes, scores, classes):
        keep = visionops.batched_nms(boxes, scores, classes, 0.3)
        best = visionops.nms(boxes, scores, 0.4, max_output=5, fmt="xywh")
        rois = torch.nn.functional.pad(boxes[keep], (1, 0), value=1)
        pooled = [self.pools[0](maps, rois), self.pools[1](maps, [boxes[best], boxes]), self.pools[2](maps, rois)]
        return keep, best, torch.arange(keep.shape[0]), *pooled


def detections(rng, count):
    """With tied and negative scores, classes far apart, and an inverted box."""
    boxes = random_boxes(rng, count, 40, 40).clip(0, 39)
    boxes[1:2] = boxes[:1, [2, 3, 0, 1]]
    arrays = rng.normal(size=(2, 3, 10, 10)).astype("f4"), boxes, rng.integers(-4, 4, count).astype("f4")
    return *map(torch.from_numpy, arrays), torch.from_numpy(rng.choice([-7, 0, 10**12], count))


def any_count():
    return [None, *[{0: torch.export.Dim.DYNAMIC}] * 3]


def onnx_session(model, inputs, **options):
    onnxruntime = pytest.importorskip("onnxruntime")
    file = io.BytesIO()
    if options["dynamo"]:
        pytest.importorskip("onnxscript")
        file.write(torch.onnx.export(model.eval(), inputs, verbose=False, **options).model_proto.SerializeToString())
    else:
        torch.onnx.export(model.eval(), inputs, file, **options)
    return onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])


def run_session(session, inputs):
    return session.run(None, {each.name: value.numpy() for each, value in zip(session.get_inputs(), inputs)})


@pytest.mark.subprocess
def test_an_exported_program_serves_other_counts_in_a_new_process(rng, tmp_path):
    torch.export.save(torch.export.export(Head(), detections(rng, 20), dynamic_shapes=any_count()), tmp_path / "a.pt2")
    inputs = detections(rng, 70)
    torch.save((inputs, Head()(*inputs)), tmp_path / "call.pt")
    code = """
        import torch, visionops.nn
        inputs, expected = torch.load("call.pt")
        print(sum(map(torch.equal, torch.export.load("a.pt2").module()(*inputs), expected)))
    """
    assert run_code(code, cwd=tmp_path).stdout == "6\n"


@pytest.fixture
def shapes_from_data():
    """Let an op's shape depend on its data, which later releases of torch do by themselves for a whole graph."""
    is_old = torch.__version__ < "2.10"
    with torch._dynamo.config.patch({"capture_dynamic_output_shape_ops": True} if is_old else {}):
        yield


def test_nms_compiles_whole_for_every_kind_of_box(rng, shapes_from_data):
    def kept_scores(boxes, scores):
        keep = visionops.batched_nms(boxes, scores, scores > 0.5, 0.3, fmt="cxcywhr", mode="ios")
        return scores[keep], visionops.nms(boxes[:, :4], scores, 0.1, fmt="cxcywh")

    compiled = torch.compile(kept_scores, backend="aot_eager", fullgraph=True)
    for _ in range(2):
        inputs = torch.from_numpy(random_rotated(rng, 30, 40, 40)), torch.tensor(rng.random(30), requires_grad=True)
        torch.testing.assert_close(compiled(*inputs), kept_scores(*inputs), rtol=0, atol=0)


def test_opcheck(rng):
    torch.library.opcheck(torch.ops.visionops.nms.default, (*detections(rng, 9)[1:], 0.3, 5, "xyxy", "iou"))


@pytest.mark.parametrize(
    ("dynamo", "examples"),
    [(True, 20), pytest.param(False, 20, marks=needs_torchscript), pytest.param(False, 0, marks=needs_torchscript)],
    ids=["dynamo", "torchscript", "torchscript with no detections"],
)
def test_onnxruntime_gives_our_results_on_other_inputs(rng, dynamo, examples):
    names = ["maps", "boxes", "scores", "classes"]
    counts = {"dynamic_shapes": any_count()} if dynamo else {"dynamic_axes": {name: [0] for name in names[1:]}}
    session = onnx_session(Head(), detections(rng, examples), dynamo=dynamo, input_names=names, **counts)
    for count in (70, 1, 0):
        inputs = detections(rng, count)
        for result, expected in zip(run_session(session, inputs), Head()(*inputs), strict=True):
            assert_allclose(result, expected.numpy(), atol=1e-5, strict=True)


class Pools(torch.nn.ModuleList):
    def forward(self, maps, rois):
        return [pool(maps, rois) for pool in self]


@either_exporter
def test_onnxruntime_pools_inverted_boxes_as_we_do(dynamo):
    settings = itertools.product([-1, 2], [True, False], ["avg", "max_corner"])
    aligns = [visionops.nn.RoIAlign(2, 1, ratio, aligned, mode=mode) for ratio, aligned, mode in settings]
    model = Pools([*aligns, visionops.nn.RoIPool(2)])
    inputs = (
        torch.rand(1, 3, 9, 9) + 1,
        torch.tensor([[0.0, 8, 1, 1, 8], [0, 1, 8, 8, 1], [0, 8, 8, 1, 1], [0, 1, 1, 8, 8]]),
    )
    results = run_session(onnx_session(model, inputs, dynamo=dynamo), inputs)
    assert not results[0][:3].any()
    for result, expected in zip(results, model(*inputs), strict=True):
        assert_allclose(result, expected.numpy(), atol=1e-5, strict=True)


@either_exporter
def test_onnxruntime_keeps_the_precision_of_boxes_on_a_float16_map(dynamo):
    model = Pools([visionops.nn.RoIAlign(2, 1, 2, aligned=True), visionops.nn.RoIPool(2)])
    inputs = torch.rand(1, 3, 4, 2200).half(), torch.tensor([[0, 1100.4, 0.3, 1103.6, 3], [0, 2101.2, 0, 2105.1, 3]])
    results = run_session(onnx_session(model, inputs, dynamo=dynamo), inputs)
    for result, expected in zip(results, model(*inputs), strict=True):
        assert_allclose(result, expected.numpy(), atol=1e-3, strict=True)


@needs_torchscript
def test_an_old_opset_has_only_the_unaligned_form(rng):
    inputs = torch.rand(2, 3, 9, 9), torch.from_numpy(random_rois(rng, 5, 2, 9, 9))
    session = onnx_session(visionops.nn.RoIAlign(2), inputs, dynamo=False, opset_version=11)
    assert_allclose(run_session(session, inputs)[0], visionops.roi_align(*inputs, 2), atol=1e-5)
    with pytest.raises(RuntimeError, match="aligned=True needs an opset_version of 16"):
        onnx_session(visionops.nn.RoIAlign(2, aligned=True), inputs, dynamo=False, opset_version=11)


@either_exporter
@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (lambda *given: visionops.nms(*given, 0.5, mode="ios"), [(3, 4), (3,)], "call visionops.nms on the outputs"),
        (visionops.nn.PSRoIAlign(2), [(1, 4, 5, 5), (3, 5)], "Use RoIAlign"),
        (visionops.nn.RoIAlignRotated(2), [(1, 4, 5, 5), (3, 6)], "Use RoIAlign"),
    ],
    ids=["ios", "position-sensitive", "rotated"],
)
def test_what_onnx_lacks_names_a_remedy(function, shapes, message, dynamo):
    with pytest.raises(RuntimeError, match=message):
        onnx_session(Call(function), tuple(map(torch.zeros, shapes)), dynamo=dynamo)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: visionops.match_boxes(a[:, :4], b[:, :4]), r"match_boxes .* use box_iou"),
        (lambda a, b: visionops.soft_nms(a[:, :4], b[:, 0]), "soft_nms .* use nms"),
        (lambda a, b: visionops.merge_boxes(a[:, :4], b[:, 0], 0.5), "merge_boxes .* use nms"),
        (lambda a, b: visionops.mask_iou(a[None] > 9, b[None] > 9), "mask_iou .* as matrices"),
        (lambda a, b: visionops.box_iou(a, b, "cxcywhr"), "rotated boxes .* Use paired=True"),
    ],
    ids=["match_boxes", "soft_nms", "merge_boxes", "mask_iou", "rotated"],
)
def test_what_no_graph_holds_names_a_remedy_and_still_runs_between_graphs(rng, function, message):
    inputs = tuple(torch.from_numpy(random_rotated(rng, 5, 40, 40)) for _ in range(2))
    with pytest.raises(RuntimeError, match=message):
        torch.export.export(Call(function), inputs)
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match=message):
        torch.compile(function, backend="eager", fullgraph=True)(*inputs)
    torch.testing.assert_close(torch.compile(function, backend="eager")(*inputs), function(*inputs))


@needs_torchscript
@pytest.mark.parametrize(
    "module",
    [
        visionops.nn.RoIAlign((2, 3), 1, mode="max"),
        visionops.nn.RoIAlignRotated(2, 0.5),
        visionops.nn.RoIPool([2, 1]),
        visionops.nn.PSRoIAlign(2),
        visionops.nn.PSRoIPool(2, convention="rfcn"),
    ],
    ids=lambda module: type(module).__name__,
)
def test_modules_script_and_train(rng, module):
    draw = random_rotated if isinstance(module, visionops.nn.RoIAlignRotated) else random_boxes
    maps, boxes = torch.rand(2, 4, 9, 9, requires_grad=True), torch.from_numpy(draw(rng, 5, 9, 9))
    torch.jit.save(torch.jit.script(module), file := io.BytesIO())
    scripted = torch.jit.load(io.BytesIO(file.getvalue()))
    for given in ([boxes[:2], boxes[2:]], torch.nn.functional.pad(boxes, (1, 0))):
        results = scripted(maps, given), module(maps, given)
        assert torch.equal(*results)
        assert torch.equal(*[torch.autograd.grad(result.sum(), maps)[0] for result in results])


@needs_torchscript
def test_a_traced_nms_follows_its_inputs(rng):
    traced = torch.jit.trace(lambda boxes, scores: visionops.nms(boxes, scores, 0.3), detections(rng, 9)[1:3])
    inputs = detections(rng, 40)[1:3]
    assert_array_equal(traced(*inputs), visionops.nms(*inputs, 0.3))

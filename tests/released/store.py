"""Writes what users may have stored with the visionops that is installed: python tests/released/store.py FOLDER

Run it once for each release that changes a format, and never again for the same folder.
"""

import functools
import importlib
import inspect
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import visionops.nn
import visionops.npu
import visionops.transforms

PUBLIC = ["visionops", "visionops.nn", "visionops.npu", "visionops.onnx", "visionops.transforms", "transforms_plugin"]
OPS = ["roi_pooling", "roi_pooling_backward", "roi_align_rotated", "roi_align_rotated_backward", "nms"]


def parameters(function):
    return [
        [name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for name, each in inspect.signature(function).parameters.items()
    ]


def public_objects():
    for module in map(importlib.import_module, PUBLIC):
        for name in module.__all__:
            yield f"{module.__name__}:{name}", getattr(module, name)


def signatures():
    found = {name: parameters(value) for name, value in public_objects()}
    return found | {
        f"{name}.forward": parameters(value.forward) for name, value in public_objects() if hasattr(value, "forward")
    }


def modules():
    """Each with its arguments. Between them they use every value that an exported program can hold."""
    maps = (torch.arange(2 * 8 * 7 * 9) * 7919 % 101).float().reshape(2, 8, 7, 9)
    rois = torch.tensor([[0, 1.5, 2, 11, 9], [1, -3, 0.5, 20, 16]])
    nn = visionops.nn
    pooling = {
        "roi_align": nn.RoIAlign((2, 3), 0.5, 2),
        "roi_align_aligned_max": nn.RoIAlign(2, 0.5, aligned=True, mode="max"),
        "roi_align_max_corner": nn.RoIAlign(2, 0.5, mode="max_corner"),
        "roi_pool": nn.RoIPool(2, 0.5),
        "ps_roi_align": nn.PSRoIAlign(2, 0.5),
        "ps_roi_pool": nn.PSRoIPool(2, 0.5),
        "ps_roi_pool_rfcn": nn.PSRoIPool(2, 0.5, convention="rfcn"),
    }
    turned_rois = torch.tensor([[0, 6, 5, 9.5, 7, 30], [1, 8.5, 8, 23, 15.5, -100]])
    boxes = torch.tensor([[0, 0, 9, 9], [1, 1, 9, 10], [2, 2, 5, 5], [20, 20, 26, 29], [21, 20, 26, 28.5]])
    scores, classes = torch.tensor([0.5, 0.9, 0.4, 0.7, 0.8]), torch.tensor([0, 0, 0, 1, 2])
    turned_boxes = torch.cat([boxes, 40 * scores[:, None]], 1)
    suppression = {
        "nms": (functools.partial(visionops.nms, iou_threshold=0.5), (boxes, scores)),
        "nms_rotated": (functools.partial(visionops.nms, iou_threshold=0.3, fmt="cxcywhr"), (turned_boxes, scores)),
        "nms_batched": (
            functools.partial(visionops.batched_nms, iou_threshold=0.5, max_output=3, mode="ios"),
            (boxes, scores, classes),
        ),
    }
    steps = [
        v2.RandomRotation((20, 20), InterpolationMode.BILINEAR),
        v2.Resize((5, 6)),
        v2.RandomHorizontalFlip(1),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5], [0.25]),
    ]
    v1_steps = [v1.RandomRotation((20, 20), InterpolationMode.BILINEAR), v1.Resize((5, 6)), v1.ToTensor()]
    return {name: (module, (maps, rois)) for name, module in pooling.items()} | {
        "npu_ps_roi_pool": (visionops.npu.PSROIPool(2, 2, 0.5, 2, 2), (maps, rois.T[None].contiguous())),
        "roi_align_rotated": (nn.RoIAlignRotated((2, 3), 0.5, 2), (maps, turned_rois)),
        **suppression,
        "compose": (visionops.transforms.Compose(steps), (maps[0, :3].byte(),)),
        "compose_v1": (visionops.transforms.Compose(v1_steps), (Image.fromarray(maps[0, 0].byte().numpy()),)),
    }


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def save_scripted(module, path):
    """Save a module as TorchScript, without the notes on its source, which hold this machine's paths."""
    torch.jit.save(torch.jit.script(module), whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(name, source.read(name))


def exported(module, arguments):
    program = torch.export.export(module if isinstance(module, torch.nn.Module) else Calling(module), arguments)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds this machine's paths
    program.example_inputs = None
    return program


def main(folder):
    folder.mkdir()
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in signatures().items()]
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    functions = {name: value for name, value in public_objects() if not name.startswith("visionops.onnx")}
    (folder / "functions.pickle").write_bytes(pickle.dumps(functions))
    calls = {name: (module, arguments, module(*arguments)) for name, (module, arguments) in modules().items()}
    torch.save(calls, folder / "modules.pt")
    operands = {}
    for name, (module, arguments) in modules().items():
        if not name.startswith("compose"):
            program = exported(module, arguments)
            torch.export.save(program, folder / f"{name}.pt2")
            call = next(node for node in program.graph.nodes if "visionops" in str(node.target))
            operands[name] = call.args[3 if name.startswith("nms") else 2 :]
        if type(module).__module__ == "visionops.nn":
            save_scripted(module, folder / f"{name}.torchscript")
    schemas = [str(getattr(torch.ops.visionops, name).default._schema) for name in OPS]
    (folder / "ops.json").write_text(json.dumps({"torch": torch.__version__, "schemas": schemas, "operands": operands}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""What was written against a release, or stored with one, keeps working. store.py made each format's folder."""

import functools
import importlib
import json
import pickle
from pathlib import Path

import pytest
import torch
from helpers import run_code
from released.store import parameters

import visionops.nn  # noqa: F401  # registers the ops

pytestmark = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda p: p.name)

# Defaults that have changed, each with an upgrade step in the changelog.
NEW_DEFAULTS = {("visionops:letterbox", "fill"): "None"}
# The results were stored on x86-64 with AVX2. Other CPUs fuse other steps, so their last bits differ. The maps hold
# 0 to 100, and a wrong convention would move a result by whole numbers.
ROUNDING = {"atol": 1e-4, "rtol": 1e-5}
# A byte is promised within one level. One of the two pipelines then divides by a deviation of 0.25.
LEVELS = {"compose": 1 / 255 / 0.25, "compose_v1": 1 / 255}


def find(name):
    module, path = name.split(":")
    return functools.reduce(getattr, path.split("."), importlib.import_module(module))


def stored_calls(folder):
    return torch.load(folder / "modules.pt", weights_only=False)


def test_signatures_only_gain_optional_parameters(folder):
    for name, released in json.loads((folder / "signatures.json").read_text()).items():
        if name.startswith("visionops.onnx"):  # its signature is onnx's
            assert importlib.util.find_spec("onnx") is None or find(name)
            continue
        current = parameters(find(name))
        released = [[each, kind, NEW_DEFAULTS.get((name, each), default)] for each, kind, default in released]
        positional = [each for each in released if each[1] != "KEYWORD_ONLY"]
        assert current[: len(positional)] == positional, name
        assert all(each in current for each in released), name
        assert all(each[2] is not None for each in current if each not in released), name


def test_pickled_functions_and_classes_load(folder):
    for name, value in pickle.loads((folder / "functions.pickle").read_bytes()).items():
        assert value is find(name)


def test_pickled_modules_give_their_results(folder):
    for name, (module, arguments, expected) in stored_calls(folder).items():
        tolerance = ROUNDING | {"atol": ROUNDING["atol"] + LEVELS.get(name, 0)}
        torch.testing.assert_close(module(*arguments), expected, **tolerance)


def test_the_ops_keep_their_schemas_and_the_meaning_of_their_numbers(folder):
    stored, ops = json.loads((folder / "ops.json").read_text()), torch.ops.visionops
    for schema in stored["schemas"]:
        name = schema.removeprefix("visionops::").partition("(")[0]
        assert str(getattr(ops, name).default._schema) == schema
    for name, operands in stored["operands"].items():
        _, arguments, expected = stored_calls(folder)[name]
        if name.startswith("nms"):
            boxes, scores, *classes = arguments
            assert torch.equal(ops.nms(boxes, scores, *(classes or [None]), *operands), expected)
            continue
        maps, rois = arguments
        if name == "roi_align_rotated":
            result = ops.roi_align_rotated(maps, rois, *operands)
        else:
            result = ops.roi_pooling(maps, rois if rois.ndim == 2 else rois[0].T, *operands)[0]
        torch.testing.assert_close(result, expected, **ROUNDING)


def test_scripted_modules_load_and_give_their_results(folder):
    paths = list(folder.glob("*.torchscript"))
    if not paths or not hasattr(torch.jit, "load"):
        pytest.skip("this format or this torch has no TorchScript")
    for path in paths:
        module, arguments, _ = stored_calls(folder)[path.stem]
        assert torch.equal(torch.jit.load(path)(*arguments), module(*arguments))


def test_exported_programs_load_in_a_new_process_and_give_their_results(folder):
    if torch.__version__ < json.loads((folder / "ops.json").read_text())["torch"].split("+")[0]:
        pytest.skip("a newer torch wrote them")
    code = f"""
        import pathlib, torch, visionops.nn
        programs = {{path.stem: torch.export.load(path).module() for path in pathlib.Path().glob("*.pt2")}}
        calls = torch.load("modules.pt", weights_only=False)
        for name, program in programs.items():
            torch.testing.assert_close(program(*calls[name][1]), calls[name][2], **{ROUNDING})
        print(len(programs))
    """
    assert int(run_code(code, cwd=folder).stdout) == len(list(folder.glob("*.pt2"))) > 0

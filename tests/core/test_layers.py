"""Imports go down only."""

import graphlib
import re

import pytest
from helpers import ROOT


def within(package, *names):
    return [f"{package}.{name}" for name in names]


# A part may import those on earlier rows. docs/development.md has the same map, from the top.
LAYERS = [
    within("visionops", "_torch"),
    within("visionops", "_core"),
    [*within("visionops", "_kernels"), "_transforms_plugin_startup"],
    within("visionops", "_boxes", "_codecs", "_filters", "_pixels", "_pooling", "_warps"),
    within("visionops", "_serving", "_volumes"),
    within("visionops", "__init__", "_threads", "nn", "npu", "onnx", "transforms"),
    within("transforms_plugin", "_state"),
    within("transforms_plugin", "_shared"),
    within("transforms_plugin", "_loader", "_opencv", "_pillow", "_torch", "_torchvision"),
    within("transforms_plugin", "_fusing"),
    within("transforms_plugin", "_patching"),
    within("transforms_plugin", "_compare", "_workers"),
    within("transforms_plugin", "__init__"),
    [*within("transforms_plugin", "__main__"), *within("visionops", "_cli")],
    within("visionops", "__main__", "_pyinstaller"),
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}
SOURCES = {
    path.relative_to(ROOT).with_suffix("").parts: path
    for package in ("visionops", "transforms_plugin", "_transforms_plugin_startup")
    for path in (ROOT / package).rglob("*.py*")
    if path.suffix in (".py", ".pyx")
}
pytestmark = pytest.mark.skipif(not SOURCES, reason="needs the sources")


def imported_by(module):
    text = SOURCES[module].read_text()
    for path in re.findall(r"(?m)^ *c?import ([\w.]+)", text):
        base = tuple(path.split("."))
        yield from (each for each in [base, (*base, "__init__")] if each in SOURCES)
    for dots, path, names in re.findall(r"from (\.*)([\w.]*) c?import (\([^)]*\)|.*)", text):
        base = (*(module[: -len(dots)] if dots else ()), *filter(None, path.split(".")))
        for name in re.findall(r"\w+", re.sub(r"#.*| as \w+", "", names)):
            found = [each for each in [(*base, name), (*base, name, "__init__"), base] if each in SOURCES]
            yield from found[:1] or [each for each in [(*base, "__init__")] if each in SOURCES]


def part_of(module):
    return module[0] if module[0] == "_transforms_plugin_startup" else ".".join(module[:2])


def test_no_part_imports_one_beside_or_above_it():
    pairs = {(part_of(module), part_of(other)) for module in SOURCES for other in imported_by(module)}
    assert ("visionops._warps", "visionops._kernels") in pairs
    assert ("_transforms_plugin_startup", "visionops._core") in pairs
    assert {part_of(module) for module in SOURCES} == set(HEIGHTS)
    assert {(a, b) for a, b in pairs if a != b and HEIGHTS[a] <= HEIGHTS[b]} == set()


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: set(imported_by(module)) for module in SOURCES}).static_order()
    assert set(order) == set(SOURCES)

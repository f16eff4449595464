"""Imports go down only."""

import graphlib
import re

import pytest
from helpers import ROOT

# A package may import those on earlier rows.
LAYERS = [
    ["_torch"],
    ["_core"],
    ["_kernels"],
    ["_boxes", "_codecs", "_filters", "_pixels", "_pooling", "_warps"],
    ["_serving", "_volumes"],
    ["__init__", "_threads", "nn", "npu", "onnx", "transforms"],
    ["transforms_plugin"],
    ["_cli"],
    ["__main__"],
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}
SOURCES = {
    path.relative_to(ROOT).with_suffix("").parts: path
    for package in ("visionops", "transforms_plugin")
    for path in (ROOT / package).rglob("*.py*")
    if path.suffix in (".py", ".pyx")
}
pytestmark = pytest.mark.skipif(not SOURCES, reason="needs the sources")


def imported_by(module):
    for dots, path, names in re.findall(r"from (\.*)([\w.]*) c?import (\([^)]*\)|.*)", SOURCES[module].read_text()):
        base = (*(module[: -len(dots)] if dots else ()), *filter(None, path.split(".")))
        for name in re.findall(r"\w+", re.sub(r"#.*| as \w+", "", names)):
            found = [each for each in [(*base, name), (*base, name, "__init__"), base] if each in SOURCES]
            yield from found[:1] or [each for each in [(*base, "__init__")] if each in SOURCES]


def package_of(module):
    return module[1] if module[0] == "visionops" else module[0]


def test_no_package_imports_one_beside_or_above_it():
    pairs = {(package_of(module), package_of(other)) for module in SOURCES for other in imported_by(module)}
    assert ("_warps", "_kernels") in pairs
    assert {(a, b) for a, b in pairs if a != b and HEIGHTS[a] <= HEIGHTS[b]} == set()


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: set(imported_by(module)) for module in SOURCES}).static_order()
    assert set(order) == set(SOURCES)

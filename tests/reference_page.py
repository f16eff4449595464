"""Writes docs/reference.md from the signatures and docstrings of the public API."""

import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
MODULES = ["transforms_plugin", "visionops", "visionops.transforms", "visionops.nn", "visionops.npu", "visionops.onnx"]
INTRODUCTION = """# Reference

Every public function and class. `make reference` writes this page from the source, and a test keeps it in step.
"""


def entry(name, value):
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
    text = re.sub(r"(?m)^Args:\n", "", inspect.cleandoc(value.__doc__))
    text = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", text)
    # ONNX's runtime makes this one, with arguments of its own.
    signature = "" if value.__module__ == "visionops.onnx" else f"```text\n{name}{inspect.Signature(bare)}\n```\n\n"
    return f"### {name}\n\n{signature}" + re.sub(r"(?m)^ {8}", "  ", text) + "\n"


def page():
    sections = [INTRODUCTION]
    for module in map(importlib.import_module, MODULES):
        sections += [f"## `{module.__name__}`\n", *(entry(name, getattr(module, name)) for name in module.__all__)]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

"""Prints the benchmark tables and draws the README's chart: python -m benchmarks [GROUP...] [--publish]"""

import argparse
import importlib
import re
from pathlib import Path

import cv2
import torch

GROUPS = [
    "loaders",
    "decoding",
    "pipelines",
    "pillow",
    "tensors",
    "warps",
    "pooling",
    "boxes",
    "detection",
    "serving",
    "batches",
    "vectors",
    "sweep",
]
PAGES = [Path(__file__).parent.parent / "docs" / name for name in ("benchmarks.md", "operations.md")]


def publish(group: str, text: str) -> None:
    """Replace a group's tables, on whichever page has them."""
    section = re.compile(f"(?s)(<!-- {group} -->\n).*?(<!-- end -->)")
    for page in PAGES:
        page.write_text(section.sub(lambda match: match[1] + text + match[2], page.read_text("utf-8")), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; the default is all")
    parser.add_argument("--publish", action="store_true", help="also put the tables into the manual")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown group: {', '.join(unknown)}")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for group in options.groups or GROUPS:
        text = ""
        for table in importlib.import_module(f"benchmarks.{group}").run():
            print(table, flush=True)
            text += f"{table}\n"
        if options.publish:
            publish(group, text)


if __name__ == "__main__":
    main()

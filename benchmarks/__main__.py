"""Prints the benchmark tables and draws the README's chart: python -m benchmarks [GROUP...] [--publish]"""

import argparse
import importlib

import cv2
import torch

from .manual import publish

GROUPS = [
    "loaders",
    "libraries",
    "decoding",
    "pipelines",
    "pillow",
    "tensors",
    "warps",
    "volumes",
    "pooling",
    "boxes",
    "detection",
    "serving",
    "batches",
    "vectors",
    "sweep",
]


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
        tables = []
        for table in importlib.import_module(f"benchmarks.{group}").run():
            print(table, flush=True)
            tables.append(table)
        if options.publish and tables:
            publish(group, tables)


if __name__ == "__main__":
    main()

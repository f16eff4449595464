"""The `visionops` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__


def _at_least(low: int) -> "type[int]":
    def count(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}")
        return int(text)

    return count  # type: ignore[return-value]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="visionops", description="Fast CPU kernels for vision.")
    parser.add_argument("--version", action="version", version=f"visionops {__version__}")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("info", help="show versions, the instruction set, threads and the plugin's exactness")
    demo = commands.add_parser("demo", help="time a training recipe on PIL images, stock and then patched")
    demo.add_argument("images", nargs="?", type=Path, metavar="IMAGE_OR_FOLDER", help="default: a built-in sample")
    demo.add_argument("--output", type=Path, default=Path("visionops-demo.png"), help="the contact sheet to write")
    demo.add_argument("--samples", type=_at_least(1), default=512, help="images per run (default: 512)")
    demo.add_argument("--workers", type=_at_least(0), help="DataLoader workers (default: 1, where it can)")
    options = parser.parse_args(arguments)

    if options.command == "info":
        from .info import show_info

        show_info()
    elif options.command == "demo":
        try:
            import transforms_plugin  # noqa: F401  # first, since it says what to install

            from .demo import run_demo
        except ModuleNotFoundError as error:
            sys.exit(f"visionops demo: {error}")
        run_demo(options.images, options.output, options.samples, options.workers)
    else:
        parser.print_help()
    return 0

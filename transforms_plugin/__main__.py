"""Runs an unedited script with the plugin on: python -m transforms_plugin train.py ARGS"""

import atexit
import os
import runpy
import sys

from . import stats

USAGE = "usage: python -m transforms_plugin [--report] (SCRIPT | -m MODULE) [ARGS...]"


def _report(process: int) -> None:
    """In one write, so that the ranks of a job do not mix their lines."""
    if os.getpid() != process:
        return
    rank, counts = f", rank {os.environ['RANK']}" if "RANK" in os.environ else "", stats(workers=True)
    lines = [
        f"transforms_plugin{rank}: " + ("calls, with those of workers" if counts else "no call reached the plugin")
    ]
    for op, entry in sorted(counts.items()):
        fallbacks = [f"; {count:,} left to their library ({reason})" for reason, count in entry["fallback"].items()]
        lines.append(f"  {op:22}{entry['fast']:>12,} fast{''.join(fallbacks)}")
    sys.stderr.write("\n".join(lines) + "\n")


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["--report"]:
        del arguments[0]
        if arguments:
            atexit.register(_report, os.getpid())
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
    elif len(arguments) > 1 and arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif not arguments or arguments[0].startswith("-"):
        sys.exit(USAGE)
    elif not os.path.exists(arguments[0]):
        sys.exit(f"transforms_plugin: cannot open {arguments[0]!r}: no such file")
    else:
        sys.argv = arguments
        # As `python SCRIPT` does. Workers need the script's path to hold after a chdir.
        sys.path.insert(0, os.path.dirname(os.path.realpath(arguments[0])))
        runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")


if __name__ == "__main__":
    main()

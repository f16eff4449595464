"""Runs an unedited script with the plugin on: python -m transforms_plugin train.py ARGS"""

import os
import runpy
import signal
import subprocess
import sys
from typing import NoReturn

from _transforms_plugin_startup import launched
from _transforms_plugin_startup.report import report_at_exit

from . import _interpreter_options

USAGE = "usage: python -m transforms_plugin [--report] (SCRIPT | -m MODULE) [ARGS...]"


def _run_in_fresh_interpreter(arguments: list[str], *, report: bool) -> NoReturn:
    """Become `python ARGUMENTS`, in an environment that patches each Python process once it imports torch."""
    command, environment = [sys.executable, *arguments], launched.environment(report=report)
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    # Windows cannot replace a process. The script gets Ctrl-C too, and decides what it means.
    script = subprocess.Popen(command, env=environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(script.wait())


def _run_here(arguments: list[str], *, report: bool) -> None:
    """Run the script in this process, for a debugger or profiler that started it, or a Python with -E, -I or -S."""
    if report:
        report_at_exit(even_if_empty=True)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        # As `python SCRIPT` does. Workers need the script's path to hold after a chdir.
        sys.path.insert(0, os.path.dirname(os.path.realpath(arguments[0])))
        runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")


def main() -> None:
    arguments = sys.argv[1:]
    report = arguments[:1] == ["--report"]
    if report:
        del arguments[0]
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    names_module = len(arguments) > 1 and arguments[0] == "-m"
    if not names_module:
        if not arguments or arguments[0].startswith("-"):
            sys.exit(USAGE)
        if not os.path.exists(arguments[0]):
            sys.exit(f"transforms_plugin: cannot open {arguments[0]!r}: no such file")
    if _interpreter_options is None:
        _run_here(arguments, report=report)
    else:
        _run_in_fresh_interpreter([*_interpreter_options, *arguments], report=report)


if __name__ == "__main__":
    main()

"""What the launcher leaves in the environment, and what each Python process under it does with that."""

import os
import sys

from . import hook

_REPORT = "_TRANSFORMS_PLUGIN_REPORT"


def interpreter_options() -> list[str] | None:
    """Find the options before `-m`, if Python is importing the package in order to run `-m transforms_plugin`.

    The answer is None if it is not, or if those options would keep a fresh interpreter from running our sitecustomize.
    """
    if getattr(sys, "argv", [])[:1] != ["-m"] or sys.flags.ignore_environment or sys.flags.no_site:
        return None
    *options, module = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1] or [""]
    if module == "transforms_plugin":
        letters = options.pop()  # "-m", or "-um" and the like
    elif module.startswith("-") and module.endswith("mtransforms_plugin"):
        letters = module.removesuffix("transforms_plugin")
    else:
        return None
    if letters != "-m":
        options.append(letters.removesuffix("m"))
    return options


def environment(*, report: bool) -> dict[str, str]:
    """Make the environment in which every Python process calls `start`."""
    package = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.join(package, "site")]
    if os.environ.get("PYTHONPATH"):
        folders.append(os.environ["PYTHONPATH"])
    if os.path.dirname(package) == os.getcwd():  # `-m` looks there, and a script does not
        folders.append(os.getcwd())
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    if report:
        variables[_REPORT] = "script"
    return variables


def start() -> None:
    """Have the plugin follow torch into this process, and report at exit if the launcher was asked to."""
    hook.arm()
    if _REPORT in os.environ:
        from .report import report_at_exit  # only now, since it imports multiprocessing

        report_at_exit(even_if_empty=os.environ[_REPORT] == "script")
        os.environ[_REPORT] = "subprocess"  # most of which never use torchvision, and should say nothing

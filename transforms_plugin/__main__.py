"""Runs an unedited script with the plugin on: python -m transforms_plugin train.py ARGS"""

import os
import runpy
import sys

USAGE = "usage: python -m transforms_plugin (SCRIPT | -m MODULE) [ARGS...]"


def main() -> None:
    arguments = sys.argv[1:]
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

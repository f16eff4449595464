"""Arms the plugin in every Python process under the launcher. Python imports this module as it starts."""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]

    # The script may start the Python of another environment, which is left alone.
    if importlib.util.find_spec("_transforms_plugin_startup") is not None:
        importlib.import_module("_transforms_plugin_startup.launched").start()

    # This module hides any other of its name, which must still run.
    ours = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize") is None:
        sys.modules["sitecustomize"] = ours
    else:
        importlib.import_module("sitecustomize")


if __name__ == "sitecustomize":
    _start()

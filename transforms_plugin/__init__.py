"""Importing this package runs torchvision's and Pillow's image ops, RoI pooling and box ops on visionops.

Results are the same, bit for bit. `VISIONOPS_DISABLE=1` turns it off.
"""

import importlib.util

from _transforms_plugin_startup import launched as _launched

if importlib.util.find_spec("torch") is None or importlib.util.find_spec("torchvision") is None:
    raise ModuleNotFoundError(
        "transforms_plugin speeds up torchvision, which is not installed: pip install 'torchvision>=0.24'",
        name="torchvision",
    )

__all__ = ["compare", "disabled", "is_patched", "patch", "stats", "unpatch"]

# `python -m transforms_plugin` hands its script to a fresh interpreter, so importing torch here would be wasted.
_interpreter_options = _launched.interpreter_options()
if _interpreter_options is None:
    from . import _state, _workers
    from ._compare.comparison import compare
    from ._patching import disabled, is_patched, patch, unpatch
    from ._shared.counters import stats

    for _name in __all__:
        globals()[_name].__module__ = __name__  # so that pickles hold no private name
    vars(_state)["stats"] = stats  # where pickles from format 1 look for it

    _workers.start()

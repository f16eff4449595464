"""`visionops info`."""

import platform
import warnings
from importlib import metadata

from .. import __version__, _kernels, get_num_threads


def _installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def _plugin_status() -> tuple[str, dict[str, str]]:
    try:
        import transforms_plugin
    except ModuleNotFoundError:
        return "unavailable without torchvision", {}
    from transforms_plugin._patching import verdicts

    if not transforms_plugin.is_patched():
        return "off, since VISIONOPS_DISABLE is set", {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the list says the same
        return "on", {op: reason or "identical" for op, reason in verdicts().items()}


def show_info() -> None:
    plugin, ops = _plugin_status()  # first, since importing torch changes the thread count
    rows = {
        "visionops": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: _installed_version(name) for name in ("numpy", "torch", "torchvision", "pillow")},
        "instruction set": f"{_kernels.active.name} (available: {', '.join(_kernels.instruction_sets())})",
        "threads": get_num_threads(),
        "plugin": plugin,
    }
    for name, value in rows.items():
        print(f"{name + ':':17}{value}")
    for op, verdict in ops.items():
        print(f"  {op + ':':24}{verdict}")

"""`visionops info`."""

import platform
from importlib import metadata

from .. import __version__, _kernels, get_num_threads


def _installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def _plugin_status() -> str:
    try:
        import transforms_plugin
    except ModuleNotFoundError:
        return "unavailable without torchvision"
    from transforms_plugin._patching import describe

    return describe() if transforms_plugin.is_patched() else "off (VISIONOPS_DISABLE is set, or see the warning above)"


def show_info() -> None:
    plugin = _plugin_status()  # first, since importing torch changes the thread count
    rows = {
        "visionops": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: _installed_version(name) for name in ("numpy", "torch", "torchvision")},
        "instruction set": f"{_kernels.active_name()} (available: {', '.join(_kernels.instruction_sets())})",
        "threads": get_num_threads(),
        "plugin": plugin,
    }
    for name, value in rows.items():
        print(f"{name + ':':17}{value}")

"""`visionops info`."""

import platform
import textwrap
import warnings
from importlib import metadata

from .. import __version__, _kernels, get_num_threads


def _installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def _plugin_status() -> tuple[str, dict[str, str | None]]:
    """Say whether the plugin is on, and for each op why it is left to its library, or None if it is not."""
    try:
        import transforms_plugin
    except ModuleNotFoundError:
        return "unavailable without torchvision", {}
    from transforms_plugin._patching import verdicts

    if not transforms_plugin.is_patched():
        return "off, since VISIONOPS_DISABLE is set", {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the list says the same
        return "on", verdicts()


def show_info() -> None:
    plugin, problems = _plugin_status()  # first, since importing torch changes the thread count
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
    for op, problem in problems.items():
        if problem is not None:
            print(f"  {op + ':':26}{problem}")
    identical = sorted(op for op, problem in problems.items() if problem is None)
    if identical:
        print(textwrap.fill(", ".join(identical), 120, initial_indent=f"{'identical:':17}", subsequent_indent=" " * 17))

"""Tells PyInstaller of the imports that it cannot see: those by name, and those in compiled modules."""

from pathlib import Path

import visionops

_PACKAGE = Path(visionops.__file__).parent
_NOT_LIBRARY = {"_cli", "_pyinstaller", "__main__.py"}


def _modules() -> set[str]:
    """Name every module of the library, without importing any: a kernel module may need another CPU."""
    names = set()
    for path in _PACKAGE.rglob("*"):
        parts = path.relative_to(_PACKAGE).parts
        if path.suffix in (".py", ".so", ".pyd") and parts[0] not in _NOT_LIBRARY:
            name = ".".join(["visionops", *parts[:-1], parts[-1].partition(".")[0]])
            names.add(name.removesuffix(".__init__"))
    return names


hiddenimports = sorted(_modules())

# A program that passes us these libraries' objects imports them itself. One that does not should not carry them.
excludedimports = ["onnx", "torch", "torchvision"]

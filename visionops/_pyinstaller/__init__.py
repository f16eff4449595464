"""PyInstaller's hook, which it finds through the entry point in pyproject.toml."""

import os


def hook_folders() -> list[str]:
    """List the folders in which PyInstaller is to look for hooks."""
    return [os.path.dirname(__file__)]

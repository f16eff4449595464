"""Makes the members of a family's enums plain names, which are much quicker to look up than a class's."""

import enum
from typing import Any


def export_members(namespace: dict[str, Any]) -> None:
    """Add the members of each enum in a module's namespace to that namespace."""
    for value in list(namespace.values()):
        if isinstance(value, enum.EnumType):
            namespace.update(value.__members__)

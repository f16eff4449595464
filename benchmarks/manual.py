"""Puts a group's tables into the manual."""

import re
from collections.abc import Iterable
from pathlib import Path

from .timing import Table

PAGES = [Path(__file__).parent.parent / "docs" / name for name in ("benchmarks.md", "operations.md")]


def publish(group: str, tables: Iterable[Table]) -> None:
    """Replace a group's tables, on whichever page has them."""
    text = "".join(f"{table}\n" for table in tables)
    section = re.compile(f"(?s)(<!-- {group} -->\n).*?(<!-- end -->)")
    for page in PAGES:
        page.write_text(section.sub(lambda match: match[1] + text + match[2], page.read_text("utf-8")), "utf-8")

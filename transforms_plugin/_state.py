"""The process's switches."""

import os
import threading


class _Thread(threading.local):
    is_checking = False


def switch_is_on(name: str) -> bool:
    return os.environ.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")


enabled = False
exact = True
spares_small = True  # whether Target.too_small counts; tests reach the kernels with small images
skipped: frozenset[str] = frozenset()
thread = _Thread()

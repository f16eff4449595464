"""The process's switches."""

import os
import threading


class _Thread(threading.local):
    is_checking = False


def switch_is_on(name: str) -> bool:
    return os.environ.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")


enabled = False
exact = True
spares_slower = True  # whether size floors and `needs_vectors` apply; tests turn it off to reach every kernel
skipped: frozenset[str] = frozenset()
thread = _Thread()

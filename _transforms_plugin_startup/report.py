"""Prints a process's totals as it ends, for the launcher's `--report`."""

import atexit
import os
import sys

from . import counts, inheritance


def _report(process: int, *, even_if_empty: bool) -> None:
    """Write the totals in one piece, so that the ranks of a job do not mix their lines."""
    if os.getpid() != process or counts.ancestors:  # a worker, whose calls are in its parent's report
        return
    totals = counts.totals(reset=False, workers=True)
    if not totals and not even_if_empty:
        return
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK")
    name = "transforms_plugin" if rank is None else f"transforms_plugin, rank {rank}"
    lines = [f"{name}: calls, with those of workers" if totals else f"{name}: no call reached the plugin"]
    for op in sorted({op for op, _ in totals}):
        line = f"  {op:22}{totals[op, None]:>12,} fast"
        for (other, reason), count in totals.items():
            if other == op and reason is not None:
                line += f"; {count:,} left to their library ({reason})"
        lines.append(line)
    sys.stderr.write("\n".join(lines) + "\n")


def report_at_exit(*, even_if_empty: bool) -> None:
    """Print the calls of this process and of its workers when it ends."""
    inheritance.pass_to_children()
    atexit.register(_report, os.getpid(), even_if_empty=even_if_empty)

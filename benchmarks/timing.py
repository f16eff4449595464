"""Times contenders side by side, and formats tables."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch

import transforms_plugin
import visionops
from visionops import _kernels

Call = Callable[[], Any]


def _seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _ready(call: Call) -> Call:
    if isinstance(call, Prepared):
        call.prepare()
        return call.call
    return call


def race(*calls: Call, seconds: float = 1.0, rounds: int = 7) -> list[float]:
    """Median wall times. Contenders take turns, and a short call repeats within its turn.

    A turn starts with a warm-up, unless a call takes seconds: a virtual machine takes back the memory that lay
    free during the turn before, and whoever came next would pay to fetch it again.
    """
    estimates = []
    for call in calls:
        call = _ready(call)
        call()
        quickest = _seconds(call)
        if quickest < 0.1:  # one call that meets fresh pages must not decide how a short one is timed
            quickest = min(quickest, *[_seconds(call) for _ in range(4)])
        estimates.append(quickest)
    times: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < deadline:
        rounds -= 1
        for call, estimate, samples in zip(calls, estimates, times):
            call = _ready(call)
            if estimate < 2:
                call()
            samples.extend(_seconds(call) for _ in range(min(max(int(0.02 / estimate), 1), 20)))
    return [statistics.median(samples) for samples in times]


class Prepared:
    """A call that needs the plugin or the thread count in a certain state. race() switches it before timing."""

    def __init__(self, prepare: Call, call: Call) -> None:
        self.prepare, self.call = prepare, call

    def __call__(self) -> Any:
        self.prepare()
        return self.call()


def stock(call: Call) -> Call:
    return Prepared(transforms_plugin.unpatch, call)


def patched(call: Call, op: str | None, exact: bool = True) -> Prepared:
    """Also checks that the call takes the fast path of `op`, if one is named."""
    run = Prepared(lambda: transforms_plugin.patch(exact=exact), call)
    transforms_plugin.stats(reset=True)
    run()
    assert op is None or transforms_plugin.stats()[op]["fast"] > 0
    return run


def on_threads(count: int, call: Call) -> Call:
    return Prepared(lambda: visionops.set_num_threads(count), call)


def thread_gains(call: Call) -> tuple[float, float]:
    """What a second thread gains in one call, and what the machine gives two separate calls at that same time."""
    with ThreadPoolExecutor(1) as pool:

        def twice() -> Any:
            other = pool.submit(call)
            return call(), other.result()

        one, two, both = race(on_threads(1, call), on_threads(2, call), on_threads(1, twice), seconds=4)
    visionops.set_num_threads(None)
    return one / two, 2 * one / both


def seeded(call: Call) -> Any:
    torch.manual_seed(0)
    return call()


@contextlib.contextmanager
def instruction_set(name: str) -> Iterator[None]:
    before, _kernels.active = _kernels.active, _kernels.Kernels(name)
    try:
        yield
    finally:
        _kernels.active = before


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def us(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: list[Sequence[str]] = field(default_factory=list)
    footer: str = ""
    ends_in_words: bool = False  # its last column is text, and stands to the left as the first does

    def add(self, *cells: str) -> None:
        self.rows.append(cells)

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        words = {0, len(widths) - 1} if self.ends_in_words else {0}
        pads = [str.ljust if column in words else str.rjust for column in range(len(widths))]
        lines = [[pad(cell, width) for pad, cell, width in zip(pads, row, widths)] for row in rows]
        lines.insert(1, [("-" if pad is str.ljust else ":").rjust(width, "-") for pad, width in zip(pads, widths)])
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"### {self.title}\n\n{body}\n" + (f"\n{self.footer}\n" if self.footer else "")

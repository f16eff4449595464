"""Runs a dataset or a DataLoader with and without the plugin, and reports on both its samples and its time."""

import contextlib
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from visionops._core.checks import integer

from .._patching import is_patched, verdicts
from .stopwatch import HAND_OVER, Stopwatch, Timing
from .trials import WARM_UP, Source, Step, dataset_source, loader_source, run_pass, seed

_REST, _ALL = "the rest", "all"


class Row(NamedTuple):
    name: str
    before: float  # seconds per sample
    after: float
    path: str


@dataclass(frozen=True)
class Report:
    """What `compare` found. It prints as a table."""

    identical: bool | None  # None if the dataset does not repeat itself even without the plugin
    speedup: float
    samples: int
    _rows: tuple[Row, ...]  # the last is the sum of the others
    _first_difference: int | None

    def __str__(self) -> str:
        title = "CPU ms per sample"
        width = max(len(title), *(len(row.name) for row in self._rows))
        lines = [f"{title:{width}}  {'stock':>8}  {'plugin':>8}  {'gain':>6}"]
        for name, before, after, path in self._rows:
            gain = f"{before / after:5.1f}x" if before and after else " " * 6
            lines.append(f"{name:{width}}  {before * 1e3:8.3f}  {after * 1e3:8.3f}  {gain}  {path}".rstrip())
        if self.identical is None:
            lines.append(
                "The samples cannot be compared: even without the plugin, the same seeds give other ones. "
                "The dataset has randomness or state of its own."
            )
        elif self.identical:
            lines.append(f"All {self.samples} samples are identical.")
        else:
            lines.append(f"The samples differ, first at number {self._first_difference} of those that were drawn.")
        *parts, whole = self._rows
        largest = max(parts, key=lambda row: row.after)
        lines.append(f"The largest share that is left: {largest.name}, {largest.after / (whole.after or 1):.0%}.")
        return "\n".join(lines)

    __repr__ = __str__


@contextlib.contextmanager
def _as_in_a_worker() -> Iterator[None]:
    states, threads = (torch.get_rng_state(), np.random.get_state(), random.getstate()), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])


class _Trial:
    """Runs passes over a source, and shows their progress."""

    def __init__(self, source: Source, stopwatch: Stopwatch, progress: tqdm) -> None:
        self.source, self.stopwatch, self.progress = source, stopwatch, progress

    def one_pass(self, *, plugin: bool) -> list[Step]:
        steps = []
        for step in run_pass(self.source, self.stopwatch, plugin=plugin):
            steps.append(step)
            self.progress.update(step.samples)
        return steps

    def both_passes(self) -> tuple[list[Step], list[Step]]:
        """Run stock's pass and the plugin's in turns, so that both meet the same load on the machine."""
        if not self.source.allows_two_passes:
            return self.one_pass(plugin=False), self.one_pass(plugin=True)
        stock, patched = (run_pass(self.source, self.stopwatch, plugin=plugin) for plugin in (False, True))
        steps: dict[Iterator[Step], list[Step]] = {stock: [], patched: []}
        unfinished = [stock, patched]
        with contextlib.closing(stock), contextlib.closing(patched):
            while unfinished:
                for each in list(unfinished):
                    step = next(each, None)
                    if step is None:
                        unfinished.remove(each)
                    else:
                        steps[each].append(step)
                        self.progress.update(step.samples)
                unfinished.reverse()  # whichever is second finds the file in the cache
        return steps[stock], steps[patched]

    def run(self) -> tuple[list[Step], list[Step], list[Step]]:
        """Return stock's steps, the plugin's, and stock's from another pass."""
        if self.source.has_workers:
            verdicts()  # so that forked workers need no self-check
            stock, patched = self.both_passes()
            again = stock if _first_difference(stock, patched) is None else self.one_pass(plugin=False)
            return stock, patched, again
        with self.stopwatch.finding():
            first = self.one_pass(plugin=False)
        verdicts()  # so that no self-check is timed
        with self.stopwatch.running():
            return *self.both_passes(), first


def _first_difference(steps: list[Step], others: list[Step]) -> int | None:
    """Find the number of the first sample that differs, or of the first in a batch that does."""
    number = 0
    for step, other in itertools.zip_longest(steps, others):
        if step is None or other is None or step.digest != other.digest:
            return number
        number += step.samples
    return None


def _per_sample(steps: list[Step]) -> defaultdict[str, Timing]:
    """Average the laps of a pass, row by row."""
    laps = [step.lap for step in steps if step.lap is not None]
    samples = sum(step.samples for step in steps if step.lap is not None)
    if steps and not laps:
        raise ValueError(f"the loader ended too soon: its workers need more than {WARM_UP} batches each")
    rows: defaultdict[str, Timing] = defaultdict(Timing)
    for lap in laps:
        for name, timing in lap.rows.items():
            rows[name].seconds += timing.seconds / samples
            rows[name].paths |= timing.paths
    whole = sum(lap.seconds / samples for lap in laps)
    rows[_REST].seconds = max(whole - sum(timing.seconds for timing in rows.values()), 0)
    rows[_ALL].seconds = whole
    return rows


def _path(timing: Timing) -> str:
    if not timing.seconds:
        return "never called"
    parts = sorted(f"falls back ({op}: {reason})" for op, reason in timing.paths if reason is not None)
    if any(reason is None for _, reason in timing.paths):
        parts.insert(0, "fast path")
    return "; ".join(parts) or "not covered"


def _rows(stock: list[Step], patched: list[Step]) -> list[Row]:
    before, after = _per_sample(stock), _per_sample(patched)
    names = [name for name in before | after if name not in (HAND_OVER, _REST, _ALL)]
    if HAND_OVER in after:
        names.append(HAND_OVER)
    rows = [Row(name, before[name].seconds, after[name].seconds, _path(after[name])) for name in names]
    return rows + [Row(name, before[name].seconds, after[name].seconds, "") for name in (_REST, _ALL)]


def compare(dataset: Any, samples: int = 100) -> Report:
    """Draw samples from a dataset or a DataLoader with and without the plugin, on the same seeds and on one thread.

    The report has `.identical` and `.speedup`. It prints the CPU time of decoding, of each kind of transform and, for a
    DataLoader, of handing over its batches. The dataset may be map-style or iterable. A DataLoader is run with its own
    workers and collation. torch's, NumPy's and Python's random states are restored afterwards.
    """
    samples, stopwatch = integer(samples, "samples", 1, 2**31), Stopwatch()
    with _as_in_a_worker():
        seed(0)  # for a loader's sampler
        if isinstance(dataset, DataLoader):
            source = loader_source(dataset, samples, stopwatch)
        else:
            source = dataset_source(dataset, samples)
        if not is_patched():
            raise RuntimeError("compare needs the plugin on: call patch(), and unset VISIONOPS_DISABLE")
        with tqdm(desc="compare", unit=" samples", leave=False) as progress:
            stock, patched, again = _Trial(source, stopwatch, progress).run()
    if not again:
        raise ValueError("dataset has no samples")
    rows, difference = _rows(stock, patched), _first_difference(stock, patched)
    return Report(
        difference is None if _first_difference(stock, again) is None else None,
        rows[-1].before / (rows[-1].after or 1e-9),
        sum(step.samples for step in stock),
        tuple(rows),
        difference,
    )

"""Runs a dataset or a DataLoader with and without the plugin, and reports on both its samples and its time."""

import contextlib
import functools
import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from visionops._core.checks import integer

from .._patching import is_patched, verdicts
from .report import Report, most_of_the_rest, rows_of
from .stopwatch import Stopwatch
from .trials import Source, Step, run_pass, seed, source_of

# A short pass is watched again, for enough looks at its stack: to this CPU time, but within this wall time and count.
_ENOUGH_SECONDS, _MOST_WALL_SECONDS, _MOST_REPEATS = 0.15, 0.5, 20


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


def _both_passes(source: Source, progress: tqdm, *, watches: bool, times: int = 1) -> list[list[Step]]:
    """Run stock's pass and the plugin's, in turns if the source allows, so that both meet the same load."""
    stopwatch = Stopwatch()
    stock, patched = (run_pass(source, stopwatch, times, watches, plugin=plugin) for plugin in (False, True))
    steps: dict[Iterator[Step], list[Step]] = {stock: [], patched: []}
    unfinished = [stock, patched]
    watching = stopwatch.watching() if watches and not source.has_workers else contextlib.nullcontext()
    with watching, contextlib.closing(stock), contextlib.closing(patched):
        while unfinished:
            for each in unfinished[: 2 if source.allows_two_passes else 1]:
                step = next(each, None)
                if step is None:
                    unfinished.remove(each)
                else:
                    steps[each].append(step)
                    progress.update(step.samples)
            if source.allows_two_passes:
                unfinished.reverse()  # whichever is second finds the file in the cache
    return list(steps.values())


def _first_difference(steps: list[Step], others: list[Step]) -> int | None:
    """Find the number of the first sample that differs, or of the first in a batch that does."""
    number = 0
    for step, other in itertools.zip_longest(steps, others):
        if step is None or other is None or step.value != other.value:
            return number
        number += step.samples
    return None


def _repeats(steps: list[Step]) -> int:
    seconds = sum(step.lap.seconds for step in steps if step.lap) + 1e-9
    wall_seconds = sum(step.lap.wall_seconds for step in steps if step.lap) + 1e-9
    return int(min(_ENOUGH_SECONDS / seconds, _MOST_WALL_SECONDS / wall_seconds, _MOST_REPEATS))


def compare(dataset: Any, samples: int = 100) -> Report:
    """Draw samples from a dataset or a DataLoader with and without the plugin, on the same seeds and on one thread.

    The report has `.identical` and `.speedup`. It prints the CPU time of decoding, of each kind of transform or fused
    run and, for a DataLoader, of handing over its batches. The dataset may be map-style or iterable. A DataLoader, or
    the one inside a wrapper, is run with its own workers and collation. torch's, NumPy's and Python's random states
    are restored afterwards.
    """
    samples = integer(samples, "samples", 1, 2**31)
    with _as_in_a_worker():
        seed(0)  # for a loader's sampler
        source = source_of(dataset, samples)
        if not is_patched():
            raise RuntimeError("compare needs the plugin on: call patch(), and unset VISIONOPS_DISABLE")
        verdicts()  # so that no self-check is timed
        with tqdm(desc="compare", unit=" samples", leave=False) as progress:
            run = functools.partial(_both_passes, source, progress)
            watched = run(watches=True)
            if not watched[0]:
                raise ValueError("dataset has no samples")
            if first_lap := watched[0][0].lap:
                first_lap.looks.clear()  # its time went on imports and the like
            stock, patched = run(watches=False)
            repeats_itself = _first_difference(stock, watched[0]) is None
            if repeats := _repeats(patched):
                watched = [first + more for first, more in zip(watched, run(watches=True, times=repeats))]
    rows, difference = rows_of([stock, patched], watched), _first_difference(stock, patched)
    return Report(
        difference is None if repeats_itself else None,
        rows[-1].before / (rows[-1].after or 1e-9),
        sum(step.samples for step in stock),
        tuple(rows),
        difference,
        most_of_the_rest(watched[1]),
    )

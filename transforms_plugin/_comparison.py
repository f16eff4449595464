"""Runs a dataset with and without the plugin, and reports on both its samples and its time."""

import contextlib
import hashlib
import itertools
import pickle
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset
from tqdm import tqdm

from visionops._core.checks import integer

from ._patching import disabled, is_patched, verdicts
from ._stopwatch import Stopwatch, Timing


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
    _rows: tuple[Row, ...]
    _first_difference: int | None

    def __str__(self) -> str:
        width = max(len(row.name) for row in self._rows)
        lines = [f"{'ms per sample':{width}}  {'stock':>8}  {'plugin':>8}  {'gain':>6}"]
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
        return "\n".join(lines)

    __repr__ = __str__


def _parts(sample: Any, depth: int = 0) -> Iterator[Any]:
    """Buffers that two samples share only if they are the same."""
    yield type(sample).__name__.encode()
    if isinstance(sample, torch.Tensor):
        yield f"{sample.dtype}{sample.shape}{vars(sample)}".encode()
        plain = sample.detach().as_subclass(torch.Tensor).cpu().to_dense()
        yield plain.masked_fill(plain != plain, 1).contiguous().flatten().view(torch.uint8).numpy()  # any NaN will do
        yield (plain != plain).contiguous().numpy()
    elif isinstance(sample, np.ndarray) and not sample.dtype.hasobject:
        yield f"{sample.dtype}{sample.shape}".encode() + sample.tobytes()
    elif isinstance(sample, Image.Image):
        yield f"{sample.mode}{sample.size}".encode() + sample.tobytes()
    elif isinstance(sample, (Mapping, list, tuple)) or (hasattr(sample, "__dict__") and not callable(sample)):
        items = (
            sample
            if isinstance(sample, (list, tuple))
            else (sample if isinstance(sample, Mapping) else vars(sample)).items()
        )
        for item in items if depth < 16 else ():  # objects may refer to each other
            yield from _parts(item, depth + 1)
    else:
        try:
            yield pickle.dumps(sample)
        except Exception:  # pickle raises many kinds
            yield repr(sample).encode()


def _digest(sample: object) -> bytes:
    digest = hashlib.sha256()
    for part in _parts(sample):
        digest.update(part)
    return digest.digest()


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


def _source(dataset: Any, samples: int) -> tuple[Callable[[], Iterator[Any]], int]:
    """What starts a pass, and how many samples it has at most."""
    if hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset):
        length = len(dataset)
        count = min(samples, length)
        return lambda: (dataset[number * length // count] for number in range(count)), count
    if not hasattr(dataset, "__iter__") or (isinstance(dataset, Iterator) and not isinstance(dataset, IterableDataset)):
        raise TypeError(f"dataset must have a length and items, or be iterable more than once, not {dataset!r}")
    return lambda: itertools.islice(dataset, samples), samples


def _draw(start: Callable[[], Iterator[Any]], watching: Callable[[], Any], progress: tqdm) -> tuple[list[bytes], float]:
    torch.default_generator.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    digests: list[bytes] = []
    seconds, samples, end = 0.0, start(), object()
    while True:
        began = time.perf_counter()
        with watching():
            sample = next(samples, end)
        if sample is end:
            return digests, seconds
        seconds += time.perf_counter() - began
        digests.append(_digest(sample))
        progress.update()


def _path(timing: Timing) -> str:
    reasons = sorted(f"{op}: {reason}" for op, reason in timing.paths if reason)
    is_fast = any(reason is None for _, reason in timing.paths)
    return "; ".join(["fast path"] * is_fast + [f"falls back ({reason})" for reason in reasons]) or "not covered"


def compare(dataset: Any, samples: int = 100) -> Report:
    """Draw samples from a dataset with and without the plugin, on the same seeds and on one thread.

    The report has `.identical` and `.speedup`, and prints a row for each transform. The dataset may be map-style or
    iterable. torch's, NumPy's and Python's random states are restored afterwards.
    """
    start, count = _source(dataset, integer(samples, "samples", 1, 2**31))
    if not is_patched():
        raise RuntimeError("compare needs the plugin on: call patch(), and unset VISIONOPS_DISABLE")
    stopwatch, runs = Stopwatch(), []
    with _as_in_a_worker(), tqdm(total=3 * count, desc="compare", unit="sample", leave=False) as progress:
        with disabled():  # this pass also brings the files into the cache
            first, _ = _draw(start, stopwatch.finding, progress)
        if not first:
            raise ValueError("dataset has no samples")
        verdicts()  # so that no self-check is timed
        for plugin in (disabled(), contextlib.nullcontext()):
            with plugin, stopwatch.running():
                digests, seconds = _draw(start, contextlib.nullcontext, progress)
            runs.append((digests, seconds - stopwatch.overhead, list(stopwatch.timings.values())))

    (again, before, slow), (patched, after, quick) = runs
    rows = [(a.name, a.seconds, b.seconds, _path(b) if b.seconds else "never called") for a, b in zip(slow, quick)]
    outside = [max(total - sum(each.seconds for each in run), 0) for total, run in ((before, slow), (after, quick))]
    rows += [("the rest, such as decoding", outside[0], outside[1], ""), ("all", before, after, "")]
    difference = next((n for n, pair in enumerate(itertools.zip_longest(first, patched)) if pair[0] != pair[1]), None)
    return Report(
        None if first != again else difference is None,
        before / (after or 1e-9),
        len(first),
        tuple(Row(name, old / len(first), new / len(first), path) for name, old, new, path in rows),
        difference,
    )

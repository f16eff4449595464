"""Draws samples from a dataset, or batches from a DataLoader, for `compare`: on set seeds, and with a stopwatch."""

import contextlib
import functools
import gc
import itertools
import math
import mmap
import random
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader, IterableDataset

from .._patching import disabled
from .._shared import counters
from .digests import digest
from .stopwatch import HAND_OVER, Lap, Stopwatch, Timing, clock

WARM_UP = 4  # batches of each worker, in which it finds its transforms, checks its ops and first uses its memory
_FEWEST_TIMED = 2  # batches, for each worker


class Drawn(NamedTuple):
    """A sample or a batch, as a source yields it."""

    value: Any
    samples: int = 1
    lap: Lap | None = None  # a worker's, unless it is warming up


class Step(NamedTuple):
    """What is kept of it."""

    digest: bytes
    samples: int
    lap: Lap | None


class Source(NamedTuple):
    start: Callable[[], Generator[Drawn, None, None]]  # a pass
    has_workers: bool = False
    allows_two_passes: bool = True  # at once. An iterable dataset may keep its place in itself.


def seed(number: int) -> None:
    torch.default_generator.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def dataset_source(dataset: Any, samples: int) -> Source:
    """Draw a map-style dataset's samples from all along it, and an iterable one's from its start."""
    if hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset):
        length = len(dataset)
        count = min(samples, length)
        return Source(lambda: (Drawn(dataset[number * length // count]) for number in range(count)))
    if not hasattr(dataset, "__iter__") or (isinstance(dataset, Iterator) and not isinstance(dataset, IterableDataset)):
        raise TypeError(f"dataset must have a length and items, or be iterable more than once, not {dataset!r}")
    return Source(lambda: (Drawn(sample) for sample in itertools.islice(dataset, samples)), allows_two_passes=False)


class _Collation:
    """Wraps a loader's `collate_fn`, to time it and to count the samples."""

    def __init__(self, loader: DataLoader[Any], stopwatch: Stopwatch) -> None:
        self.collate_fn, self.stopwatch = loader.collate_fn, stopwatch
        self.makes_batches = loader.batch_sampler is not None

    def collate(self, samples: Any) -> Drawn:
        count = len(samples) if self.makes_batches and isinstance(samples, list) else 1
        return Drawn(self.stopwatch.bill(HAND_OVER, self.collate_fn, samples), count)


class _WorkerProbe(_Collation):
    """Runs a stopwatch in a worker, and sends a lap with each batch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader, Stopwatch())
        self.worker_init_fn = loader.worker_init_fn
        self.batches, self.other_threads = 0, 0.0

    def start(self, worker: int) -> None:
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)
        gc.freeze()  # so that no collection is long
        gc.enable()  # it was off when this worker was forked
        self.watching = contextlib.ExitStack()
        self.watching.enter_context(self.stopwatch.finding())

    def collate(self, samples: Any) -> Drawn:
        drawn = super().collate(samples)
        self.batches += 1
        other_threads = time.process_time() - time.thread_time()  # which pickle and send the batches
        if self.batches == WARM_UP:
            self.watching.close()
            self.watching.enter_context(self.stopwatch.running())
        elif self.batches > WARM_UP:
            lap = self.stopwatch.end_lap()
            _add_to_hand_over(lap, other_threads - self.other_threads)
            lap.rows[HAND_OVER].paths.update(key for key in counters.own.copy() if key[0] == "hand_over")
            drawn = drawn._replace(lap=lap)
        self.other_threads = other_threads
        self.stopwatch.start_lap()
        return drawn


def _add_to_hand_over(lap: Lap, seconds: float) -> None:
    lap.seconds += seconds
    lap.rows.setdefault(HAND_OVER, Timing()).seconds += seconds


def _first_indices(loader: DataLoader[Any], count: int) -> list[Any]:
    """Draw the indices of a loader's first batches, and leave its random generators as they were."""
    generators = {loader.generator, getattr(loader.sampler, "generator", None)}
    states = {each: each.get_state() for each in generators if isinstance(each, torch.Generator)}
    try:
        return list(itertools.islice(loader.sampler if loader.batch_sampler is None else loader.batch_sampler, count))
    finally:
        for generator, state in states.items():
            generator.set_state(state)


def _batching(loader: DataLoader[Any], samples: int) -> dict[str, Any]:
    """Make the arguments with which every copy of a loader puts the same samples in its batches."""
    if isinstance(loader.dataset, IterableDataset):
        return {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    count = math.ceil(samples / (loader.batch_size or 1)) + (WARM_UP + _FEWEST_TIMED) * loader.num_workers
    if loader.batch_sampler is None:
        return {"batch_size": None, "sampler": _first_indices(loader, count)}
    return {"batch_sampler": _first_indices(loader, count)}


def _batches_here(loader: DataLoader[Any], samples: int) -> Generator[Drawn, None, None]:
    for drawn in loader:
        yield drawn
        samples -= drawn.samples
        if samples <= 0:
            return


def _batches_from_workers(
    loader: DataLoader[Any], batching: dict[str, Any], samples: int
) -> Generator[Drawn, None, None]:
    """Run a copy of the loader until enough batches have been timed, for several epochs if it is short."""
    probe = _WorkerProbe(loader)
    copy = DataLoader(
        loader.dataset,
        num_workers=loader.num_workers,
        collate_fn=probe.collate,
        timeout=loader.timeout,
        worker_init_fn=probe.start,
        multiprocessing_context=loader.multiprocessing_context,
        prefetch_factor=loader.prefetch_factor,
        persistent_workers=True,
        **batching,
    )
    batches = _FEWEST_TIMED * loader.num_workers
    is_empty = False
    while not is_empty:
        is_empty = True
        for drawn in copy:
            is_empty = False
            yield drawn
            if drawn.lap is not None:
                samples, batches = samples - drawn.samples, batches - 1
                if samples <= 0 and batches <= 0:
                    return


def loader_source(loader: DataLoader[Any], samples: int, stopwatch: Stopwatch) -> Source:
    """Draw batches from copies of a loader, with its dataset, workers and collation. It is not itself started."""
    batching = _batching(loader, samples)
    if loader.num_workers > 0:
        return Source(functools.partial(_batches_from_workers, loader, batching, samples), has_workers=True)
    copy = DataLoader(loader.dataset, collate_fn=_Collation(loader, stopwatch).collate, **batching)
    is_iterable = isinstance(loader.dataset, IterableDataset)
    return Source(functools.partial(_batches_here, copy, samples), allows_two_passes=not is_iterable)


def _touch(batch: Any) -> None:
    """Read a byte of each page that a worker sent, since the trainer would pay for mapping it."""
    for leaf in tree_leaves(batch):
        if isinstance(leaf, torch.Tensor) and leaf.is_cpu and leaf.layout is torch.strided and not leaf.is_nested:
            memory = torch.empty(0, dtype=torch.uint8, device="cpu").set_(leaf.untyped_storage())
            memory[:: mmap.PAGESIZE].sum()


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Put off garbage collection, which would cost one side a tenth of a second."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _next_here(draws: Iterator[Drawn], stopwatch: Stopwatch) -> Drawn | None:
    stopwatch.start_lap()
    drawn = next(draws, None)
    return None if drawn is None else drawn._replace(lap=stopwatch.end_lap())


def _next_from_worker(draws: Iterator[Drawn]) -> Drawn | None:
    began = clock()
    drawn = next(draws, None)
    if drawn is not None and drawn.lap is not None:
        _touch(drawn.value)
        _add_to_hand_over(drawn.lap, clock() - began)
    return drawn


def run_pass(source: Source, stopwatch: Stopwatch, *, plugin: bool) -> Generator[Step, None, None]:
    """Draw one pass. Each step sets its own seeds and the plugin's state, so two passes can take turns."""
    with contextlib.closing(source.start()) as draws:
        for number in itertools.count():
            seed(number)
            with contextlib.nullcontext() if plugin else disabled():
                with _without_collections():
                    drawn = _next_from_worker(draws) if source.has_workers else _next_here(draws, stopwatch)
                if drawn is None:
                    return
                step = Step(digest(drawn.value), drawn.samples, drawn.lap)
            del drawn
            yield step

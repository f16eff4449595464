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
from torch.utils.data import DataLoader, Dataset, IterableDataset

from .._patching import disabled
from .digests import digest
from .stopwatch import Lap, Stopwatch

WARM_UP = 4  # batches of each worker, in which it checks its ops and first uses its memory
_FEWEST_TIMED = 2  # batches, for each worker
_DEEPEST_WRAPPING = 4


class Step(NamedTuple):
    """A sample or a batch. A pass keeps only its digest for a value."""

    value: Any
    samples: int = 1
    lap: Lap | None = None  # None while a worker warms up


class Source(NamedTuple):
    start: Callable[[int, bool], Generator[Step]]  # a pass: how many times over, and whether watched
    has_workers: bool
    allows_two_passes: bool  # at once. An iterable dataset may keep its place in itself.


def seed(number: int) -> None:
    torch.default_generator.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def _loader_in(dataset: Any) -> DataLoader[Any] | None:
    """Find the one DataLoader that something is, or that it wraps as timm's PrefetchLoader does."""
    found = [dataset]
    for _ in range(_DEEPEST_WRAPPING):
        loaders = {each for each in found if isinstance(each, DataLoader)}
        if loaders:
            return loaders.pop() if len(loaders) == 1 else None
        wrappers = [each for each in found if hasattr(each, "__iter__") and not isinstance(each, Dataset)]
        found = [value for each in wrappers for value in getattr(each, "__dict__", {}).values()]
    return None


class _Collation:
    """Wraps a loader's `collate_fn`, to count the samples and to show on the stack."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.collate_fn, self.makes_batches = loader.collate_fn, loader.batch_sampler is not None

    def collate(self, samples: Any) -> Step:
        count = len(samples) if self.makes_batches and isinstance(samples, list) else 1
        return Step(self.collate_fn(samples), count)


class _WorkerProbe(_Collation):
    """Runs a stopwatch in a worker, and sends a lap with each batch."""

    def __init__(self, loader: DataLoader[Any], watches: bool) -> None:
        super().__init__(loader)
        self.worker_init_fn, self.watches = loader.worker_init_fn, watches
        self.batches, self.other_threads = 0, 0.0

    def start(self, worker: int) -> None:
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)
        gc.freeze()  # so that no collection is long
        gc.enable()  # it was off when this worker was forked
        self.stopwatch = Stopwatch()
        self.for_life = self.stopwatch.watching() if self.watches else contextlib.nullcontext()
        self.for_life.__enter__()
        self.stopwatch.start_lap()

    def collate(self, samples: Any) -> Step:
        step, lap = super().collate(samples), self.stopwatch.end_lap()
        other_threads = time.process_time() - time.thread_time()  # which send the batches
        lap.hand_over_seconds, self.other_threads = other_threads - self.other_threads, other_threads
        self.batches += 1
        self.stopwatch.start_lap()
        return step._replace(lap=lap) if self.batches > WARM_UP else step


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


def _batches_here(loader: DataLoader[Any], samples: int) -> Generator[Step]:
    for step in loader:
        yield step
        samples -= step.samples
        if samples <= 0:
            return


def _batches_from_workers(
    loader: DataLoader[Any], batching: dict[str, Any], samples: int, times: int, watches: bool
) -> Generator[Step]:
    """Run a copy of the loader until enough batches have been timed, for several epochs if it is short."""
    probe = _WorkerProbe(loader, watches)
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
    samples, batches = samples * times, _FEWEST_TIMED * loader.num_workers * times
    is_empty = False
    while not is_empty:
        is_empty = True
        for step in copy:
            is_empty = False
            yield step
            if step.lap is not None:
                samples, batches = samples - step.samples, batches - 1
                if samples <= 0 and batches <= 0:
                    return


def source_of(dataset: Any, samples: int) -> Source:
    """Draw from all along a map-style dataset, from the start of an iterable one, or from copies of a loader."""

    def here(one_pass: Callable[[], Iterator[Step]], *, is_iterable: bool) -> Source:
        return Source(lambda times, _: (step for _ in range(times) for step in one_pass()), False, not is_iterable)

    if (loader := _loader_in(dataset)) is not None:
        batching = _batching(loader, samples)
        if loader.num_workers > 0:
            return Source(functools.partial(_batches_from_workers, loader, batching, samples), True, True)
        copy = DataLoader(loader.dataset, collate_fn=_Collation(loader).collate, **batching)
        return here(lambda: _batches_here(copy, samples), is_iterable=isinstance(loader.dataset, IterableDataset))
    if hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset):
        count = min(samples, length := len(dataset))
        return here(lambda: (Step(dataset[number * length // count]) for number in range(count)), is_iterable=False)
    if not hasattr(dataset, "__iter__") or (isinstance(dataset, Iterator) and not isinstance(dataset, IterableDataset)):
        raise TypeError(f"dataset must have a length and items, or be iterable more than once, not {dataset!r}")
    return here(lambda: map(Step, itertools.islice(dataset, samples)), is_iterable=True)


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


def _timed_step(steps: Iterator[Step], stopwatch: Stopwatch, *, has_workers: bool) -> Step | None:
    stopwatch.start_lap()
    step = next(steps, None)
    if step is not None and step.lap is not None:
        _touch(step.value)
    lap = stopwatch.end_lap()
    if lap.waits_for_workers:
        raise TypeError("dataset draws from a DataLoader's workers, whose time is unseen: pass that DataLoader itself")
    if step is not None and step.lap is not None:
        step.lap.hand_over_seconds += lap.seconds
    return step if step is None or has_workers else step._replace(lap=lap)


def run_pass(source: Source, stopwatch: Stopwatch, times: int, watches: bool, *, plugin: bool) -> Generator[Step]:
    """Draw one pass. Each step sets its own seeds and the plugin's state, so two passes can take turns."""
    with contextlib.closing(source.start(times, watches)) as steps:
        for number in itertools.count():
            seed(number)
            with contextlib.nullcontext() if plugin else disabled():
                with _without_collections():
                    step = _timed_step(steps, stopwatch, has_workers=source.has_workers)
                if step is None:
                    return
                step = step._replace(value=digest(step.value))
            yield step

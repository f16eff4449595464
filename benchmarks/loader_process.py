"""One contender of the loader benchmark. It has a process of its own, so that stock's workers never see the plugin.

Each line of its input is a request, and it answers with a line. Both are JSON. Each job runs in a fork of this process,
so that it starts at once, and finds nothing that an earlier job left in the heap or in the plugin.
"""

import ctypes
import hashlib
import importlib
import json
import mmap
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from .library_jobs import LIBRARY_JOBS
from .loader_jobs import HAND_OVERS, JOBS, WORKERS, with_albumentations
from .recipes import seed

ALL_JOBS = JOBS | WORKERS | HAND_OVERS | {name: each.job for name, each in LIBRARY_JOBS.items()}


def _usage() -> tuple[float, int]:
    """Sum the CPU seconds and the page faults of this process and its workers, living or ended."""
    living = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, faults, clock = ended.ru_utime + ended.ru_stime, ended.ru_minflt, ctypes.c_int()
    for process in living:
        ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock))
        seconds += time.clock_gettime(clock.value)
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        faults += int(fields[7])  # minflt
    return seconds, faults


def _tensors(batch: Any) -> list[torch.Tensor]:
    return [leaf.as_subclass(torch.Tensor) for leaf in tree_leaves(batch) if isinstance(leaf, torch.Tensor)]


def _touch(batch: Any) -> None:
    """Read a byte of every page, as a copy to a GPU would."""
    for tensor in _tensors(batch):
        torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())[:: mmap.PAGESIZE].max()


class Contender:
    """One contender's loader for one job."""

    def __init__(self, name: str, job_name: str, root: Path) -> None:
        job = ALL_JOBS[job_name]
        if name == "AlbumentationsX":
            job = with_albumentations(job, job_name)
        seed()
        self.samples = job.dataset(job, root)
        self.loader: Iterable[Any] = DataLoader(
            self.samples,
            job.batch_size,
            collate_fn=job.collate,
            num_workers=job.workers,
            persistent_workers=job.persistent,
            multiprocessing_context="fork" if job.workers else None,
        )
        if name == "DALI":
            from .dali_loader import Loader

            self.loader = Loader(self.samples)

    def digest(self) -> str:
        """Run an epoch that is not timed, and return a digest of its batches."""
        digest = hashlib.sha256()
        for batch in self.loader:
            for tensor in _tensors(batch):
                digest.update(f"{tensor.dtype}{tensor.shape}{tensor.stride()}".encode())
                digest.update(tensor.contiguous().numpy())
        return digest.hexdigest()

    def epoch(self) -> tuple[float, float]:
        """Measure the CPU seconds and the page faults of a sample."""
        before = _usage()
        for batch in self.loader:
            _touch(batch)
        del batch
        return self._per_sample_since(before)

    def alone(self) -> tuple[float, float]:
        """Measure the same without any loader."""
        before = _usage()
        for index in range(len(self.samples)):
            self.samples[index]
        return self._per_sample_since(before)

    def _per_sample_since(self, before: tuple[float, int]) -> tuple[float, float]:
        seconds, faults = _usage()
        return (seconds - before[0]) / len(self.samples), (faults - before[1]) / len(self.samples)

    def stop(self) -> None:
        """End the worker."""
        self.loader = ()


def _serve(contender: Contender, answers: TextIO) -> None:
    """Answer with the first epoch's digest, and then answer requests, each the name of a method, up to "stop"."""
    method = "digest"
    while True:
        print(json.dumps(getattr(contender, method)()), file=answers, flush=True)
        if method == "stop":
            return
        method = json.loads(sys.stdin.readline())


def main(name: str, root: str, checkout: str = "") -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints is no answer
    torch.set_num_threads(1)
    if checkout:
        sys.path.insert(0, checkout)
        for package in ("transforms_plugin", "visionops"):
            assert Path(importlib.import_module(package).__file__).is_relative_to(checkout)
    if name == "AlbumentationsX":  # once, and not for each job
        importlib.import_module("benchmarks.albumentations_recipes")
    print(json.dumps("ready"), file=answers, flush=True)
    for line in sys.stdin:
        if os.fork() == 0:
            _serve(Contender(name, json.loads(line), Path(root)), answers)
            os._exit(0)
        if os.wait()[1] != 0:
            sys.exit(f"{name} failed at {line}")


if __name__ == "__main__":
    main(*sys.argv[1:])

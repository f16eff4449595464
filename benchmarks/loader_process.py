"""One contender of the loader benchmark. It has a process of its own, so that stock's workers never see the plugin.

Each line of its input is a request, and it answers with a line. Both are JSON.
"""

import ctypes
import hashlib
import importlib
import json
import mmap
import multiprocessing
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from .loader_jobs import HAND_OVERS, JOBS, Samples
from .recipes import seed


def _usage() -> tuple[float, int]:
    """Sum the CPU seconds and the page faults of this process and its worker."""
    seconds, faults, clock = 0.0, 0, ctypes.c_int()
    for process in [os.getpid(), *(child.pid for child in multiprocessing.active_children())]:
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
    def __init__(self, name: str, root: Path) -> None:
        self.name, self.root = name, root
        self.loader: Iterable[Any] = ()

    def start(self, name: str) -> str:
        """Run a job's first epoch, which is not timed, and return a digest of its batches."""
        job = (JOBS | HAND_OVERS)[name]
        if self.name == "AlbumentationsX":
            from . import albumentations_recipes as peer

            job = job._replace(build=lambda: peer.RECIPES[name], read=peer.read)
        seed()
        self.samples = Samples(job, self.root)
        options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
        self.loader = DataLoader(self.samples, job.batch_size, collate_fn=job.collate, **options)
        if self.name == "DALI":
            from .dali_loader import Loader

            self.loader = Loader(self.samples)
        digest = hashlib.sha256()
        for batch in self.loader:
            for tensor in _tensors(batch):
                digest.update(f"{tensor.dtype}{tensor.shape}{tensor.stride()}".encode())
                digest.update(tensor.contiguous().numpy())
        return digest.hexdigest()

    def epoch(self) -> tuple[float, float]:
        """Measure the CPU seconds and the page faults of a sample."""
        seconds, faults = _usage()
        for batch in self.loader:
            _touch(batch)
        del batch
        seconds_after, faults_after = _usage()
        return (seconds_after - seconds) / len(self.samples), (faults_after - faults) / len(self.samples)

    def alone(self) -> float:
        """Measure the CPU seconds of a sample without any loader."""
        start = time.process_time()
        for index in range(len(self.samples)):
            self.samples[index]
        return (time.process_time() - start) / len(self.samples)

    def stop(self) -> None:
        self.loader = ()


def main(name: str, root: str, checkout: str = "") -> None:
    torch.set_num_threads(1)
    if checkout:
        sys.path.insert(0, checkout)
        assert Path(importlib.import_module("transforms_plugin").__file__).is_relative_to(checkout)
    contender = Contender(name, Path(root))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(contender, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

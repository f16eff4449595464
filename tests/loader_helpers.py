"""Datasets and probes for the tests of DataLoader workers. A spawned worker must be able to import them."""

import os
import re
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import transforms_plugin
from transforms_plugin import _loader

SIDE = 64  # so that a sample is too large to go by value

needs_leases = pytest.mark.skipif(_loader.verdicts()["hand_over"] is not None, reason="workers lease no memory here")
needs_glibc = pytest.mark.skipif(_loader.verdicts()["allocator"] is not None, reason="workers keep their allocator")


def numbered(index):
    return torch.full((SIDE, SIDE), float(index))


class Samples:
    """Each sample is a function of its index."""

    def __init__(self, length=60, make=numbered):
        self.length, self.make = length, make

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


class Stream(IterableDataset):
    def __iter__(self):
        return map(numbered, range(60))


def stacked(samples):
    """A `collate_fn` that knows nothing of shared memory."""
    return torch.stack(samples)


def loader_of(dataset, batch_size=2, **options):
    defaults = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    return DataLoader(dataset, batch_size, **defaults | options)


def is_batch(values, number):
    """Whether these are the values of that batch of two numbered samples."""
    return torch.equal(torch.as_tensor(values), torch.stack([numbered(2 * number), numbered(2 * number + 1)]))


def buffer_of(tensor):
    """Identify the leased buffer that a tensor lies in, or give None if it lies in other memory."""
    if not tensor.is_shared() or tensor.untyped_storage().nbytes() == 0:
        return None
    descriptor = tensor.untyped_storage()._get_shared_fd()
    return os.fstat(descriptor).st_ino if "visionops-batch" in os.readlink(f"/proc/self/fd/{descriptor}") else None


def open_buffers(process="self"):
    """Identify the leased buffers that a process has mapped."""
    return set(re.findall(r"(\d+) +/memfd:visionops-batch", Path(f"/proc/{process}/maps").read_text()))


def megabytes(process, field):
    """Read one of the kernel's measures of a process's memory."""
    return int(re.search(field + r": +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[1]) / 1024


def megabytes_of_loader(loader):
    """Measure the memory of this process and a loader's persistent workers, counting each shared page once.

    Libraries' pages are left out: our share of those moves by 100 MB and more as other tests' processes come and go.
    """
    processes = ["self", *(worker.pid for worker in loader._iterator._workers)]
    return sum(megabytes(process, "Pss_Anon") + megabytes(process, "Pss_Shmem") for process in processes)


def counts_of(op):
    return transforms_plugin.stats(workers=True).get(op)

"""Datasets and probes for the tests of DataLoader workers. A spawned worker must be able to import them."""

import contextlib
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


def numbered_under(index_and_strategy):
    index, strategy = index_and_strategy
    torch.multiprocessing.set_sharing_strategy(strategy)
    return numbered(index)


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
    mappings = re.findall(r"(?m)^(\w+)-(\w+) .* (\d+) +/memfd:visionops-batch", Path("/proc/self/maps").read_text())
    return next((inode for start, end, inode in mappings if int(start, 16) <= tensor.data_ptr() < int(end, 16)), None)


def open_buffers(process="self"):
    """Identify the leased buffers that a process has mapped."""
    return set(re.findall(r"(\d+) +/memfd:visionops-batch", Path(f"/proc/{process}/maps").read_text()))


def megabytes(process, field):
    """Read one of the kernel's measures of a process's memory."""
    return int(re.search(field + r": +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[1]) / 1024


def megabytes_of_loader(loader):
    """Measure the memory of this process and a loader's persistent workers, counting each shared page once.

    Shared memory is counted by its files, since torch's batches are mapped by nobody while they are on their way.
    Libraries' pages are left out: our share of those moves by 100 MB and more as other tests' processes come and go.
    """
    processes, blocks = ["self", *(worker.pid for worker in loader._iterator._workers)], {}
    for descriptor in [each for process in processes for each in Path(f"/proc/{process}/fd").iterdir()]:
        with contextlib.suppress(FileNotFoundError):  # it has just been closed
            if os.readlink(descriptor).startswith(("/memfd:visionops-batch", "/dev/shm/torch_")):
                status = descriptor.stat()
                blocks[status.st_dev, status.st_ino] = status.st_blocks
    return sum(megabytes(process, "Pss_Anon") for process in processes) + sum(blocks.values()) / 2048


def counts_of(op):
    return transforms_plugin.stats(workers=True).get(op)

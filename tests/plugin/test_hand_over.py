"""A batch in leased memory is stock's, and never changes while anything can read it."""

import ctypes
import gc
import multiprocessing
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from loader_helpers import (
    SIDE,
    Samples,
    Stream,
    buffer_of,
    counts_of,
    is_batch,
    loader_of,
    needs_leases,
    numbered,
    open_buffers,
    stacked,
)
from plugin_helpers import assert_same, stock
from torch.utils._pytree import tree_leaves
from torch.utils.data import default_collate
from torchvision import tv_tensors

import transforms_plugin
from _transforms_plugin_startup import parcels
from transforms_plugin._loader import hand_over, leases

pytestmark = needs_leases
both_collations = pytest.mark.parametrize("collate", [default_collate, stacked])
FEW = 6  # buffers: those that are prefetched, in hand and held


def run_on(batches, first):
    """Check the remaining batches, and that they went round a few buffers."""
    buffers = []
    for number, batch in enumerate(batches, first):
        assert is_batch(batch, number)
        buffers.append(buffer_of(batch))
    assert None not in buffers
    assert len(set(buffers)) <= FEW < len(buffers) / 2


HOLDS = {
    "whole": (lambda batch: batch, lambda held: held),
    "view": (lambda batch: batch.detach().mT, lambda held: held.mT),
    "storage": (lambda batch: batch.untyped_storage(), lambda held: torch.empty(0).set_(held, 0, (2, SIDE, SIDE))),
    "array": (lambda batch: batch.numpy(), lambda held: held),
    "memoryview": (lambda batch: memoryview(batch.numpy()), np.asarray),
    "capsule": (torch.utils.dlpack.to_dlpack, torch.utils.dlpack.from_dlpack),
    "message": (ForkingPickler.dumps, ForkingPickler.loads),
}


@both_collations
@pytest.mark.parametrize(("hold", "read"), HOLDS.values(), ids=HOLDS)
def test_a_held_batch_is_unchanged(collate, hold, read):
    batches = iter(loader_of(Samples(), collate_fn=collate))
    held = hold(next(batches))
    run_on(batches, 1)
    assert is_batch(read(held), 0)
    assert counts_of("hand_over") == {"fast": 30, "fallback": {}}


def check_when_told(connection, holder):
    batch = holder.pop() if holder else connection.recv()
    connection.send("holding")
    connection.recv()
    connection.send(is_batch(batch, 0))


@both_collations
@pytest.mark.parametrize("way", ["forked", "sent"])
def test_a_batch_that_only_another_process_holds_is_unchanged(collate, way):
    batches = iter(loader_of(Samples(), collate_fn=collate))
    ours, theirs = multiprocessing.Pipe()
    holder = [next(batches)] if way == "forked" else []
    other = multiprocessing.get_context("fork").Process(target=check_when_told, args=(theirs, holder), daemon=True)
    other.start()
    theirs.close()
    holder.clear()
    if way == "sent":
        ours.send(next(batches))
    assert ours.recv() == "holding"
    run_on(batches, 1)
    ours.send("check")
    assert ours.recv() is True
    other.join()


@both_collations
def test_every_batch_can_be_kept_while_the_worker_stays_bounded(collate, monkeypatch):
    monkeypatch.setattr(leases, "MOST_BUFFERS", 8)
    loader = loader_of(Samples(), collate_fn=collate, persistent_workers=True)
    kept = list(loader)
    worker = loader._iterator._workers[0].pid
    assert len({buffer_of(batch) for batch in kept} - {None}) == 30
    assert len(open_buffers(worker)) <= 8 + 1  # the last batch may not have been dropped yet
    run_on(loader, 0)
    assert all(is_batch(batch, number) for number, batch in enumerate(kept))


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize(("dataset", "persistent"), [(Samples(), True), (Stream(), False)], ids=["map", "iterable"])
def test_each_kind_of_worker_leases(method, dataset, persistent):
    multiprocessing.set_forkserver_preload(["torchvision"])  # to import it once
    loader = loader_of(dataset, multiprocessing_context=method, persistent_workers=persistent)
    held = []
    for _ in range(2 if persistent or method != "spawn" else 1):
        batches = iter(loader)
        held.append(next(batches))
        run_on(batches, 1)
    assert all(is_batch(batch, 0) for batch in held)


def test_a_consumer_thread_sees_unchanged_batches():
    """As `pin_memory`'s does, it reads and drops each batch on a thread of its own."""
    waiting, verdicts = queue.Queue(3), []

    def consume():
        for number in range(100):
            batch = waiting.get(timeout=60)
            time.sleep(0.001)
            verdicts.append(is_batch(batch, number) and buffer_of(batch) is not None)

    thread = threading.Thread(target=consume)
    thread.start()
    for batch in loader_of(Samples(200), num_workers=2):
        waiting.put(batch, timeout=60)
    thread.join()
    assert verdicts == [True] * 100


def test_a_killed_worker_is_reported_and_its_batches_live_on():
    before = open_buffers()
    batches = iter(loader_of(Samples()))
    held = next(batches)
    with pytest.raises((RuntimeError, ConnectionError, EOFError)):
        os.kill(batches._workers[0].pid, signal.SIGKILL)
        time.sleep(60)  # torch's handler of SIGCHLD raises
    assert is_batch(held, 0)
    del batches, held
    gc.collect()
    assert open_buffers() <= before


@both_collations
def test_abandoned_iterators_leak_nothing(collate):
    loader = loader_of(Samples(), collate_fn=collate, persistent_workers=True)
    next(iter(loader))
    worker, ours = loader._iterator._workers[0].pid, set(os.listdir("/proc/self/fd"))
    for _ in range(20):
        assert is_batch(next(iter(loader)), 0)
    assert len(open_buffers(worker)) <= FEW
    assert set(os.listdir("/proc/self/fd")) <= ours
    del loader
    assert not os.path.exists(f"/proc/{worker}")


@both_collations
def test_a_collation_may_keep_and_change_its_batch(collate):
    kept = []

    def keep_and_change(samples):
        kept.append(collate(samples).neg_())
        return kept[-1], all(is_batch(-batch, number) for number, batch in enumerate(kept))

    for number, (batch, kept_ones_are_unchanged) in enumerate(loader_of(Samples(), collate_fn=keep_and_change)):
        assert is_batch(-batch, number)
        assert kept_ones_are_unchanged
        assert buffer_of(batch)


def test_a_child_of_a_worker_does_not_lend_the_workers_buffers():
    def collate(samples):
        child = os.fork()
        if child == 0:
            os._exit(buffer_of(default_collate(samples)) is not None)
        return default_collate(samples), os.waitpid(child, 0)[1]

    assert [status for _, status in loader_of(Samples(4), collate_fn=collate)] == [0, 0]


@pytest.mark.parametrize("rows", [30, 3000])
def test_a_cached_tensor_is_not_copied_for_each_batch(rows):
    cache = torch.arange(float(rows))[:, None, None].repeat(1, SIDE, SIDE)
    batches = list(loader_of(Samples(30, lambda index: cache[index]), collate_fn=list))
    assert all(is_batch(torch.stack(batch), number) for number, batch in enumerate(batches))
    reasons = {"a small part of a storage that the worker keeps": 1, "a storage is shared already": 14}
    assert counts_of("hand_over") == {"fast": 0, "fallback": reasons}
    assert len({batch[0].untyped_storage().data_ptr() for batch in batches}) == 1


def varied(index):
    values = torch.rand(3, 40, 50, generator=torch.Generator().manual_seed(index))
    return {
        "planar": values,
        "interleaved": values.permute(1, 2, 0).contiguous().permute(2, 0, 1),
        "cropped": values[:1, 3:, ::2],
        "array": values.numpy()[:, :, :-1].astype("f8"),
        "image": tv_tensors.Image(values.bfloat16()),
        "promoted": values.half() if index % 2 else values,
        "demoted": values if index % 2 else values.half(),
        "integers": values.double().view(torch.int64),
        "small": (values[0, 0] > 0.5, torch.tensor(index), index, values[:0], "text"),
    }


@pytest.mark.parametrize("collate", [default_collate, list])
@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("return_type", ["Tensor", "TVTensor"])
def test_batches_are_stocks(collate, batch_size, return_type):
    def load():
        batches = list(loader_of(Samples(6, varied), batch_size, collate_fn=collate))
        return [torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in tree_leaves(batches)]

    def is_large_and_plain(tensor):
        return type(tensor) is torch.Tensor and tensor.nbytes > hand_over.LARGEST_BY_VALUE

    with tv_tensors.set_return_type(return_type):
        expected = stock(load)
        assert counts_of("hand_over") is None
        actual = load()
    assert_same(actual, expected)
    tensors = [pair for pair in zip(actual, expected) if isinstance(pair[0], torch.Tensor)]
    for ours, theirs in tensors:
        assert (ours.stride(), ours.storage_offset()) == (theirs.stride(), theirs.storage_offset())
        assert ours.untyped_storage().nbytes() == theirs.untyped_storage().nbytes()
    assert all(buffer_of(ours) for ours, theirs in tensors if is_large_and_plain(ours) and theirs.is_shared())
    # torch stacks the samples that are to stay of torchvision's types.
    stacks_some = collate is default_collate and return_type == "TVTensor"
    assert list(counts_of("hand_over")["fallback"]) == ["a storage is shared already"] * stacks_some


@pytest.mark.parametrize("size", [4, SIDE * SIDE])
def test_views_of_one_storage_stay_views_and_small_ones_go_by_value(size):
    def halves(index):
        return torch.zeros(2, size).unbind()

    ((first, second),) = loader_of(Samples(1, halves), None)
    assert second.data_ptr() == first.data_ptr() + 4 * size
    assert first.is_shared() == (size > 4)


@pytest.mark.parametrize(
    "make",
    [
        lambda index: torch.zeros(SIDE + index, SIDE),
        lambda index: torch.zeros(SIDE - index, SIDE),
        lambda index: torch.zeros(3 - index),
        lambda index: numbered(index).to_sparse(),
        lambda index: numbered(index).requires_grad_(),
        lambda index: numbered(index) if index else numbered(index).int(),
    ],
    ids=["growing", "shrinking", "small", "sparse", "gradient", "cast"],
)
def test_what_torch_cannot_collate_keeps_its_error(make):
    def last_line():
        batches = iter(loader_of(Samples(2, make)))
        with pytest.raises((RuntimeError, TypeError)) as caught:
            next(batches)
        batches._shutdown_workers()  # a collection would close its queues first, and then wait for the worker
        return str(caught.value).splitlines()[-1]

    assert last_line() == stock(last_line)


def test_batches_of_changing_sizes_share_a_few_buffers():
    sizes = np.random.default_rng(0).integers(40_000, 130_000, 200).tolist()
    buffers = set()
    for number, batch in enumerate(loader_of(Samples(200, lambda index: torch.full([sizes[index]], index)), None)):
        assert torch.equal(batch, torch.full([sizes[number]], number))
        buffers.add(buffer_of(batch))
    assert len(buffers - {None}) == len(buffers) <= 2 * FEW


def refuse(*_):
    raise OSError(38, "Function not implemented")


def use_file_system(worker):
    torch.multiprocessing.set_sharing_strategy("file_system")


def hide_files(worker):
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE, which `setuid` clears too


def use_up_buffers(worker):
    assert hand_over.problem() is None
    hand_over.problem, leases._new_file = lambda: None, refuse


@both_collations
@pytest.mark.parametrize(
    ("breakage", "start", "reason"),
    [
        ((leases, "_new_file", refuse), None, "no leases here (Function not implemented)"),
        (("fcntl.flock", lambda *_: None), None, "file locks do not follow mappings here"),
        (None, hide_files, "other processes may not open this one's files"),
        (None, use_file_system, "the file_system sharing strategy"),
        (None, use_up_buffers, "out of descriptors or memory"),
    ],
    ids=["no memfd", "no locks", "not dumpable", "file_system", "exhausted"],
)
def test_torchs_way_stays_where_leases_cannot_work(monkeypatch, collate, breakage, start, reason):
    if breakage is not None:
        monkeypatch.setattr(*breakage)
    before = open_buffers()
    batches = list(loader_of(Samples(6), collate_fn=collate, worker_init_fn=start))
    assert all(is_batch(batch, number) for number, batch in enumerate(batches))
    assert open_buffers() <= before
    assert counts_of("hand_over")["fast"] == 0
    assert list(counts_of("hand_over")["fallback"]) == [reason]


def test_the_check_of_leases_waits_for_a_thread_that_holds_its_storage(monkeypatch):
    def receive_and_hold(*arguments, receive=parcels.receive):
        storage = receive(*arguments)
        threading.Timer(0.02, id, [storage]).start()  # as a profiler's thread holds the frames that it looks at
        return storage

    monkeypatch.setattr(parcels, "receive", receive_and_hold)
    assert leases.problem() is None


def test_a_python_without_memfd_create_leases(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as conda-forge's has none
    run_on(loader_of(Samples()), 0)


def test_the_users_own_collation_of_tensors_stays(monkeypatch):
    table = torch.utils.data._utils.collate.default_collate_fn_map
    monkeypatch.setitem(table, torch.Tensor, lambda batch, collate_fn_map: len(batch))
    assert list(loader_of(Samples(3))) == [2, 1]


def test_it_obeys_the_switches_and_leaves_the_users_process_alone():
    def is_leased(**options):
        (batch,) = loader_of(Samples(2), **options)
        return buffer_of(batch) is not None

    assert is_leased()
    assert not stock(is_leased)
    assert not is_leased(worker_init_fn=lambda _: transforms_plugin.unpatch())
    transforms_plugin.patch(skip=["hand_over"])
    assert not is_leased()
    transforms_plugin.unpatch()
    assert not is_leased()
    assert is_leased(worker_init_fn=lambda _: transforms_plugin.patch())


def test_large_batches_load_with_a_small_dev_shm():
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    if not shutil.which("unshare") or subprocess.run([*unshare, mount], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    code = """
import shutil, torch, transforms_plugin
assert shutil.disk_usage("/dev/shm").total == 2**26
samples = [torch.tensor(float(index)).expand(3, 224, 224) for index in range(256)]
for collate in (None, torch.stack):
    loader = torch.utils.data.DataLoader(samples, 128, num_workers=1, collate_fn=collate, timeout=120)
    print([(*batch.shape, int(batch[-1].min())) for batch in loader])
"""
    command = [*unshare, f'{mount} && exec "$0" -c "$1"', sys.executable, code]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout == "[(128, 3, 224, 224, 127), (128, 3, 224, 224, 255)]\n" * 2, result.stderr

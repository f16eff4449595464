"""Only a worker process's batch travels in leases. Every other tensor, and every other process, is as in stock."""

import multiprocessing
import os
import signal
import threading
import types
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from helpers import ROOT, run_code
from loader_helpers import Samples, buffer_of, counts_of, is_batch, loader_of, needs_leases, numbered, open_buffers
from torch.utils.data import DataLoader, default_collate
from torch.utils.data._utils import collate, fetch, worker

import transforms_plugin

pytestmark = needs_leases


class WorkerThread(threading.Thread):
    pid = property(lambda self: os.getpid())


class ThreadContext(type(multiprocessing.get_context("fork"))):
    """Runs a loader's workers as threads, as MONAI's ThreadDataLoader does."""

    Process = WorkerThread


def load_on_threads(connection):
    def patched_things():
        return (
            fetch._MapDatasetFetcher.fetch,
            dict(collate.default_collate_fn_map),
            dict(ForkingPickler._extra_reducers),
        )

    before = patched_things()
    batches = iter(loader_of(Samples(6), multiprocessing_context=ThreadContext()))
    first = next(batches)
    transforms_plugin.patch()  # while torch's `get_worker_info` takes this thread for a worker
    is_right = all(is_batch(batch, number) for number, batch in enumerate([first, *batches]))
    worker._worker_info = None  # which some releases of torch leave set
    dtype = default_collate([torch.ones(2), torch.ones(2).double()]).dtype
    connection.send((is_right, patched_things() == before, dtype, transforms_plugin.stats()))


def test_workers_that_are_threads_leave_their_process_alone():
    """The trainer is a child, as in distributed training, and since torch's loop sets its signal handlers."""
    ours, theirs = multiprocessing.Pipe()
    trainer = multiprocessing.get_context("fork").Process(target=load_on_threads, args=(theirs,))
    trainer.start()
    theirs.close()
    assert ours.recv() == (True, True, torch.float64, {})
    trainer.join()


@pytest.mark.parametrize("size", [3, 3000, 300_000])
@pytest.mark.parametrize("place", ["dataset", "collate_fn"])
def test_a_tensor_that_a_worker_sends_by_itself_is_shared(size, place):
    context = multiprocessing.get_context("fork")
    tensors, written = context.Queue(), context.Event()

    def send(_):
        tensor = default_collate([torch.zeros(size)]) if place == "collate_fn" else torch.zeros(size)
        tensors.put(tensor)
        assert written.wait(60)
        return tensor.min().item()

    options = {"collate_fn": send} if place == "collate_fn" else {}
    batches = iter(loader_of(Samples(1, send if place == "dataset" else numbered), None, **options))
    received = tensors.get(timeout=60).fill_(7)
    written.set()
    assert list(batches) == [7]
    assert buffer_of(received) is None


def test_a_tensor_may_be_both_on_a_queue_and_in_the_batch():
    tensors = multiprocessing.get_context("fork").Queue()

    def make(index):
        tensors.put(tensor := torch.full([2**18], index))
        return tensor

    for number, batch in enumerate(loader_of(Samples(20, make), None, persistent_workers=True)):
        assert batch.eq(number).all()
        assert tensors.get(timeout=60).eq(number).all()


def test_a_dataset_collates_and_loads_as_in_stock():
    def make(index):
        collated = default_collate([numbered(0), numbered(1)])
        (loaded,) = DataLoader(Samples(2), 2)
        return [each.is_shared() and buffer_of(each) is None and is_batch(each, 0) for each in (collated, loaded)]

    assert list(loader_of(Samples(2, make), None)) == [[True, True]] * 2


def test_another_thread_of_a_worker_collates_as_in_stock():
    def collate_on_thread(samples):
        made = []
        thread = threading.Thread(target=lambda: made.append(default_collate(samples)))
        thread.start()
        thread.join()
        return made[0].is_shared() and buffer_of(made[0]) is None

    assert list(loader_of(Samples(2), collate_fn=collate_on_thread)) == [True]


@pytest.mark.parametrize("size", [4, 40_000])
@pytest.mark.parametrize("source", [torch.stack, default_collate])
def test_a_buffer_that_is_returned_again_and_again_is_copied_each_time(size, source):
    state = types.SimpleNamespace(buffer=None)

    def refill(index):
        if state.buffer is None:
            state.buffer = source([torch.zeros(size)])
        return state.buffer.fill_(index)

    batches = list(loader_of(range(6), None, collate_fn=refill))
    assert [batch.unique().tolist() for batch in batches] == [[number] for number in range(6)]
    assert counts_of("hand_over") == {"fast": 6, "fallback": {}}


def test_a_crop_of_a_fresh_image_is_leased():
    ((crop,),) = loader_of(Samples(1, lambda index: numbered(index)[:8, :8]), 1, collate_fn=list)
    assert buffer_of(crop) is not None


@pytest.mark.parametrize("make", [torch.full, np.full], ids=["tensors", "arrays"])
def test_many_small_samples_share_one_lease_and_a_short_message(make):
    before = open_buffers()
    batches = iter(loader_of(Samples(32, lambda index: make((1000,), index)), 32, collate_fn=list))
    message = batches._data_queue._reader.recv_bytes()
    assert len(message) + 4 <= 4096  # with its length, so that it is written whole or not at all
    assert len(open_buffers(batches._workers[0].pid) - before) == 1
    _, samples = ForkingPickler.loads(message)
    assert [sample.tolist() for sample in samples] == [[index] * 1000 for index in range(32)]
    assert open_buffers() <= before


def test_a_worker_that_is_killed_with_small_samples_unread_is_reported_to_a_thread():
    reached, errors = multiprocessing.get_context("fork").Event(), []

    def make(index):
        if index == 32:
            reached.set()
        return torch.zeros(1000)

    def read():
        try:
            list(batches)
        except RuntimeError as error:
            errors.append(str(error))

    batches = iter(loader_of(Samples(320, make), 32, collate_fn=list, timeout=3))
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # torch's would raise on this thread
    try:
        assert reached.wait(60)
        assert batches._data_queue._reader.poll(60)
        batches._workers[0].kill()
        batches._workers[0].join()
        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        reader.join(60)
        batches._shutdown_workers()
    finally:
        signal.signal(signal.SIGCHLD, handler)
    assert len(errors) == 1
    assert "exited unexpectedly" in errors[0]


def test_a_trainer_that_has_not_imported_the_plugin_receives_leases_and_stays_without_it():
    code = """
        import sys, torch

        def start(worker):
            import transforms_plugin

        (batch,) = torch.utils.data.DataLoader(
            torch.ones(2, 9000), 2, num_workers=1, worker_init_fn=start, multiprocessing_context="fork"
        )
        print(int(batch.sum()), "visionops-batch" in open("/proc/self/maps").read(), "transforms_plugin" in sys.modules)
    """
    assert run_code(code, cwd=ROOT / "tests").stdout == "18000 True False\n"

"""Whatever a trainer does with its batches, each keeps its own numbers."""

import itertools
import multiprocessing

import pytest
import torch
from helpers import pick
from loader_helpers import Samples, buffer_of, is_batch, loader_of, needs_leases, numbered, numbered_under
from torch.multiprocessing import get_sharing_strategy, set_sharing_strategy

pytestmark = needs_leases
STRATEGIES = ["file_descriptor", "file_system"]


@pytest.fixture(autouse=True)
def _restore_strategy():
    before = get_sharing_strategy()
    yield
    set_sharing_strategy(before)


def wrong_numbers(held):
    """List the batches that have lost their values. Each is held with its number, and with what was added to it."""
    return [number for number, values, added in held if not is_batch(torch.as_tensor(values) - added, number)]


def keep_until_asked(connection, held, strategy):
    set_sharing_strategy(strategy)
    while (entry := connection.recv()) is not None:
        entry[1].share_memory_()
        held.append(entry)
        connection.send("holding")
    connection.send(wrong_numbers(held))


class Keeper:
    """A forked process, which holds some batches from its start, and shares again those that it is sent."""

    def __init__(self, held, strategy):
        self.connection, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=keep_until_asked, args=(theirs, held, strategy), daemon=True
        )
        self.process.start()
        theirs.close()

    def ask(self, message):
        self.connection.send(message)
        return self.connection.recv()

    def wrong_numbers(self):
        numbers = self.ask(None)
        self.process.join()
        return numbers


def train_at_random(loader, rng):
    """Return the numbers of the batches that went wrong, in any process, and the buffers that batches came in."""
    keepers, held, buffers = [Keeper([], strategy) for strategy in STRATEGIES], [], []
    for number, batch in enumerate(loader):
        assert is_batch(batch, number)
        buffers.append(buffer_of(batch))
        added = 0
        if rng.random() < 0.3:
            added = 1000
            batch += added
        if rng.random() < 0.3:
            batch = batch.mT.mT[:]
        if rng.random() < 0.3:
            batch.share_memory_()
        if rng.random() < 0.3:
            pick(rng, *keepers[:2]).ask((number, batch, added))
        if rng.random() < 0.05:
            keepers.append(Keeper([(number, batch, added)], get_sharing_strategy()))
        if rng.random() < 0.3:
            held.append((number, pick(rng, batch, batch.numpy()), added))
        if held and rng.random() < 0.1:
            assert wrong_numbers([held.pop(rng.integers(len(held)))]) == []
    return wrong_numbers(held) + [number for keeper in keepers for number in keeper.wrong_numbers()], buffers


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_every_batch_keeps_its_numbers_whatever_the_trainer_does(method, rng):
    multiprocessing.set_forkserver_preload(["torchvision"])  # to import it once
    indices = []  # each names the worker's strategy, so that one worker serves for all the pairs
    loader = loader_of(
        Samples(make=numbered_under), sampler=indices, multiprocessing_context=method, persistent_workers=True
    )
    for ours, theirs in itertools.product(STRATEGIES, STRATEGIES):
        set_sharing_strategy(ours)
        indices[:] = [(index, theirs) for index in range(80)]
        wrong, buffers = train_at_random(loader, rng)
        assert wrong == []
        if theirs == "file_descriptor":
            assert None not in buffers[1:]  # the first batch is the one that sets the strategy
            assert len(set(buffers)) < len(buffers) == 40


@pytest.mark.parametrize("sharer", ["trainer", "receiver"])
def test_batches_that_are_shared_again_by_file_are_never_taken_for_later_ones(sharer):
    """Sharing by file moves a storage, which ends its lease, while torch's cache still knows it by the old file."""
    keeper, held = Keeper([], "file_system"), []
    batches = iter(loader_of(Samples(24, numbered)))
    set_sharing_strategy("file_system" if sharer == "trainer" else "file_descriptor")
    for number, batch in enumerate(batches):
        assert buffer_of(batch) is not None
        if sharer == "trainer":
            held.append((number, batch.share_memory_(), 0))
        else:
            keeper.ask((number, batch, 0))
    assert wrong_numbers(held) + keeper.wrong_numbers() == []

"""Large results reuse the memory of earlier ones, which must never show."""

import threading

import pytest
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

import visionops
from visionops._torch import recycling as _recycling

SIDE = 1024  # a float32 plane of this side is just large enough


def flat(value, side=SIDE):
    return visionops.rotate(torch.tensor(float(value)).expand(side, side), 180)


def over(storage):
    return torch.empty(0).set_(storage)


@pytest.fixture(autouse=True)
def _no_blocks():
    _recycling._blocks.clear()
    visionops.set_num_threads(1)  # a helper may hold a result a moment longer


def test_a_loop_settles_on_two_blocks():
    seen = set()
    for value in range(8):
        result = flat(value)
        seen |= {*_recycling._blocks}
        assert (result == value).all()
    assert len(seen) == 2


def saved_for_backward(tensor):
    weight = torch.ones_like(tensor, requires_grad=True)
    return weight, (weight * tensor).sum()


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda tensor: tensor[5:, 7], lambda view: view),
        (torch.Tensor.numpy, torch.from_numpy),
        (torch.Tensor.untyped_storage, over),
        (to_dlpack, from_dlpack),
        (torch._lazy_clone, lambda clone: clone),
        (torch.Tensor.share_memory_, lambda shared: shared),
        (saved_for_backward, lambda graph: torch.autograd.grad(graph[1], graph[0])[0]),
    ],
    ids=["view", "array", "storage", "dlpack", "lazy clone", "shared", "autograd"],
)
def test_memory_that_is_held_is_left_alone(hold, read):
    holder = hold(flat(7))
    for value in range(5):
        assert (flat(value) == value).all()
    assert (read(holder) == 7).all()


@pytest.mark.parametrize(
    "change", [torch.Tensor.numpy, torch.Tensor.share_memory_, lambda tensor: tensor.untyped_storage().resize_(4)]
)
def test_a_result_is_always_like_a_new_tensor(change):
    change(flat(1))
    result = flat(2)
    assert (result == 2).all()
    assert not result.is_shared()
    assert result.untyped_storage().nbytes() == result.nbytes
    result.resize_(2 * SIDE * SIDE)


def test_idle_blocks_of_other_sizes_are_freed():
    for side in range(SIDE, SIDE + 5):
        flat(0, side)
        assert len(_recycling._blocks) == 1


def test_threads_never_get_the_same_block():
    sound = []

    def work(value):
        sound.extend(bool((flat(value) == value).all()) for _ in range(25))

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sound == [True] * 100


def test_a_torch_whose_counts_say_nothing_is_not_trusted(monkeypatch):
    monkeypatch.setattr(_recycling._Block, "_counts", lambda block: (1, 2))
    monkeypatch.setattr(_recycling, "is_possible", _recycling.is_possible.__wrapped__)
    first, second = flat(1), flat(2)
    assert (first + 1 == second).all()
    assert not _recycling._blocks


@pytest.mark.parametrize("alias", [lambda tensor: tensor, torch.Tensor.detach, lambda t: over(t.untyped_storage())])
def test_a_result_that_grows_is_not_kept(alias):
    holder = alias(flat(1))
    holder.resize_(20 * SIDE * SIDE)
    del holder
    assert not _recycling._blocks


def test_it_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(_recycling, "is_possible", lambda: False)
    assert (flat(3) == 3).all()
    assert not _recycling._blocks

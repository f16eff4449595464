"""What a DataLoader's worker keeps, and what it gives back."""

import ctypes
import json
import mmap
import os
import pickle
import platform
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import ROOT, native_linux, run_code
from loader_helpers import Samples, counts_of, loader_of, needs_glibc, needs_leases, open_buffers
from plugin_helpers import stock

import transforms_plugin
from transforms_plugin._loader import allocator, leases

pytestmark = [native_linux, needs_leases, needs_glibc]


def run_fresh(code):
    """Run code in a fresh process, and give the JSON that it prints.

    A worker forked from pytest copies each page of earlier tests that it touches, which looks like growth.
    """
    return json.loads(run_code(code, cwd=ROOT / "tests").stdout)


IMAGENET = """
    import contextlib, io, json, resource, torch, transforms_plugin
    from PIL import Image
    from torchvision import transforms as T
    from loader_helpers import Samples, loader_of, megabytes_of_loader

    Image.effect_noise((500, 375), 9).convert("RGB").save(file := io.BytesIO(), "JPEG")
    steps = T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5], [0.2])])

    def sample(index):
        return steps(Image.open(io.BytesIO(file.getvalue())).convert("RGB")), resource.getrusage(0).ru_minflt

    def measure():
        loader, faults, peak = loader_of(Samples(960, sample), 32, persistent_workers=True), [], 0
        for images, counts in loader:
            images.sum()
            faults += counts.tolist()
            peak = max(peak, megabytes_of_loader(loader))
        # Over many batches, since the worker makes its last buffer whenever this process first falls behind.
        return {"faults": faults[-1] - faults[6 * 32], "peak": peak}

    with transforms_plugin.disabled():
        before = measure()
    print(json.dumps([before, measure()]))
"""


def test_a_worker_takes_few_page_faults_and_little_more_memory():
    before, after = run_fresh(IMAGENET)
    assert after["faults"] < before["faults"] / 10
    assert after["peak"] < before["peak"] * 1.3


CHANGING_SIZES = """
    import json, random, torch, transforms_plugin
    from loader_helpers import Samples, counts_of, loader_of, megabytes_of_loader

    def growing(index):
        return torch.ones(3, *[128 + 32 * (index // 32)] * 2)

    def of_random_sides(index):
        return torch.ones(3, *[random.Random(index // 32).randrange(128, 513)] * 2)

    def with_masks(index):
        side, masks = random.Random(index).randrange(480, 801), index % 14 + 1
        return torch.ones(3, side, side), torch.ones(masks, side, side, dtype=torch.uint8)

    def peak(make, batch_size, collate_fn):
        loader = loader_of(Samples(12 * batch_size, make), batch_size, collate_fn=collate_fn, persistent_workers=True)
        return max(megabytes_of_loader(loader) for _ in loader)

    ratios = []
    for case in [(growing, 32, None), (of_random_sides, 32, None), (with_masks, 8, list)]:
        with transforms_plugin.disabled():
            before = peak(*case)
        ratios.append(peak(*case) / before)
    print(json.dumps([ratios, counts_of("hand_over")]))
"""


def test_batches_of_changing_sizes_take_little_more_memory_than_stocks():
    ratios, counts = run_fresh(CHANGING_SIZES)
    assert max(ratios) <= 1.3
    assert counts == {"fast": 36, "fallback": {}}


def test_a_pool_of_growing_leases_holds_little_more_than_it_has_lent(monkeypatch):
    monkeypatch.setattr(leases, "SPARE_BYTES", 0)
    pool, held = leases.Pool(), []
    for pages in range(10, 200, 5):
        pool.take_back()
        held = [*held[-2:], pool.lease(pages * mmap.PAGESIZE).borrow()]
        pool.end_batch()
        resident = sum(os.fstat(buffer._descriptor).st_blocks * 512 for buffer in pool._lent + pool._idle)
        assert resident <= 1.2 * 4 * pages * mmap.PAGESIZE


@pytest.mark.parametrize(("megabytes_left", "is_leased"), [(400, False), (40_000, True)])
def test_large_batches_load_under_a_limit_on_address_space(megabytes_left, is_leased):
    def limit(worker):
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (used + megabytes_left * 2**20,) * 2)

    samples = Samples(6 * 128, lambda index: torch.tensor(float(index)).expand(3, 224, 224))
    lasts = [int(batch[-1].min()) for batch in loader_of(samples, 128, worker_init_fn=limit)]
    assert lasts == list(range(127, 6 * 128, 128))
    assert counts_of("hand_over")["fast"] == 6 * is_leased


LONG_EPOCH = """
    import json, torch, transforms_plugin
    from loader_helpers import Samples, counts_of, loader_of, megabytes_of_loader

    def sample(index):
        scratch = torch.ones(1000 + index * 7919 % 30_000)
        return scratch[:1000].clone()

    loader, sizes = loader_of(Samples(100_000, sample), 250, persistent_workers=True), []
    for number, _ in enumerate(loader):
        if number in (100, 390):
            sizes.append(megabytes_of_loader(loader))
    print(json.dumps([*sizes, counts_of("hand_over")]))
"""


def test_a_loaders_memory_is_flat_over_100000_samples():
    early, late, counts = run_fresh(LONG_EPOCH)
    assert late - early < 16
    assert counts == {"fast": 400, "fallback": {}}


def faults_of_reuse():
    """Count the page faults of filling 24 blocks of 4 MB for the second time."""
    import resource

    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        blocks = [bytearray(b"x") * 2**22 for _ in range(24)]
        del blocks
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def test_only_a_worker_keeps_its_memory_and_only_if_it_may(monkeypatch):
    def keeps():
        (faults,) = loader_of(Samples(1, lambda _: faults_of_reuse()), None)
        return faults < 100

    assert keeps()
    assert counts_of("allocator") == {"fast": 1, "fallback": {}}
    assert "allocator" not in transforms_plugin.stats(reset=True)
    if stock(keeps):
        pytest.skip("this process's heap has that much room already")
    assert faults_of_reuse() >= 100
    transforms_plugin.patch(skip=["allocator"])
    assert not keeps()
    transforms_plugin.patch()
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "131072")
    assert not keeps()
    assert counts_of("allocator") == {"fast": 0, "fallback": {"the environment sets trim_threshold": 1}}


def test_mallopt_in_worker_init_fn_has_the_last_word():
    def give_back_at_once(worker):
        libc = ctypes.CDLL(None)
        libc.mallopt(allocator._M_TRIM_THRESHOLD, 2**17)
        libc.mallopt(allocator._M_MMAP_THRESHOLD, 2**17)

    (faults,) = loader_of(Samples(1, lambda _: faults_of_reuse()), None, worker_init_fn=give_back_at_once)
    if stock(lambda: next(iter(loader_of(Samples(1, lambda _: faults_of_reuse()), None)))) < 100:
        pytest.skip("this process's heap has that much room already")
    assert faults >= 100


@pytest.mark.subprocess
@pytest.mark.parametrize("has_another", [False, True])
def test_the_systems_python_is_known_to_have_glibcs_malloc_or_another(has_another):
    """Debian's is not position-independent, so its `malloc` has an address of its own."""
    python = Path("/usr/bin/python3")
    others = sorted(Path("/usr/lib").glob(f"{platform.machine()}-*/libasan.so.?"))
    if not python.exists() or (has_another and not others):
        pytest.skip("needs the system's Python, and a sanitizer for another malloc")
    # The module's own source, but for its annotations, which an old Python cannot evaluate.
    code = f"from __future__ import annotations\n{Path(allocator.__file__).read_text()}\nprint(problem())"
    environment = {"LD_PRELOAD": str(others[0]), "ASAN_OPTIONS": "detect_leaks=0"} if has_another else {}
    result = subprocess.run([python, "-c", code], env=environment, capture_output=True, text=True, timeout=60)
    assert result.stdout == ("another malloc is loaded\n" if has_another else "None\n"), result.stderr


IDLE_WORKER = """
    import json, time, torch, transforms_plugin
    from loader_helpers import Samples, loader_of, megabytes, open_buffers

    transforms_plugin._loader.IDLE_SECONDS = 1.0
    torch.utils.data._utils.worker.MP_STATUS_CHECK_INTERVAL = 0.2
    loader = loader_of(Samples(32, lambda _: torch.ones(2**20)), 32, persistent_workers=True)
    (batch,) = loader
    assert batch.min() == 1
    worker, deadline = loader._iterator._workers[0].pid, time.monotonic() + 60
    while time.monotonic() < deadline:
        buffers, private = len(open_buffers(worker)), megabytes(worker, "Private_Dirty")
        if buffers == 0 and private <= 64:
            break
        time.sleep(0.1)
    print(json.dumps([buffers, private, [batch.min().item(), batch.max().item()]]))
"""


def test_an_idle_worker_gives_everything_back():
    buffers, private_megabytes, extremes = run_fresh(IDLE_WORKER)
    assert buffers == 0
    assert private_megabytes <= 64  # the samples took 128
    assert extremes == [1, 1]


def test_a_forgotten_buffer_keeps_only_the_pages_of_its_last_lease():
    pool = leases.Pool()
    pool.lease(2**20).borrow().fill_(1)
    pool.take_back()
    lent = pickle.loads(pickle.dumps(pool.lease(2**19).send()))
    pool.forget_unused(0)
    assert os.fstat(lent._get_shared_fd()).st_blocks * 512 == 2**19 + mmap.PAGESIZE  # the last holds its state
    assert set(lent.tolist()) == {1}


def test_a_buffer_on_its_way_is_neither_lent_nor_forgotten():
    pool = leases.Pool()
    first = pool.lease(2**14)
    first.borrow().fill_(1)
    message = pickle.dumps(first.send())
    del first
    pool.take_back()
    pool.lease(2**14).borrow().fill_(2)
    pool.forget_unused(0)
    assert set(pickle.loads(message).tolist()) == {1}


def test_a_worker_keeps_few_of_the_buffers_of_a_trainer_that_keeps_them_all():
    loader = loader_of(Samples(200), persistent_workers=True)
    before, kept = open_buffers(), list(loader)
    assert len(open_buffers(loader._iterator._workers[0].pid) - before) <= leases.MOST_BATCHES_HELD + 1 < len(kept)

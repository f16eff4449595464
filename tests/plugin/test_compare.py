"""`compare`, on datasets and on DataLoaders."""

import cProfile
import io
import itertools
import os
import pstats
import random
import re
import sys
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torch.utils.data import DataLoader, IterableDataset, default_collate, get_worker_info
from torchvision import transforms as v1
from torchvision.transforms import v2

import transforms_plugin

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks its workers")


def seed(number):
    torch.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def shout(image):
    return image


TRANSFORM = v1.Compose([v1.RandomResizedCrop(16), shout, v1.RandomApply([v1.RandomRotation(9)], 0), v1.ToTensor()])


class Pictures:
    def __init__(self, mode="RGB", extra=lambda: np.random.rand() + random.random()):
        self.picture, self.extra = Image.radial_gradient("L").convert(mode), extra

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return {"image": TRANSFORM(self.picture), "labels": [index, ("cat", np.arange(3)), self.extra()]}


class Stream(IterableDataset):
    def __iter__(self):
        transform = v2.Compose([v2.ToImage(), v2.ColorJitter(hue=0.2)])
        while True:
            yield transform(Pictures().picture), torch.tensor(float("nan"))


def rows_of(report):
    return {line.split("  ")[0]: line for line in str(report).splitlines()}


@pytest.mark.usefixtures("without_floors")
def test_compare_names_each_transform_and_leaves_no_trace(capsys):
    def traces():
        return list(TRANSFORM.transforms), dict(vars(v1.ToTensor)), sys.getswitchinterval(), threading.active_count()

    transforms_plugin.compare(Pictures(), 1)  # tqdm starts a thread of its own, once
    seed(5)
    before = traces()
    report = transforms_plugin.compare(Pictures())
    after = torch.rand(1), np.random.rand(), random.random()
    seed(5)
    assert after == (torch.rand(1), np.random.rand(), random.random())
    assert before == traces()
    assert (report.identical, report.samples, report.speedup > 0) == (True, 12, True)
    rows = rows_of(report)
    assert "fast path" in rows["ToTensor"]
    assert "fast path" not in rows["shout"]
    assert "RandomRotation" not in rows  # which never runs
    assert {"the rest", "all", "All 12 samples are identical."} < set(rows)
    assert "compare" in capsys.readouterr().err
    assert "falls back (resize: mode F)" in rows_of(transforms_plugin.compare(Pictures("F")))["RandomResizedCrop"]


def test_compare_takes_an_endless_iterable_dataset():
    report = transforms_plugin.compare(Stream(), 5)
    assert (report.identical, report.samples) == (True, 5)


def test_compare_tells_a_difference_from_a_dataset_that_does_not_repeat():
    unrepeatable = transforms_plugin.compare(Pictures(extra=lambda: os.urandom(4)))
    assert unrepeatable.identical is None
    assert "even without the plugin" in str(unrepeatable)
    assert transforms_plugin.compare(Pictures(extra=transforms_plugin.is_patched)).identical is False


def test_compare_refuses_what_it_cannot_run():
    for arguments, error, message in [
        (([],), ValueError, "no samples"),
        ((iter([1]),), TypeError, "more than once"),
        ((7,), TypeError, "dataset must"),
        ((Pictures(), 0), ValueError, "samples must"),
    ]:
        with pytest.raises(error, match=message):
            transforms_plugin.compare(*arguments)
    with transforms_plugin.disabled(), pytest.raises(RuntimeError, match="plugin on"):
        transforms_plugin.compare(Pictures())


class Made:
    """Each sample is the result of a function."""

    def __init__(self, make, length=3):
        self.make, self.length = make, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values.to(torch.uint16),
        lambda values: values.to(torch.float8_e4m3fn),
        lambda values: values.bfloat16().requires_grad_(),
        lambda values: values.bool()[1, 1],
        lambda values: torch.complex(values, values).conj(),
        lambda values: values.to_sparse(),
        lambda values: values.to_sparse_csr(),
        lambda values: torch.sparse_coo_tensor([[0], [0]], values[1, 1:], (2**30, 2**30)),
        lambda values: torch.nested.nested_tensor([values[0, :1], values[1]]),
        lambda values: torch.nested.nested_tensor([values[0, :1], values[1]], layout=torch.jagged),
        lambda values: [values[:0], values.to("meta"), values],
    ],
)
def test_compare_reads_every_kind_of_tensor(convert):
    same = Made(lambda: convert(torch.eye(2)))
    assert transforms_plugin.compare(same).identical is True
    other = Made(lambda: convert(torch.eye(2) * transforms_plugin.is_patched()))
    assert transforms_plugin.compare(other).identical is False


def test_compare_sees_the_stride_of_a_side_of_one():
    def make():
        return torch.zeros(12).as_strided((1, 3, 2, 2), (12 if transforms_plugin.is_patched() else 3, 1, 6, 3))

    assert transforms_plugin.compare(Made(make)).identical is False


def after_the_comparison():
    pass


def test_compare_runs_under_a_profiler_which_goes_on_afterwards():
    with cProfile.Profile() as profile:
        report = transforms_plugin.compare(Pictures(), 2)
        after_the_comparison()
    assert "fast path" in rows_of(report)["ToTensor"]
    assert "after_the_comparison" in pstats.Stats(profile).get_stats_profile().func_profiles


@pytest.mark.filterwarnings("ignore")
def test_compare_runs_under_torchs_profiler():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], with_stack=True):
        report = transforms_plugin.compare(Made(lambda: v1.ToTensor()(Image.new("RGB", (64, 64)))))
    assert rows_of(report)["ToTensor"].endswith("fast path")


def test_compare_takes_turns_and_does_not_count_waiting():
    order = []

    def make():
        order.append(transforms_plugin.is_patched())
        time.sleep(0.05 * order[-1])

    report = transforms_plugin.compare(Made(make, 4))
    assert order[:8] == order[8:16] == [False, True, True, False] * 2
    assert float(rows_of(report)["all"].split()[2]) < 25 or sys.platform == "win32"


def milliseconds(report, name):
    """Read a row's times, without the plugin and with it."""
    return [float(time) for time in rows_of(report)[name].removeprefix(name).split()[:2]]


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def slow_step(image):
    spin(0.01)
    return image.copy()


@pytest.mark.usefixtures("without_floors")
def test_transforms_built_for_each_sample_have_a_row_for_each_kind():
    def make():
        steps = [v1.Resize(20), lambda image: image, v1.Resize(9), shout, v1.ToTensor()]
        return v1.Compose(steps)(Image.new("RGB", (64, 64)))

    names = [name for name in rows_of(transforms_plugin.compare(Made(make, 20))) if name != "Compose"]
    assert names[1:7] == ["Resize", "<lambda>", "shout", "ToTensor", "the rest", "all"]


@pytest.mark.usefixtures("without_floors")
def test_a_fused_run_has_one_row_and_a_step_that_is_left_out_says_why():
    hooked = v1.RandomVerticalFlip()
    hooked.register_forward_pre_hook(lambda module, inputs: spin(0.01))
    flip = v1.RandomApply([v1.RandomHorizontalFlip()])
    transform = v1.Compose([v1.CenterCrop(32), flip, slow_step, hooked, v1.ToTensor(), v1.Normalize([0.5], [0.2])])
    report = transforms_plugin.compare(Made(lambda: transform(Pictures().picture), 8))
    rows = rows_of(report)
    assert report.identical is True
    assert rows["CenterCrop + RandomHorizontalFlip"].endswith("fast path")
    assert rows["ToTensor + Normalize"].endswith("fast path")
    assert not {"CenterCrop", "RandomHorizontalFlip", "ToTensor", "Normalize"} & set(rows)
    assert re.search(r"not covered; not fused \(.*kind.*\)", rows["slow_step"])
    assert re.search(r"not fused \(.*hook.*\)", rows["RandomVerticalFlip"])
    assert min(milliseconds(report, "slow_step") + milliseconds(report, "RandomVerticalFlip")) > 5


def test_lazy_decoding_is_not_billed_to_the_first_transform(monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load_end", lambda self: spin(0.03))
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "BMP")
    transform = v1.Compose([slow_step, v1.ToTensor()])
    report = transforms_plugin.compare(Made(lambda: transform(Image.open(io.BytesIO(file.getvalue()))), 5))
    assert milliseconds(report, "decoding") == pytest.approx([30, 30], abs=8)
    assert milliseconds(report, "slow_step") == pytest.approx([10, 10], abs=8)
    assert str(report).splitlines()[-1].startswith("The largest share that is left: decoding")


def test_the_steps_of_another_librarys_compose_are_timed_whichever_method_it_calls():
    class Blur:
        def apply(self, image):
            return slow_step(image)

    class Pipeline:
        def __init__(self, *steps):
            self.transforms = steps

        def apply(self, image):
            spin(0.01)
            return [step.apply(image) for step in self.transforms]

        def __call__(self, image):
            return self.apply(image)

    report = transforms_plugin.compare(Made(lambda: Pipeline(Pipeline(Blur()))(np.zeros(3)), 5))
    assert milliseconds(report, "Blur") == pytest.approx([10, 10], abs=7)
    assert milliseconds(report, "Pipeline") == pytest.approx([20, 20], abs=7)
    assert rows_of(report)["Blur"].endswith("not covered")


def test_decoding_by_a_compiled_function_has_its_row(tmp_path):
    cv2 = pytest.importorskip("cv2")
    Image.effect_noise((1000, 1000), 9).convert("RGB").save(path := str(tmp_path / "noise.jpg"))
    report = transforms_plugin.compare(Made(lambda: cv2.imread(os.fspath(path))[:9, :9].copy(), 5))
    assert all(np.greater(milliseconds(report, "decoding"), milliseconds(report, "the rest")))


def test_the_functions_that_make_up_the_rest_are_named():
    values = np.random.default_rng(0).random(400_000)

    def shuffle():
        return np.argsort(values)[0]

    last_line = str(transforms_plugin.compare(Made(shuffle, 5))).splitlines()[-1]
    assert re.match(r"Most of that is argsort in \S*shuffle \(\d+%\)", last_line)


class Files:
    def __init__(self):
        self.file, self.offset = io.BytesIO(), None
        Image.radial_gradient("L").convert("RGB").save(self.file, "JPEG")
        self.transform = v1.Compose([v1.RandomResizedCrop(32), v1.ToTensor()])

    def __len__(self):
        return 10

    def __getitem__(self, index):
        return self.transform(Image.open(io.BytesIO(self.file.getvalue()))), index + self.offset


def set_offset(worker):
    get_worker_info().dataset.offset = 0


def mix_up(samples):
    mix = v2.MixUp(num_classes=10)
    mix.register_forward_pre_hook(lambda module, inputs: spin(0.01))  # so that some look at the stack finds it
    return mix(*default_collate(samples))


@pytest.mark.parametrize("method", [None, pytest.param("fork", marks=needs_fork)])
def test_compare_runs_a_loader_with_its_workers_and_collation(method):
    dataset, generator = Files(), torch.Generator().manual_seed(1)
    options = {"num_workers": 2, "multiprocessing_context": method, "worker_init_fn": set_offset}
    if method is None:
        dataset.offset, options = 0, {}
    state = generator.get_state()
    loader = DataLoader(dataset, 4, shuffle=True, generator=generator, collate_fn=mix_up, **options)
    report = transforms_plugin.compare(loader, 8)
    assert report.identical is True
    assert report.samples >= 8
    assert torch.equal(generator.get_state(), state)
    rows = rows_of(report)
    names = ["decoding", "RandomResizedCrop + ToTensor", "MixUp", "collating and handing over", "the rest", "all"]
    assert [name for name in rows if name in names] == names
    assert rows["collating and handing over"].endswith("fast path" if method else "not covered")
    assert re.search(r"(?m)^The largest share that is left: .*, \d+%\.$", str(report))


def test_fast_calls_in_a_collate_fn_are_counted():
    def normalise(samples):
        return v2.functional.normalize(default_collate(samples), [0.5] * 3, [0.2] * 3)

    report = transforms_plugin.compare(DataLoader(torch.rand(8, 3, 128, 128), 4, collate_fn=normalise))
    assert rows_of(report)["collating and handing over"].endswith("fast path")


class Wrapper:
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches() if callable(self.batches) else self.batches)


@needs_fork
def test_compare_finds_the_loader_in_a_wrapper_or_asks_for_it():
    loader = DataLoader(Made(lambda: slow_step(np.zeros(9000)), 8), num_workers=1, multiprocessing_context="fork")
    report = transforms_plugin.compare(Wrapper(Wrapper(loader)), 2)
    assert rows_of(report)["collating and handing over"].endswith("fast path")
    with pytest.raises(TypeError, match="pass that DataLoader itself"):
        transforms_plugin.compare(Wrapper(lambda: loader), 2)


class Drawing(IterableDataset):
    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return (self.draw() for _ in itertools.count())


@needs_fork
@pytest.mark.parametrize("batch_size", [None, 2])
def test_compare_judges_the_batches_of_an_endless_loader(batch_size):
    for draw, identical in [(random.random, True), (transforms_plugin.is_patched, False), (time.time_ns, None)]:
        loader = DataLoader(Drawing(draw), batch_size, num_workers=1, multiprocessing_context="fork")
        assert transforms_plugin.compare(loader, 4).identical is identical


@needs_fork
@pytest.mark.parametrize("workers", [0, 1])
def test_compare_refuses_an_empty_loader(workers):
    with pytest.raises(ValueError, match="no samples"):
        transforms_plugin.compare(DataLoader([], num_workers=workers))

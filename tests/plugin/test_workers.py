import json
import multiprocessing
import os

import pytest
from helpers import run_python

# A flat image rotated with its own fill keeps a dark rim only in torchvision's arithmetic.
DATASET = """
import json, sys, torch
from torchvision.transforms import InterpolationMode, functional

class Probe(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        if "visionops" in sys.modules:
            sys.modules["visionops"].set_num_threads(2)
        flat = torch.full((3, 600, 600), 128, dtype=torch.uint8)
        rim = functional.rotate(flat, 30, InterpolationMode.BILINEAR, fill=128).numpy().min() < 128
        plugin = sys.modules.get("transforms_plugin")
        if plugin is None or "rotate" not in plugin.stats(reset=True):
            return "unpatched"
        return "exact" if rim else "inexact"

def worker_state(method):
    loader = torch.utils.data.DataLoader(Probe(), None, num_workers=1, multiprocessing_context=method, timeout=120)
    return next(iter(loader))
"""

METHODS = multiprocessing.get_all_start_methods()


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_starts_in_its_parents_state(tmp_path, method):
    script = tmp_path / "train.py"
    script.write_text(f"""{DATASET}
import transforms_plugin

if __name__ == "__main__":
    Probe()[0]  # the parent has run threaded kernels
    states = [worker_state("{method}")]
    transforms_plugin.patch(exact=False)
    states.append(worker_state("{method}"))
    transforms_plugin.unpatch()
    states.append(worker_state("{method}"))
    print(json.dumps(states))
""")
    assert json.loads(run_python(script).stdout) == ["exact", "inexact", "unpatched"]


def test_the_launcher_runs_an_unedited_script(tmp_path):
    (tmp_path / "beside.py").write_text(DATASET)
    (tmp_path / "train.py").write_text(f"""
from beside import *

if __name__ == "__main__":
    print(json.dumps([sys.argv[1:], Probe()[0], *map(worker_state, {METHODS})]))
    sys.exit(3)
""")
    result = run_python("-m", "transforms_plugin", tmp_path / "train.py", "--epochs", "2", check=False)
    assert result.returncode == 3, result.stderr
    assert json.loads(result.stdout) == [["--epochs", "2"], "exact", *["exact"] * len(METHODS)]


@pytest.mark.parametrize("method", ["spawn", "fork"][: len(METHODS)])
def test_a_worker_skips_what_its_parent_skips(tmp_path, method):
    script = tmp_path / "train.py"
    script.write_text(f"""{DATASET}
import transforms_plugin

if __name__ == "__main__":
    transforms_plugin.patch(skip=["rotate"])
    print(worker_state("{method}"))
""")
    assert run_python(script).stdout == "unpatched\n"


TASKS = """
import sys

def heavy_modules():
    return sorted({"torch", "transforms_plugin", "visionops"} & set(sys.modules))

def suppress():
    import torch, torchvision
    torchvision.ops.nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1), 0.5)
    torchvision.transforms.functional.rotate(torch.ones(3, 99, 99), 30)
"""


def test_a_worker_pays_nothing_until_it_imports_torch(tmp_path):
    pytest.importorskip("joblib")
    (tmp_path / "tasks.py").write_text(TASKS)
    code = """
import joblib, multiprocessing, tasks, transforms_plugin
transforms_plugin.patch(skip=["rotate"])
assert joblib.Parallel(2)([joblib.delayed(tasks.heavy_modules)()]) == [[]]
with multiprocessing.get_context("spawn").Pool(1) as pool:
    assert pool.apply(tasks.heavy_modules) == []
    pool.apply(tasks.suppress)
assert transforms_plugin.stats(workers=True) == {"nms": {"fast": 1, "fallback": {}}}
"""
    run_python("-c", code, cwd=tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_a_file_that_took_the_counters_descriptor_is_untouched(tmp_path):
    (tmp_path / "daemon.py").write_text("""
import multiprocessing, os, sys
from _transforms_plugin_startup import counts, inheritance

def count():
    for table in counts.ancestors:
        table.tally().add(("nms", None))

if __name__ == "__main__":
    inheritance.pass_to_children()
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    os.closerange(3, 256)
    files = [open(f"{number}.log", "w+b", buffering=0) for number in range(16)]
    for file in files:
        file.write(bytes(2**20))
    worker = multiprocessing.get_context("spawn").Process(target=count)
    worker.start()
    worker.join()
    assert counts.totals(reset=False, workers=True) == {("nms", None): 1}
""")
    run_python("daemon.py", cwd=tmp_path)
    assert [path.read_bytes() == bytes(2**20) for path in tmp_path.glob("*.log")] == [True] * 16

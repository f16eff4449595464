"""Whole pipelines, and the counts of their calls."""

import os
import random
import re
import socket
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import native_linux, run_code, run_python
from PIL import Image
from plugin_helpers import X86, assert_same, stock
from torchvision import transforms as v1

import transforms_plugin

pytest.importorskip("timm")
from benchmarks.recipes import RECIPES, seed


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_identical_to_stock(rng, name):
    recipe, first = RECIPES[name], int(rng.integers(2**31))
    transform, files = recipe.build(recipe.compose), recipe.files()

    def run():
        seed(first)
        samples = [
            transform(recipe.labelled(recipe.decode(file))) for file in files * (1 if name == "Detection" else 6)
        ]
        return samples, torch.rand(1), np.random.rand(), random.random()

    assert_same(run(), stock(run))
    assert sum(entry["fast"] > 0 for entry in transforms_plugin.stats().values()) >= (2 if X86 else 1)


@pytest.mark.parametrize("policy", [v1.AutoAugment, v1.RandAugment, v1.TrivialAugmentWide, v1.AugMix])
def test_policies_follow_their_settings_and_the_images_size(policy):
    def run():
        torch.manual_seed(0)
        transform, results = policy(), []
        for side in (20, 60, 20):
            results += [transform(Image.radial_gradient("L").resize((side, 30), 0).convert("RGB")) for _ in range(9)]
            transform.all_ops, transform.num_magnitude_bins = False, 40
        return results

    assert_same(run(), stock(run))


SCRIPT = """
import multiprocessing, os, signal, sys
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms.functional import to_tensor

class Pictures:
    __len__ = lambda self: 6
    def __getitem__(self, index):
        return to_tensor(Image.new("RGB" if index % 3 else "CMYK", (4, 4)))[:3]

def die():
    Pictures()[1]
    os.kill(os.getpid(), signal.SIGKILL)

if __name__ == "__main__":
    loader = DataLoader(Pictures(), num_workers=1, multiprocessing_context=sys.argv[1], persistent_workers=True)
    list(loader)
    if sys.argv[2:]:
        import transforms_plugin
        assert transforms_plugin.stats() == {}
        totals = transforms_plugin.stats(workers=True, reset=True)
        assert totals["to_tensor"] == {"fast": 4, "fallback": {"mode CMYK": 2}}
        assert totals.keys() <= {"to_tensor", "hand_over", "allocator"}
        list(loader)
        (victim := multiprocessing.get_context(sys.argv[1]).Process(target=die)).start()
        victim.join()
        del loader
        Pictures()[1]
        assert transforms_plugin.stats(workers=True)["to_tensor"]["fast"] == 6
"""


@pytest.mark.skipif(os.name != "posix", reason="forks and kills")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_stats_adds_running_ended_and_killed_workers(tmp_path, method):
    (tmp_path / "train.py").write_text(SCRIPT)
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is too long for the name of a worker's socket
        run_python("-m", "transforms_plugin", tmp_path / "train.py", method, "check", env={"TMPDIR": folder})
        left = {path.name for path in Path(folder).rglob("*") if path.is_file()}
        assert left <= {"_remote_module_non_scriptable.py"}  # which torch 2.9 writes on import


@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_a_report_is_printed_once_for_each_rank(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    result = run_python(*launch, "-m", "transforms_plugin", "--report", tmp_path / "train.py", "fork")
    assert sorted(re.findall(r"transforms_plugin, rank (\d)", result.stderr)) == ["0", "1"]
    assert len(re.findall(r"to_tensor +4 fast; 2 left to their library \(mode CMYK\)", result.stderr)) == 2


@native_linux
def test_a_workers_memory_stays_flat():
    run_code(
        """
        import re, torch, transforms_plugin
        from PIL import Image
        from torchvision import transforms as T
        torch.set_num_threads(1)
        source = Image.radial_gradient("L").convert("RGB")
        steps = [T.RandomResizedCrop(24), T.RandAugment(), T.ToTensor(), T.GaussianBlur(5), T.Normalize([0.5], [0.2])]
        def resident_after(samples):
            for number in range(samples):
                steps[0].size = 20 + number % 13, 20 + number % 31
                T.Compose(steps)(source.crop((0, 0, 30 + number % 211, 30 + number % 97)))
            return int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1])
        before = resident_after(2000)
        assert resident_after(20000) - before < 4096
        """
    )

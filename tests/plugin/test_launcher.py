"""`python -m transforms_plugin`."""

import json
import os
import re

import pytest
from helpers import run_python

LAUNCHER = ["-m", "transforms_plugin"]

DESCRIPTION = """
import json, sys
main = sys.modules["__main__"]
print(json.dumps({
    "argv": sys.argv,
    "path": sys.path,
    "file": main.__file__,
    "spec": main.__spec__ and main.__spec__.name,
    "is_main": vars(main) is globals(),
    "options": [sys.flags.optimize, sys.warnoptions, sys.stdout.write_through],
    "customised": getattr(sys.modules["sitecustomize"], "MARK", None),
    "heavy": sorted({"numpy", "torch", "transforms_plugin"} & set(sys.modules)),
}))
"""


@pytest.mark.parametrize("program", [["describe.py"], ["-m", "describe"]], ids=["script", "module"])
@pytest.mark.parametrize("spelling", [["-u", *LAUNCHER], ["-um", "transforms_plugin"], ["-umtransforms_plugin"]])
def test_a_script_runs_as_under_plain_python(tmp_path, program, spelling):
    (tmp_path / "describe.py").write_text(DESCRIPTION)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MARK = 'theirs'")
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))}
    plain, launched = (
        json.loads(run_python("-O", "-W", "error", *start, *program, "-m", "x", cwd=tmp_path, env=env).stdout)
        for start in (["-u"], spelling)
    )
    assert launched == plain
    assert (launched["customised"], launched["heavy"]) == ("theirs", [])


def test_a_scripts_classes_reach_spawned_workers_and_atexit(tmp_path):
    (tmp_path / "train.py").write_text("""
import atexit, multiprocessing, pickle, typing

class Sample(typing.NamedTuple):
    label: int

def make(label):
    return Sample(label)

if __name__ == "__main__":
    atexit.register(lambda: print(pickle.loads(pickle.dumps(Sample(2)))))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(make, [1]))
""")
    result = run_python(*LAUNCHER, "--report", tmp_path / "train.py")
    assert result.stdout.split() == ["Sample(label=1)", "Sample(label=2)"]
    assert result.stderr == "transforms_plugin: no call reached the plugin\n"


def test_ranks_that_a_script_starts_are_patched_and_report_and_its_environment_is_obeyed(tmp_path):
    (tmp_path / "train.py").write_text("""
import os, subprocess, sys
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
if "LOCAL_RANK" in os.environ:
    import torchvision  # either import may begin it
else:
    import torch
import torch, torchvision
assert torch.get_num_threads() == 1
assert type(torch.__loader__) is type(torch.__spec__.loader) is type(torch.nn.__loader__)
torchvision.ops.nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1), 0.5)
if "LOCAL_RANK" not in os.environ:
    os.environ["LOCAL_RANK"] = "0"
    subprocess.run([sys.executable, __file__], env=os.environ | {"LOCAL_RANK": "1"}, check=True)
    subprocess.run([sys.executable, "-c", "pass"], check=True)
""")
    report = run_python(*LAUNCHER, "--report", tmp_path / "train.py").stderr
    assert re.findall(r"transforms_plugin, rank (\d): calls.*\n +nms +1 fast\n", report) == ["1", "0"]
    assert report.count("transforms_plugin") == 2


def test_under_a_profiler_the_script_runs_in_the_profilers_process(tmp_path):
    (tmp_path / "train.py").write_text("import sys\nassert sys.modules['transforms_plugin'].is_patched()")
    run_python("-m", "cProfile", "-o", tmp_path / "profile", *LAUNCHER, tmp_path / "train.py")
    assert b"train.py" in (tmp_path / "profile").read_bytes()


def test_a_package_that_imports_the_plugin_is_not_taken_for_the_launcher(tmp_path):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer" / "__init__.py").write_text(
        "from _transforms_plugin_startup import launched\nprint(launched.interpreter_options())"
    )
    (tmp_path / "trainer" / "__main__.py").touch()
    assert run_python("-m", "trainer", *LAUNCHER, cwd=tmp_path).stdout == "None\n"


def test_the_launcher_explains_its_arguments():
    assert run_python(*LAUNCHER, "--help").stdout.startswith("usage:")
    for arguments, message in [(["missing.py"], "missing.py"), ([], "usage:"), (["--report", "-m"], "usage:")]:
        result = run_python(*LAUNCHER, *arguments, check=False)
        assert result.returncode == 1
        assert message in result.stderr

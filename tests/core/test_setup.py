"""Which kernels setup.py builds on the Pythons of other platforms. Nothing is compiled."""

import os
import platform
import runpy
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UNIVERSAL = "macosx-10.13-universal2"  # python.org's build for macOS

pytestmark = pytest.mark.skipif(not (ROOT / "setup.py").exists(), reason="needs the source")


@pytest.fixture
def sets_built_on(monkeypatch):
    """Run setup.py as on another machine. Return the instruction sets of the warps that it would compile."""
    cython, setuptools = pytest.importorskip("Cython.Build"), pytest.importorskip("setuptools")

    def run(python, machine, **environment):
        modules = []
        monkeypatch.chdir(ROOT)
        monkeypatch.setattr(os, "environ", environment)
        monkeypatch.setattr(sysconfig, "get_platform", lambda: python)
        monkeypatch.setattr(platform, "machine", lambda: machine)
        monkeypatch.setattr(cython, "cythonize", lambda extensions, **_: extensions)
        monkeypatch.setattr(setuptools, "setup", lambda ext_modules, **_: modules.extend(ext_modules))
        runpy.run_path("setup.py")
        return {each.name.rpartition("._")[2] for each in modules if each.name.startswith("visionops._kernels.warp._")}

    return run


@pytest.mark.parametrize(("machine", "vectors"), [("arm64", "neon"), ("x86_64", "avx2")])
def test_a_universal_python_builds_for_the_machine_that_it_is_on(sets_built_on, machine, vectors):
    assert sets_built_on(UNIVERSAL, machine) == {vectors, "portable"}
    assert os.environ["ARCHFLAGS"] == f"-arch {machine}"  # which the compiler follows
    assert os.environ["_PYTHON_HOST_PLATFORM"] == f"macosx-10.13-{machine}"  # and the wheel's tag


def test_archflags_choose_another_machine(sets_built_on):
    assert sets_built_on(UNIVERSAL, "arm64", ARCHFLAGS="-arch x86_64") == {"avx2", "portable"}


def test_two_machines_at_once_are_refused(sets_built_on):
    with pytest.raises(SystemExit, match="one architecture at a time"):
        sets_built_on(UNIVERSAL, "arm64", ARCHFLAGS="-arch arm64 -arch x86_64")

"""Builds the kernels once per instruction set. Everything else is in pyproject.toml."""

import os
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

KERNELS = Path("visionops/_kernels")

# Fusing is explicit in the source, since results must match torchvision's bit for bit.
# MSVC's /fp:precise does not fuse from Visual Studio 2022 on.
FLAGS = {
    "gnu": ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fvisibility=hidden"],
    "msvc": ["/O2", "/fp:precise", "/std:c11"],
}
# Where a short loop happens to lie moves its speed by 5%.
AVX2_FLAGS = {"gnu": ["-mavx2", "-mfma", "-falign-loops=64"], "msvc": ["/arch:AVX2"]}
# Skylake and its relatives decode a loop afresh on each pass if a jump touches a 32-byte boundary, which can halve
# its speed. These are GCC's and Clang's spellings of the cure; assemblers from before 2020 have neither.
JUMP_PADDING_FLAGS = ["-Wa,-mbranches-within-32B-boundaries", "-mbranches-within-32B-boundaries"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def vector_instruction_sets() -> list[str]:
    """What the target platform can have. ARCHFLAGS names it when cross-compiling on macOS."""
    target = (os.environ.get("ARCHFLAGS") or sysconfig.get_platform()).lower()
    intel = "x86_64" in target or "amd64" in target
    arm = "aarch64" in target or "arm64" in target
    if intel == arm and (intel or "universal" in target):
        raise SystemExit('visionops builds for one architecture at a time: set ARCHFLAGS="-arch arm64"')
    return ["avx2"] * intel + ["neon"] * arm


def extension(name: str) -> Extension:
    return Extension(
        f"visionops._kernels._{name}",
        [(KERNELS / f"_{name}.pyx").as_posix()],
        include_dirs=[KERNELS.as_posix()],
        depends=[header.as_posix() for header in sorted(KERNELS.glob("*.h"))],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), (f"VISIONOPS_{name.upper()}", "1")],
        py_limited_api=True,
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or 2

    def first_accepted(self, flags: list[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("int probe;\n")
            for flag in flags:
                try:
                    self.compiler.compile([str(source)], folder, extra_postargs=[flag])
                except CompileError:
                    continue
                return [flag]
        return []

    def build_extension(self, ext: Extension) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "gnu"
        ext.extra_compile_args = FLAGS[family] + (AVX2_FLAGS[family] if ext.name.endswith("avx2") else [])
        if family == "gnu" and ext.name.endswith("avx2"):
            ext.extra_compile_args += self.first_accepted(JUMP_PADDING_FLAGS)
        if os.environ.get("VISIONOPS_SANITIZE") == "1":
            ext.extra_compile_args += [*SANITIZER_FLAGS, "-O1", "-g1", "-fno-wrapv"]
            ext.extra_link_args = SANITIZER_FLAGS
        super().build_extension(ext)


setup(
    ext_modules=cythonize(
        [extension(name) for name in ["cpu", "portable", *vector_instruction_sets()]],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)

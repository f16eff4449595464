"""Builds each family of kernels once per instruction set. Everything else is in pyproject.toml."""

import os
import platform
import runpy
import sysconfig
import tempfile
from functools import cached_property
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

PACKAGE = Path("visionops")
SIMD = PACKAGE / "_kernels" / "simd"
SETS = PACKAGE / "_kernels" / "_sets.py"

# Fusing is explicit in the source, since results must match torchvision's bit for bit.
# MSVC's /fp:precise does not fuse from Visual Studio 2022 on.
GNU_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fvisibility=hidden"]
GNU_FLAGS += ["-Wno-unused-function"]  # Cython writes a converter for each enum, used or not
MSVC_FLAGS = ["/O2", "/fp:precise", "/std:c11"]
# Skylake and its relatives decode a loop afresh on each pass if a jump touches a 32-byte boundary, which can halve
# its speed. These are GCC's and Clang's spellings of the cure; assemblers from before 2020 have neither.
JUMP_PADDING_FLAGS = ["-Wa,-mbranches-within-32B-boundaries", "-mbranches-within-32B-boundaries"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True, "auto_pickle": False}
DIRECTIVES["freethreading_compatible"] = True
USES_LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Python has none
MACROS = [("_USE_MATH_DEFINES", "")] + [("Py_LIMITED_API", "0x030B0000")] * USES_LIMITED_API  # the first is for M_PI


def target_architecture() -> str | None:
    """Name the architecture to build for. On macOS that is what ARCHFLAGS says, or else this machine's."""
    if not os.environ.get("ARCHFLAGS") and "universal" in sysconfig.get_platform():
        # python.org's Python would compile for two at once, and tag the wheel so.
        machine = platform.machine()
        os.environ["ARCHFLAGS"] = f"-arch {machine}"
        os.environ["_PYTHON_HOST_PLATFORM"] = f"{sysconfig.get_platform().rpartition('-')[0]}-{machine}"
    target = (os.environ.get("ARCHFLAGS") or sysconfig.get_platform()).lower()
    intel = "x86_64" in target or "amd64" in target
    arm = "aarch64" in target or "arm64" in target
    if intel and arm:
        raise SystemExit('visionops builds for one architecture at a time: set ARCHFLAGS="-arch arm64"')
    return "x86-64" if intel else "arm64" if arm else None


INSTRUCTION_SETS = {
    each.name: each
    for each in runpy.run_path(str(SETS))["INSTRUCTION_SETS"]
    if each.architecture in (None, target_architecture())
}


def headers_of(family: str) -> list[Path]:
    """List the headers of the primitives that all families share, and of those that are this family's own."""
    return sorted([*SIMD.glob("*.h"), *SIMD.glob(f"{family}/*.h")])


def extensions(sources: list[Path], instruction_set: str | None) -> list[Extension]:
    """A family's module is named for its instruction set. The others are built once, for the baseline."""
    modules = [
        Extension(
            ".".join([*source.parent.parts, f"_{instruction_set}" if instruction_set else source.stem]),
            [source.as_posix()],
            include_dirs=[SIMD.as_posix()],
            py_limited_api=USES_LIMITED_API,
        )
        for source in sources
    ]
    folder = f"build/cython/{instruction_set or 'baseline'}"
    modules = cythonize(modules, build_dir=folder, compiler_directives=DIRECTIVES)
    for module, source in zip(modules, sources):  # only now, since Cython remembers a source's settings between calls
        module.define_macros = [*MACROS, ("VISIONOPS_ISA", instruction_set)]
        module.depends = ["setup.py"]
        if instruction_set:
            module.depends += [path.as_posix() for path in (*headers_of(source.parent.name), SETS)]
    return modules


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or min(os.cpu_count() or 1, 8)
        if self.inplace:  # pip would name a new folder each time, and so compile everything again
            self.build_lib = "build/inplace"

    def build_extensions(self) -> None:
        self.extensions.sort(key=lambda ext: -os.path.getsize(ext.sources[0]))  # so that the threads end together
        super().build_extensions()

    @cached_property
    def jump_padding(self) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("int probe;\n")
            for flag in JUMP_PADDING_FLAGS:
                try:
                    self.compiler.compile([str(source)], folder, extra_postargs=[flag])
                except CompileError:
                    continue
                return [flag]
        return []

    def build_extension(self, ext: Extension) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        ext.extra_compile_args = list(MSVC_FLAGS if is_msvc else GNU_FLAGS)
        if instruction_set := INSTRUCTION_SETS.get(ext.name.rpartition("._")[2]):
            ext.extra_compile_args += instruction_set.msvc_flags if is_msvc else instruction_set.gnu_flags
            if instruction_set.architecture == "x86-64" and not is_msvc:
                ext.extra_compile_args += self.jump_padding
        if os.environ.get("VISIONOPS_SANITIZE") == "1":
            ext.extra_compile_args += [*SANITIZER_FLAGS, "-O1", "-g1", "-fno-wrapv"]
            ext.extra_link_args = SANITIZER_FLAGS
        super().build_extension(ext)


SOURCES = sorted([*PACKAGE.rglob("*.pyx"), *Path("transforms_plugin").rglob("*.pyx")])
FAMILIES = [source for source in SOURCES if source.stem == "family"]
setup(
    ext_modules=[
        *extensions([source for source in SOURCES if source not in FAMILIES], None),
        *(
            module
            for name, each in INSTRUCTION_SETS.items()
            for module in extensions([source for source in FAMILIES if each.has(source.parent.name)], name)
        ),
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"} if USES_LIMITED_API else {}},
)

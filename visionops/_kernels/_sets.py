"""The instruction sets, fastest first. setup.py reads this file too. Each needs a header of its name in simd/."""

from typing import NamedTuple


class InstructionSet(NamedTuple):
    name: str
    architecture: str | None  # None for any
    features: frozenset[str] = frozenset()  # as _cpu.features() names them
    gnu_flags: tuple[str, ...] = ()
    msvc_flags: tuple[str, ...] = ()
    families: tuple[str, ...] | None = None  # those that gain from it, if not all; the others take the next set
    lacks: tuple[str, ...] = ()  # families that are not built for it. Their callers do without.

    def has(self, family: str) -> bool:
        return family not in self.lacks and (self.families is None or family in self.families)


# Where a short loop happens to lie moves its speed by 5%, so loops are aligned.
_AVX2_FLAGS = ("-mavx2", "-mfma", "-mbmi", "-mbmi2", "-falign-loops=64")
_AVX512_FLAGS = (*_AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
INSTRUCTION_SETS = [
    InstructionSet(
        "avx512vbmi",
        "x86-64",
        frozenset({"avx2", "avx512", "vbmi"}),
        (*_AVX512_FLAGS, "-mavx512vbmi"),
        ("/arch:AVX512",),
        ("permute",),
    ),
    InstructionSet(
        "avx512", "x86-64", frozenset({"avx2", "avx512"}), _AVX512_FLAGS, ("/arch:AVX512",), ("filter", "pixel", "simd")
    ),
    InstructionSet("avx2", "x86-64", frozenset({"avx2"}), _AVX2_FLAGS, ("/arch:AVX2",), lacks=("permute",)),
    InstructionSet("neon", "arm64", frozenset({"neon"}), lacks=("permute",)),
    InstructionSet("portable", None, lacks=("codec", "permute")),
]

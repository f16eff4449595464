"""The instruction sets, fastest first. setup.py reads this file too. Each needs a header of its name in simd/."""

from typing import NamedTuple


class InstructionSet(NamedTuple):
    name: str
    architecture: str | None  # None for any
    features: frozenset[str] = frozenset()  # as _cpu.features() names them
    gnu_flags: tuple[str, ...] = ()
    msvc_flags: tuple[str, ...] = ()


INSTRUCTION_SETS = [
    # Where a short loop happens to lie moves its speed by 5%.
    InstructionSet("avx2", "x86-64", frozenset({"avx2"}), ("-mavx2", "-mfma", "-falign-loops=64"), ("/arch:AVX2",)),
    InstructionSet("neon", "arm64", frozenset({"neon"})),
    InstructionSet("portable", None),
]

"""Each vector primitive against plain NumPy, on every back end that the host has."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from visionops import _kernels
from visionops._core.views import View

LEAST = -(2**31)
QUADS = ["vf_load_quads", "vf_store_quads", "vf_spread", "vf_low_quads", "vf_high_quads"]
FLOATS = [0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 8388607.5, 2**31, -(2**31), 3e9, 1e-40, np.inf, -np.inf, np.nan]


def lanes():
    return _kernels.active.simd.LANE_COUNT


def blocks(values):
    return values.reshape(-1, 16 // values.itemsize)


def zipped(a, b, half):
    a, b = (np.split(blocks(each), 2, 1)[half] for each in (a, b))
    return np.stack([a, b], -1)


def narrowed(a, b, dtype):
    return np.hstack([blocks(a), blocks(b)]).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def whole(values):
    return np.where(abs(values) < 2**31, values, LEAST).astype("i4")


def mask(truths):
    return truths.astype("i4")


def words_at(memory, offsets):
    return np.concatenate([memory[offset : offset + 4] for offset in offsets]).view("i4")


def store_quads(a):
    return np.concatenate([a[4:], np.zeros(4, "f4"), a[:4]])


# A letter for each argument, and what the result's first bytes must be. Capitals are scalars.
# f, d, i, s, b: vectors of float32, float64, int32, int16 and bytes; m: a mask; q: four vf; p: memory;
# o: offsets into that; x: shuffle indices; n: whole numbers; u: shifts; K: below 4; L: below 8; H: below 16.
REFERENCES = {
    "vm_splat": ("L", lambda a: mask(np.full(lanes(), a != 0))),
    "vm_and": ("mm", lambda a, b: mask(a & b)),
    "vm_or": ("mm", lambda a, b: mask(a | b)),
    "vm_not": ("m", lambda a: mask(~a)),
    "vm_bits": ("m", lambda a: np.int32(a @ 2 ** np.arange(len(a)))),
    "vm_lane": ("mL", lambda a, k: np.int32(a[k])),
    "vf_select": ("mff", np.where),
    "vf_round": ("f", lambda a: whole(np.rint(a))),
    "vf_bits": ("f", lambda a: a.view("i4")),
    "vf_from_bits": ("i", lambda a: a),
    "vf_equal": ("ff", lambda a, b: mask(a == b)),
    "vf_load_quads": ("ff", lambda a, b: np.r_[a[:4], b[:4]]),
    "vf_store_quads": ("f", store_quads),
    "vf_spread": ("fK", lambda a, k: blocks(a)[:, k].repeat(4)),
    "vf_low_quads": ("ff", lambda a, b: np.r_[a[:4], b[:4]]),
    "vf_high_quads": ("ff", lambda a, b: np.r_[a[4:], b[4:]]),
    "vf_transpose_quads": ("q", lambda a: a.reshape(4, -1, 4).T.copy()),
    "vf_settled": ("f", lambda a: a),
    "vf_load_triples": ("q", lambda a: a[: len(a) * 3 // 4].reshape(-1, 3).T.copy()),
    "vi_load_triples": ("b", lambda a: np.pad(a[: len(a) * 3 // 4].reshape(-1, 3), [(0, 0), (0, 1)])),
    "vf_store_triples": ("fff", lambda *planes: np.stack(planes, -1)),
    "vi_load_some": ("bH", lambda a, k: a[:k]),
    "vi_store_some": ("bH", lambda a, k: a[:k]),
    "vi_and": ("ii", np.bitwise_and),
    "vi_or": ("ii", np.bitwise_or),
    "vi_xor": ("ii", np.bitwise_xor),
    "vi_keep": ("mi", lambda m, a: a * m),
    "vi_greater": ("ii", lambda a, b: mask(a > b)),
    "vi_equal": ("ii", lambda a, b: mask(a == b)),
    "vi_within": ("in", lambda a, last: mask((a >= 0) & (a <= last))),
    "vi_shift_left": ("iH", lambda a, k: a << int(k)),
    "vi_shift_right": ("iH", lambda a, k: a >> int(k)),
    "vi_shift_right_each": ("iu", lambda a, k: a.view("u4") >> k.view("u4")),
    "vi_byte": ("iK", lambda a, k: a.view("u1")[k::4].astype("i4")),
    "vi_load_bytes": ("b", lambda a: a[: len(a) // 4].astype("i4")),
    "vi_store_bytes": ("i", lambda a: a.astype("u1")),
    "vi_store_halves": ("i", lambda a: a.astype("u2")),
    "vi_store_triples": ("i", lambda a: a.view("u1").reshape(-1, 4)[:, :3]),
    "vi_gather": ("po", words_at),
    "vi_gather_pairs": ("po", lambda memory, at: np.r_[words_at(memory, at), words_at(memory, at + 4)]),
    "gather_bytes": ("po", lambda memory, at: memory[at]),
    "vi_load_block": ("b", lambda a: np.resize(a[:16], len(a))),
    "vi_shuffle_bytes": ("bx", lambda a, x: np.take_along_axis(blocks(a), blocks(x) & 15, 1) * (blocks(x) >= 0)),
    "vf_load_blocks": ("q", lambda a: a[: len(a) // 2].reshape(-1, 8)[:, 1:5]),
    "vf_store_blocks": ("f", lambda a: np.pad(blocks(a), [(0, 0), (1, 3)])),
    "vs_load_bytes": ("b", lambda a: a[: len(a) // 2].astype("i2")),
    "vs_store_bytes": ("s", lambda a: a.clip(0, 255).astype("u1")),
    "vs_bits": ("s", lambda a: a),
    "vs_from_bits": ("i", lambda a: a),
    "vs_mul_high": ("ss", lambda a, b: (a.view("u2").astype("u4") * b.view("u2") >> 16).astype("u2")),
    "vs_shift_left": ("sH", lambda a, k: a << int(k)),
    "vs_shift_right": ("sH", lambda a, k: a.view("u2") >> int(k)),
    "vs_dot_pairs": ("ss", lambda a, b: (a.astype("i8") * b).reshape(-1, 2).sum(1).astype("i4")),
    "vs_zip_low_bytes": ("bb", lambda a, b: zipped(a, b, 0)),
    "vs_zip_high_bytes": ("bb", lambda a, b: zipped(a, b, 1)),
    "vs_zip_low": ("ss", lambda a, b: zipped(a, b, 0)),
    "vs_zip_high": ("ss", lambda a, b: zipped(a, b, 1)),
    "vs_narrow": ("ii", lambda a, b: narrowed(a, b, "i2")),
    "vs_to_bytes": ("ss", lambda a, b: narrowed(a, b, "u1")),
    "vd_widen": ("f", lambda a: a.astype("f8")),
    "vd_narrow": ("d", lambda a: a.astype("f4")),
    "vd_if_greater": ("dddd", lambda a, b, x, y: np.where(a > b, x, y)),
    "vd_if_nan": ("ddd", lambda a, x, y: np.where(a != a, x, y)),
}
for t, count in (("f", 1), ("d", 1), ("i", 1), ("s", 2)):
    REFERENCES |= {
        f"v{t}_splat": (t.upper(), lambda a, count=count: np.full(count * lanes(), a)),
        f"v{t}_add": (t * 2, np.add),
        f"v{t}_sub": (t * 2, np.subtract),
        f"v{t}_mul": (t * 2, np.multiply),
        f"v{t}_min": (t * 2, lambda a, b: np.where(a < b, a, b)),
        f"v{t}_max": (t * 2, lambda a, b: np.where(a > b, a, b)),
    }
    if t != "s":
        REFERENCES |= {f"v{t}_load": (t, lambda a: a), f"v{t}_store": (t, lambda a: a)}
for t, dtype in (("f", "f4"), ("d", "f8")):
    REFERENCES |= {
        f"v{t}_div": (t * 2, np.divide),
        f"v{t}_floor": (t, np.floor),
        f"v{t}_truncate": (t, lambda a: whole(np.trunc(a))),
        f"v{t}_from_int": ("i", lambda a, dtype=dtype: a.astype(dtype)),
        f"v{t}_greater": (t * 2, lambda a, b: mask(a > b)),
    }


def draw(rng, letter, lanes):
    def mixed(dtype, count, ordinary, special):
        return np.where(rng.random(count) < 0.6, ordinary(count), rng.choice(special, count)).astype(dtype)

    def integers(dtype, count):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return mixed(dtype, count, lambda n: rng.integers(low, high, n) >> rng.integers(16, size=n), [low, high, 0, 1])

    def floats(dtype, count):
        return mixed(dtype, count, lambda n: rng.normal(0, 10.0 ** rng.integers(-1, 9, n)), FLOATS)

    vectors = {
        "f": lambda: floats("f4", lanes),
        "q": lambda: floats("f4", 4 * lanes),
        "d": lambda: floats("f8", lanes),
        "i": lambda: integers("i4", lanes),
        "s": lambda: integers("i2", 2 * lanes),
        "b": lambda: rng.integers(256, size=4 * lanes, dtype="u1"),
        "p": lambda: rng.integers(256, size=64, dtype="u1"),
        "x": lambda: rng.integers(-1, 16, 4 * lanes, dtype="i1"),
        "m": lambda: rng.random(lanes) < 0.5,
        "n": lambda: integers("i4", lanes) & (2**31 - 1),
        "o": lambda: rng.integers(56, size=lanes, dtype="i4"),
        "u": lambda: rng.integers(32, size=lanes, dtype="i4"),
    }
    if letter in "KLH":
        return rng.integers({"K": 4, "L": 8, "H": 16}[letter], dtype="i4")
    return vectors[letter]() if letter.islower() else vectors[letter.lower()]()[0]


def apply(name, *arguments):
    simd = _kernels.active.simd
    values = np.zeros((5, simd.VALUE_BYTES), "u1")
    for row, argument in zip(values[1:], arguments):
        data = (argument.astype("i4") if argument.dtype == bool else argument).tobytes()
        row[: len(data)] = np.frombuffer(data, "u1")
    simd.apply(name, View(values))
    return values[0]


@pytest.mark.parametrize("name", REFERENCES)
def test_a_primitive_equals_its_reference(rng, isa, name):
    letters, reference = REFERENCES[name]
    if lanes() != 8 and name in QUADS:
        pytest.skip("only vectors of 8 lanes have it")
    for _ in range(40):
        arguments = [draw(rng, letter, lanes()) for letter in letters]
        with np.errstate(all="ignore"):
            expected = np.ravel(reference(*arguments))
        result = apply(name, *arguments)
        actual = result[: expected.nbytes].view(expected.dtype)
        assert_array_equal(actual, expected)
        assert not result[expected.nbytes :].any()  # a store touches only its own bytes
        if expected.dtype.kind == "f" and name != "vf_floor":  # the portable floor of -0 is 0
            assert_array_equal(np.signbit(actual) & (actual == 0), np.signbit(expected) & (expected == 0))


@pytest.mark.parametrize(("name", "dtype"), [("vf_fma", "f4"), ("vd_fma", "f8")])
def test_an_fma_rounds_once_where_the_back_end_says_so(isa, name, dtype):
    simd, epsilon = _kernels.active.simd, np.finfo(dtype).eps
    steps = np.arange(1, simd.LANE_COUNT + 1, dtype=dtype) * epsilon
    result = apply(name, 1 + steps, 1 - steps, -np.ones_like(steps))[: steps.nbytes].view(dtype)
    assert_array_equal(result, -steps * steps * simd.FUSES_FMA)
    assert (isa != "portable") == simd.FUSES_FMA


def test_every_primitive_has_a_reference():
    declarations = Path(_kernels.__file__).parent / "simd" / "primitives.pxd"
    if not declarations.exists():
        pytest.skip("a wheel has no sources")
    declared = set(re.findall(r"(?m)^    (?:v\w+|int|bint) (v[fisdm]_\w+|gather_\w+)\(", declarations.read_text()))
    assert {*declared, *QUADS} == {*REFERENCES, "vf_fma", "vd_fma"}

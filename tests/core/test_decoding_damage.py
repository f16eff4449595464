"""A damaged file gives Pillow's pixels or Pillow's error, and the kernels stay within their memory."""

import itertools

import numpy as np
import pytest

pytest.importorskip("PIL")
pytest.importorskip("deflate")

from image_files import (
    SAMPLINGS,
    damaged,
    find_segment,
    make_jpeg,
    make_png,
    outcome,
    pillow_pixels,
    pillows_decoders_used,
    png_chunk,
    png_of_rows,
    random_jpeg,
    random_png,
    random_progressive_jpeg,
    segments_of,
)
from memory_guards import at_either_end, guarded, guarded_outputs, needs_mprotect
from PIL import Image, ImageFile

import visionops
from visionops import _kernels
from visionops._codecs.orientation import turn_into
from visionops._codecs.png import Png
from visionops._core.admission import readable

pytestmark = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")


@pytest.fixture(params=[False, True], ids=["strict", "truncated allowed"])
def _either_strictness(request, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", request.param)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500_000)  # damage to a size must not take seconds


def kernels_took(file, box=None, note=""):
    """Check that a file fares as it does with Pillow, and say whether our kernels gave the pixels."""
    with pillows_decoders_used() as used:
        ours = outcome(lambda: visionops.decode_image(file, box=box))
    assert ours == outcome(lambda: pillow_pixels(file, box=box)), note
    return not used and isinstance(ours[0][0], tuple)


def guarded_view(array, at_end):
    return readable(guarded(array, at_end), "a guarded array")


@needs_mprotect
@pytest.mark.usefixtures("_either_strictness")
@pytest.mark.parametrize("random_file", [random_jpeg, random_progressive_jpeg, random_png])
def test_seeded_damage(rng, random_file):
    taken = []
    for index in range(40):
        sound = random_file(rng)
        with guarded_outputs(at_end=index % 2):
            for attempt in range(20):
                box = (1, 0, 5, 4) if attempt % 4 == 0 else None
                taken.append(kernels_took(damaged(rng, sound), box, note=(index, attempt)))
    assert 5 < sum(taken) < len(taken) / 2


@pytest.mark.usefixtures("_either_strictness")
def test_every_cut(rng):
    jpegs = make_jpeg(rng, 16, 24, optimize=True), make_jpeg(rng, 8, 9, "grey", progressive=True)
    for file in *jpegs, make_png(rng, 5, 6, "RGB", chunk_bytes=40):
        for length in range(len(file)):
            assert not kernels_took(file[:length], note=length)
        assert kernels_took(file)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_flipped_bits_in_a_scan_of_several_windows(rng, sampling):
    """Such a file often stays valid, with other pixels. A box that ends before the damage does not even meet it."""
    sound = make_jpeg(rng, 300, 420, sampling, quality=85)
    taken = 0
    for place in rng.integers(segments_of(sound)[-1] + 14, len(sound) - 2, 30):
        file = bytearray(sound)
        file[place] ^= 1 << int(rng.integers(8))
        taken += kernels_took(bytes(file), note=place)
        kernels_took(bytes(file), (0, 0, 420, int(rng.integers(1, 300))), note=place)
    assert 0 < taken < 30


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_flipped_bits_in_every_progressive_scan(rng, sampling):
    sound = make_jpeg(rng, 40, 560, sampling, quality=85, progressive=True)
    taken = []
    for start, stop in itertools.pairwise([*segments_of(sound), len(sound) - 2]):
        for place in rng.integers(start, stop, 6 if sound[start + 1] == 0xDA else 0):
            file = bytearray(sound)
            file[place] ^= 1 << int(rng.integers(8))
            taken.append(kernels_took(bytes(file), note=place))
            kernels_took(bytes(file), (0, 0, 560, int(rng.integers(1, 40))), note=place)
    assert any(taken) and not all(taken)


def test_coefficients_on_which_libjpegs_back_ends_disagree(rng):
    """Larger quantisers than the encoder used take the samples out of range, and then overflow 16 bits."""
    taken = []
    for _ in range(150):
        file = bytearray(make_jpeg(rng, 16, 16, "grey", rng.choice(["edges", "noise", "flat"]), quality=100))
        steps = find_segment(file, 0xDB) + 5
        for index in rng.integers(0, 64, rng.choice([1, 3, 64])):
            file[steps + index] = int(2 ** rng.uniform(0, 8))
        taken.append(kernels_took(bytes(file)))
    assert 20 < sum(taken) < 130


@pytest.mark.parametrize("name", [b"JFIF\0", b"Adobe", b"ICC_PROFILE\0", b"Exif\0\0II*\0\x08\0\0\0\x09\0", b"MPF\0"])
def test_metadata_that_pillow_refuses_or_warns_of(rng, name):
    file = make_jpeg(rng, 16, 24)
    for marker in 0xE0, 0xE1, 0xE2, 0xEE:
        kernels_took(file[:2] + bytes([0xFF, marker, 0, 2 + len(name)]) + name + file[2:], note=marker)


@pytest.mark.usefixtures("_either_strictness")
def test_wrong_rows_in_a_sound_stream(rng):
    rows = bytes(5 * (1 + 3 * 6))
    assert kernels_took(png_of_rows(rows, 5, 6, "RGB"))
    for wrong in rows[:-1], rows[:-19], rows + b"\0", b"\5" + rows[1:], b"":
        assert not kernels_took(png_of_rows(wrong, 5, 6, "RGB"))
    assert not kernels_took(png_of_rows(rows, 5, 6, "RGB", before=png_chunk(b"tEXt", b"interlace\0yes")))
    assert not kernels_took(png_of_rows(rows, 5, 6, "RGB", after=png_chunk(b"zTXt", b"note\0\7")))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_short_file_cannot_claim_much_memory(rng, progressive):
    file = bytearray(make_jpeg(rng, 16, 16, progressive=progressive))
    frame = find_segment(file, 0xC2 if progressive else 0xC0)
    file[frame + 5 : frame + 9] = b"\xff\x00\xff\x00"
    assert _kernels.active.codec.Jpeg(bytes(file)).obstacle == "truncated"


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("random_file", [random_jpeg, random_progressive_jpeg])
def test_a_jpeg_is_read_and_written_within_bounds(rng, at_end, random_file):
    decoded = 0
    for index in range(30):
        sound = random_file(rng, 100)
        for file in [sound, *(damaged(rng, sound) for _ in range(20))]:
            jpeg = _kernels.active.codec.Jpeg(guarded_view(np.frombuffer(file, "u1"), at_end))
            if jpeg.obstacle is None:
                shape = (min(jpeg.height, 100), min(jpeg.width, 100), (1, 3, 4)[index % 3])
                decoded += jpeg.decode(guarded_view(np.empty(shape, "u1"), at_end)) is None
    assert decoded >= 30


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA"])
def test_png_rows_are_read_and_written_within_bounds(rng, monkeypatch, at_end, mode):
    inflate = Png._inflate
    monkeypatch.setattr(Png, "_inflate", lambda png: guarded(np.frombuffer(inflate(png), "u1"), at_end))
    for height, width in (1, 1), (33, 7), (5, 8), (64, 41), (2, 10), (2, 11):
        file = make_png(rng, height, width, mode)
        for order in mode, "BGR", "RGBA":
            target = guarded_view(np.empty((height, width, len(order)), "u1"), at_end)
            assert Png(file).decode(target, order) is None
            assert np.array_equal(target.data, pillow_pixels(file, order, background=None).reshape(target.shape))


@needs_mprotect
@at_either_end
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pixels_are_turned_within_bounds(rng, at_end, channels):
    for height, width in (1, 1), (1, 70), (65, 3), (8, 6), (16, 37), (32, 16), (130, 67):
        stored = guarded(rng.integers(0, 256, (height, width, channels), "u1"), at_end)
        turns = {2: stored[:, ::-1], 4: stored[::-1], 6: np.rot90(stored, -1), 8: np.rot90(stored)}
        for orientation, expected in turns.items():
            target = guarded_view(np.empty(expected.shape, "u1"), at_end)
            turn_into(target, stored, orientation)
            assert np.array_equal(target.data, expected)

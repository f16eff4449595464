"""Progressive JPEG files give Pillow's pixels, whatever their script, and our kernels decode them."""

import itertools

import numpy as np
import pytest

pytest.importorskip("PIL")
pytest.importorskip("deflate")

from helpers import native_linux, peak_growth
from image_files import (
    CONTENTS,
    SAMPLINGS,
    make_jpeg,
    make_pixels,
    outcome,
    pillow_pixels,
    pillows_decoders_used,
    saved,
    scripted_jpeg,
    segments_of,
)
from PIL import Image
from progressive_files import Scan, encode, mozjpeg_script, segment

import visionops
from visionops import _kernels
from visionops._core.admission import readable

pytestmark = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")
DCS = Scan((0,), 0, 0)


def check(file, box=None, note=""):
    with pillows_decoders_used() as used:
        result = visionops.decode_image(file, box=box)
    assert not used, (note, obstacle_of(file))
    assert np.array_equal(result, pillow_pixels(file, box=box)), (note, box)


def obstacle_of(file):
    jpeg = _kernels.active.codec.Jpeg(file)
    return jpeg.obstacle or jpeg.decode(readable(np.empty((jpeg.height, jpeg.width, 3), "u1"), "pixels"))


def check_declined(file, reason):
    assert reason in obstacle_of(file)
    assert outcome(lambda: visionops.decode_image(file)) == outcome(lambda: pillow_pixels(file))


def random_box(rng, height, width):
    left, right = sorted(rng.choice(width + 1, 2, replace=False).tolist())
    top, bottom = sorted(rng.choice(height + 1, 2, replace=False).tolist())
    return left, top, right, bottom


def grey_file(rng, script):
    return encode(rng, make_pixels(rng, 20, 30, "noise"), "grey", script)


@pytest.mark.parametrize("sampling", SAMPLINGS)
class TestEachSampling:
    def test_every_remainder_of_an_mcu(self, rng, sampling):
        for width, height in zip(range(5, 70), itertools.cycle(range(1, 36))):
            check(make_jpeg(rng, height, width, sampling, "noise", quality=90, progressive=True), note=(height, width))

    def test_every_quality(self, rng, sampling):
        for quality, content in zip(range(1, 101), itertools.cycle(["smooth", "noise", "edges"])):
            check(make_jpeg(rng, 43, 67, sampling, content, quality=quality, progressive=True), note=(quality, content))

    @pytest.mark.parametrize("mcus", [0, 1, 3, 64, 171])
    def test_restarts_and_boxes_in_rows_of_several_surveys(self, rng, sampling, mcus):
        for content in "smooth", "sky":
            file = make_jpeg(rng, 77, 1093, sampling, content, restart_marker_blocks=mcus, progressive=True)
            check(file, note=content)
            check(file, random_box(rng, 77, 1093), note=content)

    def test_every_edge_of_a_box(self, rng, sampling):
        file = make_jpeg(rng, 35, 37, sampling, "noise", quality=95, progressive=True)
        for edge in range(1, 35):
            for box in (edge, 0, 37, 35), (0, edge, 37, 35), (0, 0, edge + 2, 35), (0, 0, 37, edge):
                check(file, box)

    def test_mozjpegs_script(self, rng, sampling):
        for content in CONTENTS:
            check(scripted_jpeg(rng, 37, 85, sampling, content, mozjpeg_script), note=content)

    def test_random_scripts(self, rng, sampling):
        for index, content in enumerate(CONTENTS * 3):
            height, width = (9, 530) if index == 0 else rng.integers(5, 50, 2).tolist()
            file = scripted_jpeg(rng, height, width, sampling, content)
            check(file, note=index)
            check(file, random_box(rng, height, width), note=index)


def test_photographs_written_by_each_library():
    cv2 = pytest.importorskip("cv2")
    data = pytest.importorskip("skimage.data")
    for photograph in data.chelsea(), data.camera():
        check(saved(Image.fromarray(photograph), "JPEG", progressive=True, restart_marker_rows=1))
        for sampling in 0x111111, 0x211111, 0x121111, 0x221111:
            options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling, cv2.IMWRITE_JPEG_PROGRESSIVE, 1]
            check(cv2.imencode(".jpg", photograph, options)[1].tobytes(), note=hex(sampling))


def test_the_longest_runs_of_empty_blocks(rng):
    check(make_jpeg(rng, 1500, 1500, "grey", "flat", progressive=True))


def test_a_block_whose_corrections_fill_a_word(rng):
    """At a step of 1, nearly every coefficient of noise is nonzero before the last bit."""
    script = [DCS, Scan((0,), 1, 63, 0, 1), Scan((0,), 1, 63, 1, 0)]
    check(encode(rng, make_pixels(rng, 64, 64, "noise"), "grey", script, coarseness=0))


def test_the_most_bits_that_a_scan_may_leave(rng):
    for most, reason in (13, None), (14, "do not fit together"):
        bands = [(0, 0), (1, 63)]
        script = [Scan((0,), *band, 0, most) for band in bands]
        script += [Scan((0,), *band, shift + 1, shift) for shift in reversed(range(most)) for band in bands]
        check_declined(grey_file(rng, script), reason) if reason else check(grey_file(rng, script))


def test_a_file_that_libjpeg_would_smooth_is_declined(rng):
    check(grey_file(rng, [DCS, Scan((0,), 1, 9)]))
    check(grey_file(rng, [DCS, Scan((0,), 1, 9), Scan((0,), 10, 63, 0, 3)]))
    for script in [DCS], [DCS, Scan((0,), 1, 8)], [DCS, Scan((0,), 1, 63, 0, 1)]:
        check_declined(grey_file(rng, script), "lacks its last scans")
    whole = make_jpeg(rng, 40, 50, progressive=True)
    for offset in [offset for offset in segments_of(whole) if whole[offset + 1] == 0xDA][1:]:
        assert obstacle_of(whole[:offset] + b"\xff\xd9") is not None


@pytest.mark.parametrize(
    "script",
    [
        pytest.param([Scan((0,), 1, 63), DCS], id="ACs before their DC"),
        pytest.param([DCS, DCS, Scan((0,), 1, 63)], id="a scan twice"),
        pytest.param([DCS, Scan((0,), 1, 20), Scan((0,), 20, 63)], id="bands that overlap"),
        pytest.param([DCS, Scan((0,), 1, 63, 1, 0)], id="a refinement of nothing"),
        pytest.param([DCS, Scan((0,), 1, 63, 0, 2), Scan((0,), 1, 63, 1, 0)], id="a bit left out"),
        pytest.param([DCS, Scan((0,), 1, 63, 0, 2), Scan((0,), 1, 63, 2, 0)], id="two bits at once"),
        pytest.param([Scan((0,), 0, 63)], id="DCs with ACs"),
        pytest.param([DCS, Scan((0,), 1, 64)], id="a band past the block"),
    ],
)
def test_scans_that_do_not_fit_together_are_declined(rng, script):
    check_declined(grey_file(rng, script), "do not fit together")


def test_segments_between_scans(rng):
    file = make_jpeg(rng, 40, 50, progressive=True)
    last = segments_of(file)[-1]
    check(file[:last] + segment(0xFE, b"a comment") + file[last:])
    for other in segment(0xDB, [0] + [9] * 64), segment(0xE1, b"Exif\0\0"):
        check_declined(file[:last] + other + file[last:], "between scans")


def test_the_limit_on_scans(rng):
    script = [DCS, Scan((0,), 1, 9)]
    script += [Scan((0,), k, k, 0, 4) for k in range(10, 64)]
    script += [Scan((0,), k, k, shift + 1, shift) for shift in reversed(range(4)) for k in range(10, 64)]
    check(grey_file(rng, script[:256]))
    check_declined(grey_file(rng, script[:257]), "over 256 scans")


@native_linux
@pytest.mark.subprocess
def test_the_coefficients_of_the_whole_image_are_never_held(rng, tmp_path):
    """They would be twice as large as the pixels."""
    pixels = np.tile(make_pixels(rng, 128, 655, "smooth"), (1, 100, 1))  # the widest that JPEG allows
    path = tmp_path / "wide.jpg"
    path.write_bytes(saved(Image.fromarray(pixels), "JPEG", progressive=True, subsampling="4:4:4"))
    growth = peak_growth("import visionops, visionops._codecs.loading", f"visionops.decode_image({str(path)!r})")
    assert growth < pixels.nbytes + 2 * path.stat().st_size + 16e6

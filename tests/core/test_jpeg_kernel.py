"""What the JPEG kernel offers beyond decode_image: other orders of channels, and obstacles that a caller acts on."""

import io
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("PIL")

from helpers import native_linux
from image_files import make_jpeg, pillow_pixels, random_jpeg, random_progressive_jpeg
from PIL import Image

from visionops import _kernels
from visionops._core.admission import readable

pytestmark = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")
either_coding = pytest.mark.parametrize("progressive", [False, True], ids=["baseline", "progressive"])


def decoded(file, channels, **options):
    jpeg = _kernels.active.codec.Jpeg(file)
    pixels = np.empty((jpeg.height, jpeg.width, channels), "u1")
    assert jpeg.decode(readable(pixels, "pixels"), **options) is None
    return pixels


@pytest.mark.parametrize("random_file", [random_jpeg, random_progressive_jpeg])
def test_blue_first_and_luma_alone(rng, random_file):
    for _ in range(30):
        file = random_file(rng, 150)
        assert np.array_equal(decoded(file, 3, bgr=True), pillow_pixels(file)[..., ::-1])
        assert np.array_equal(decoded(file, 4, bgr=True), pillow_pixels(file, "RGBA")[..., [2, 1, 0, 3]])
        luma = Image.open(io.BytesIO(file))
        luma.draft("L", None)  # which asks libjpeg for the plane itself
        assert np.array_equal(decoded(file, 1)[..., 0], luma)


def obstacle_of(file):
    jpeg = _kernels.active.codec.Jpeg(file)
    return jpeg.obstacle or jpeg.decode(readable(np.empty((jpeg.height, jpeg.width, 3), "u1"), "pixels"))


@either_coding
def test_every_start_of_a_file_asks_for_more(rng, progressive):
    file = make_jpeg(rng, 20, 40, restart_marker_blocks=2, progressive=progressive)
    assert {obstacle_of(file[:length]) for length in range(2, len(file))} == {"truncated"}


DECODE_IN_LITTLE_ROOM = """
import pathlib, resource, sys
import numpy as np
from visionops import _kernels
from visionops._core.admission import readable

jpeg = _kernels.active.codec.Jpeg(pathlib.Path(sys.argv[1]).read_bytes() + bytes(50_000_000))
pixels = readable(np.empty((jpeg.height, jpeg.width, 3), "u1"), "pixels")
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 10_000_000, resource.RLIM_INFINITY))
print(jpeg.decode(pixels))
"""


@native_linux
@pytest.mark.subprocess
@pytest.mark.parametrize(("side", "obstacle"), [(160, "None"), (2000, "out of memory")])
def test_scratch_follows_the_image_and_its_lack_is_an_obstacle(rng, tmp_path, side, obstacle):
    path = tmp_path / "motion.jpg"
    path.write_bytes(make_jpeg(rng, side, side, content="flat"))
    assert subprocess.check_output([sys.executable, "-c", DECODE_IN_LITTLE_ROOM, path], text=True).strip() == obstacle


@pytest.mark.parametrize("mcus", [0, 1, 5, 1000])
@either_coding
def test_a_restart_marker_before_the_end_marker(rng, mcus, progressive):
    sound = make_jpeg(rng, 70, 90, restart_marker_blocks=mcus, progressive=progressive)
    for marker in range(0xD0, 0xD8):
        file = sound[:-2] + bytes([0xFF, marker]) + sound[-2:]
        assert np.array_equal(decoded(file, 3), pillow_pixels(file))
    assert obstacle_of(sound[:-2] + b"\xff\xd0") == "truncated"
    assert "damaged" in obstacle_of(sound[:-2] + b"\xff\xd0junk" + sound[-2:])

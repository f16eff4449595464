"""The plugin reads and allocates in proportion to an image, and leaves to the library what it cannot afford."""

import gzip
import io
import os
import tarfile
import threading
import zipfile
import zlib

import numpy as np
import pytest
from helpers import native_linux, run_code
from image_files import CountingFile, make_jpeg, make_png, outcome, png_chunk, png_of_rows, saved
from PIL import Image
from plugin_helpers import assert_same, check, falls_back, fast, stock

from transforms_plugin._shared import decoding
from visionops import _kernels, decode_image

pytestmark = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")

ONCE_ONLY = "a file that cannot be read twice"


def loaded(file):
    return Image.open(file).copy()


def tar_of(file, mode="w"):
    archive, member = io.BytesIO(), tarfile.TarInfo("picture")
    member.size = len(file)
    with tarfile.open(fileobj=archive, mode=mode) as tar:
        tar.addfile(member, io.BytesIO(file))
    return archive.getvalue()


def first_member(archive, mode):
    tar = tarfile.open(fileobj=io.BytesIO(archive), mode=mode)  # noqa: SIM115
    return tar.extractfile(tar.next())


def test_a_png_through_gzip_over_a_pipe(rng):
    file = make_png(rng, 200, 300, "RGB")

    def through_a_pipe():
        reading, writing = os.pipe()

        def write():
            with open(writing, "wb") as pipe:
                pipe.write(gzip.compress(file, 1))

        threading.Thread(target=write, daemon=True).start()
        with open(reading, "rb") as pipe:
            return loaded(gzip.GzipFile(fileobj=pipe))

    assert_same(falls_back(through_a_pipe, "decode_png", ONCE_ONLY), stock(through_a_pipe))


def test_files_that_go_back_by_starting_again(rng):
    file = make_png(rng, 200, 300, "RGB")
    expected = stock(lambda: loaded(io.BytesIO(file)))
    for source in [
        gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(file, 1)[:-8])),  # with no trailer
        first_member(tar_of(file, "w:gz"), "r:gz"),
    ]:
        assert_same(falls_back(lambda: loaded(source), "decode_png", ONCE_ONLY), expected)
    for mode in "r", "r|*":  # Pillow itself copies a member of a stream
        check(lambda: loaded(first_member(tar_of(file), mode)), "decode_png")


def test_an_error_past_what_pillow_reads_is_not_raised(rng):
    file, archive = make_png(rng, 100, 100, "RGB") + bytes(60_000) + b"the end", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("picture", file)
    with zipfile.ZipFile(io.BytesIO(archive.getvalue().replace(b"the end", b"damaged"))) as reader:
        ours = falls_back(lambda: loaded(reader.open("picture")), "decode_png", "the file cannot be read")
        assert_same(ours, stock(lambda: loaded(reader.open("picture"))))


def test_a_motion_photos_video_is_not_read(rng):
    for file, op in (make_jpeg(rng, 160, 160), "decode_jpeg"), (make_png(rng, 160, 160, "RGB"), "decode_png"):
        source = CountingFile(file + bytes(20_000_000))
        assert_same(fast(lambda: loaded(source), op), stock(lambda: loaded(io.BytesIO(file))))
        assert source.bytes_read < 400_000


def test_scratch_has_a_limit(rng, monkeypatch):
    jpeg, png = make_jpeg(rng, 600, 600, "4:4:4", "noise", quality=100), png_of_rows(bytes(1201 * 400), 400, 400, "RGB")
    for file, op in (jpeg, "decode_jpeg"), (png, "decode_png"):
        expected = check(lambda: loaded(io.BytesIO(file)), op)
        with monkeypatch.context() as patch:
            patch.setattr(decoding, "MAX_SCRATCH_BYTES", 400_000)
            assert_same(falls_back(lambda: loaded(io.BytesIO(file)), op, decoding.TOO_MUCH_SCRATCH.reason), expected)


@native_linux
@pytest.mark.subprocess
def test_large_files_load_in_little_more_room_than_stock_needs(tmp_path):
    (tmp_path / "jpeg.tar").write_bytes(tar_of(saved(Image.new("RGB", (8660, 5774), "teal"), "JPEG")))
    for name, width, height in ("large", 8660, 5774), ("middling", 5000, 4000):
        (tmp_path / f"{name}.png").write_bytes(png_of_rows(bytes(height * (1 + 3 * width)), height, width, "RGB"))
    script = f"""
        import os, re, resource, tarfile
        import transforms_plugin
        from PIL import Image

        os.chdir({str(tmp_path)!r})

        def load(file, room):
            used = 1024 * int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1])
            resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.getrlimit(resource.RLIMIT_AS)[1]))
            Image.open(file).load()
            (counts,) = transforms_plugin.stats(reset=True).values()
            print("fast" if counts["fast"] else list(counts["fallback"])[0])

        load("middling.png", 110_000_000)
        load(tarfile.open("jpeg.tar").extractfile("picture"), 230_000_000)
        load("large.png", 230_000_000)
    """
    result = run_code(script)
    assert result.stdout.splitlines() == ["out of memory", "fast", decoding.TOO_MUCH_SCRATCH.reason]
    assert "SystemError" not in result.stderr


def stream_with_32_distance_codes(zeros):
    """Make a zlib stream of zeros, whose one block declares two distance codes more than deflate has. None is used."""
    lengths_order = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1]
    bits = "1" + "01" + "00000" + "11111" + "0111"  # the last block; its own codes; 257 literals; 32 distances; 18
    bits += "".join("100" if length in (0, 1) else "000" for length in lengths_order)  # a length is one bit
    bits += "1" + "0" * 255 + "1" + "11" + "0" * 30  # the literal 0, the end of the block, and two distances
    bits += "0" * zeros + "1"
    body = int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")
    return b"\x78\x01" + body + zlib.adler32(bytes(zeros)).to_bytes(4)


def test_the_departure_for_streams_that_only_zlib_refuses():
    sound = png_of_rows(b"", 100, 100, "L")
    file = sound[:33] + png_chunk(b"IDAT", stream_with_32_distance_codes(100 * 101)) + png_chunk(b"IEND", b"")
    assert stock(lambda: outcome(lambda: loaded(io.BytesIO(file))))[0][0] is OSError
    assert not np.any(fast(lambda: loaded(io.BytesIO(file)), "decode_png"))
    assert not decode_image(file).any()
    cv2 = pytest.importorskip("cv2")
    buffer = np.frombuffer(file + bytes(9000), "u1")
    assert stock(lambda: cv2.imdecode(buffer, 0)) is None
    assert not fast(lambda: cv2.imdecode(buffer, 0), "decode_png").any()

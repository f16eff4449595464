"""decode_image takes a file in any form, and reads it in proportion to its image."""

import gzip
import io
import os
import struct
import threading

import numpy as np
import pytest

pytest.importorskip("PIL")
pytest.importorskip("deflate")

from image_files import CountingFile, make_jpeg, make_png, outcome, pillow_pixels, pillows_decoders_used, png_chunk
from numpy.testing import assert_array_equal

from visionops import _kernels, decode_image
from visionops._codecs.png import Png

needs_kernels = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")


def check(source, file):
    with pillows_decoders_used() as used:
        result = decode_image(source)
    assert_array_equal(result, pillow_pixels(file))
    assert bool(used) != _kernels.active.has("codec")


def test_paths_bytes_arrays_and_files(rng, tmp_path):
    file = make_jpeg(rng, 30, 40) + b"whatever follows the image is ignored"
    path = tmp_path / "misnamed.png"
    path.write_bytes(file)
    array = np.frombuffer(file, "u1")
    for source in path, str(path), bytearray(file), memoryview(file), array, array[:, None], array.repeat(2)[::2]:
        check(source, file)
    just_written = io.BytesIO()
    just_written.write(file)
    for source in just_written, path.open("rb"), gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(file))):
        with source:
            check(source, file)
            check(source, file)
            assert not source.closed


def test_a_long_file_is_closed_without_a_warning(rng, tmp_path):
    file, path = make_jpeg(rng, 30, 40), tmp_path / "long.jpg"
    path.write_bytes(file + bytes(500_000))
    assert outcome(lambda: decode_image(path)) == outcome(lambda: pillow_pixels(file))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_path_that_cannot_seek(rng, tmp_path):
    file, path = make_png(rng, 300, 400, "RGB"), tmp_path / "pipe"
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[file], daemon=True).start()
    check(path, file)


@needs_kernels
@pytest.mark.parametrize("metadata_bytes", [0, 1_200_000])
def test_what_follows_an_image_is_not_read(rng, metadata_bytes):
    comments = (b"\xff\xfe" + struct.pack(">H", 60_002) + bytes(60_000)) * (metadata_bytes // 60_000)
    jpeg = make_jpeg(rng, 160, 160)
    png = make_png(rng, 160, 160, "RGB", before=png_chunk(b"prVt", bytes(metadata_bytes)))
    for file in jpeg[:2] + comments + jpeg[2:], png:
        source = CountingFile(file + bytes(20_000_000))
        check(source, file)
        assert source.bytes_read < 400_000 + 5 * metadata_bytes


def test_the_longest_files_for_their_size_are_read_whole(rng):
    for sampling in "grey", "4:4:4":
        file = make_jpeg(rng, 700, 800, sampling, "noise", quality=100, restart_marker_blocks=1)
        check(file + bytes(5_000_000), file)


@needs_kernels
def test_a_file_for_which_there_is_no_room_is_pillows(rng, monkeypatch):
    def find_no_memory(png):
        raise MemoryError

    monkeypatch.setattr(Png, "_inflate", find_no_memory)
    file = make_png(rng, 30, 40, "RGB")
    assert_array_equal(decode_image(file), pillow_pixels(file))

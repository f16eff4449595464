"""cv2.imread and cv2.imdecode give OpenCV's arrays, from our kernels."""

import copyreg
import os
import pickle
from types import BuiltinFunctionType

import numpy as np
import pytest
import torch
from helpers import pick, run_python
from image_files import (
    PNG_KINDS,
    SAMPLINGS,
    damaged,
    exif_with,
    make_jpeg,
    make_pixels,
    make_png,
    png_chunk,
    random_jpeg,
    random_png,
    random_progressive_jpeg,
    saved,
    with_exif,
)
from PIL import Image
from plugin_helpers import falls_back, fast, outcome, stock

import transforms_plugin
from transforms_plugin._opencv import decoding
from visionops import _kernels

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels")

CONVERTING = [cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE, getattr(cv2, "IMREAD_COLOR_RGB", cv2.IMREAD_COLOR)]
FLAGS = [cv2.IMREAD_UNCHANGED, *CONVERTING, *(flags | cv2.IMREAD_IGNORE_ORIENTATION for flags in CONVERTING)]


def state(array):
    """Everything that a caller can see of a result, in a form that compares with ==."""
    if not isinstance(array, np.ndarray):
        return array
    return type(array), array.dtype, array.shape, array.strides, array.flags.writeable, array.tobytes()


def op_of(file):
    return "decode_png" if file.startswith(b"\x89") else "decode_jpeg"


def decoded(file, flags=cv2.IMREAD_COLOR):
    return state(outcome(lambda: cv2.imdecode(np.frombuffer(file, "u1"), flags)))


def check(call, op):
    assert state(fast(call, op)) == state(stock(call))


def check_declined(call, op, reason):
    assert state(falls_back(lambda: outcome(call), op, reason)) == state(stock(lambda: outcome(call)))


def written(folder, file):
    path = folder / f"picture.{op_of(file).removeprefix('decode_')}"
    path.write_bytes(file)
    return str(path)


@pytest.fixture
def jpeg(rng):
    return make_jpeg(rng, 210, 230, quality=90)


@pytest.mark.usefixtures("without_floors")
@pytest.mark.parametrize("kind", [*SAMPLINGS, "progressive", *PNG_KINDS])
def test_every_kind_under_each_flag_and_orientation(rng, tmp_path, kind):
    for orientation in None, *range(1, 9):
        height, width = rng.integers(5, 100, 2).tolist()
        if kind == "progressive":
            file = random_progressive_jpeg(rng)
        else:
            file = (make_png if kind in PNG_KINDS else make_jpeg)(rng, height, width, kind)
        if orientation is not None:
            file = with_exif(file, exif_with(orientation, pick(rng, "<", ">")))
        path = written(tmp_path, file)
        for flags in FLAGS:
            check(lambda: decoded(file, flags), op_of(file))
            check(lambda: cv2.imread(path, flags), op_of(file))


@pytest.mark.usefixtures("without_floors")
def test_seeded_files(rng):
    for _ in range(60):
        for file in random_jpeg(rng), random_png(rng, pick(rng, 2, 100)):
            flags = pick(rng, *FLAGS)
            check(lambda: decoded(file, flags), op_of(file))


@pytest.mark.usefixtures("without_floors")
@pytest.mark.parametrize("mode", PNG_KINDS)
def test_chunks_that_change_pixels_under_some_flags(rng, mode):
    file = make_png(rng, 30, 40, mode)
    with_gamma = file[:33] + png_chunk(b"gAMA", b"\0\0\xb1\x8f") + file[33:]
    transparent = make_png(rng, 30, 40, mode, before=png_chunk(b"tRNS", bytes(6 if mode == "RGB" else 2)))
    for flags in FLAGS:
        if flags in (0, cv2.IMREAD_IGNORE_ORIENTATION) and mode in ("P", "RGB", "RGBA"):
            check_declined(lambda: decoded(with_gamma, flags), "decode_png", "grey from colours with a gamma")
        else:
            check(lambda: decoded(with_gamma, flags), "decode_png")
        if flags == cv2.IMREAD_UNCHANGED:
            check_declined(lambda: decoded(transparent, flags), "decode_png", "a transparent colour")
        else:
            check(lambda: decoded(transparent, flags), "decode_png")


@pytest.mark.usefixtures("without_floors")
def test_a_short_palette(rng):
    file = make_png(rng, 20, 30, "P")
    file = file[:33] + png_chunk(b"PLTE", rng.bytes(3 * 100)) + file[33 + 12 + 768 :]
    for flags in FLAGS:
        check(lambda: decoded(file, flags), "decode_png")


@pytest.mark.usefixtures("without_floors")
@pytest.mark.parametrize("random_file", [random_jpeg, random_progressive_jpeg, random_png])
def test_what_we_take_of_damaged_files_is_opencvs(rng, monkeypatch, random_file):
    """OpenCV is asked only about the files that we take, since some others make it fill gigabytes."""
    cv2.imdecode(np.frombuffer(random_file(rng), "u1"), 1)  # the self-check needs the original
    taken = 0
    for _ in range(20):
        sound = random_file(rng)
        for file in [sound, *(damaged(rng, sound) for _ in range(20))]:
            flags = pick(rng, *FLAGS)
            with monkeypatch.context() as patch:
                patch.setattr(cv2.imdecode, "_original", lambda *_: "declined")
                ours = decoded(file, flags)
            if ours != "declined":
                assert ours == stock(lambda: decoded(file, flags))
                taken += 1
    assert taken >= 20


@pytest.mark.usefixtures("without_floors")
def test_damaged_and_misplaced_exif_data(rng):
    jpeg, png = make_jpeg(rng, 16, 24), make_png(rng, 16, 24, "L")
    turned = with_exif(jpeg, exif_with(6))
    files = [
        turned[:2] + b"\xff\xe1\0\x0ahttp://a" + turned[2:],
        with_exif(turned, exif_with(None)),
        make_png(rng, 16, 24, "L", after=png_chunk(b"eXIf", exif_with(6))),
    ]
    for index in range(600):
        exif = bytearray(exif_with(pick(rng, None, 1, 6), pick(rng, "<", ">")))
        exif[rng.integers(len(exif))] = pick(rng, 0, 1, 3, 6, 0x12, 0x1A, 255, rng.integers(256))
        files.append(
            with_exif(pick(rng, jpeg, png), bytes(exif[: rng.integers(len(exif))] if index % 9 == 0 else exif))
        )
    for index, file in enumerate(files):
        assert decoded(file) == stock(lambda: decoded(file)), index
    counts = transforms_plugin.stats()["decode_jpeg"]
    assert counts["fast"] > 100 and counts["fallback"]["unusual EXIF data"] > 10


def test_missing_cut_and_misnamed_files(rng, tmp_path, jpeg):
    check_declined(lambda: cv2.imread(str(tmp_path / "missing.jpg")), "decode_jpeg", "the file cannot be read")
    check_declined(lambda: cv2.imread(written(tmp_path, jpeg[:-2000])), "decode_jpeg", "truncated")
    (tmp_path / "misnamed.png").write_bytes(jpeg)
    check_declined(lambda: cv2.imread(str(tmp_path / "misnamed.png")), "decode_png", "not a PNG")
    (tmp_path / "picture.bmp").write_bytes(saved(Image.fromarray(make_pixels(rng, 99, 99, "noise")), "BMP"))
    transforms_plugin.stats(reset=True)
    assert cv2.imread(str(tmp_path / "picture.bmp")).shape == (99, 99, 3)
    assert transforms_plugin.stats() == {}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.usefixtures("without_floors")
def test_a_pipe_is_not_opened(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe.jpg")
    monkeypatch.setattr(cv2.imread, "_original", lambda name: "OpenCV's")
    result = falls_back(
        lambda: cv2.imread(str(tmp_path / "pipe.jpg")), "decode_jpeg", "a file that cannot be read twice"
    )
    assert result == "OpenCV's"


def test_tiny_files_are_left_alone(rng, tmp_path):
    for file in make_jpeg(rng, 32, 32), make_png(rng, 32, 32, "RGB"):
        transforms_plugin.stats(reset=True)
        assert decoded(file) == state(cv2.imread(written(tmp_path, file))) == stock(lambda: decoded(file))
        assert transforms_plugin.stats() == {}


def test_ways_to_pass_the_arguments(tmp_path, jpeg):
    (tmp_path / "fotografía.JPEG").write_bytes(jpeg)
    path, buffer = written(tmp_path, jpeg), np.frombuffer(jpeg, "u1")
    calls = [
        lambda: cv2.imread(path),
        lambda: cv2.imread(path, flags=0),
        lambda: cv2.imread(flags=0, filename=path),
        lambda: cv2.imdecode(buffer[:, None], flags=1),
        lambda: cv2.imdecode(buf=np.fromfile(path, "u1"), flags=1),
    ]
    if decoding._takes_paths() and os.name != "nt":
        calls.append(lambda: cv2.imread(tmp_path / "fotografía.JPEG"))
    for call in calls:
        check(call, "decode_jpeg")

    for flags in cv2.IMREAD_ANYCOLOR, cv2.IMREAD_REDUCED_COLOR_2, 257, -2, 1.0, None:
        check_declined(lambda: cv2.imread(path, flags), "decode_jpeg", "unusual flags")
    check_declined(lambda: cv2.imdecode(buffer), "decode_jpeg", "unusual flags")
    check_declined(lambda: cv2.imdecode(buffer.repeat(2)[::2], 1), "decode_jpeg", "unusual buf")
    for call in [
        lambda: cv2.imread(),
        lambda: cv2.imread(3),
        lambda: cv2.imread(flags=1),
        lambda: cv2.imread(path, filename=path),
        lambda: cv2.imread(path, np.zeros((210, 230, 3), "u1"), 1),
        lambda: cv2.imdecode(jpeg, 1),
        lambda: cv2.imdecode(buffer[:0], 1),
    ]:
        assert state(outcome(call)) == state(stock(lambda: outcome(call)))


def test_opencvs_own_limits_hold(monkeypatch, jpeg):
    check(lambda: decoded(jpeg), "decode_jpeg")
    monkeypatch.setattr(decoding, "_limits", decoding._limits.__wrapped__)
    monkeypatch.setenv("OPENCV_IO_MAX_IMAGE_PIXELS", "1000")
    falls_back(lambda: decoded(jpeg), "decode_jpeg", "past OpenCV's limits")


def test_a_build_with_other_pixels_is_noticed(monkeypatch, tmp_path, jpeg):
    original = decoding._IMDECODE.original
    monkeypatch.setattr(decoding._IMDECODE, "original", lambda *arguments: original(*arguments) | 1)
    monkeypatch.setattr("transforms_plugin._shared.targets._warned", set())
    with pytest.warns(RuntimeWarning, match="leaves decode_jpeg to OpenCV"):
        check_declined(lambda: cv2.imread(written(tmp_path, jpeg)), "decode_jpeg", "its results differ from ours")


@pytest.mark.parametrize("name", ["opencv", "decode_jpeg"])
def test_skipping(jpeg, name):
    transforms_plugin.patch(skip=[name])
    decoded(jpeg)
    assert "decode_jpeg" not in transforms_plugin.stats()
    assert isinstance(cv2.imread, BuiltinFunctionType) == (name == "opencv")


def test_the_functions_pickle_whenever_they_were_taken():
    ours = cv2.imread
    transforms_plugin.unpatch()
    original = cv2.imread
    assert isinstance(original, BuiltinFunctionType) and BuiltinFunctionType not in copyreg.dispatch_table
    assert (ours.__name__, ours.__doc__) == (original.__name__, original.__doc__)
    others = pickle.dumps([len, [].append, torch.add])
    for switch in transforms_plugin.unpatch, transforms_plugin.patch:
        switch()
        for function in ours, original:
            assert b"transforms_plugin" not in pickle.dumps(function)
            assert pickle.loads(pickle.dumps(function)) is cv2.imread
        assert pickle.dumps([len, [].append, torch.add]) == others


def test_another_librarys_rebinding_stays(tmp_path, jpeg):
    def their_imread(name):
        return cv2.imdecode(np.fromfile(name, "u1"), cv2.IMREAD_COLOR)

    original, cv2.imread = cv2.imread.__wrapped__, their_imread
    try:
        for switch in transforms_plugin.unpatch, transforms_plugin.patch:
            switch()
            assert cv2.imread is their_imread
        check(lambda: cv2.imread(written(tmp_path, jpeg)), "decode_jpeg")
    finally:
        cv2.imread = original


@pytest.mark.filterwarnings("ignore:Dynamo does not know")
def test_under_the_compiler(tmp_path, jpeg):
    path = written(tmp_path, jpeg)
    load = torch.compile(lambda: torch.from_numpy(cv2.imread(path)) + 1, backend="eager")
    assert np.array_equal(load(), stock(lambda: cv2.imread(path)) + np.uint8(1))


@pytest.mark.subprocess
def test_opencv_is_patched_when_it_is_imported_later_and_in_workers(tmp_path, jpeg):
    script = tmp_path / "train.py"
    script.write_text(f"""
import sys
import torch
import transforms_plugin

def load(paths):
    import cv2
    return cv2.imread(paths[0]).shape

if __name__ == "__main__":
    paths = [{written(tmp_path, jpeg)!r}]
    for start in "fork", "spawn":
        if start in torch.multiprocessing.get_all_start_methods():
            list(torch.utils.data.DataLoader(paths, collate_fn=load, num_workers=1, multiprocessing_context=start))
            assert transforms_plugin.stats(workers=True, reset=True)["decode_jpeg"]["fast"] == 1
    assert "cv2" not in sys.modules
    load(paths)
    assert transforms_plugin.stats()["decode_jpeg"]["fast"] == 1
""")
    run_python(script)

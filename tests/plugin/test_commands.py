import re

import numpy as np
import pytest
from helpers import ROOT, run_python
from PIL import Image
from plugin_helpers import X86

import transforms_plugin
from visionops._cli import main
from visionops._cli.pictures import read_pictures

SAMPLES = ROOT / "data" / "samples"


def test_demo_reads_every_kind_of_file(tmp_path, capsys):
    assert main(["demo", str(SAMPLES), "--samples", "8", "--output", str(tmp_path / "sheet.png")]) == 0
    out, err = capsys.readouterr()
    assert "5 picture(s)" in out
    assert "truncated.png" in err
    assert "batches are identical" in out
    assert all(words in out for words in ("with 1 worker", "decoding", "handing over", "largest share"))
    assert re.search(r"RandomResizedCrop .* fast path", out) or not X86
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20


def test_sixteen_bit_files_keep_their_shades():
    (deep,), (grey,) = read_pictures(SAMPLES / "sixteen-bit.png"), read_pictures(SAMPLES / "grey.png")
    assert abs(np.asarray(deep, float) - np.asarray(grey, float)).mean() < 5


def test_demo_runs_with_no_argument_and_with_workers(tmp_path):
    result = run_python("-m", "visionops", "demo", "--samples", "16", "--workers", "2", cwd=tmp_path)
    assert result.stdout.count("images/s") == 2
    assert (tmp_path / "visionops-demo.png").exists()


def test_demo_explains_what_stops_it(tmp_path):
    for arguments, message in [
        ([tmp_path / "missing"], "does not exist"),
        ([tmp_path], "no readable image"),
        (["--samples", "1", "--output", tmp_path / "no" / "sheet.png"], "cannot write"),
    ]:
        with pytest.raises(SystemExit, match=message):
            main(["demo", *map(str, arguments)])
    with transforms_plugin.disabled(), pytest.raises(SystemExit, match="plugin is off"):
        main(["demo"])


def test_info(capsys):
    transforms_plugin.patch(skip=["solarize"])
    main(["info"])
    out = capsys.readouterr().out
    assert all(name in out for name in ("torchvision:", "instruction set:", "threads:"))
    above, _, identical = out.partition("identical:")
    assert {"rotate", "nms", "roi_align_backward"} < set(re.findall(r"\w+", identical))
    assert len(identical.splitlines()) < 10
    problems = dict(re.findall(r"(?m)^  (\w+): +(.*)", above))
    assert problems.pop("solarize") == "left to torchvision: skipped"
    assert not problems or not X86


def test_linked_folders_are_read_once_and_hidden_files_not_at_all(tmp_path, capsys):
    for name in ("elsewhere/a.png", "data/.ipynb_checkpoints/b.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("RGB", (9, 9)).save(tmp_path / name)
    (tmp_path / "elsewhere" / "._a.png").write_bytes(b"resource fork")
    (tmp_path / "data" / "cats").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "data")
    assert len(read_pictures(tmp_path / "data")) == 1
    assert capsys.readouterr().err == ""


def test_a_float_file_is_stretched_between_its_extremes(tmp_path):
    levels = np.linspace(-900, -100, 480, dtype="f4") + np.zeros((360, 1), "f4")
    levels[0, :2] = np.nan, -np.inf
    Image.fromarray(levels).save(tmp_path / "depth.tiff")
    (picture,) = read_pictures(tmp_path / "depth.tiff")
    assert np.asarray(picture)[9, [0, 240, 479], 0].tolist() == [0, 128, 255]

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
    assert "batches are identical" in out or not X86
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
    main(["info"])
    out = capsys.readouterr().out
    assert all(name in out for name in ("torchvision:", "instruction set:", "threads:"))
    assert ("identical to stock" if X86 else "stock") in out

"""PyInstaller cannot see what a compiled module imports, so our hook must name it."""

import runpy

import pytest
from helpers import run_code

from visionops._pyinstaller import hook_folders


@pytest.mark.subprocess
def test_the_hook_names_every_module_that_a_program_loads():
    (folder,) = hook_folders()
    hook = runpy.run_path(f"{folder}/hook-visionops.py")
    code = """
        import sys, numpy as np, visionops
        image, boxes = np.zeros((9, 9, 3), np.uint8), np.float32([[0, 0, 4, 4]])
        visionops.resize(visionops.rotate(image, 30), (4, 4))
        visionops.box_iou(boxes, boxes)
        print(*[name for name in sys.modules if name.startswith("visionops")])
    """
    loaded = set(run_code(code).stdout.split())
    assert any(name.startswith("visionops._kernels.warp._") for name in loaded)
    assert loaded <= set(hook["hiddenimports"])
    assert "torch" in hook["excludedimports"]

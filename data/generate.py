"""Writes data/samples: the demo's test card in each kind of file that the demo must read."""

from pathlib import Path

import numpy as np
from PIL import Image

from visionops._cli.pictures import test_card

folder = Path(__file__).parent / "samples"
folder.mkdir(exist_ok=True)
card = test_card().resize((64, 48))
grey = card.convert("L")

card.save(folder / "UPPER.JPG")
grey.save(folder / "grey.png")
card.quantize(16).save(folder / "palette.gif")
Image.merge("RGBA", (*card.split(), grey)).save(folder / "rgba.png")
Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(folder / "sixteen-bit.png")
(folder / "truncated.png").write_bytes((folder / "rgba.png").read_bytes()[:200])

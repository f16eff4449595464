"""The README's chart."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

CONTENDERS = [
    ("torchvision", 0, "#9e9e9e"),
    ("OpenCV", 2, "#546e7a"),
    ("torchvision + plugin", 1, "#ef6c00"),
    ("visionops", 3, "#1565c0"),
]


def draw_chart(results: dict[str, list[float]]) -> None:
    figure = Figure(figsize=(8, 2.9), dpi=100, layout="constrained")
    axes = figure.subplots()
    for place, (name, column, colour) in enumerate(CONTENDERS):
        rates = [1 / seconds[column] for seconds in results.values()]
        bars = axes.bar(np.arange(len(results)) + 0.21 * (place - 1.5), rates, 0.2, label=name, color=colour)
        axes.bar_label(bars, fmt="{:,.0f}", fontsize=8)
    axes.set_xticks(range(len(results)), list(results))
    axes.set(yticks=[], title="Rotations per second of a 480×360 RGB photograph, one thread")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.margins(y=0.08)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs" / "images" / "rotate.png")

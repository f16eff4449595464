"""The README's chart."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def draw_recipes(results: dict[str, list[float]]) -> None:
    """Each recipe has the times of stock, the plugin, Compose, and AlbumentationsX if it can express the recipe."""
    figure = Figure(figsize=(9, 3.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    for shift, name, column, colour in [
        (-0.2, "import transforms_plugin", 1, "#ef6c00"),
        (0.2, "AlbumentationsX", 3, "#78909c"),
    ]:
        gains = [seconds[0] / seconds[column] for seconds in results.values() if column < len(seconds)]
        bars = axes.bar(np.arange(len(gains)) + shift, gains, 0.38, label=name, color=colour)
        axes.bar_label(bars, fmt="{:.1f}", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_xticks(
        range(len(results)), [name.replace(" ", "\n").replace("Aug", "\nAug") for name in results], fontsize=8
    )
    axes.set(
        yticks=[1], yticklabels=["stock"], title="Times as fast as stock torchvision, on one thread, without decoding"
    )
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.margins(x=0.01, y=0.1)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs" / "images" / "recipes.png")

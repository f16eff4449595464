"""The README's chart."""

from pathlib import Path

from matplotlib.figure import Figure

PATH = Path(__file__).parent.parent / "docs" / "images" / "recipes.png"


def draw_loaders(results: dict[str, dict[str, float]]) -> None:
    """Draw each job's gains over stock. `results` has the seconds of each job, for each contender that can run it."""
    figure = Figure(figsize=(11, 3.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    for shift, name, label, colour in [
        (-0.2, "Plugin", "import transforms_plugin", "#ef6c00"),
        (0.2, "AlbumentationsX", "AlbumentationsX", "#78909c"),
    ]:
        gains = {
            place + shift: seconds["Stock"] / seconds[name]
            for place, seconds in enumerate(results.values())
            if name in seconds
        }
        bars = axes.bar(list(gains), list(gains.values()), 0.38, label=label, color=colour)
        axes.bar_label(bars, fmt="{:.1f}", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_xticks(range(len(results)), list(results), fontsize=8, rotation=30, ha="right", rotation_mode="anchor")
    axes.set(yticks=[1], yticklabels=["stock"], title="Times as fast as stock, from files to batches")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.margins(x=0.01, y=0.1)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(PATH)

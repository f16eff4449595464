"""From files to batches, through a DataLoader with one worker. This is the README's headline, and needs Linux.

Run by itself, it takes some of the jobs, and can put another built checkout beside this one:

    python -m benchmarks.loaders "ImageNet train" Detection --against ../release --no-peers
"""

import argparse
import contextlib
import importlib.metadata
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from . import albumentations_recipes as peer
from .chart import draw_loaders
from .inputs import sharp_photograph
from .loader_jobs import HAND_OVERS, JOBS, Files
from .timing import Table, ms, times

ROOT = Path(__file__).resolve().parent.parent
STOCK, PLUGIN, PEER, OTHER = "Stock", "Plugin", "AlbumentationsX", "Other checkout"
DALI = "DALI"
PEER_JOBS = {PEER: set(peer.RECIPES), DALI: {"ImageNet train"}}
EPOCHS = 5  # after the first, which is dropped


def write_files(files: Files, root: Path) -> None:
    width, height = files.size
    for number, path in enumerate(files.paths(root)):
        if path.exists():
            continue
        picture = Image.fromarray(sharp_photograph(height, width, number))
        if files.kind == "grey PNG":
            picture.convert("L").save(path)
        elif files.kind == "RGBA PNG":  # an opaque oval with a soft edge
            picture.putalpha(Image.radial_gradient("L").resize(files.size).point(lambda level: 8 * (180 - level)))
            picture.save(path)
        elif number % 4 == 3:
            picture.save(path, quality=90, subsampling="4:2:0")
        else:  # as most of ImageNet is
            picture.save(path, quality=96, subsampling="4:4:4")
        if files.kind == "labelled JPEG":
            regions = picture.reduce(25).resize(files.size, Image.Resampling.BICUBIC)
            regions.quantize(6, dither=Image.Dither.NONE).save(path.with_suffix(".png"), bits=8)


class Process:
    """A contender, in loader_process.py. With a checkout, it imports that checkout's plugin."""

    def __init__(self, name: str, files: Path, checkout: Path | None = None) -> None:
        command = [sys.executable, "-m", "benchmarks.loader_process", name, files, checkout or ""]
        self.child = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, *request: str) -> Any:
        print(json.dumps(request), file=self.child.stdin, flush=True)
        return json.loads(self.child.stdout.readline())

    def close(self) -> None:
        self.child.communicate()


class Cost(NamedTuple):
    """Of one sample, in the median epoch."""

    seconds: float
    faults: float


def measure(job: str, processes: dict[str, Process], epochs: int) -> dict[str, Cost]:
    """Check that the plugin's batches are stock's, and then let the contenders take turns at epochs."""
    digests = {name: process.ask("start", job) for name, process in processes.items()}
    assert digests[PLUGIN] == digests[STOCK], f"the batches of {job} differ"
    runs: dict[str, list[Any]] = {name: [] for name in processes}
    for _ in range(epochs):
        for name, process in processes.items():
            runs[name].append(process.ask("epoch"))
    for process in processes.values():
        process.ask("stop")
    return {name: Cost(*np.median(costs, axis=0)) for name, costs in runs.items()}


def _cell(cost: Cost | None) -> str:
    return "" if cost is None else f"{ms(cost.seconds)} ({cost.faults:,.0f})"


def jobs_table(results: dict[str, dict[str, Cost]], contenders: Sequence[str]) -> Table:
    rivals = [name for name in contenders if name != PLUGIN]
    header = ["Job", *contenders, *[f"Against {name}" for name in rivals]]
    table = Table("From files to batches (ms of CPU time per sample, and page faults)", header)
    gains: dict[str, dict[str, float]] = {name: {} for name in rivals}
    for job, costs in results.items():
        for name in set(rivals) & set(costs):
            gains[name][job] = costs[name].seconds / costs[PLUGIN].seconds
        ratios = [times(gains[name][job]) if name in costs else "" for name in rivals]
        table.add(job, *[_cell(costs.get(name)) for name in contenders], *ratios)
    means = [
        f"**{times(geometric_mean(each.values()))}** against {name} (at worst {times(min(each.values()))})"
        for name, each in gains.items()
        if each
    ]
    table.footer = f"The plugin's geometric means: {'; '.join(means)}."
    return table


def hand_over_table(jobs: Sequence[str], processes: dict[str, Process], epochs: int) -> Table:
    header = ["Batches", "Dataset alone", STOCK, PLUGIN, "The plugin's hand-over, of stock's"]
    table = Table("The hand-over (ms of CPU time per sample, and page faults)", header)
    for job in jobs:
        costs = measure(job, {name: processes[name] for name in (STOCK, PLUGIN)}, 2 * epochs)
        alone = median(processes[STOCK].ask("alone") for _ in range(epochs))
        share = (costs[PLUGIN].seconds - alone) / (costs[STOCK].seconds - alone)
        table.add(job, ms(alone), _cell(costs[STOCK]), _cell(costs[PLUGIN]), f"{share:.0%}")
    return table


def run(
    jobs: Sequence[str] = (*JOBS, *HAND_OVERS), against: Path | None = None, epochs: int = EPOCHS, *, peers: bool = True
) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        files = Path(folder)
        processes = {STOCK: Process(STOCK, files), PLUGIN: Process(PLUGIN, files, ROOT)}
        if against is not None:
            processes[OTHER] = Process(OTHER, files, against.resolve())
        if peers:
            processes[PEER] = Process(PEER, files)
            if any("nvidia-dali" in each.name.replace("_", "-") for each in importlib.metadata.distributions()):
                processes[DALI] = Process(DALI, files)
        for process in processes.values():
            stack.callback(process.close)

        results = {}
        for job in [job for job in jobs if job in JOBS]:
            write_files(JOBS[job].files, files)
            able = {name: process for name, process in processes.items() if job in PEER_JOBS.get(name, JOBS)}
            results[job] = measure(job, able, epochs)
        if results:
            yield jobs_table(results, list(processes))
        if set(results) == set(JOBS) and peers:
            draw_loaders({job: {name: cost.seconds for name, cost in costs.items()} for job, costs in results.items()})
        if set(jobs) & set(HAND_OVERS):
            yield hand_over_table([job for job in jobs if job in HAND_OVERS], processes, epochs)


def main() -> None:
    names = [*JOBS, *HAND_OVERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loaders")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(names)}; the default is all")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another checkout, with its kernels built")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(names):
        parser.error(f"unknown job: {', '.join(unknown)}")
    for table in run(options.jobs or names, options.against, options.epochs, peers=not options.no_peers):
        print(table, flush=True)


if __name__ == "__main__":
    main()

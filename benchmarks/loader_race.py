"""Runs loader jobs in several contenders' processes, which take turns."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .loader_files import write_files
from .loader_process import ALL_JOBS
from .timing import ms

ROOT = Path(__file__).resolve().parent.parent
STOCK, PLUGIN = "Stock", "Plugin"
ALONE = "Dataset alone"  # stock's, with no loader
EPOCHS = 5  # after the first, which is dropped


class Cost(NamedTuple):
    """Of one sample, in the median epoch."""

    seconds: float
    faults: float


class Process:
    """A contender, in loader_process.py. With a checkout, it imports that checkout's plugin."""

    def __init__(self, name: str, files: Path, checkout: Path | None) -> None:
        command = [sys.executable, "-m", "benchmarks.loader_process", name, files, checkout or ""]
        self.child = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def send(self, request: str) -> None:
        print(json.dumps(request), file=self.child.stdin, flush=True)

    def answer(self) -> Any:
        return json.loads(self.child.stdout.readline())

    def ask(self, request: str) -> Any:
        self.send(request)
        return self.answer()


class Race:
    """The contenders, each with the checkout of its plugin or None, and the files of the jobs that they will run."""

    def __init__(self, checkouts: dict[str, Path | None], jobs: Sequence[str]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        root = Path(self.folder.name)
        self.processes = {name: Process(name, root, checkout) for name, checkout in checkouts.items()}
        for files in {ALL_JOBS[job].files for job in jobs}:  # while the contenders import their libraries
            write_files(files, root)

    def __enter__(self) -> Self:
        for process in self.processes.values():  # none may still be importing while another is timed
            process.answer()
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.child.communicate()
        self.folder.cleanup()

    def measure(self, job: str, contenders: Sequence[str], epochs: int, *, also_alone: bool = False) -> dict[str, Cost]:
        """Check that the plugin's batches are stock's, and then let the contenders take turns at epochs."""
        start = time.perf_counter()
        processes = {name: self.processes[name] for name in contenders}
        for process in processes.values():  # the first epoch is not timed, so they all run it at once
            process.send(job)
        digests = {name: process.answer() for name, process in processes.items()}
        assert digests[PLUGIN] == digests[STOCK], f"the batches of {job} differ"

        runs: dict[str, list[Any]] = {name: [] for name in processes}
        for _ in range(epochs):
            for name, process in processes.items():
                runs[name].append(process.ask("epoch"))
        if also_alone:
            runs[ALONE] = [processes[STOCK].ask("alone") for _ in range(epochs)]
        for process in processes.values():
            process.ask("stop")

        costs = {name: Cost(*np.median(each, axis=0)) for name, each in runs.items()}
        figures = ", ".join(f"{name} {ms(cost.seconds)}" for name, cost in costs.items())
        print(f"{job} took {time.perf_counter() - start:.0f} s. In ms: {figures}", file=sys.stderr, flush=True)
        return costs

"""What the users of timm, transformers, albumentations and Ultralytics gain, from files to batches."""

import importlib.util
import sys
from collections.abc import Iterator

from .library_jobs import LIBRARY_JOBS
from .loader_race import EPOCHS, PLUGIN, ROOT, STOCK, Race
from .timing import Table, ms, times


def run(epochs: int = EPOCHS) -> Iterator[Table]:
    jobs = [name for name, each in LIBRARY_JOBS.items() if importlib.util.find_spec(each.library)]
    for library in {each.library for name, each in LIBRARY_JOBS.items() if name not in jobs}:
        print(f"{library} is not installed, so its jobs are left out", file=sys.stderr)

    header = ["Loader", STOCK, PLUGIN, "Gain", "Not covered"]
    table = Table("Other libraries' loaders (ms of CPU time per sample)", header, ends_in_words=True)
    with Race({STOCK: None, PLUGIN: ROOT}, jobs) as race:
        for job in jobs:
            costs = race.measure(job, [STOCK, PLUGIN], epochs)
            slow, quick = costs[STOCK].seconds, costs[PLUGIN].seconds
            table.add(job, ms(slow), ms(quick), times(slow / quick), LIBRARY_JOBS[job].not_covered)
    yield table

"""From files to batches, through a DataLoader with one worker. This is the README's headline, and needs Linux.

Run by itself, it takes some of the jobs, and can put another built checkout beside this one:

    python -m benchmarks.loaders "ImageNet train" Detection --against ../release --no-peers
"""

import argparse
import importlib.metadata
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from . import albumentations_recipes as peer
from .chart import draw_loaders
from .loader_jobs import HAND_OVERS, JOBS, WORKERS
from .loader_race import ALONE, EPOCHS, PLUGIN, ROOT, STOCK, Cost, Race
from .manual import publish
from .timing import Table, ms, times

PEER, DALI, OTHER = "AlbumentationsX", "DALI", "Other checkout"

Results = dict[str, dict[str, Cost]]  # for each job, what each contender that can run it costs


def _cell(cost: Cost | None) -> str:
    return "" if cost is None else f"{ms(cost.seconds)} ({cost.faults:,.0f})"


def jobs_table(title: str, results: Results, contenders: Sequence[str]) -> Table:
    rivals = [name for name in contenders if name != PLUGIN]
    header = ["Job", *contenders, *[f"Against {name}" for name in rivals]]
    table = Table(f"{title} (ms of CPU time per sample, and page faults)", header)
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


def hand_over_table(results: Results) -> Table:
    header = ["Batches", "Dataset alone", STOCK, PLUGIN, "The plugin's hand-over, of stock's"]
    table = Table("The hand-over (ms of CPU time per sample, and page faults)", header)
    for job, costs in results.items():
        alone = costs[ALONE].seconds
        share = (costs[PLUGIN].seconds - alone) / (costs[STOCK].seconds - alone)
        table.add(job, ms(alone), _cell(costs[STOCK]), _cell(costs[PLUGIN]), f"{share:.0%}")
    return table


def _installed_peers() -> list[str]:
    has_dali = any("nvidia-dali" in each.name.replace("_", "-") for each in importlib.metadata.distributions())
    return [PEER, DALI] if has_dali else [PEER]


def _measure(jobs: Sequence[str], checkouts: dict[str, Path | None], epochs: int) -> Results:
    peer_jobs = {PEER: set(peer.RECIPES), DALI: {"ImageNet train"}}
    results = {}
    with Race(checkouts, jobs) as race:
        for job in jobs:
            able = [name for name in checkouts if job in peer_jobs.get(name, jobs)]
            is_hand_over = job in HAND_OVERS
            results[job] = race.measure(job, able, 2 * epochs if is_hand_over else epochs, also_alone=is_hand_over)
    return results


def run(
    jobs: Sequence[str] = (*JOBS, *WORKERS, *HAND_OVERS),
    against: Path | None = None,
    epochs: int = EPOCHS,
    *,
    peers: bool = True,
) -> Iterator[Table]:
    published = {STOCK: None, PLUGIN: ROOT} | dict.fromkeys(_installed_peers() if peers else [])
    results = _measure(jobs, published | ({OTHER: against.resolve()} if against else {}), epochs)
    headline, workers, hand_overs = (
        {job: results[job] for job in group if job in results} for group in (JOBS, WORKERS, HAND_OVERS)
    )
    if headline:
        yield jobs_table("From files to batches", headline, list(published))
    if workers:
        table = jobs_table("ImageNet train, without a persistent worker", workers, [STOCK, PLUGIN])
        table.footer = ""  # a mean of these would say nothing
        yield table
    if hand_overs:
        yield hand_over_table(hand_overs)
    if against:
        print(jobs_table("Against the other checkout", results, [OTHER, PLUGIN]), flush=True)  # never published
    if len(headline) == len(JOBS) and peers:
        draw_loaders({job: {name: cost.seconds for name, cost in costs.items()} for job, costs in headline.items()})


def main() -> None:
    names = [*JOBS, *WORKERS, *HAND_OVERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loaders")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {'; '.join(names)}; the default is all")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another checkout, with its kernels built")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--publish", action="store_true", help="also put the tables into the manual")
    options = parser.parse_args()
    if options.publish and (options.jobs or options.no_peers):
        parser.error("--publish needs every job, and the peers")
    if unknown := set(options.jobs) - set(names):
        parser.error(f"unknown job: {', '.join(unknown)}")
    tables = []
    for table in run(options.jobs or names, options.against, options.epochs, peers=not options.no_peers):
        print(table, flush=True)
        tables.append(table)
    if options.publish:
        publish("loaders", tables)


if __name__ == "__main__":
    main()

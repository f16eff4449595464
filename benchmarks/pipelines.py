"""Whole recipes, without a DataLoader: stock, with the plugin, with our Compose too, and in AlbumentationsX."""

import itertools
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torchvision.transforms import v2

import transforms_plugin
from visionops.transforms import Compose

from . import albumentations_recipes as peer
from .recipes import RECIPES, open_picture, rotation, seed
from .timing import Call, Prepared, Table, ms, race, stock, times

SAMPLES = 48  # per timed call, with the same draws each time


def over(inputs: list[Any], *steps: Callable[[Any], Any], samples: int = SAMPLES) -> Call:
    def run() -> Any:
        seed()
        for sample in itertools.islice(itertools.cycle(inputs), samples):
            for step in steps:
                sample = step(sample)
        return sample

    return run


def plugged(call: Call) -> Call:
    return Prepared(transforms_plugin.patch, call)


def contenders(name: str, decodes: bool, samples: int = SAMPLES) -> list[Call]:
    recipe = RECIPES[name]
    files = recipe.files()
    inputs, first = (files, [recipe.decode]) if decodes else (list(map(recipe.decode, files)), [])
    theirs, ours = (
        over(inputs, *first, recipe.labelled, recipe.build(chain), samples=samples)
        for chain in (recipe.compose, Compose)
    )
    calls = [stock(theirs), plugged(theirs), plugged(ours)]
    assert all(map(torch.equal, *(tree_leaves(call()) for call in calls[:2])))
    if name in peer.RECIPES:
        inputs, first = (files, [peer.decode]) if decodes else (list(map(peer.decode, files)), [])
        calls.append(stock(over(inputs, *first, peer.RECIPES[name], samples=samples)))  # or we would decode for it
    return calls


def race_recipe(name: str) -> tuple[list[float], list[float]]:
    """Time each contender's sample without decoding, and with it.

    Both are in one race. Timed apart, a change in the machine's speed would pass for the cost of decoding.
    """
    samples = SAMPLES // 3 if name in ("DINO", "SimCLR", "Detection", "Video") else SAMPLES
    decoded, encoded = contenders(name, False, samples), contenders(name, True, samples)
    in_turn = [call for pair in zip(decoded, encoded) for call in pair]
    seconds = [each / samples for each in race(*in_turn, rounds=5)]
    return seconds[::2], seconds[1::2]


def recipes_table(title: str, results: dict[str, list[float]]) -> Table:
    header = [
        "Recipe",
        "Stock",
        "Plugin",
        "With Compose",
        "AlbumentationsX",
        "Plugin / stock",
        "Plugin / AlbumentationsX",
    ]
    table = Table(f"{title} (ms per sample)", header)
    for name, (slow, quick, *rest) in results.items():
        other = (
            (ms(rest[1]), times(slow / quick), times(rest[1] / quick)) if rest[1:] else ("", times(slow / quick), "")
        )
        table.add(name, ms(slow), ms(quick), ms(rest[0]), *other)
    gains = [each[0] / each[1] for each in results.values()]
    leads = [each[3] / each[1] for each in results.values() if len(each) > 3]
    table.footer = (
        f"Geometric means: the plugin is **{times(geometric_mean(gains))}** stock (at worst {times(min(gains))}), "
        f"and **{times(geometric_mean(leads))}** AlbumentationsX."
    )
    return table


def fused_rotation() -> Table:
    table = Table("Compose on the rotation recipe (ms per sample)", ["Case", "AlbumentationsX", "Compose", "Ratio"])
    files = RECIPES["Rotation"].files()
    theirs = over(list(map(peer.decode, files)), peer.RECIPES["Rotation"])
    for antialias in (False, True):
        for source, decode in [("a tensor", RECIPES["Rotation"].decode), ("a PIL image", open_picture)]:
            steps = rotation(antialias)
            if decode is open_picture:  # Pillow's resize always antialiases
                steps.insert(3 if antialias else 0, v2.ToImage())
            slow, quick = race(theirs, plugged(over(list(map(decode, files)), Compose(steps))))
            table.add(
                f"from {source}, antialias={antialias}", ms(slow / SAMPLES), ms(quick / SAMPLES), times(slow / quick)
            )
    return table


def run() -> Iterator[Table]:
    results = {name: race_recipe(name) for name in RECIPES}
    yield recipes_table("Without decoding", {name: without for name, (without, _) in results.items()})
    yield recipes_table("With decoding", {name: decoding for name, (_, decoding) in results.items()})
    yield fused_rotation()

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
        calls.append(over(inputs, *first, peer.RECIPES[name], samples=samples))
    return calls


def recipes(decodes: bool) -> Table:
    header = [
        "Recipe",
        "Stock",
        "Plugin",
        "With Compose",
        "AlbumentationsX",
        "Plugin / stock",
        "Plugin / AlbumentationsX",
    ]
    table, results = Table(f"{'With' if decodes else 'Without'} decoding (ms per sample)", header), {}
    for name in RECIPES:
        samples = SAMPLES // 3 if name in ("DINO", "SimCLR", "Detection", "Video") else SAMPLES
        slow, quick, *rest = results[name] = [
            each / samples for each in race(*contenders(name, decodes, samples), rounds=5)
        ]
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
    yield recipes(decodes=False)
    yield recipes(decodes=True)
    yield fused_rotation()

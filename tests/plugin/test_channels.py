"""permute_channels of PIL images, against stock."""

import itertools

import pytest
import torch
from helpers import random_image
from PIL import Image
from plugin_helpers import assert_same, check, falls_back, outcome, stock
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import permute_channels


def test_every_order_at_any_size(rng, isa):
    for order in itertools.product(range(3), repeat=3):
        image = Image.fromarray(random_image(rng, (*rng.integers(1, 70, 2), 3), "u1"))
        image.info["dpi"] = (72, 72)
        for given in (list(order), order, torch.tensor(order)):
            check(lambda: permute_channels(image, given), "permute_channels")


def test_the_transforms_that_draw_an_order(rng):
    image = Image.fromarray(random_image(rng, (31, 45, 3), "u1"))
    for step in (v2.RandomChannelPermutation(), v2.RandomPhotometricDistort(p=1)):
        check(lambda: step(image), "permute_channels")


@pytest.mark.parametrize(
    ("mode", "order", "reason"),
    [
        ("RGB", [0, 1], "unusual permutation"),
        ("RGB", [0, 1, 3], "unusual permutation"),
        ("RGB", [-1, 0, 1], "unusual permutation"),
        ("RGB", [True, False, True], "unusual permutation"),
        ("RGB", torch.tensor([2.0, 1, 0]), "unusual permutation"),
        ("RGBA", [3, 2, 1, 0], "mode RGBA"),
    ],
)
def test_other_calls_get_stocks_result_or_error(rng, mode, order, reason):
    image = Image.fromarray(random_image(rng, (5, 7, len(mode)), "u1"))

    def call():
        return outcome(lambda: permute_channels(image, order))

    assert_same(falls_back(call, "permute_channels", reason), stock(call))

"""torchvision's own Compose, fused: random pipelines give stock's types, bytes, strides, errors, warnings and draws."""

import copy
import io
import warnings

import numpy as np
import pytest
import torch
from helpers import pick
from PIL import Image
from plugin_helpers import assert_same, outcome, stock
from torch.utils._pytree import tree_leaves, tree_map, tree_structure
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import transforms_plugin

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")

MODES = [InterpolationMode[name] for name in ("BILINEAR", "BILINEAR", "BICUBIC", "NEAREST", "NEAREST_EXACT", "LANCZOS")]


def side(rng):
    return int(pick(rng, rng.integers(1, 5), *rng.integers(5, 60, 7)))


def random_picture(rng, pixels):
    picture = Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels)
    if rng.random() < 0.2:
        picture.save(file := io.BytesIO(), pick(rng, "PNG", "TIFF"))
        return Image.open(file)
    picture = picture.convert(pick(rng, "P", "LA")) if rng.random() < 0.05 else picture
    picture.info.update(pick(rng, {}, {"dpi": (9, 9)}))
    return picture


def random_tensor(rng, pixels):
    interleaved = torch.from_numpy(pixels).permute(2, 0, 1)
    planar = interleaved.contiguous()
    return pick(
        rng,
        interleaved,
        planar,
        torch.cat([planar, planar], 2)[..., : planar.shape[2]],
        torch.from_numpy(np.concatenate([pixels, pixels], 1)).permute(2, 0, 1)[..., planar.shape[2] :],
        planar[:1].expand(3, -1, -1),
        interleaved[None],
        torch.from_numpy(np.stack([pixels, ~pixels])).permute(0, 3, 1, 2),
        torch.stack([planar, ~planar]),
        pick(rng, planar / 255, planar.mT.contiguous().mT),
    )


def random_image(rng, size, channels, *, wraps):
    pixels = rng.integers(0, 256, (*size, channels), np.uint8)
    chance = rng.random()
    if chance < 0.45:
        return random_picture(rng, pixels)
    if chance < 0.55:
        return pick(rng, pixels, pixels[..., 0].copy(), np.concatenate([pixels, pixels], 1)[:, : size[1]], pixels[::-1])
    tensor = random_tensor(rng, pixels)
    return (
        pick(rng, torch.as_tensor, tv_tensors.Video if tensor.ndim == 4 else tv_tensors.Image)(tensor)
        if wraps
        else tensor
    )


def random_labels(rng, size):
    masks = torch.from_numpy(rng.integers(0, 9, (pick(rng, 0, 1, 3, 5), *size), np.uint8))
    label_map = torch.from_numpy(rng.integers(0, 9, size, np.uint8))
    corners = np.sort(rng.uniform(0, 1, (3, 2, 2)), 1).reshape(3, 4) * [*size[::-1], *size[::-1]]
    labels = {
        "masks": tv_tensors.Mask(masks),
        "map": pick(
            rng, tv_tensors.Mask(label_map), tv_tensors.Mask(label_map.long()), Image.fromarray(label_map.numpy())
        ),
        "boxes": tv_tensors.BoundingBoxes(corners.astype("f4"), format="XYXY", canvas_size=size),
        "points": tv_tensors.KeyPoints(corners[:, :2].astype("f4"), canvas_size=size),
        "classes": torch.arange(3),
        "name": "a.jpg",
    }
    return {name: value for name, value in labels.items() if rng.random() < 0.6}


def random_fill(rng, api, channels):
    by_type = {tv_tensors.Mask: 255, Image.Image: 3, "others": 7} if api is v2 else 1
    return pick(rng, 0, 0, 0, 114, 114, 7.7, [9, 70, 200, 4][:channels], by_type, pick(rng, 300, -1, [1, 2]))


def random_move(rng, api, channels):
    size = [side(rng), side(rng)]
    resizing = {"interpolation": pick(rng, *MODES), "antialias": pick(rng, True, True, True, True, None, False)}
    padding = pick(rng, 2, 2, [1, 3], [0, 1, 2, 3], (4,), pick(rng, 0, -1, 40))
    mode = pick(rng, *["constant"] * 5, "edge", "reflect", "symmetric")
    fill = random_fill(rng, api, channels) if mode == "constant" else 0
    makers = [
        lambda: api.Resize(pick(rng, size, size[0]), max_size=pick(rng, None, None, None, 50), **resizing),
        lambda: api.RandomResizedCrop(size, pick(rng, (0.08, 1), [0.9, 3]), pick(rng, (0.75, 1.4), (3, 4)), **resizing),
        lambda: api.CenterCrop(size),
        lambda: api.RandomCrop(size, pick(rng, None, padding), rng.random() < 0.9, fill, mode),
        lambda: api.Pad(padding, fill, mode),
        lambda: api.RandomHorizontalFlip(pick(rng, 0.5, 1)),
        api.RandomVerticalFlip,
    ]
    if api is v2:
        drawn_resizes = [v2.RandomResize(5, 60, **resizing), v2.RandomShortestSize(size, 50, **resizing)]
        makers.append(lambda: pick(rng, *drawn_resizes, v2.ScaleJitter(size, (0.5, 2), **resizing)))
        makers.append(lambda: pick(rng, v2.RandomZoomOut(fill, (1, 2)), v2.RandomZoomOut(), v2.RandomIoUCrop(trials=2)))
    return pick(rng, *makers)()


def random_ending(rng, api, channels):
    """Return steps that take any image towards normalised floats."""
    dtype = pick(rng, *[torch.float32] * 9, torch.float16, torch.uint8)
    count = pick(rng, channels, channels, channels, 1, 3)
    mean, std = rng.random(count).tolist(), rng.uniform(0.1, 1, count).tolist()
    if rng.random() < 0.2:
        as_array = pick(rng, torch.tensor, np.array, np.float32)
        mean, std = as_array(mean), as_array(std)
    elif api is v1 and rng.random() < 0.1:
        mean, std = mean[0], std[0]
    if api is v1:
        steps = pick(rng, [v1.ToTensor()], [v1.PILToTensor(), v1.ConvertImageDtype(dtype)])
    else:
        by_type = {
            tv_tensors.Image: dtype,
            tv_tensors.Mask: pick(rng, torch.int64, torch.float32, None),
            "others": None,
        }
        cast = pick(rng, v2.ToDtype(dtype, True), v2.ToDtype(dtype), v2.ToDtype(by_type, True), v2.ConvertImageDtype())
        steps = pick(rng, [v2.ToTensor()], [v2.PILToTensor(), cast], [v2.ToImage(), cast], [v2.ToImage(), cast])
    steps.append(api.Normalize(mean, std, inplace=rng.random() < 0.3))
    return [*steps, v2.ToPureTensor()][: rng.integers(0, 7)]


def random_steps(rng, api, sample, channels):
    steps = random_ending(rng, api, channels)
    if api is v1 and isinstance(sample, torch.Tensor):
        steps = [v1.ConvertImageDtype(torch.float32), *[step for step in steps if type(step) is v1.Normalize]]
    for _ in range(rng.integers(0, 5)):
        other = api if rng.random() < 0.95 else pick(rng, v1, v2)
        step = pick(
            rng,
            *[random_move(rng, other, channels)] * 8,
            other.RandomInvert(),
            lambda *all: all[0] if len(all) == 1 else all,
        )
        is_array = isinstance(tree_leaves(sample)[0], np.ndarray)
        steps.insert(pick(rng, int(is_array), int(is_array), rng.integers(len(steps) + 1)), step)
    if len(steps) > 1 and rng.random() < 0.3:
        first = rng.integers(len(steps) - 1)
        steps[first : first + 2] = [pick(rng, api.Compose, api.RandomApply)(steps[first : first + 2])]
    if rng.random() < 0.05:
        rng.shuffle(steps)
    return steps or [api.RandomHorizontalFlip()]


def random_case(rng, api):
    size, channels = (side(rng), side(rng)), pick(rng, 3, 3, 3, 1, 4)
    image = random_image(rng, size, channels, wraps=api is v2)
    inputs = (image,)
    if api is v2 and rng.random() < 0.5:
        labels = random_labels(rng, size)
        inputs = pick(rng, (image, labels), ({"image": image, **labels},), ([image, *labels.values()],))
    return api.Compose(random_steps(rng, api, inputs[0], channels)), inputs


def observed(compose, inputs):
    """Return the result or the error, the warnings, the generator's state, and the inputs as they are afterwards."""
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = outcome(lambda: compose(*inputs))
    messages = [str(each.message) for each in caught if "transforms_plugin" not in str(each.message)]
    return result, messages, torch.get_rng_state(), [leaf for leaf in tree_leaves(inputs) if torch.is_tensor(leaf)]


def is_view_of_input(result, inputs):
    """Say of each tensor in a result whether it lies in the caller's memory, and where in its storage."""
    given = [np.asarray(leaf) for leaf in tree_leaves(inputs) if isinstance(leaf, (torch.Tensor, np.ndarray))]
    tensors = [leaf for leaf in tree_leaves(result) if torch.is_tensor(leaf) and leaf.numel()]
    return [(any(np.may_share_memory(each.numpy(), old) for old in given), each.storage_offset()) for each in tensors]


def comparable(value):
    return tree_map(lambda leaf: leaf.tobytes() if isinstance(leaf, np.ndarray) else leaf, value)


@pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])
def test_random_pipelines_give_what_stock_gives(rng, isa, api):
    torch.set_num_threads(1)  # or else the thread that fails first decides an error's message
    errors = 0
    for _ in range(400):
        twin = copy.deepcopy(rng)
        (compose, inputs), (_, their_inputs) = random_case(rng, api), random_case(twin, api)
        ours, theirs = observed(compose, inputs), stock(lambda: observed(compose, their_inputs))
        try:
            assert tree_structure(ours) == tree_structure(theirs), (ours[:2], theirs[:2])
            assert_same(comparable(ours), comparable(theirs))
            assert is_view_of_input(ours[0], inputs) == is_view_of_input(theirs[0], their_inputs)
        except AssertionError as error:
            layouts = [
                (type(leaf), getattr(leaf, "shape", leaf), getattr(leaf, "stride", list)())
                for leaf in tree_leaves(inputs)
            ]
            raise AssertionError(f"{compose} of {layouts}") from error
        errors += isinstance(tree_leaves(theirs[0])[0], type)
    counts = transforms_plugin.stats()
    assert errors < 200
    assert counts["compose"]["fast"] > 200, counts

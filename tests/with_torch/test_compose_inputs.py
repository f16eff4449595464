"""Compose on PIL images and v1's transforms."""

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import run_code
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from visionops.transforms import Compose, _chain

BILINEAR = InterpolationMode.BILINEAR
ROWS, COLS = np.mgrid[:60, :80]
PICTURE = PIL.Image.fromarray(np.dstack([60 + 2 * ROWS, 40 + 2 * COLS, 250 - ROWS - COLS]).astype("u1"))
GEOMETRY = {
    "rotation": lambda T: [T.RandomRotation(40, BILINEAR, fill=90), T.RandomResizedCrop(32), T.RandomVerticalFlip()],
    "expanded": lambda T: [T.RandomRotation(90, BILINEAR, expand=True), T.Resize(50)],
    "affine": lambda T: [T.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 9, BILINEAR), T.Resize((40, 50))],
    "perspective": lambda T: [T.Resize(50), T.RandomPerspective(0.3, 0.7), T.CenterCrop(44)],
    "padded": lambda T: [T.Pad([3, 5], 70), T.Resize(40), T.RandomRotation(9, BILINEAR), T.RandomCrop(50, 2, True, 30)],
    "optional": lambda T: [
        T.RandomApply([T.RandomRotation(30, BILINEAR), T.RandomHorizontalFlip()]),
        T.RandomResizedCrop(30),
    ],
}
FINISHES = {
    "none": lambda T: [],
    "unit": lambda T: [T.ToTensor(), T.Normalize([0.5], [0.25])],
    "bytes": lambda T: [T.PILToTensor()],
    "cast": lambda T: (
        [v2.ToImage(), v2.ToDtype(torch.float32, True)]
        if T is v2
        else [T.PILToTensor(), T.ConvertImageDtype(torch.float32)]
    ),
}


@pytest.fixture
def passes(monkeypatch):
    calls, real = [], _chain.resample
    monkeypatch.setattr(_chain, "resample", lambda *arguments, **named: calls.append(1) or real(*arguments, **named))
    return calls


def assert_like_stock(steps, sample, scale):
    for seed in range(6):
        outcomes = []
        for compose in (Compose, v2.Compose):
            torch.manual_seed(seed)
            outcomes.append((compose(steps)(sample), torch.get_rng_state()))
        (ours, our_state), (theirs, their_state) = outcomes
        assert torch.equal(our_state, their_state)
        assert (type(ours), getattr(ours, "mode", 0) == "RGB") == (type(theirs), getattr(theirs, "mode", 0) == "RGB")
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.quantile(abs(ours.astype(float) - theirs), 0.8) <= 2.5 * scale  # edges of a fill differ more


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("finish", FINISHES)
@pytest.mark.parametrize("geometry", GEOMETRY)
def test_pil_images_give_stocks_type_draws_and_picture(passes, T, finish, geometry):
    steps = GEOMETRY[geometry](T) + FINISHES[finish](T)
    for picture in (PICTURE, PICTURE.convert("L")):
        assert_like_stock(steps, picture, {"unit": 4 / 255, "cast": 1 / 255}.get(finish, 1))
    assert len(passes) >= 12
    assert "Fused" in repr(Compose(steps))


@pytest.mark.parametrize("geometry", GEOMETRY)
def test_v1_on_tensors(passes, geometry):
    steps = [*GEOMETRY[geometry](v1), v1.ConvertImageDtype(torch.float32), v1.Normalize([0.5], [0.25])]
    assert_like_stock(steps, v1.functional.pil_to_tensor(PICTURE), 4 / 255)
    assert len(passes) >= 6


def test_what_stock_refuses_or_we_cannot_read_runs_unfused(passes):
    steps = GEOMETRY["rotation"](v1)
    for mode in ("P", "RGBA", "I"):
        assert_like_stock(steps, PICTURE.convert(mode), 0)
    for more, sample in [
        ([v1.ToTensor()], torch.zeros(3, 9, 9)),
        ([v1.Normalize([0], [1])], PICTURE),
        ([], (PICTURE, 1)),
    ]:
        with pytest.raises(TypeError):
            Compose(steps + more)(sample)
    assert not passes


def test_a_pil_image_with_a_mask_and_boxes(passes):
    boxes = tv_tensors.BoundingBoxes([[5.0, 5, 40, 40]], format="XYXY", canvas_size=(60, 80))
    sample = PICTURE, {"mask": tv_tensors.Mask(torch.ones(60, 80, dtype=torch.uint8)), "boxes": boxes, "label": 3}
    results = []
    for compose in (Compose, v2.Compose):
        torch.manual_seed(0)
        results.append(compose(GEOMETRY["padded"](v2) + FINISHES["cast"](v2))(sample))
    (ours, our_labels), (theirs, their_labels) = results
    assert passes
    assert (type(ours), ours.shape) == (type(theirs), theirs.shape)
    assert torch.equal(our_labels["boxes"], their_labels["boxes"])
    assert (our_labels["mask"] != their_labels["mask"]).float().mean() < 0.1


def test_repr_claims_only_what_is_fused(passes):
    crop, turn = v1.RandomResizedCrop(20), v1.RandomRotation(30)
    for steps, is_fused in (
        ([v2.Resize(20)], False),
        ([turn, v1.RandomHorizontalFlip()], False),
        ([crop, v1.ToTensor()], False),
        ([turn, crop], True),
        ([turn, v1.ToTensor()], True),
        ([v1.CenterCrop(9), v1.ToTensor()], False),
    ):
        passes.clear()
        (compose := Compose(steps))(PICTURE)
        assert ("Fused(\n" in repr(compose)) == bool(passes) == is_fused


@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
def test_one_resize_of_bytes_has_stocks_bits(passes, T):
    steps = [T.RandomResizedCrop(20), T.RandomHorizontalFlip(), *FINISHES["cast"](T)]
    assert_like_stock(steps, PICTURE, 0)
    assert not passes


@pytest.mark.filterwarnings("ignore:Anti-alias option is always applied", "ignore:The transform `ToTensor")
@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("antialias", [None, False])
@pytest.mark.parametrize("mode", [BILINEAR, InterpolationMode.BICUBIC])
def test_pil_images_are_always_antialiased(T, mode, antialias):
    stripes = PIL.Image.fromarray(np.tile(np.array([0, 255], "u1"), (300, 150)))
    for steps in (
        [T.Resize(100, mode, antialias=antialias)],
        [T.RandomResizedCrop(70, (0.9, 1), (1, 1), mode, antialias)],
    ):
        torch.manual_seed(0)
        expected = v2.Compose([*steps, T.ToTensor()])(stripes)
        torch.manual_seed(0)
        torch.testing.assert_close(Compose([*steps, T.ToTensor()])(stripes), expected, atol=1 / 255, rtol=0)


@pytest.mark.subprocess
def test_importing_the_plugin_changes_no_pixel():
    run_code("""
        import torch
        from torchvision import transforms as v1
        from visionops.transforms import Compose
        torch.manual_seed(0)
        image = torch.randint(256, (3, 90, 120), dtype=torch.uint8)
        crop, flip = v1.RandomResizedCrop(40), v1.RandomHorizontalFlip()
        cases = [([crop, v1.ToTensor()], v1.ToPILImage()(image)), ([crop, flip], image), ([crop, flip], image / 255)]
        def results():
            torch.manual_seed(0)
            return [Compose(steps)(sample) for steps, sample in cases]
        before = results()
        import transforms_plugin
        assert all(map(torch.equal, results(), before))
    """)

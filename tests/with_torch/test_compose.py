import copy
import io
import pickle
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, native_linux, peak_growth, pick, run_python
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from visionops.transforms import Compose, _chain

BILINEAR = InterpolationMode.BILINEAR
FINISH = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])]


def both(transforms, *inputs, seed=0):
    """Ours, then stock's, checking that they draw alike."""
    results, states = [], []
    for compose in (Compose, v2.Compose):
        torch.manual_seed(int(seed))
        results.append(compose(transforms)(*copy.deepcopy(inputs)))
        states.append(torch.get_rng_state())
    assert torch.equal(*states)
    return results


def smooth(height, width):
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    return torch.stack([150 + 60 * torch.sin(x / 23 + c) + 40 * torch.cos(y / 17 + x / 41) for c in range(3)])


def random_chain(rng):
    def size():
        return rng.integers(70, 150, 2).tolist()

    options = {"interpolation": BILINEAR}
    makers = [
        lambda: v2.RandomRotation(40, expand=pick(rng, False, True), center=pick(rng, None, [50, 40]), **options),
        lambda: v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.3), [-9, 9, -9, 9], **options),
        lambda: v2.RandomPerspective(0.3, 0.8, **options),
        lambda: v2.Resize(pick(rng, size(), 90), antialias=pick(rng, False, True)),
        lambda: v2.RandomResizedCrop(size(), (0.4, 1), antialias=pick(rng, False, True)),
        lambda: v2.RandomResize(70, 150, antialias=pick(rng, False, True)),
        lambda: v2.RandomShortestSize(size(), pick(rng, None, 160)),
        lambda: v2.ScaleJitter(size(), (0.8, 1.4)),
        lambda: v2.CenterCrop(size()),
        lambda: v2.RandomCrop(size(), pick(rng, None, [1, 2, 3, 4]), pad_if_needed=True),
        v2.RandomHorizontalFlip,
        v2.RandomVerticalFlip,
    ]
    return [pick(rng, *makers)() for _ in range(rng.integers(1, 5))]


def eroded(mask, pixels):
    return torch.nn.functional.max_pool2d((~mask).float()[None], 2 * pixels + 1, 1, pixels)[0] == 0


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_random_chains_agree_with_stock_on_smooth_images(rng, isa, dtype):
    for _ in range(80):
        chain, image, seed = random_chain(rng), smooth(120, 141).to(dtype), rng.integers(2**31)
        image = pick(rng, image, image.permute(1, 2, 0).contiguous().permute(2, 0, 1))
        ours, theirs = both(chain, image, seed=seed)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        coverage = both(chain, torch.ones(1, 120, 141), seed=seed)[1][0]
        inside, outside = eroded(coverage > 0.999, 1), eroded(coverage == 0, 3)
        assert (ours.float() - theirs.float())[:, inside].abs().mean() < 1, chain
        assert not ours[:, outside].any(), chain  # what was cut off stays cut off


def test_a_blob_and_its_mask_land_where_stock_puts_the_blob(rng):
    def centroid(weights):
        grid = torch.stack(torch.meshgrid(*map(torch.arange, weights.shape), indexing="ij"))
        return (grid * weights).sum((1, 2)) / weights.sum()

    y, x = torch.meshgrid(torch.arange(120), torch.arange(141), indexing="ij")
    blob = torch.exp(-((x - 68.3) ** 2 + (y - 61.6) ** 2) / 50)[None]
    compared = 0
    for _ in range(60):
        sample = tv_tensors.Image(blob), tv_tensors.Mask(blob[0] > 0.1)
        (ours, mask), (theirs, _) = both(random_chain(rng), *sample, seed=rng.integers(2**31))
        if theirs.max() > 0.9 and max(theirs[0, [0, -1]].max(), theirs[0, :, [0, -1]].max()) < 1e-3:
            compared += 1
            assert (centroid(ours[0]) - centroid(theirs[0])).abs().max() < 0.1
            # At a scale near 1, nearest sampling moves the whole mask one way, by up to half a pixel.
            assert (centroid(mask.float()) - centroid((ours[0] > 0.1).float())).abs().max() < 0.5
    assert compared > 30


def test_boxes_keypoints_and_labels_come_out_as_in_stock(rng):
    sample = {
        "labels": torch.tensor([4, 7]),
        "image": tv_tensors.Image(smooth(120, 141).byte()),
        "video": tv_tensors.Video(smooth(120, 141).byte().expand(2, 3, 120, 141)),
        "masks": tv_tensors.Mask(torch.ones(0, 120, 141, dtype=torch.uint8)),
        "boxes": tv_tensors.BoundingBoxes(
            [[20.0, 30, 70, 80], [60, 50, 90, 60]], format="xyxy", canvas_size=(120, 141)
        ),
        "points": tv_tensors.KeyPoints([[40.0, 50]], canvas_size=(120, 141)),
        "name": "a.jpg",
    }
    for _ in range(40):
        chain = [step for step in random_chain(rng) if not getattr(step, "expand", False)]
        ours, theirs = both([*chain, *FINISH], sample, seed=rng.integers(2**31))
        assert ours.pop("name") == "a.jpg"
        for key, value in ours.items():
            assert (type(value), value.shape, value.dtype) == (type(theirs[key]), theirs[key].shape, theirs[key].dtype)
        assert all(torch.equal(ours[key], theirs[key]) for key in ("labels", "boxes", "points"))
        assert torch.equal(ours["video"][1], ours["image"])
    ours = Compose([v2.RandomRotation((90, 90), expand=True), v2.RandomCrop(50)])(sample)
    assert ours["boxes"].canvas_size == ours["points"].canvas_size == (50, 50)
    ours = Compose([v2.RandomRotation((90, 90), expand=True)])(sample)
    assert ours["boxes"].canvas_size == ours["image"].shape[1:] == (141, 120)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_resizing_noise_matches_stock(rng, isa, dtype, antialias):
    for _ in range(40):
        image = (
            torch.from_numpy(rng.uniform(0, 255, (*rng.integers(1, 60, 2), pick(rng, 1, 3, 5)))).to(dtype).movedim(2, 0)
        )
        image = pick(rng, image, image.contiguous(), image.mT)
        chain = [v2.Resize(rng.integers(2, 50, 2).tolist(), antialias=antialias), v2.RandomHorizontalFlip()]
        # torch's uint8 resize misreads a transposed image one pixel wide, so it gets a clean copy.
        expected = both(chain, image.clone(memory_format=torch.contiguous_format))[1]
        torch.testing.assert_close(both(chain, image)[0], expected, atol=1 if dtype is torch.uint8 else 0.01, rtol=0)


def test_a_shrunk_checkerboard_is_grey(isa):
    board = (255 * (torch.arange(300)[:, None] + torch.arange(300)).remainder(2)).byte()[None]
    turn = v2.RandomRotation((10, 10), BILINEAR)
    for chain in ([v2.Resize(100)], [turn, v2.Resize(100)], [v2.Resize(100), turn]):
        assert (Compose(chain)(board)[:, 20:80, 20:80].float() - 127.5).abs().max() < 8
    assert Compose([v2.Resize(100, antialias=False)])(board).float().std() > 100


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_a_rotation_and_its_inverse_cancel_but_lose_the_corners(isa, dtype):
    image = (1 + 254 * torch.rand(3, 100, 100)).to(dtype)
    result = Compose([v2.RandomRotation((a, a), BILINEAR, fill=f) for a, f in ((37, 9), (-37, 0))])(image)
    assert torch.equal(result[:, 20:80, 20:80], image[:, 20:80, 20:80])
    assert not result[:, :5, :5].any()


def test_each_step_keeps_its_own_fill_for_each_type(isa):
    def shift(image_fill, mask_fill):
        return v2.RandomCrop(50, 5, fill={tv_tensors.Image: image_fill, "others": mask_fill})

    sample = tv_tensors.Image(torch.rand(6, 40, 40)), tv_tensors.Mask(torch.randint(9, (40, 40)))
    chain = [
        shift([1, 2, 3, 4, 5, 6], 100),
        v2.RandomRotation((90, 90)),
        v2.CenterCrop(60),
        v2.RandomCrop(70, 5, fill=7),
    ]
    torch.testing.assert_close(*both(chain, *sample), atol=0, rtol=0)


@pytest.mark.parametrize("geometry", [v2.RandomHorizontalFlip(1), v2.RandomCrop(30, 4), v2.RandomRotation((180, 180))])
@pytest.mark.parametrize(
    "finish",
    [
        FINISH,
        FINISH[:1],
        [v2.ToDtype(torch.float32), v2.Normalize([9], [2])],
        [v2.ToDtype(torch.float64, scale=True), FINISH[1]],
        [v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, scale=True), FINISH[1]],
    ],
)
def test_dtype_and_normalisation_match_stock(isa, geometry, finish):
    image = torch.randint(256, (3, 33, 41), dtype=torch.uint8)
    torch.testing.assert_close(*both([geometry, *finish], tv_tensors.Image(image), tv_tensors.Mask(image[0])))


def test_a_whole_chain_is_one_kernel_call(monkeypatch):
    calls, resample = [], _chain.engine.resample
    monkeypatch.setattr(
        _chain.engine, "resample", lambda *arguments, **named: calls.append(None) or resample(*arguments, **named)
    )
    chain = [
        v2.RandomRotation(30, BILINEAR),
        v2.RandomResizedCrop(32, antialias=False),
        v2.RandomVerticalFlip(),
        *FINISH,
    ]
    for transform in chain:
        monkeypatch.setattr(type(transform), "transform", None)
    assert Compose(chain)(smooth(150, 160).byte()).shape == (3, 32, 32)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "resize", [v2.RandomResize(20, 400), v2.RandomShortestSize([20, 50, 300], 330), v2.ScaleJitter((99, 99), (0.2, 4))]
)
def test_a_random_resize_makes_only_the_pixels_that_its_crop_keeps(rng, monkeypatch, isa, resize):
    made, scale = [], _chain.filters.scale
    monkeypatch.setattr(_chain.filters, "scale", lambda *views: made.append(views[1].shape) or scale(*views))
    monkeypatch.setattr(_chain.engine, "resample", None)
    image = tv_tensors.Image(torch.from_numpy(rng.uniform(0, 255, (3, 61, 83)).astype("f4")))
    labels = tv_tensors.Mask(torch.from_numpy(rng.integers(0, 9, (61, 83))))
    fill = {tv_tensors.Image: [9, 70, 200], tv_tensors.Mask: 255}
    for seed in range(12):
        flips = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
        crop = v2.RandomCrop((48, 57), pad_if_needed=True, fill=fill)
        steps = pick(rng, [resize, *flips, crop], [resize, crop, *flips]) + pick(rng, [], FINISH[1:])
        made.clear()
        (ours, mask), (theirs, their_mask) = both(steps, image, labels, seed=seed)
        assert len(made) == 1
        assert made[0][1] <= 48 and made[0][2] <= 57
        torch.testing.assert_close(ours, theirs, atol=0.05, rtol=0)
        assert torch.equal(mask == 255, their_mask == 255)


def test_a_mask_takes_the_label_under_each_centre(rng):
    """The new sides are even and the old ones odd, so no centre lies on the edge of a pixel."""
    labels = torch.from_numpy(rng.integers(0, 99, (2, 45, 63)))
    for seed, size in enumerate([(14, 22), (50, 128), (200, 10)] * 3):
        steps = [v2.RandomHorizontalFlip(), v2.RandomCrop(40, pad_if_needed=True), v2.RandomVerticalFlip()]
        steps.insert(0, v2.Resize(size, InterpolationMode.NEAREST_EXACT))
        ours = both(steps, tv_tensors.Mask(labels), seed=seed)[0]
        assert torch.equal(ours.data, both(steps, tv_tensors.Image(labels), seed=seed)[1].data)


def test_a_crop_of_nothing_but_padding_is_all_fill():
    steps = [v2.Resize((9, 9)), v2.Pad([0, 0, 40, 40], fill=7), v2.CenterCrop(10)]
    assert (Compose(steps)(torch.rand(3, 20, 20)) == 7).all()


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v2.Resize(9, InterpolationMode.BICUBIC), *FINISH], "it is bicubic and antialiases"),
        ([v2.RandomResize(9, 20, InterpolationMode.LANCZOS)], "its interpolation is not nearest, bilinear or bicubic"),
        ([v2.RandomApply([v2.Pad(2, padding_mode="edge")])], "its padding is not constant"),
        ([v2.Pad(-2)], "its padding is not whole numbers from 0 up"),
        ([type("Mine", (v2.Resize,), {})(9)], "a subclass may do anything"),
        ([v2.CenterCrop(9), FINISH[0]], "nothing in its run resamples"),
        ([v2.ColorJitter(), *FINISH], "it does not follow a fused geometric step"),
    ],
)
def test_printing_says_why_a_step_is_not_fused(steps, reason):
    printed = repr(Compose(steps))
    assert f": {reason}" in printed
    assert "Fused" not in printed


def test_printing_sees_a_hook_that_was_added_after_a_call():
    compose = Compose([v2.RandomRotation(9), v2.ToDtype(torch.float32)])
    compose(torch.zeros(1, 20, 20))
    assert "#" not in repr(compose)
    compose.transforms[0].register_forward_hook(lambda *_: None)
    assert "# not fused: it has hooks" in repr(compose)


def test_what_cannot_be_fused_runs_as_in_stock():
    chain, image = [v2.RandomRotation(30, BILINEAR), v2.Resize(20)], smooth(40, 50)
    assert np.array_equal(*both(chain, v2.functional.to_pil_image(image.byte()).convert("RGBA")))
    assert torch.equal(*both(chain, image.double()))
    assert Compose(chain)(image.requires_grad_()).requires_grad
    opaque = [v2.RandomCrop(40, 4, padding_mode="reflect"), v2.ColorJitter(0.5), lambda x: x + 1, v2.Resize(9, 3)]
    assert torch.equal(*both(opaque, image.detach().byte()))
    with pytest.raises(ValueError, match="std evaluated to zero"):
        Compose([*chain, v2.Normalize([0], [0])])(image.detach())


def test_repr_shows_what_is_fused_and_pickles_keep_working():
    compose = Compose([v2.CenterCrop(30), v2.ColorJitter(), v2.RandomRotation((9, 9)), v2.Resize(20), *FINISH])
    names = [line.split("(")[0].strip() for line in repr(compose).splitlines()[1:-1]]
    assert names == ["CenterCrop", "ColorJitter", "Fused", "RandomRotation", "Resize", "ToDtype", "Normalize", ")"]
    image = smooth(40, 50).byte()
    assert torch.equal(pickle.load(io.BytesIO(pickle.dumps(compose)))(image), compose(image))


def test_white_does_not_pass_one(isa):
    for side in range(60, 90):
        white = torch.full((3, 100 + side % 7 * 40, 131), 255, dtype=torch.uint8)
        assert Compose([v2.Resize(side), FINISH[0]])(white).max() <= 1
        steps = [v2.Resize(side + 20), v2.Resize(side), FINISH[0]]  # two resizes take our own chain
        assert Compose(steps)(white).max() <= 1


@pytest.mark.parametrize("mode", [InterpolationMode.NEAREST_EXACT, BILINEAR])
@pytest.mark.parametrize("small", [(8, 8), (8, 64)])
def test_detail_that_a_step_drops_stays_dropped(mode, small):
    image = tv_tensors.Image(torch.rand(3, 64, 64))
    torch.testing.assert_close(*both([v2.Resize(small, mode), v2.Resize((64, 64), mode)], image))
    mask = tv_tensors.Mask(torch.arange(64 * 64).reshape(64, 64))
    blocks = Compose([v2.Resize(small, mode), v2.Resize((64, 64), mode)])(image, mask)[1]
    assert len(blocks.unique()) == small[0] * small[1]
    zoomed = Compose([v2.RandomAffine(0, scale=(scale, scale), interpolation=BILINEAR) for scale in (0.125, 8)])(image)
    assert zoomed.diff().abs().mean() < 0.1


@pytest.mark.parametrize("first", [v2.RandomCrop(32, 4), v2.RandomAffine(0, (0.2, 0.2), interpolation=BILINEAR)])
def test_enlarging_does_not_look_past_an_edge(first):
    for seed in range(30):
        ours, theirs = both([first, v2.Resize(224)], torch.full((3, 32, 32), 255, dtype=torch.uint8), seed=seed)
        assert (ours.int() - theirs).abs().max() <= 1


@pytest.mark.parametrize("center", [None, (30, 20)])
def test_points_stay_on_their_object_on_an_expanded_canvas(center):
    image, size = torch.zeros(1, 90, 120), {"canvas_size": (90, 120)}
    image[:, 40:46, 70:76] = 1
    box = tv_tensors.BoundingBoxes([[70.0, 40, 76, 46]], format="xyxy", **size)
    turn = v2.RandomRotation((50, 50), BILINEAR, expand=True, center=center)
    image, box, point = Compose([turn])(tv_tensors.Image(image), box, tv_tensors.KeyPoints([[73.0, 43]], **size))
    rows, cols = (torch.arange(side) + 0.5 for side in image.shape[1:])
    centroid = torch.stack([image[0].sum(0) @ cols, image[0].sum(1) @ rows]) / image.sum()
    for found in (point[0], (box[0, :2] + box[0, 2:]) / 2):
        torch.testing.assert_close(found, centroid, atol=0.1, rtol=0)
    assert box.canvas_size == point.canvas_size == image.shape[1:]


def test_the_strongest_perspective_gives_stocks_picture():
    sample = tv_tensors.Image(smooth(60, 70)), tv_tensors.Mask(torch.ones(60, 70, dtype=torch.uint8))
    for seed in range(120):
        torch.manual_seed(seed)
        torch.rand(1)
        corners = torch.tensor(v2.RandomPerspective.get_params(70, 60, 1.0)[1])
        sides = corners - corners.roll(1, 0)
        if not (sides[:, 0] * sides.roll(1, 0)[:, 1] - sides[:, 1] * sides.roll(1, 0)[:, 0]).all():
            continue  # three corners in a line, which torch's solver refuses on some CPUs
        (ours, mask), (theirs, their_mask) = both([v2.RandomPerspective(1.0, 1), v2.CenterCrop(58)], *sample, seed=seed)
        assert (mask != their_mask).sum() <= 3
        assert (ours - theirs)[:, eroded(their_mask > 0, 1)].abs().nansum() < 1e-3 * theirs.nansum() + 1e3


def test_masks_that_are_only_cropped_and_flipped_do_not_go_through_a_warp(monkeypatch):
    monkeypatch.setattr(_chain.engine, "resample", None)
    sample = tv_tensors.Image(smooth(40, 50).byte()), tv_tensors.Mask(torch.randint(9, (7, 40, 50), dtype=torch.uint8))
    for seed in range(8):
        steps = [v2.RandomHorizontalFlip(), v2.RandomCrop(30), v2.RandomVerticalFlip(), *FINISH]
        torch.testing.assert_close(*both(steps, *sample, seed=seed))


def test_unusual_settings_do_what_they_do_in_stock():
    def edited(step, **settings):
        vars(step).update(settings)
        return step

    def outcome(compose, step):
        torch.manual_seed(0)
        try:
            return compose([step, *FINISH])(smooth(40, 50).byte())
        except (RuntimeError, TypeError, ValueError) as error:
            return torch.tensor(list(repr(error).encode()))

    for step in [
        edited(v2.RandomResizedCrop(30), size=24),
        edited(v2.CenterCrop(30), size=24),
        edited(v2.RandomCrop(44, 4), fill=9),
        v2.CenterCrop(0),
        v2.RandomCrop(44, 4, fill=300),
        v2.RandomCrop(44, 4, fill=7.7),
        v2.RandomCrop(44, 4, fill=[1, 2]),
    ]:
        torch.testing.assert_close(outcome(Compose, step), outcome(v2.Compose, step))


@native_linux
def test_memory_stays_flat_over_20000_samples():
    setup = """
        import torch, transforms_plugin
        from torchvision.transforms import v2
        from visionops.transforms import Compose
        steps = [v2.RandomRotation(30, 2), v2.RandomResizedCrop(24), v2.ToDtype(torch.float32)]
        def load(count):
            for index in range(count):
                Compose(steps)(steps[0](torch.zeros(3, 30 + index % 97, 40 + index % 89, dtype=torch.uint8)))
        load(1000)
    """
    assert peak_growth(setup, "load(20_000)") < 2e6


@pytest.mark.parametrize(
    "launcher", [[], ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]]
)
def test_the_example_learns(launcher):
    script, loopback = ROOT / "examples" / "train.py", {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    result = run_python(*launcher, script, "--epochs", "4", "--workers", "1", env=loopback)
    losses = [float(line.split("loss ")[1].split(",")[0]) for line in result.stdout.splitlines() if "loss " in line]
    assert len(losses) == 4
    assert losses[-1] < 0.7 * losses[0]

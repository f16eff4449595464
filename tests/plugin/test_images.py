"""Seeded calls of the ops on image tensors equal stock's, on the fast path."""

import math

import numpy as np
import pytest
import torch
from helpers import pick, random_image
from pictures import random_picture, random_pixels, random_side
from plugin_helpers import HAS_TORCHSCRIPT, X86, assert_same, check, falls_back, fast, outcome, stock
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

import transforms_plugin
import visionops
from transforms_plugin._shared.self_check import IS_ARM
from transforms_plugin._torchvision.precision import ARM_3X3

both_apis = pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
both_dtypes = pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=["uint8", "float32"])
NEAREST, EXACT = InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC


def random_tensor(rng, F, dtype, channels=(1, 3, 3, 3), least=1):
    """Interleaved or planar, whole or cropped, alone or in a batch. Some floats are out of range, or not finite."""
    leading = pick(rng, (), (), (), (1,), (2,), *[(2, 2), (1, 1)] * (F is F2))
    count, height, width = pick(rng, *channels), random_side(rng, least), random_side(rng, least)
    margin = pick(rng, 0, 0, 3)
    pixels = np.stack([random_pixels(rng, height + margin, width + margin) for _ in range(math.prod(leading))])
    pixels = pixels.take(range(count), -1, mode="wrap").reshape(*leading, height + margin, width + margin, count)
    if dtype.is_floating_point:
        pixels = pixels / np.float32(255)
        if rng.random() < 0.3:
            pixels = pixels * 3 - 1 + rng.random(pixels.shape, "f4")
        if rng.random() < 0.3:
            pixels.flat[rng.integers(pixels.size, size=3)] = pick(rng, np.nan, np.inf, -np.inf, -0.0, 1e-40)
    image = torch.from_numpy(pixels).to(dtype).movedim(-1, -3)
    image = pick(
        rng, image, image, image.contiguous(), image.contiguous(), image[..., :1, :, :].contiguous().expand(image.shape)
    )
    torch.set_num_threads(pick(rng, 1, 2))
    return image[..., margin // 2 : margin // 2 + height, margin:]


def check_image(call, image, op, allowed=()):
    """Also that the input is returned where stock returns it, and is never changed."""
    before = image.clone()
    transforms_plugin.stats(reset=True)
    result = call(image)
    if set(transforms_plugin.stats().get(op, {}).get("fallback", ())) & set(allowed):
        assert_same(result, stock(lambda: call(image)))
        return False
    print(image.shape, image.stride(), torch.get_num_threads())  # pytest shows the last of these on a failure
    assert_same(check(lambda: call(image), op), result)
    assert (result is image) == stock(lambda: call(image) is image)
    assert_same(image.clone(), before)
    return True


def random_factor(rng):
    return pick(rng, rng.uniform(0, 2), rng.uniform(0, 2), 0.0, 1.0, 1.1, 0.5, 40.0)


ONE_CHANNEL = ["one small plane", "one interleaved channel"]
COLOUR_OPS = {
    "adjust_brightness": lambda rng, dtype: [random_factor(rng)],
    "adjust_contrast": lambda rng, dtype: [random_factor(rng)],
    "adjust_saturation": lambda rng, dtype: [random_factor(rng)],
    "adjust_sharpness": lambda rng, dtype: [random_factor(rng)],
    "adjust_hue": lambda rng, dtype: [pick(rng, rng.uniform(-0.5, 0.5), rng.uniform(-0.1, 0.1), 0, 0.5, -0.5, -1e-9)],
    "rgb_to_grayscale": lambda rng, dtype: [pick(rng, 1, 3)],
    "solarize": lambda rng, dtype: [pick(rng, 0, 1, rng.random()) * (255 if dtype is torch.uint8 else 1)],
    "autocontrast": lambda rng, dtype: [],
    "equalize": lambda rng, dtype: [],
}


@both_apis
@both_dtypes
@pytest.mark.parametrize("op", COLOUR_OPS)
def test_colour(rng, isa, F, dtype, op):
    if (F, dtype, op) == (F1, torch.float32, "equalize"):
        with pytest.raises(TypeError, match="uint8"):
            F.equalize(torch.rand(3, 9, 9))
        return
    taken = 0
    for _ in range(40):
        fills_vectors = op == "adjust_contrast" and rng.random() < 0.7
        image, arguments = random_tensor(rng, F, dtype, least=8 if fills_vectors else 1), COLOUR_OPS[op](rng, dtype)
        if fills_vectors:
            image = image[..., image.shape[-2] % 8 :, image.shape[-1] % 8 :]
            torch.set_num_threads(1)
        allowed = ["already grey", "torch fuses only part of this blend", *ONE_CHANNEL]
        taken += check_image(lambda x: getattr(F, op)(x, *arguments), image, op, allowed)
    assert taken > 15


@both_apis
def test_hue_and_saturation_of_colours_from_the_whole_cube(rng, F):
    words = np.arange(rng.integers(7), 2**24, 7, dtype="<u4")[: 1500 * 1500]
    image = torch.from_numpy(words.view("u1").reshape(1500, 1500, 4)[..., :3].copy()).permute(2, 0, 1)
    shift, factor = rng.uniform(-0.5, 0.5), rng.uniform(0, 2)
    check(lambda: (F.adjust_hue(image, shift), F.adjust_saturation(image, factor)), "adjust_hue", "adjust_saturation")


@both_apis
@both_dtypes
@pytest.mark.parametrize("mode", [BILINEAR, BICUBIC, NEAREST, EXACT], ids=lambda mode: mode.value)
def test_resize(rng, isa, F, dtype, mode):
    taken = 0
    for _ in range(75):
        image = random_tensor(rng, F, dtype, (1, 2, 3, 3, 3, 4, 5))
        size = [pick(rng, *[random_side(rng)] * 4, side, 2 * side, side // 2 or 1) for side in image.shape[-2:]]
        antialias = pick(rng, True, True, True, False)
        is_thin = 1 in image.shape[-2:]  # torch's uint8 kernel may fail an assertion
        if size != list(image.shape[-2:]) and not (is_thin and dtype is torch.uint8):
            allowed = ["one pixel wide", "a tie that torch's kernels decide in different ways"]
            allowed += [f"{kind} without antialiasing" for kind in ("bicubic", "bytes", "many channels,")]
            taken += check_image(lambda x: F.resize(x, size, mode, antialias=antialias), image, "resize", allowed)
    assert taken > 20


@both_apis
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_bilinear_without_antialiasing_on_both_sides_of_torchs_thresholds(rng, isa, F, threads):
    torch.set_num_threads(threads)
    for _ in range(60):
        dtype = pick(rng, torch.float32, torch.uint8) if F is F1 else torch.float32
        image = random_tensor(rng, F, dtype, (1, 2, 3, 3, 4, 7) if X86 else (1, 2, 3))
        height = int(rng.integers(1, 127))
        size = [height, pick(rng, 128 - height, 129 - height, 2, 2 * image.shape[-1], 171)]
        if size != list(image.shape[-2:]):
            check_image(lambda x: F.resize(x, size, antialias=False), image, "resize")


@both_dtypes
@pytest.mark.parametrize("mode", [BILINEAR, BICUBIC, NEAREST], ids=lambda mode: mode.value)
@pytest.mark.parametrize("leading", [(), (1,), (2,), (1, 1)], ids=str)
@pytest.mark.parametrize("crop", [(30, 35), (1, 35), (30, 1), (1, 1)], ids=str)
def test_a_resized_crop_of_an_interleaved_image_has_stocks_layout(without_floors, dtype, mode, leading, crop):
    image = (torch.rand(*leading, 40, 50, 3) * 255).to(dtype).movedim(-1, -3)
    check(lambda: F2.resized_crop(image, 3, 5, *crop, [16, 20], mode), "resize")


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.float16])
def test_masks_of_any_dtype(rng, isa, dtype):
    for _ in range(20):
        mask = random_tensor(rng, F2, torch.uint8, (1, 7)).to(dtype)
        mask, size = (
            tv_tensors.Mask(pick(rng, mask, mask[(0,) * (mask.ndim - 2)].contiguous())),
            [random_side(rng), random_side(rng)],
        )
        check(lambda: F2.resize(mask, size), "resize")


def test_large_labels_survive_resizing(without_floors):
    mask = tv_tensors.Mask(torch.full((5, 5), 2**24 + 1))
    assert (fast(lambda: F2.resize(mask, [7, 9]), "resize") == 2**24 + 1).all()


@both_apis
@both_dtypes
def test_blur(rng, isa, F, dtype):
    taken = 0
    for _ in range(50):
        image = random_tensor(rng, F, dtype, (1, 2, 3, 3, 3, 5), least=2)
        counts = [min(pick(rng, 3, 3, 5, 9, 23, 41), 2 * side - 1) for side in image.shape[:-3:-1]]
        sigma = pick(rng, None, [rng.uniform(0.1, 2)], rng.uniform(0.1, 9, 2).tolist())
        allowed = [*ONE_CHANNEL, ARM_3X3] if IS_ARM else ONE_CHANNEL
        taken += check_image(lambda x: F.gaussian_blur(x, counts, sigma), image, "gaussian_blur", allowed)
    assert taken > (25 if IS_ARM else 30)


@both_apis
def test_blurring_stripes_whose_sums_all_lie_on_a_half(F):
    stripes = (torch.arange(200) % 2 + 100).to(torch.uint8).expand(3, 150, 200).contiguous()
    check(
        lambda: [F.gaussian_blur(each, [23, 23], [2.0]) for each in (stripes, stripes.mT.contiguous())], "gaussian_blur"
    )


@both_apis
def test_pil_images_are_blurred_through_tensors(rng, without_floors, F):
    image = random_picture(rng, "RGB", least=12)
    check(lambda: F.gaussian_blur(image, [23, 23], [1.3]), "gaussian_blur")


@both_apis
@both_dtypes
def test_changes_of_dtype(rng, isa, F, dtype):
    other = torch.float32 if dtype is torch.uint8 else torch.uint8
    for _ in range(12):  # smaller images are left to torch
        image = random_tensor(rng, F, dtype, (3, 3, 5), least=300)
        check_image(lambda x: F.convert_image_dtype(x, other), image, "to_dtype")


@both_apis
def test_normalize(rng, isa, F):
    for _ in range(60):
        image = random_tensor(rng, F, torch.float32, (1, 2, 3, 3, 4))
        kind = pick(rng, list, tuple, torch.tensor)
        mean, std = (kind(rng.uniform(0.1, 1, pick(rng, 1, image.shape[-3])).tolist()) for _ in range(2))
        check_image(lambda x: F.normalize(x, mean, std), image, "normalize")

        def in_place():
            whole = image.clone()
            part = whole[..., image.shape[-1] // 3 :]
            return F.normalize(part, mean, std, inplace=True) is part, whole._version, whole

        check(in_place, "normalize")


@pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
def test_normalizing_in_place_under_inference_mode(F):
    with torch.inference_mode():
        check(lambda: F.normalize(torch.rand(3, 40, 50), [0.5], [0.25], inplace=True), "normalize")
        frozen = torch.rand(3, 40, 50)
    with pytest.raises(RuntimeError, match="inference tensor"):
        F.normalize(frozen, [0.5], [0.25], inplace=True)


def test_normalizing_many_small_planes_is_left_to_torchvision():
    maps = torch.rand(8, 256, 14, 14)
    transforms_plugin.stats(reset=True)
    result = F2.normalize(maps, [0.5], [0.25])
    F2.adjust_brightness(maps.reshape(-1, 1, *maps.shape[-2:]), 1.5)
    assert not transforms_plugin.stats()
    assert torch.equal(result, (maps - 0.5) / 0.25)


@pytest.mark.parametrize(
    ("function", "arguments", "layout", "side"),
    [
        (F1.adjust_contrast, [0.7], "planar", 152),
        (F2.adjust_contrast, [0.7], "interleaved", 152),
        (F2.adjust_contrast, [0.7], "planar", 312),
        (F2.adjust_brightness, [0.7], "interleaved", 152),
        (F2.autocontrast, [], "interleaved", 56),
        (F2.autocontrast, [], "planar", 152),
    ],
)
def test_light_colour_ops_take_floats_from_the_size_that_gains(function, arguments, layout, side):
    """The floor lies between `side` and the next multiple of 8, since v2's contrast takes only whole vectors."""
    torch.set_num_threads(1)  # or else v2's contrast is declined
    small, large = (torch.rand(n, n, 3).movedim(2, 0) for n in (side, side + 8))
    if layout == "planar":
        small, large = small.contiguous(), large.contiguous()
    assert_same(function(small, *arguments), stock(lambda: function(small, *arguments)))
    assert function.__name__ not in transforms_plugin.stats()
    check(lambda: function(large, *arguments), function.__name__)


@both_apis
@both_dtypes
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pad(rng, isa, F, dtype, mode):
    for _ in range(60):
        image = random_tensor(rng, F, dtype, (1, 2, 3, 3, 4), least=2)
        padding = rng.integers(1, min(image.shape[-2:]), pick(rng, 1, 2, 4)).tolist()
        is_split_into_planes = image.ndim == 3 and image.stride(-1) > 1
        if mode == "constant":
            is_ours = is_split_into_planes and dtype is torch.uint8
        else:
            is_ours = dtype is torch.uint8 or mode == "symmetric"
        if is_ours:
            check_image(lambda x: F.pad(x, padding, 1, mode), image, "pad")
        else:
            assert_same(F.pad(image, padding, 1, mode), stock(lambda: F.pad(image, padding, 1, mode)))


CALLS = {
    "resize": lambda F, image: F.resize(image, [7, 9]),
    "gaussian_blur": lambda F, image: F.gaussian_blur(image, [5, 5]),
    "normalize": lambda F, image: F.normalize(image, [0.5], [0.2]),
    "to_dtype": lambda F, image: F.convert_image_dtype(F.pad(image, [40]), torch.uint8),
    "pad": lambda F, image: F.pad(image, [2], padding_mode="symmetric"),
    **{op: lambda F, image, op=op: getattr(F, op)(image, 0.4) for op in COLOUR_OPS if op.startswith(("adjust", "sol"))},
    **{op: lambda F, image, op=op: getattr(F, op)(image) for op in ("rgb_to_grayscale", "autocontrast", "equalize")},
}
FIRST, SECOND = torch.rand(2, 3, 20, 24, generator=torch.Generator().manual_seed(0))


@both_apis
@pytest.mark.parametrize("op", CALLS)
def test_awkward_images_keep_stocks_results_and_errors(F, op):
    images = [FIRST[:, :0], FIRST[None][:0], FIRST[0], FIRST[:2], FIRST.mT, FIRST[..., ::2], FIRST[None, None]]
    images += [FIRST.double(), FIRST.half(), (FIRST * 99).short(), FIRST > 0.5, tv_tensors.Image(FIRST)]
    images += [
        tv_tensors.Video(FIRST[None]),
        tv_tensors.Mask(FIRST),
        FIRST[:, :1, :1],
        FIRST.numpy(),
    ]
    for image in images:
        ours, theirs = (run(lambda: outcome(lambda: CALLS[op](F, image))) for run in (lambda call: call(), stock))
        if ours is not image:
            assert_same(ours, theirs)
    with torch.autocast("cpu"):
        assert_same(outcome(lambda: CALLS[op](F, FIRST)), stock(lambda: outcome(lambda: CALLS[op](F, FIRST))))


@both_apis
def test_odd_arguments_keep_stocks_results_and_errors(F):
    image = (FIRST * 255).byte().permute(1, 2, 0).contiguous().permute(2, 0, 1)
    odd = [-1, 2, 300, math.nan, math.inf, True, None, "1", np.float32(0.3), torch.tensor(0.3), [0.5], 0.7]
    calls = [lambda value, op=op: getattr(F, op)(image, value) for op in list(COLOUR_OPS)[:7]]
    calls += [
        lambda value: F.resize(image, value),
        lambda value: F.resize(image, [5, value]),
        lambda value: F.resize(image, [5], max_size=value),
        lambda value: F.resize(image, [5], antialias=value),
        lambda value: F.gaussian_blur(image, value),
        lambda value: F.gaussian_blur(image, [3, 51], value),
        lambda value: F.gaussian_blur(image, [3, 5], value),
        lambda value: F.normalize(FIRST, value, [0.5]),
        lambda value: F.normalize(FIRST, [0, 1, 2], [value]),
        lambda value: F.normalize(FIRST, [0, 1], [0, value]),
        lambda value: F.pad(image, value, padding_mode="reflect"),
        lambda value: F.pad(image, [1], value),
        lambda value: F.convert_image_dtype(image, value),
    ]
    for call in calls:
        for value in odd:
            assert_same(outcome(lambda: call(value)), stock(lambda: outcome(lambda: call(value))))


@both_apis
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["trace", "compile", "export", "autograd", "script"])
def test_what_watches_a_call_sees_torchvisions_code(F, how):
    if how in ("script", "trace") and not HAS_TORCHSCRIPT:
        pytest.skip("this torch has no TorchScript")

    class Pipeline(torch.nn.Module):
        def forward(self, image):
            return [call(F, image) for op, call in CALLS.items() if op not in ("equalize", "autocontrast")]

    def gradient(image):
        image = image.clone().requires_grad_()
        steps = [op for op in CALLS if op in ("resize", "gaussian_blur", "normalize", "pad", "adjust_contrast")]
        return torch.autograd.grad(sum(CALLS[op](F, image).square().sum() for op in steps), image)

    def run():
        torch.compiler.reset()
        captured = {
            "trace": lambda: torch.jit.trace(Pipeline(), FIRST, check_trace=False, strict=False),
            "compile": lambda: torch.compile(Pipeline(), backend="eager"),
            "export": lambda: torch.export.export(Pipeline(), (FIRST,)).module(),
            "autograd": lambda: gradient,
            "script": lambda: (
                lambda image: [
                    torch.jit.script(F.resize)(image, [7, 9]),
                    torch.jit.script(F.gaussian_blur)(image, [5, 5]),
                    torch.jit.script(F.normalize)(image, [0.5], [0.2]),
                    torch.jit.script(F.adjust_hue)(image, 0.4),
                    torch.jit.script(F.adjust_sharpness)(image, 0.4),
                    torch.jit.script(F.pad)(image, [2]),
                ]
            ),
        }[how]()
        return captured(FIRST), captured(SECOND)

    assert_same(run(), stock(run))
    assert how == "compile" or not any(counts["fast"] for counts in transforms_plugin.stats().values())


@both_apis
@pytest.mark.filterwarnings("ignore")
def test_vmap_sees_torchvisions_code(F):
    batch, refused = torch.stack([FIRST, SECOND]), set()
    for op, call in CALLS.items():
        mapped = torch.vmap(lambda image: call(F, image))
        expected = stock(lambda: outcome(lambda: mapped(batch)))
        assert_same(outcome(lambda: mapped(batch)), expected)
        if not isinstance(expected, torch.Tensor):
            refused.add(op)
    assert len(refused) < len(CALLS) / 2, refused
    assert not any(counts["fast"] for counts in transforms_plugin.stats().values())


def test_another_kind_of_convolution_goes_to_torchvision():
    with torch.backends.mkldnn.flags(enabled=False):
        falls_back(lambda: F2.gaussian_blur(FIRST, [5, 5]), "gaussian_blur", "another kind of convolution")


def test_a_video_on_several_threads(rng):
    frames = np.stack([random_pixels(rng, 200, 260) for _ in range(4)])
    video = tv_tensors.Video(torch.from_numpy(frames).permute(0, 3, 1, 2))
    visionops.set_num_threads(3)
    steps = [v2.Resize((190, 300)), v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.GaussianBlur(9), v2.RandomEqualize(1)]
    steps += [v2.RandomAdjustSharpness(2, 1), v2.ToDtype(torch.float32, scale=True), v2.Resize(150), v2.GaussianBlur(5)]
    check(lambda: v2.Compose(steps)(video), "resize", "adjust_hue", "gaussian_blur", "equalize", "to_dtype")


@pytest.mark.parametrize(("before", "after"), [(4117, 4116), (4116, 4117), (30001, 29989), (1, 5), (2, 9), (9, 2)])
def test_bytes_without_antialiasing_where_float32_rounds_a_position_up(without_floors, rng, before, after):
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip("torch resizes bytes as floats here")
    image = torch.from_numpy(random_image(rng, (3, 9, before), "u1"))
    check(lambda: F2.resize(image, [9, after], antialias=False), "resize")
    check(lambda: F2.resize(image.mT.contiguous(), [after, 7], antialias=False), "resize")


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_blur_whose_weights_underflow_ignores_numpys_error_settings(rng, dtype):
    image = torch.from_numpy(random_image(rng, (3, 40, 50), dtype))
    with np.errstate(all="raise"):
        for sigma in (0.1, 0.9, 2.0):
            check(lambda sigma=sigma: v2.GaussianBlur(23, sigma)(image), "gaussian_blur")

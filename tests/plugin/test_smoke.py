"""Each op once or twice, on small inputs that are not its self-check's. This is quick enough for an emulator."""

import io
import os

import pytest
import torch
from helpers import random_boxes, random_image, random_rois
from image_files import make_jpeg, make_png, scripted_jpeg
from PIL import Image, ImageFilter, ImageOps
from plugin_helpers import assert_same, check, stock
from progressive_files import mozjpeg_script
from torchvision import io as tv_io
from torchvision import ops
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F1
from torchvision.transforms.v2 import functional as F2

from transforms_plugin._patching import verdicts

BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
CORNERS = [[0, 0], [60, 0], [60, 44], [0, 44]], [[4, 3], [55, 6], [58, 40], [2, 43]]
ON_IMAGES = {
    "rotate": lambda F, image: [F.rotate(image, 23.7), F.rotate(image, -61.2, BILINEAR, True, fill=9)],
    "affine": lambda F, image: F.affine(image, 0.0, [1, 2], 1.0, [5.710593137499643, 0.0], BILINEAR),
    "perspective": lambda F, image: F.perspective(image, *CORNERS),
    "resize": lambda F, image: [F.resize(image, [29, 35]), F.resize(image, [70, 41], BICUBIC)],
    "adjust_brightness": lambda F, image: F.adjust_brightness(image, 1.1),
    "adjust_contrast": lambda F, image: F.adjust_contrast(image, 1.1),
    "adjust_saturation": lambda F, image: F.adjust_saturation(image, 0.7),
    "adjust_sharpness": lambda F, image: F.adjust_sharpness(image, 1.9),
    "adjust_hue": lambda F, image: F.adjust_hue(image, 0.23),
    "autocontrast": lambda F, image: F.autocontrast(F.adjust_brightness(image, 0.6)),
    "rgb_to_grayscale": lambda F, image: F.rgb_to_grayscale(image),
    "gaussian_blur": lambda F, image: F.gaussian_blur(image, [7, 7], [1.3, 1.3]),
}
ON_PICTURES = {
    "rotate": lambda image: image.rotate(12.3, Image.Resampling.BICUBIC),
    "resize": lambda image: [image.resize((37, 52), each) for each in (1, 4, 5)],
    "gaussian_blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.7)),
    "equalize": ImageOps.equalize,
    "to_tensor": F1.to_tensor,
}


def tensor_image(rng, dtype):
    image = torch.from_numpy(random_image(rng, (45, 61, 3), "u1")).permute(2, 0, 1)
    return image if dtype == "uint8" else image.contiguous() / 255


@pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
@pytest.mark.parametrize("kind", ["PIL", "uint8", "float32"])
@pytest.mark.parametrize("op", ON_IMAGES)
def test_images(without_floors, rng, op, kind, F):
    image = Image.fromarray(random_image(rng, (45, 61, 3), "u1")) if kind == "PIL" else tensor_image(rng, kind)
    if (op, kind) == ("adjust_contrast", "float32"):  # v2's blend is ours only if it fills whole vectors
        image = image[:, :40, :56]
    check(lambda: ON_IMAGES[op](F, image), op)


@pytest.mark.parametrize("op", ON_PICTURES)
def test_pillow(without_floors, rng, op):
    for shape in [(45, 61, 3), (45, 61)]:
        image = Image.fromarray(random_image(rng, shape, "u1"))
        check(lambda: ON_PICTURES[op](image), op)


@pytest.mark.parametrize("kernel", [[3, 3], [5, 5], [1, 5], [3, 7], [9, 9]])
def test_blurs_for_which_a_convolution_may_have_its_own_kernel(rng, kernel):
    """The fast path may decline some of these, but none may differ."""
    image = tensor_image(rng, "float32")
    assert_same(F2.gaussian_blur(image, kernel), stock(lambda: F2.gaussian_blur(image, kernel)))


def test_decoding(rng):
    for file, op in [(make_jpeg(rng, 203, 211), "decode_jpeg"), (make_png(rng, 70, 90, "RGB"), "decode_png")]:
        check(lambda: Image.open(io.BytesIO(file)).copy(), op)


@pytest.mark.skipif(not hasattr(tv_io, "decode_image"), reason="this torchvision has no decoders")
@pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
@pytest.mark.usefixtures("without_floors")
def test_progressive_decoding(rng):
    for file in [
        make_jpeg(rng, 45, 61, progressive=True, restart_marker_blocks=3),
        scripted_jpeg(rng, 21, 37, "4:2:2", make_script=mozjpeg_script),
        *(scripted_jpeg(rng, 21, 37, sampling) for sampling in ("grey", "4:4:4", "4:2:0")),
    ]:
        check(lambda: Image.open(io.BytesIO(file)).copy(), "decode_jpeg")
        check(lambda: tv_io.decode_image(torch.frombuffer(bytearray(file), dtype=torch.uint8)), "decode_jpeg")


def test_alpha(rng):
    image = Image.fromarray(random_image(rng, (45, 61, 4), "u1"))
    check(lambda: [image.resize((37, 52)), image.rotate(12.3, Image.Resampling.BILINEAR)], "resize", "rotate")


def test_normalisation(rng):
    image = tensor_image(rng, "float32")
    check(lambda: F2.normalize(image, [0.4, 0.5, 0.6], [0.2, 0.3, 0.1]), "normalize")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("roi_align", {"sampling_ratio": 2}),
        ("roi_align", {"aligned": True}),
        ("roi_pool", {}),
        ("ps_roi_align", {}),
        ("ps_roi_pool", {}),
    ],
)
def test_pooling(rng, op, options, dtype):
    for channels in (20, 240):
        maps = torch.from_numpy(rng.normal(size=(2, channels, 13, 17))).to(dtype).requires_grad_()
        rois = torch.from_numpy(random_rois(rng, 20, 2, 13 / 0.3, 17 / 0.3, 0)).to(dtype)
        if op == "ps_roi_pool":  # stock's gradient is wrong for a box that reaches the last row or column
            rois[:, 1:].clamp_(max=10 / 0.3)

        def train():
            pooled = getattr(ops, op)(maps, rois, (4, 5), 0.3, **options)
            return pooled, torch.autograd.grad(pooled, maps, pooled)

        check(train, op, f"{op}_backward")


@pytest.mark.parametrize("op", ["box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou", "nms"])
def test_boxes(rng, op):
    boxes = torch.from_numpy(random_boxes(rng, 90, 99, 99))
    arguments = (boxes[:, 0], 0.4) if op == "nms" else (boxes[:33],)
    check(lambda: getattr(ops, op)(boxes, *arguments), op)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_volumes(rng, dtype):
    volume = torch.from_numpy(rng.normal(size=(1, 2, 9, 14, 19)).astype(dtype))
    grid = torch.from_numpy(rng.uniform(-1.3, 1.3, (1, 11, 15, 21, 3)).astype(dtype))
    for mode, padding in [("bilinear", "zeros"), ("bilinear", "reflection"), ("nearest", "border")]:
        check(lambda: torch.nn.functional.grid_sample(volume, grid, mode, padding, False), "grid_sample")
    check(lambda: torch.nn.functional.interpolate(volume, (13, 11, 37), mode="trilinear"), "interpolate")


@pytest.mark.skipif("VISIONOPS_TEST_LEFT" not in os.environ, reason="is for a platform whose verdicts are known")
def test_only_the_known_ops_are_left_to_their_library():
    assert {op for op, problem in verdicts().items() if problem} == set(os.environ["VISIONOPS_TEST_LEFT"].split())

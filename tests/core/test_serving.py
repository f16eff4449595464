"""crop_and_resize and letterbox, against OpenCV and NumPy."""

import numpy as np
import pytest
from helpers import pick, random_boxes, random_image, random_rotated, restrided
from memory_guards import guarded, guarded_outputs, needs_mprotect
from numpy.testing import assert_allclose, assert_array_equal

import visionops
from visionops import crop_and_resize, letterbox
from visionops._core.box_formats import as_corners

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
LEVEL = 1 / 255


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2")


def sampled(image, x, y):
    """Bilinear samples of [H, W, C] in float64, with taps clamped to the image."""
    height, width = image.shape[:2]
    x, y = (x - 0.5).clip(0, width - 1), (y - 0.5).clip(0, height - 1)
    left, top = x.astype(int), y.astype(int)
    right, bottom = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1)
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper = image[top, left] * (1 - across) + image[top, right] * across
    return upper * (1 - down) + (image[bottom, left] * (1 - across) + image[bottom, right] * across) * down


def test_upright_boxes_against_float64(rng, isa):
    for _ in range(30):
        height, width = rng.integers(1, 90, 2)
        image = restrided(rng, random_image(rng, (height, width, 3), "u1"))
        boxes, size = random_boxes(rng, 5, height, width, overhang=0.3).astype("f8"), rng.integers(1, 40, 2)
        boxes[0] = boxes[0, [2, 1, 0, 3]]  # which mirrors it
        swap, fill = pick(rng, False, True), rng.integers(0, 256, 3)
        crops = crop_and_resize(image, boxes, size, fill=fill, mean=MEAN, std=STD, swap_rb=swap)
        assert (crops.dtype, crops.flags.c_contiguous) == (np.float32, True)
        for crop, (x1, y1, x2, y2) in zip(crops, boxes, strict=True):
            down, across = (np.arange(0.5, side) / side for side in size)
            x, y = np.meshgrid(x1 + across * (x2 - x1), y1 + down * (y2 - y1))
            is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            levels = np.where(is_inside[..., None], sampled(image, x, y), fill)[..., :: -1 if swap else 1]
            assert_allclose(crop.transpose(1, 2, 0) * STD + MEAN, levels / 255, atol=0.1 * LEVEL)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("shape", [(270, 480), (96, 57), (129, 129), (5, 800)])
def test_letterbox_against_opencv(rng, isa, cv2, shape, interpolation):
    """Both sides of these shapes scale to whole pixels. OpenCV would stretch any other to do so."""
    image = random_image(rng, (*shape, 3), "u1")
    batch, scale, (left, top) = letterbox(image, (128, 160), interpolation=interpolation, swap_rb=True)
    rows, cols = (max(round(side * scale), 1) for side in shape)
    assert scale == min(128 / shape[0], 160 / shape[1])
    assert (left, top) == ((160 - cols) // 2, (128 - rows) // 2)
    flag = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC, "nearest": cv2.INTER_NEAREST_EXACT}[interpolation]
    small = cv2.resize(image, (cols, rows), interpolation=flag)
    padded = cv2.copyMakeBorder(small, top, 128 - rows - top, left, 160 - cols - left, 0, value=(114,) * 3)
    is_close = np.abs(batch - cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)) <= LEVEL
    assert is_close.all() or (interpolation == "nearest" and is_close.mean() > 0.95)  # OpenCV's ties go either way


@pytest.mark.parametrize("options", [{}, {"antialias": True}])
def test_letterbox_shows_each_point_where_its_scale_and_offset_say(rng, isa, options):
    for shape, size in [((912, 1368), (160, 160)), *rng.integers((30, 12), (300, 90), (20, 2, 2)).tolist()]:
        y, x = np.indices(shape, "f4") + 0.5  # each pixel holds its own position
        batch, scale, (left, top) = letterbox(np.stack([x, y], -1), size, fill=-1, **options)
        rows, cols = np.indices(size) + 0.5
        x, y, reach = (cols - left) / scale, (rows - top) / scale, max(1 / scale, 1)
        is_inner = (x > reach) & (x < shape[1] - reach) & (y > reach) & (y < shape[0] - reach)
        is_outside = (x < 0) | (x > shape[1] + 1e-6) | (y < 0) | (y > shape[0] + 1e-6)
        # A triangle that is not a whole number of pixels wide is a little lopsided.
        assert_allclose(batch[0][:, is_inner], [x[is_inner], y[is_inner]], atol=0.1 if options else 1e-3)
        assert_array_equal(batch[0][:, is_outside], -1)


def test_letterbox_keeps_a_row_of_a_sliver():
    batch, _, (_, top) = letterbox(np.full((2, 900), 255, "u1"), 9, fill=0)
    assert (top, batch[0, 0].sum(1).round().tolist()) == (4, [0, 0, 0, 0, 9, 0, 0, 0, 0])


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("i1", 127), ("u2", 65535), ("f2", 1), ("f4", 1), ("f8", 1)])
def test_letterbox_pads_every_dtype_with_the_same_grey(dtype, white):
    image = np.full((4, 8, 3), white, dtype)
    column = letterbox(image, 8)[0][0, :, :, 0]
    assert_allclose(column, [[114 / 255] * 2 + [1] * 4 + [114 / 255] * 2] * 3, rtol=1e-6)
    assert_allclose(letterbox(image, 8, fill=white / 4)[0][0, :, 0], 0.25, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_wide_integers_are_refused_with_the_remedy(dtype):
    image = np.full((4, 8, 3), 200, dtype)
    for call in (lambda: letterbox(image, 8), lambda: crop_and_resize(image, [[0, 0, 4, 4]], 8)):
        with pytest.raises(TypeError, match=r"image must hold .* at most 16 bits.* to uint8"):
            call()


def test_antialiasing_is_resizes(rng):
    image = random_image(rng, (200, 300, 3), "f4")
    expected = visionops.resize(image, (20, 30)).transpose(2, 0, 1)
    assert_allclose(letterbox(image, (20, 30), antialias=True)[0][0], expected, atol=1e-3)
    expected = visionops.resize(image, 9, box=(30, 40, 200, 150)).transpose(2, 0, 1)
    assert_allclose(crop_and_resize(image, [[30, 40, 200, 150]], 9, antialias=True)[0], expected, atol=1e-3)


def test_turned_regions_against_opencv(rng, isa, cv2):
    image = cv2.blur(random_image(rng, (90, 120, 3), "u1"), (7, 7))
    boxes = random_rotated(rng, 8, 90, 120).astype("f8")
    corners = as_corners(boxes, "cxcywhr").reshape(-1, 4, 2)
    quadrilaterals = corners + rng.uniform(-0.1, 0.1, corners.shape) * boxes[:, 2:4].min(1)[:, None, None]
    ends = np.float32([[0, 0], [40, 0], [40, 24], [0, 24]])
    matrices = [cv2.getPerspectiveTransform(each.astype("f4"), ends) for each in quadrilaterals]
    for regions, fmt, starts in [
        (boxes, "cxcywhr", corners),
        (quadrilaterals, "xyxyxyxy", quadrilaterals),
        (quadrilaterals.reshape(-1, 8), "xyxyxyxy", quadrilaterals),
        (matrices, "xyxy", quadrilaterals),
    ]:
        crops = crop_and_resize(image, regions, (24, 40), fmt=fmt, fill=[120, 130, 140], swap_rb=True)
        for crop, start in zip(crops, starts, strict=True):
            matrix = cv2.getPerspectiveTransform(start.astype("f4") - 0.5, ends - 0.5)  # its centres are whole
            expected = cv2.warpPerspective(image, matrix, (40, 24), borderValue=(120, 130, 140))
            assert_allclose(crop[::-1].transpose(1, 2, 0), expected / 255, atol=1.5 * LEVEL)


def test_formats_dtypes_and_planes(rng):
    image = random_image(rng, (30, 40, 3), "u1")
    expected = crop_and_resize(image, [[4, 6, 24, 16]], 8)
    assert_array_equal(crop_and_resize(image, [[4, 6, 20, 10]], 8, fmt="xywh"), expected)
    assert_array_equal(crop_and_resize(image, [[14, 11, 20, 10]], 8, fmt="cxcywh"), expected)
    assert_array_equal(crop_and_resize(image[..., ::-1], [[4, 6, 24, 16]], 8, swap_rb=True), expected)
    assert_array_equal(crop_and_resize(image[..., 1], [[4, 6, 24, 16]], 8), expected[:, 1:2])
    assert_allclose(crop_and_resize(image, [[[0.4, 0, -1.6], [0, 0.8, -4.8]]], 8), expected, atol=0.1 * LEVEL)
    for other in (image.astype("u2") * 257, image / 255, image.astype("f4") / 255):
        assert_allclose(crop_and_resize(other, [[4, 6, 24, 16]], 8), expected, atol=0.1 * LEVEL)


def test_tensors_give_tensors(rng):
    torch = pytest.importorskip("torch")
    image = random_image(rng, (30, 40, 3), "u1")
    tensor, boxes = torch.from_numpy(image).permute(2, 0, 1), torch.tensor([[4.0, 6, 24, 16]], requires_grad=True)
    crops = crop_and_resize(tensor.contiguous(), boxes, 8)
    assert torch.equal(crops, torch.from_numpy(crop_and_resize(image, [[4, 6, 24, 16]], 8)))
    assert torch.equal(letterbox(tensor[None], 16)[0], torch.from_numpy(letterbox(image, 16)[0]))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("sound", "flat"),
    [
        ([2, 1, 20, 3, 22, 15, 1, 12], [3, 5, 9, 5, 9, 5, 3, 5]),
        ([2, 1, 20, 3, 22, 15, 1, 12], [0, 0, 1, 1, 2, 2, 0, 5]),
        ([2, 1, 20, 3, 22, 15, 1, 12], [4] * 8),
        ([[0.5, 0.1, 0], [0, 0.5, -1]], [[1, 2, 0], [2, 4, 0]]),
        ([[0.5, 0.1, 0], [0, 0.5, -1], [0.01, 0, 1]], [[0] * 3] * 3),
    ],
)
def test_a_flat_region_is_fill_and_spares_the_others(rng, isa, sound, flat, interpolation):
    image = random_image(rng, (20, 30, 3), "u1")
    options = {"fmt": "xyxyxyxy", "interpolation": interpolation, "fill": [51, 102, 153]}
    crops = crop_and_resize(image, [sound, flat, sound], 6, **options)
    assert_array_equal(crops[::2], crop_and_resize(image, [sound, sound], 6, **options))
    assert_allclose(crops[1].T, np.broadcast_to([0.2, 0.4, 0.6], (6, 6, 3)), rtol=1e-5)


@pytest.mark.parametrize("regions", [[], np.zeros((0, 4)), np.zeros((0, 3, 3))])
def test_no_regions(regions):
    assert crop_and_resize(np.zeros((9, 9, 3), "u1"), regions, (4, 5)).shape == (0, 3, 4, 5)


@needs_mprotect
@pytest.mark.parametrize("at_end", [False, True])
def test_extreme_regions_stay_within_memory(rng, isa, at_end):
    for _ in range(60):
        shape = *rng.integers(1, 30, 2), pick(rng, 1, 3, 4)
        image = guarded(np.full(shape, 51, "u1"), at_end)
        regions = rng.choice([0, 0.5, 3, 17, -4, 29, 1e9, -1e9, 1e-9], (6, pick(rng, 4, 4, 5)))
        options = pick(rng, {}, {"interpolation": "nearest"}, {"interpolation": "bicubic"}, {"antialias": True})
        options = options if regions.shape[1] == 4 else {"fmt": "cxcywhr"}
        with guarded_outputs(at_end=at_end):
            assert_allclose(crop_and_resize(image, regions, rng.integers(1, 20, 2), fill=51, **options), 0.2, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": np.zeros((2, 9, 9, 3))}, "image must be one image"),
        ({"image": np.zeros((0, 9, 3))}, "image has no pixels"),
        ({"image": "frame.png"}, "image must be"),
        ({"regions": [1, 2, 3, 4]}, "regions must be 'xyxy' boxes"),
        ({"regions": [[1, 2, 3, np.nan]]}, "regions must be finite"),
        ({"regions": [[1, 2, 3, 1e20]]}, "regions must be within"),
        ({"regions": np.ones((1, 5)), "fmt": "xywhr", "antialias": True}, "antialias needs upright"),
        ({"antialias": True, "interpolation": "nearest"}, "antialias needs the interpolation"),
        ({"size": 0}, "size must be"),
        ({"size": 2**22}, "past the limit"),
        ({"mean": [1, 2]}, "mean must be one number, or"),
        ({"std": 0}, "std must not be 0"),
        ({"image": np.zeros((9, 9)), "swap_rb": True}, "swap_rb needs"),
    ],
)
def test_errors_name_the_argument(changes, message):
    arguments = {"image": np.zeros((9, 9, 3), "u1"), "regions": [[1, 2, 3, 4]], "size": 4} | changes
    with pytest.raises((TypeError, ValueError), match=message):
        crop_and_resize(**arguments)

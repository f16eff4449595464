import numpy as np
import pytest
import references
from helpers import native_linux, peak_growth, pick, random_image, restrided
from numpy.testing import assert_allclose, assert_array_equal

import visionops

pytestmark = pytest.mark.usefixtures("isa")

INTERPOLATIONS = ["nearest", "bilinear", "bicubic"]
BORDERS = ["constant", "replicate", "reflect", "wrap"]
DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "g"]
SQUARE = [[0, 0], [20, 0], [20, 20], [0, 20]]


def random_matrix(rng, height, width, projective=False):
    angle, scale = rng.uniform(0, 7), np.exp(rng.uniform(-0.7, 0.7))
    matrix = np.eye(3)
    matrix[:2, :2] = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    middle = np.array([width, height]) / 2
    matrix[:2, 2] = middle * rng.uniform(0.5, 1.5, 2) - matrix[:2, :2] @ middle
    if projective:
        matrix[2, :2] = rng.uniform(-0.02, 0.02, 2) / max(height, width, 70)
    return matrix


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_warp_matches_the_float64_reference(rng, dtype, interpolation, border):
    for _ in range(10):
        height, width, channels = rng.integers(1, 70), rng.integers(1, 90), pick(rng, 1, 2, 3, 3, 4, 6)
        image, fill = random_image(rng, (height, width, channels), dtype), rng.integers(0, 256, channels)
        matrix, size = random_matrix(rng, height, width, pick(rng, False, True)), tuple(rng.integers(1, 80, 2))
        options = {"interpolation": interpolation, "fill": fill, "border": border}
        expected = references.warp(image, matrix, size, **options)
        x, y = references.source_positions(matrix, size)
        clear = np.ones(size, bool)
        if interpolation == "nearest":
            clear = (abs(x - x.round()) > 1e-3) & (abs(y - y.round()) > 1e-3)
        if dtype == "u1":
            expected = expected.clip(0, 255)
        planar = np.ascontiguousarray(image.transpose(2, 0, 1))
        for result in (
            visionops.warp(image, matrix, size, layout="HWC", **options),
            visionops.warp(planar, matrix, size, layout="CHW", **options).transpose(1, 2, 0),
            visionops.remap(image, x, y, layout="HWC", **options),
        ):
            assert result.dtype == image.dtype
            assert_allclose(result[clear], expected[clear], atol=0.55 if dtype == "u1" else 0.05, rtol=0)


@pytest.mark.parametrize("shape", [(40, 1300, 3), (1100, 1000, 1), (3, 100_000, 1)])
def test_large_images_keep_their_precision(rng, shape):
    image = random_image(rng, shape, "f4")
    matrix = [[1.0001, 1e-3, 0.3], [-1e-5, 1.001, 0.2]]
    expected = references.warp(image, matrix, shape[:2])
    assert_allclose(visionops.warp(image, matrix, layout="HWC"), expected, atol=0.04, rtol=0)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_any_strides_give_the_result_of_a_clean_copy(rng, interpolation):
    for _ in range(120):
        height, width, channels = rng.integers(1, 45), rng.integers(1, 45), pick(rng, 1, 2, 3, 3, 4, 5, 9)
        layout, dtype = pick(rng, "HWC", "CHW"), pick(rng, "u1", "u1", "f4", "f4", *DTYPES)
        shape = pick(rng, (), (2,), (2, 1, 2)) + (
            (height, width, channels) if layout == "HWC" else (channels, height, width)
        )
        image, matrix = (
            random_image(rng, shape, dtype),
            random_matrix(rng, height, width, pick(rng, False, False, True)),
        )
        options = {"interpolation": interpolation, "layout": layout, "fill": pick(rng, None, 1)}
        options["border"] = pick(rng, "constant", "constant", *BORDERS)
        result = visionops.warp(restrided(rng, image), matrix, **options)
        assert result.flags.c_contiguous
        assert_array_equal(result, visionops.warp(image, matrix, **options), strict=True)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_unusual_arrays(rng, interpolation):
    def turn(image):
        return visionops.rotate(image, 25, interpolation, layout="HWC")

    image = random_image(rng, (19, 23, 200), "f4")
    assert_array_equal(turn(image)[..., 137], turn(image[..., 137]))
    assert_array_equal(turn(image.astype(">f4")), turn(image), strict=True)
    repeated = np.broadcast_to(image[:1, :, :1], (2, 19, 23, 3))
    assert_array_equal(turn(repeated), turn(repeated.copy()))
    unaligned = np.frombuffer(b"\0" + image.tobytes(), "f4", offset=1).reshape(image.shape)
    assert_array_equal(turn(unaligned), turn(image))
    assert turn(np.zeros((0, 19, 23, 3))).shape == (0, 19, 23, 3)
    assert turn(np.zeros((0, 0))).shape == (0, 0)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(rng, dtype, interpolation):
    image = random_image(rng, (21, 26, 3), dtype) if dtype != "g" else random_image(rng, (21, 26, 3), "f8").astype("g")
    for turns in range(-1, 5):
        assert_array_equal(
            visionops.rotate(image, 90 * turns, interpolation, True), np.rot90(image, turns), strict=True
        )
    expected = visionops.rotate(image.astype("f8"), 33, interpolation)
    if image.dtype.kind != "f":
        expected = expected.clip(*((0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)))
    result = visionops.rotate(image, 33, interpolation)
    assert result.dtype == image.dtype
    assert_allclose(result.astype("f8"), expected, atol=0.55 if dtype == "u1" else 0.501, rtol=0)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("u1", 128), ("u1", 255), ("u2", 1000), ("i4", 2**30 + 1), ("i8", 2**63 - 1), ("f4", 0.1), ("f8", 0.1)],
)
def test_a_flat_image_with_its_own_fill_stays_flat(dtype, value, interpolation):
    image = np.full((40, 50, 3), value, dtype)
    assert_array_equal(visionops.rotate(image, 30, interpolation, fill=value), image)


def test_nearest_copies_bits():
    labels = np.full((30, 30), 2**53 + 1)
    assert set(np.unique(visionops.rotate(labels, 30, fill=2**62 + 1))) == {2**53 + 1, 2**62 + 1}
    signalling_nan = np.full((30, 30, 3), 0x7F800001, "u4")
    assert set(np.unique(visionops.rotate(signalling_nan.view("f4"), 30).view("u4"))) == {0, 0x7F800001}


def test_nearest_ties_all_go_one_way():
    row = np.arange(1, 3001)[None]
    assert_array_equal(visionops.affine(row, 0, (0.5, 0), 1, 0), row)
    assert_array_equal(visionops.affine(row, 0, (-0.5, 0), 1, 0)[0, :-1], row[0, 1:])
    for step in (2, 6, 18):
        shrunk = visionops.warp(row, [[1 / step, 0, 0], [0, 1, 0]], (1, 3000 // step), interpolation="nearest")
        assert_array_equal(shrunk, row[:, step // 2 :: step][:, : 3000 // step])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_nan_and_infinity_reach_only_the_samples_they_weigh_in(rng, dtype, interpolation):
    image = random_image(rng, (30, 40, 3), dtype)
    touches_fill = visionops.rotate(np.zeros_like(image), 30, interpolation, fill=1e9) != 0
    assert_array_equal(np.isnan(visionops.rotate(image, 30, interpolation, fill=np.nan)), touches_fill)
    image[10, 10], image[20, 20] = np.nan, np.inf
    assert_array_equal(visionops.rotate(image, 180, interpolation, fill=np.nan), image[::-1, ::-1])
    if interpolation == "bilinear":
        assert np.isposinf(visionops.affine(image, 0, (0.5, 0), 1, 0, interpolation)[20, 20:22]).all()


def test_bicubic_saturates():
    edge = np.repeat(np.array([[0, 255]], "u1"), 10, axis=1)
    result = visionops.affine(edge, 0, (0.3, 0), 1, 0, "bicubic", border="replicate")
    assert (np.diff(result.astype(int)) >= 0).all()
    assert (result.min(), result.max()) == (0, 255)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_undefined_positions_take_the_fill(dtype, interpolation, border):
    image = np.ones((20, 20), dtype)
    options = {"interpolation": interpolation, "fill": 7, "border": border}
    result = visionops.remap(image, [[np.nan, np.inf, -np.inf, 9.5, 9.5]], [[9.5, 9.5, 9.5, np.nan, 9.5]], **options)
    assert result.tolist() == [[7, 7, 7, 7, 1]]
    # The horizon is at x = 15. What lies past it would otherwise come back, mirrored, left of column 100.
    forward = [[-100 / 15 + 1, 0, 100], [-100 / 15, -1, 110], [-1 / 15, 0, 1]]
    x, y = references.source_positions(np.array(forward), (200, 200))
    inside = (x > 2) & (x < 18) & (y > 2) & (y < 18)
    result = visionops.warp(image, forward, (200, 200), **options)
    assert set(result[inside & (x < 15)]) == {1}
    assert set(result[inside & (x > 15)]) == {7}


TEXT_BOX = [(100, 900), (220, 900), (226, 930), (94, 930)]
TEXT_LINE = [(0, 0), (320, 0), (320, 48), (0, 48)]


def homography(startpoints, endpoints):
    rows = []
    for (x, y), (u, v) in zip(startpoints, endpoints):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(rows, np.ravel(endpoints)), 1).reshape(3, 3)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("shift", "size"),
    [((0, 0), (48, 320)), ((-170, 0), (48, 320)), ((0, 0), (600, 320))],
    ids=["whole", "its middle off the image", "the horizon in the output too"],
)
def test_a_box_may_lie_across_the_horizon_from_the_middle_of_the_image(rng, shift, size, sign):
    image, matrix = random_image(rng, (1080, 1920, 1), "u1"), homography(np.add(TEXT_BOX, shift), TEXT_LINE)
    expected = references.warp(image, matrix, (48, 320))
    assert expected.any()
    assert_allclose(visionops.warp(image, sign * matrix, size)[:48], expected, atol=1, rtol=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_middle_of_the_output_may_lie_past_the_horizon(sign):
    ground = homography(SQUARE, [(40, 80), (60, 80), (90, 100), (10, 100)])
    result = visionops.warp(np.ones((20, 20), "u1"), sign * ground, (100, 100), interpolation="nearest")
    assert result[80:, 40:60].all()
    assert not result[:80].any()


def test_a_horizon_through_both_middles_does_not_tell_a_matrix_from_its_negative():
    matrix, image = np.array([[10, 0, -60], [10, 5, -150], [1, 0, -10]]), np.ones((20, 20), "u1")
    assert visionops.warp(image, matrix).any()
    assert_array_equal(visionops.warp(image, matrix), visionops.warp(image, -matrix))


def test_perspective_takes_a_size(rng):
    image = random_image(rng, (1080, 400, 3), "u1")
    expected = references.warp(image, homography(TEXT_BOX, TEXT_LINE), (48, 320))
    assert_allclose(visionops.perspective(image, TEXT_BOX, TEXT_LINE, size=(48, 320)), expected, atol=1, rtol=0)
    assert visionops.perspective(np.stack([image] * 2), [TEXT_BOX] * 2, TEXT_LINE, size=9).shape == (2, 9, 9, 3)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "g"])
def test_reversed_channels_give_the_result_of_a_clean_copy(rng, dtype, interpolation):
    for channels, kept in [(2, 2), (3, 3), (4, 4), (4, 3), (7, 7)]:
        pixels = random_image(rng, (2, 37, 45, channels), "u1").astype(dtype)[..., kept - 1 :: -1]
        for image, layout in [(pixels, "HWC"), (np.moveaxis(pixels, -1, 1), "CHW")]:
            matrix = random_matrix(rng, 37, 45, pick(rng, False, True))
            options = {"interpolation": interpolation, "layout": layout, "fill": rng.integers(0, 256, kept)}
            expected = visionops.warp(image.copy(), matrix, **options)
            assert_array_equal(visionops.warp(image, matrix, **options), expected, strict=True)


def test_a_matrix_moves_points_as_it_moves_pixels():
    image = np.zeros((20, 30))
    image[4, 7] = 1
    matrix = np.array([[0, 1, 3], [1, 0, 2], [0, 0, 1]])
    for equivalent in (matrix, matrix[:2], -3 * matrix):
        assert np.argwhere(visionops.warp(image, equivalent)).tolist() == [[9, 7]]
    assert_array_equal(visionops.perspective(image, SQUARE, np.add(SQUARE, (3, 2))), np.roll(image, (2, 3), (0, 1)))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_per_sample_batch_equals_a_loop(rng, dtype, interpolation):
    clips = random_image(rng, (3, 2, 31, 37, 3), dtype)
    angles, pairs = rng.uniform(-180, 180, 3), rng.uniform(-5, 5, (3, 2))
    matrices = np.array([random_matrix(rng, 31, 37, projective) for projective in (False, True, False)])
    for call, parameters in [
        (lambda x, a, c: visionops.rotate(x, a, interpolation, center=c), (angles, pairs)),
        (lambda x, a, t, s: visionops.affine(x, a, t, s, t, interpolation), (angles, pairs, [0.5, 1, 2])),
        (lambda x, p: visionops.perspective(x, SQUARE, p, interpolation), (rng.normal(SQUARE, 1, (3, 4, 2)),)),
        (lambda x, m: visionops.warp(x, m, (20, 50), interpolation=interpolation), (matrices,)),
        (lambda x, u, v: visionops.remap(x, u, v, interpolation=interpolation), rng.uniform(-2, 40, (2, 3, 9, 11))),
    ]:
        assert_array_equal(call(clips, *parameters), [call(*sample) for sample in zip(clips, *parameters)])
    per_frame = rng.uniform(0, 90, (3, 2))
    assert_array_equal(
        visionops.rotate(clips, per_frame, center=pairs)[2, 1],
        visionops.rotate(clips[2, 1], per_frame[2, 1], center=pairs[2]),
    )


def test_an_integer_angle_may_pass_64_bits(rng):
    image = random_image(rng, (9, 9, 3), "u1")
    assert_array_equal(visionops.rotate(image, 10**20), visionops.rotate(image, 1e20))


def test_numbers_may_come_in_any_container(rng):
    image = random_image(rng, (20, 20, 3), "u1")
    expected = visionops.rotate(image, 30.0, "bilinear", fill=[9, 9, 9])
    for wrap in (np.float32, np.int64, np.array, lambda v: (v,), lambda v: np.array([v]), lambda v: [np.uint8(v)]):
        assert_array_equal(visionops.rotate(image, wrap(30), "BiLinear", fill=wrap(9)), expected)


IMAGE = np.zeros((20, 20, 3), "u1")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: visionops.rotate([[1]], 3), TypeError, "image must be a NumPy array"),
        (lambda: visionops.rotate(IMAGE.astype(complex), 3), TypeError, "image must have a real dtype"),
        (lambda: visionops.rotate(np.zeros(5), 3), ValueError, "at least 2 dimensions"),
        (lambda: visionops.rotate(np.zeros((3, 480, 640)), 3), ValueError, 'layout="CHW"'),
        (lambda: visionops.rotate(IMAGE, 3, layout="NHWC"), ValueError, "layout"),
        (lambda: visionops.rotate(IMAGE, np.nan), ValueError, "angle must be finite"),
        (lambda: visionops.rotate(IMAGE, "3"), TypeError, "angle"),
        (lambda: visionops.rotate(IMAGE, 3, center=(0, np.inf)), ValueError, "center must be finite"),
        (lambda: visionops.rotate(IMAGE, 3, center=(0, 1, 2)), ValueError, "center must have shape"),
        (lambda: visionops.rotate(IMAGE, 3, expand=True, center=(1e200, 0)), ValueError, "center is too far"),
        (lambda: visionops.rotate(IMAGE, 3, "lanczos"), ValueError, "interpolation"),
        (lambda: visionops.rotate(IMAGE, 3, border="mirror"), ValueError, "border"),
        (lambda: visionops.rotate(IMAGE, 3, fill=300), ValueError, "fill 300"),
        (lambda: visionops.rotate(IMAGE, 3, fill=np.nan), ValueError, "fill nan"),
        (lambda: visionops.rotate(IMAGE, 3, fill=(1, 2)), ValueError, "fill has 2 values"),
        (lambda: visionops.rotate(IMAGE, [1, 2]), ValueError, "angle is for a batch"),
        (lambda: visionops.rotate(np.stack([IMAGE] * 2), [1, 2], expand=True), ValueError, "expand"),
        (lambda: visionops.affine(IMAGE, 0, (0, 0), 0, 0), ValueError, "scale must be positive"),
        (lambda: visionops.affine(IMAGE, 0, (0, 0), 1, 90), ValueError, "shear"),
        (lambda: visionops.warp(IMAGE, [[1, 2, 0], [2, 4, 0]]), ValueError, "matrix is singular"),
        (lambda: visionops.warp(IMAGE, np.eye(3) * np.nan), ValueError, "matrix must be finite"),
        (lambda: visionops.warp(IMAGE, np.eye(2)), ValueError, "matrix must be 2x3 or 3x3"),
        (lambda: visionops.warp(IMAGE, np.eye(3), (0, 4)), ValueError, "size"),
        (lambda: visionops.warp(IMAGE, np.eye(3), (2**22, 2**22)), ValueError, "limit"),
        (lambda: visionops.warp(IMAGE[:0], np.eye(3), (4, 4)), ValueError, "no pixels"),
        (lambda: visionops.rotate(np.broadcast_to(0, (1, 2**24)), 3), ValueError, "limit"),
        (
            lambda: visionops.perspective(IMAGE, SQUARE, [[0, 0], [1, 1], [2, 2], [0, 9]]),
            ValueError,
            "endpoints are coll",
        ),
        (lambda: visionops.perspective(IMAGE, SQUARE, SQUARE, size=(0, 4)), ValueError, "size"),
        (lambda: visionops.remap(IMAGE, np.zeros((2, 3)), np.zeros((3, 2))), ValueError, "x and y"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_remap_agrees_with_opencv(rng, interpolation, border):
    cv2 = pytest.importorskip("cv2")
    image = random_image(rng, (30, 40, 3), "f4")
    # OpenCV may round positions to 1/32 of a pixel. Odd multiples are exact there, and are never ties.
    x, y = (rng.integers(-800, 1600, (2, 50, 60)) / 16 + 1 / 32).astype("f4")
    flag = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[interpolation]
    # Padded first: OpenCV 5's bicubic does not reflect or wrap positions that are wholly outside.
    padded = cv2.copyMakeBorder(image, *[128] * 4, getattr(cv2, f"BORDER_{border.upper()}"))
    expected = cv2.remap(padded, x + 127.5, y + 127.5, flag)
    assert_allclose(visionops.remap(image, x, y, interpolation=interpolation, border=border), expected, atol=0.01)


@native_linux
def test_rotation_needs_little_memory_beyond_its_output(isa):
    setup = f"""
        import os
        os.environ["VISIONOPS_ISA"] = "{isa}"
        import numpy as np, visionops
        image = np.ones((3, 4000, 6000), "u1")
    """
    assert peak_growth(setup, "visionops.rotate(image, -41.3, 'bilinear', layout='CHW')") < 1.2 * 72e6


def test_a_float64_position_is_not_rounded_into_the_next_pixel():
    row, x = np.arange(6000)[None], np.array([[4999.9999, 5000, 5999.9999, -1e-60]])
    assert visionops.remap(row, x, 0.5, interpolation="nearest", fill=-1).tolist() == [[4999, 5000, 5999, -1]]


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("shape", "matrix", "size"),
    [
        ((9, 40_000), [[1.0003, 1e-3, 0.3], [1e-5, 1.01, 0.2]], (9, 40_000)),  # past 16.16's reach from the corner
        ((40, 40_000), [[1 / 80, 0, 0.1], [0, 0.5, 0]], (20, 500)),  # and from a tile's origin
        ((300, 2048), [[0.03, 1, 0], [-1, 0.03, 200]], (70, 310)),  # in strips
    ],
)
def test_bytes_on_wide_images_equal_the_tap_by_tap_way(rng, shape, matrix, size, channels):
    image = random_image(rng, (*shape, channels), "u1")
    result = visionops.warp(image, matrix, size, fill=9, layout="HWC")
    assert_allclose(result, references.warp(image, matrix, size, fill=9), atol=1, rtol=0)
    planar = visionops.warp(image.transpose(2, 0, 1).copy(), matrix, size, fill=9, layout="CHW")
    assert_array_equal(planar.transpose(1, 2, 0), result)
    assert_array_equal(visionops.warp(image.repeat(5, 1)[:, ::5], matrix, size, fill=9, layout="HWC"), result)

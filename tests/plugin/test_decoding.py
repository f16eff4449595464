"""Files that Pillow and torchvision decode through the plugin."""

import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from image_files import (
    PNG_KINDS,
    SAMPLINGS,
    damaged,
    exif_with,
    make_jpeg,
    make_pixels,
    make_png,
    outcome,
    png_chunk,
    random_jpeg,
    random_png,
    random_progressive_jpeg,
    saved,
    with_exif,
)
from PIL import Image, ImageFile, ImageOps
from plugin_helpers import assert_same, check, falls_back, fast, stock
from torchvision import io as tv_io
from torchvision.datasets import folder
from torchvision.datasets.folder import pil_loader

import transforms_plugin
from transforms_plugin._pillow import decoding
from transforms_plugin._shared import check_files
from visionops import _kernels, decode_image
from visionops._codecs.jpeg import Jpeg
from visionops._codecs.png import Png

pytestmark = [
    pytest.mark.skipif(not _kernels.active.has("codec"), reason="needs vector kernels"),
    pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning"),
]
has_decoders = pytest.mark.skipif(not hasattr(tv_io, "decode_image"), reason="this torchvision has no decoders")


def loaded(file):
    image = Image.open(io.BytesIO(file) if isinstance(file, bytes) else file)
    image.load()
    return image


def state(image):
    """Everything that a caller can see of a loaded image, in a form that compares with ==."""
    pixels = image.tobytes("raw", "RGBX" if image.mode == "RGB" else image.mode)
    return type(image), image.mode, image.size, image.info, image.getpalette(), image.tile, image.fp, pixels


def check_loading(file, op):
    assert fast(lambda: state(loaded(file)), op) == stock(lambda: state(loaded(file)))


def as_tensor(file):
    return torch.from_numpy(np.frombuffer(file, "u1").copy())


def photograph(rng, mode="RGB"):
    return Image.fromarray(make_pixels(rng, 210, 230, "smooth")).convert(mode)


@pytest.mark.usefixtures("without_floors")
def test_seeded_files_load_as_in_stock(rng):
    for _ in range(60):
        check_loading(random_jpeg(rng), "decode_jpeg")
        check_loading(random_progressive_jpeg(rng), "decode_jpeg")
        check_loading(random_png(rng), "decode_png")


@pytest.mark.parametrize("mode", PNG_KINDS)
def test_chunks_on_either_side_of_the_pixels_reach_info(rng, mode):
    transparency = {"P": b"\x00\x80", "L": b"\x00\x07", "RGB": bytes(6)}.get(mode)
    before = png_chunk(b"tRNS", transparency) if transparency else b""
    file = make_png(rng, 130, 140, mode, chunk_bytes=999, before=before, after=png_chunk(b"tEXt", b"note\0late"))
    if stock(lambda: loaded(file).mode) != mode:
        pytest.skip("this Pillow widens 16 bits")
    check_loading(file, "decode_png")
    assert loaded(file).info["note"] == "late"
    if mode != "I;16":
        check(lambda: loaded(file).convert("RGBA"), "decode_png")


def test_images_that_lie_in_several_blocks_of_memory(rng):
    check_loading(make_jpeg(rng, 2200, 2100, content="edges"), "decode_jpeg")
    check_loading(make_png(rng, 2200, 2100, "RGB"), "decode_png")


@pytest.mark.parametrize(("kind", "op"), [("JPEG", "decode_jpeg"), ("PNG", "decode_png")])
def test_paths_files_and_archives(rng, tmp_path, kind, op):
    path = tmp_path / "picture"
    path.write_bytes(saved(photograph(rng), kind))
    image = Image.open(path)
    own_file = image.fp
    fast(image.load, op)
    assert own_file.closed
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(path, "picture")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        for file in (path.open("rb"), path.open("rb", buffering=0), archive.open("picture")):
            with file:
                assert state(fast(lambda: loaded(file), op)) == state(image) == stock(lambda: state(loaded(path)))
                assert not file.closed
    check(lambda: np.asarray(pickle.loads(pickle.dumps(Image.open(path)))).tolist(), op)


def test_a_cameras_file_of_two_frames(rng):
    file = saved(photograph(rng), "MPO", save_all=True, append_images=[photograph(rng)])

    def frames():
        image = Image.open(io.BytesIO(file))
        return [image.seek(frame) or image.copy() for frame in (0, 1, 0)]

    expected = stock(frames)
    assert_same(frames(), expected)
    assert transforms_plugin.stats()["decode_jpeg"]["fast"] >= 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pil_loader_copies_no_rgb_image(rng, tmp_path, monkeypatch, kind, mode):
    path = tmp_path / "picture"
    path.write_bytes(saved(photograph(rng, mode), kind, dpi=(90, 90)))
    image = check(lambda: pil_loader(path), *[f"decode_{kind.lower()}"] * (kind != "BMP"))
    image.putpixel((0, 0), (1, 2, 3))
    if kind != "BMP":
        monkeypatch.setattr(Image.Image, "copy", None)
        assert pil_loader(path).mode == "RGB"


@pytest.mark.parametrize(
    "finish", [lambda image: ImageOps.exif_transpose(image).convert("RGB"), lambda image: image.convert("RGBA")]
)
def test_a_pil_loader_that_does_something_else_is_noticed(rng, tmp_path, monkeypatch, finish):
    def later_loader(path):
        with open(path, "rb") as file:
            return finish(Image.open(file))

    monkeypatch.setattr(decoding._PIL_LOADER, "original", later_loader)
    monkeypatch.setattr(folder._visionops_pil_loader, "original", later_loader)
    monkeypatch.setattr("transforms_plugin._shared.targets._warned", set())
    path = tmp_path / "picture"
    path.write_bytes(with_exif(saved(photograph(rng), "JPEG"), exif_with(6)))
    with pytest.warns(RuntimeWarning, match="its results differ from ours"):
        assert_same(pil_loader(path), later_loader(path))


def test_what_is_left_to_pillow(rng):
    picture = photograph(rng)

    def drafted():
        image = Image.open(io.BytesIO(saved(picture.resize((420, 460)), "JPEG")))
        image.draft("RGB", (160, 140))
        return image.copy()

    animation = saved(picture, "PNG", save_all=True, append_images=[photograph(rng)])
    for call, op, reason in [
        (lambda: loaded(saved(picture.convert("CMYK"), "JPEG")), "decode_jpeg", "mode CMYK"),
        (lambda: loaded(saved(picture.crop((0, 0, 16, 16)), "JPEG")), "decode_jpeg", "a tiny file"),
        (drafted, "decode_jpeg", "drafted"),
        (lambda: loaded(saved(picture.convert("1"), "PNG")), "decode_png", "16-bit colour, or under 8 bits"),
        (lambda: loaded(animation), "decode_png", "animated"),
    ]:
        assert_same(falls_back(call, op, reason), stock(call))


def test_closed_files_and_bombs_keep_their_errors(rng, monkeypatch):
    file = saved(photograph(rng), "JPEG")

    def after_closing():
        with io.BytesIO(file) as opened:
            image = Image.open(opened)
        image.load()

    assert outcome(after_closing) == stock(lambda: outcome(after_closing))
    assert outcome(after_closing)[0][0] is ValueError
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 30_000)
    with pytest.warns(Image.DecompressionBombWarning):
        check_loading(file, "decode_jpeg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5_000)
    with pytest.raises(Image.DecompressionBombError):
        loaded(file)


@pytest.mark.usefixtures("without_floors")
@pytest.mark.parametrize("truncated_allowed", [False, True])
@pytest.mark.parametrize(
    ("random_file", "op"),
    [(random_jpeg, "decode_jpeg"), (random_progressive_jpeg, "decode_jpeg"), (random_png, "decode_png")],
)
def test_damaged_files_fare_as_in_stock(rng, monkeypatch, random_file, op, truncated_allowed):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", truncated_allowed)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500_000)  # damage to a size must not take seconds
    for index in range(20):
        sound = random_file(rng)
        for attempt in range(20):
            file = damaged(rng, sound)
            expected = stock(lambda: outcome(lambda: state(loaded(file))))
            assert outcome(lambda: state(loaded(file))) == expected, (index, attempt)
    counts = transforms_plugin.stats()[op]
    assert counts["fast"] > 0
    assert counts["fallback"]


def test_a_pillow_on_another_libjpeg_is_noticed(rng, monkeypatch):
    original = decoding._LOAD.original

    def load_in_another_way(image):
        is_decoded_here = image.tile and image.tile[0][0] == "jpeg"
        pixels = original(image)
        if is_decoded_here and image.mode == "RGB":
            pixels[3, 3] = (1, 2, 3)
        return pixels

    monkeypatch.setattr(decoding._LOAD, "original", load_in_another_way)
    monkeypatch.setattr("transforms_plugin._shared.targets._warned", set())
    file = saved(photograph(rng), "JPEG")
    with pytest.warns(RuntimeWarning, match="leaves decode_jpeg to Pillow"):
        falls_back(lambda: loaded(file), "decode_jpeg", "its results differ from ours")
    assert len(check_files.jpegs()) == len([*SAMPLINGS, "progressive"])


def test_decode_image_takes_a_tensor_of_bytes(rng):
    file = make_jpeg(rng, 30, 40)
    assert np.array_equal(decode_image(as_tensor(file)), stock(lambda: loaded(file)))
    with pytest.raises(TypeError, match=r"as uint8, not torch\.bfloat16"):
        decode_image(as_tensor(file).bfloat16())


def test_decoding_can_be_skipped(rng):
    transforms_plugin.patch(skip=["decode_jpeg"])
    loaded(saved(photograph(rng), "JPEG"))
    loaded(saved(photograph(rng), "PNG"))
    assert {"decode_jpeg", "decode_png"} & set(transforms_plugin.stats()) == {"decode_png"}


@has_decoders
@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("progressive", [False, True])
def test_torchvisions_jpegs(rng, sampling, progressive):
    data = as_tensor(make_jpeg(rng, 201, 217, sampling, quality=90, progressive=progressive))
    if sampling == "4:4:0":
        left = falls_back(lambda: tv_io.decode_image(data), "decode_jpeg", "4:4:0 sampling")
        assert_same(left, stock(lambda: tv_io.decode_image(data)))
        return
    for mode in ("UNCHANGED", "GRAY", "RGB"):
        check(lambda: tv_io.decode_image(data, mode), "decode_jpeg")
        check(lambda: tv_io.decode_jpeg([data, data], mode, apply_exif_orientation=True), "decode_jpeg")


@has_decoders
@pytest.mark.parametrize("kind", PNG_KINDS)
def test_torchvisions_pngs(rng, kind):
    data = as_tensor(make_png(rng, 131, 157, kind, before=png_chunk(b"gAMA", b"\0\0\xb1\x8f")))
    check(lambda: tv_io.decode_png(data), "decode_png")
    converting = {"L": ["GRAY", "RGB"], "LA": ["GRAY_ALPHA"], "RGB": ["RGB"], "RGBA": ["RGB", "RGB_ALPHA"]}
    for mode in ["UNCHANGED", *converting.get(kind, [])]:
        check(lambda: tv_io.decode_image(data, mode), "decode_png")
    if kind == "P":
        falls_back(lambda: tv_io.decode_image(data, "RGB"), "decode_png", "a mode that converts the pixels")


@has_decoders
def test_torchvision_turns_a_photograph_itself(rng):
    exif = Image.Exif()
    exif[0x0112] = 6
    for kind, reason in [("JPEG", "apply_exif_orientation"), ("PNG", "transparency, EXIF or another unusual chunk")]:
        data = as_tensor(saved(photograph(rng), kind, exif=exif))
        turned = falls_back(
            lambda: tv_io.decode_image(data, apply_exif_orientation=True), f"decode_{kind.lower()}", reason
        )
        assert turned.shape == (3, 230, 210)


@has_decoders
@pytest.mark.usefixtures("without_floors")
@pytest.mark.parametrize("random_file", [random_jpeg, random_progressive_jpeg, random_png])
def test_what_we_take_of_damaged_files_is_torchvisions(rng, random_file):
    """torchvision is asked only about the files that we take, since some others make it allocate gigabytes."""
    from transforms_plugin._torchvision import decoding as ours

    kind, taken = Png if random_file is random_png else Jpeg, 0
    for _ in range(30):
        sound = random_file(rng)
        for file in [sound, *(damaged(rng, sound) for _ in range(30))]:
            result = ours.run(kind, ours.plan(as_tensor(file), 0), None)
            if isinstance(result, torch.Tensor):
                assert_same(result, stock(lambda: tv_io.decode_image(as_tensor(file))))
                taken += 1
    assert taken >= 30

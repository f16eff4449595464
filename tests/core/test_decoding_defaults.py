"""decode_image gives the picture that a viewer shows: upright, with 16 bits scaled, and laid over white."""

import io

import numpy as np
import pytest

pytest.importorskip("PIL")
pytest.importorskip("deflate")

from image_files import (
    PNG_KINDS,
    SAMPLINGS,
    exif_with,
    make_jpeg,
    make_pixels,
    make_png,
    outcome,
    pillow_pixels,
    pillows_decoders_used,
    png_chunk,
    saved,
    with_exif,
)
from numpy.testing import assert_array_equal
from pictures import PILLOW_SIMD
from PIL import Image, ImageOps, features

from visionops import _kernels, decode_image

RAMP = np.linspace(0, 65535, 40 * 50).astype("u2").reshape(40, 50)


def opened(file):
    return Image.open(io.BytesIO(file))


def by_kernels(file, *arguments, **options):
    with pillows_decoders_used() as used:
        pixels = decode_image(file, *arguments, **options)
    assert bool(used) != _kernels.active.has("codec")
    assert pixels.flags.c_contiguous and pixels.flags.writeable
    return pixels


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_exif_transposes(rng, orientation):
    files = [make_jpeg(rng, 71, 133, sampling) for sampling in SAMPLINGS]
    files += [make_png(rng, 71, 133, mode) for mode in PNG_KINDS if mode != "I;16"]
    for index, stored in enumerate(files):
        file = with_exif(stored, exif_with(orientation, "<>"[index % 2]))
        upright = ImageOps.exif_transpose(opened(file))
        for mode in "RGB", "RGBA", "L", "1":
            expected = upright.convert(mode)
            assert_array_equal(by_kernels(file, mode, background=None), expected)
            for box in (3, 10, 70, 41), (0, 0, *upright.size), (-2, 60, 100, 140):
                part = by_kernels(file, mode, box=box, background=None)
                if PILLOW_SIMD and mode == "L":  # its grey of a row's last pixels is rounded in another way
                    assert abs(part.astype(int) - expected.crop(box)).max() <= 1
                else:
                    assert_array_equal(part, expected.crop(box))
        assert_array_equal(by_kernels(file, box=(3, 10, 120, 41), upright=False), decode_image(stored)[10:41, 3:120])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["TIFF", "WEBP", "JPEG"])
def test_orientations_of_files_that_pillow_decodes(rng, kind, orientation):
    if kind == "WEBP" and not features.check("webp"):
        pytest.skip("this Pillow was built without WebP")
    picture = Image.fromarray(make_pixels(rng, 21, 34, "smooth")).convert("CMYK" if kind == "JPEG" else "RGB")
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(picture, kind, exif=exif)
    assert_array_equal(
        decode_image(file, box=(1, 2, 15, 20)),
        ImageOps.exif_transpose(opened(file)).convert("RGB").crop((1, 2, 15, 20)),
    )
    assert_array_equal(decode_image(file, upright=False), opened(saved(picture, kind)).convert("RGB"))


def test_orientations_in_the_other_places_where_pillow_looks(rng):
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    exif = exif_with(6)
    for chunk in [
        png_chunk(b"eXIf", exif),
        png_chunk(b"tEXt", b"Raw profile type exif\0\nexif\n%8d\n%s\n" % (len(exif), exif.hex().encode())),
        png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp),
        png_chunk(b"eXIf", exif_with(None)) + png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp),
    ]:
        for where in "before", "after":
            file = make_png(rng, 20, 30, "RGB", **{where: chunk})
            assert_array_equal(by_kernels(file), np.rot90(opened(file), -1))


def test_damaged_exif_data_never_stops_decoding(rng):
    stored, turned = make_jpeg(rng, 16, 24), 0
    for index in range(400):
        exif = bytearray(exif_with((None, 1, 6)[index % 3], "<>"[index % 2]))
        exif[rng.integers(len(exif))] = rng.choice([0, 1, 3, 6, 0x12, 255, rng.integers(256)])
        file = with_exif(stored, bytes(exif[: rng.integers(len(exif))] if index % 10 == 0 else exif))
        ours, _ = outcome(lambda: decode_image(file))
        assert ours == outcome(lambda: pillow_pixels(file))[0], index
        turned += ours[0] == (24, 16, 3)
    assert turned > 50


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "big-endian TIFF", "PGM"])
def test_16_bit_grey_is_scaled_to_8_bits_and_kept_in_more(kind):
    if kind == "PGM":
        file = b"P5 50 40 65535\n" + RAMP.astype(">u2").tobytes()
    else:
        file = saved(Image.fromarray(RAMP.astype(">u2" if "big" in kind else "<u2")), kind.split()[-1])
    grey = RAMP >> 8
    assert_array_equal(decode_image(file, "L"), grey)
    assert_array_equal(decode_image(file, "LA", box=(1, 2, 9, 9))[..., 0], grey[2:9, 1:9])
    for mode in "RGB", "BGR":
        assert_array_equal(decode_image(file, mode), np.dstack([grey] * 3))
    for mode, dtype in ("I;16", "u2"), ("I", "i4"), ("F", "f4"):
        assert_array_equal(decode_image(file, mode), RAMP.astype(dtype), strict=True)
        assert_array_equal(decode_image(file, mode, box=(1, 2, 9, 9)), RAMP[2:9, 1:9])


def test_a_tiff_of_signed_16_bits_is_scaled_from_its_least_value():
    file = saved(Image.fromarray(RAMP ^ 0x8000), "TIFF", tiffinfo={339: 2})
    assert_array_equal(decode_image(file, "L"), RAMP >> 8)
    assert_array_equal(decode_image(file, "I"), RAMP.astype(int) - 32768)


@pytest.mark.parametrize("kind", ["RGBA PNG", "LA PNG", "P PNG", "RGB PNG", "L PNG", "P GIF", "RGBA TIFF"])
def test_black_text_on_a_transparent_ground(rng, kind):
    mode, file_format = kind.split()
    is_text = rng.random((20, 30)) < 0.3
    if mode in ("RGBA", "LA"):
        picture, options = Image.new(mode, (30, 20)), {}
        picture.putalpha(Image.fromarray(is_text * np.uint8(255)))
    else:  # the ground is nearly black, and that colour is marked as transparent
        picture = Image.fromarray(~is_text * np.uint8(1)).convert(mode)
        options = {"transparency": (1, 1, 1) if mode == "RGB" else 1}
    file = saved(picture, file_format, **options)

    assert_array_equal(decode_image(file, "L"), ~is_text * 255)
    assert_array_equal(decode_image(file), ~is_text[..., None] * [255, 255, 255])
    assert_array_equal(decode_image(file, background="#102030"), ~is_text[..., None] * [16, 32, 48])
    assert_array_equal(decode_image(file, "BGR", background=(1, 2, 3)), ~is_text[..., None] * [3, 2, 1])
    assert_array_equal(decode_image(file, background=114), ~is_text[..., None] * [114, 114, 114])
    assert_array_equal(decode_image(file, background=None), opened(file).convert("RGB"))
    assert_array_equal(decode_image(file, "RGBA"), opened(file).convert("RGBA"))
    if mode == "P":
        assert_array_equal(decode_image(file, "P"), opened(file))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_every_level_at_every_alpha_is_rounded(kind):
    level, alpha = np.meshgrid(np.arange(256), np.arange(256))
    file = saved(Image.fromarray(np.dstack([level, level, level, alpha]).astype("u1")), kind)
    ground = np.array([255, 114, 1])
    expected = (level * alpha)[..., None] / 255 + ground * (1 - alpha[..., None] / 255)
    assert_array_equal(decode_image(file, background=ground), np.rint(expected))


def test_a_transparent_value_of_16_bits():
    file = saved(Image.fromarray(RAMP), "PNG")
    file = file[:33] + png_chunk(b"tRNS", int(RAMP[0, 1]).to_bytes(2)) + file[33:]
    assert decode_image(file, "L")[0, :3].tolist() == [0, 255, 0]
    assert_array_equal(decode_image(file, "I;16"), RAMP)


def test_a_mode_that_changes_as_the_file_loads(rng):
    """Pillow calls every ICNS file RGBA until it has loaded the PNG inside."""
    pixels = make_pixels(rng, 128, 128, "smooth")
    png = saved(Image.fromarray(pixels), "PNG")
    file = b"icns" + (len(png) + 16).to_bytes(4) + b"ic07" + (len(png) + 8).to_bytes(4) + png
    assert_array_equal(decode_image(file, "RGBA"), np.dstack([pixels, np.full((128, 128), 255)]))


def test_bgr_of_a_file_that_pillow_decodes(rng):
    pixels = make_pixels(rng, 20, 30, "noise")
    result = decode_image(saved(Image.fromarray(pixels), "BMP"), "BGR", box=(1, 2, 9, 9))
    assert_array_equal(result, pixels[2:9, 1:9, ::-1])
    assert result.flags.c_contiguous and result.flags.writeable

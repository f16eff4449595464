"""Seeded JPEG and PNG files, ways to damage them, and what Pillow makes of them. The fuzzer uses these too."""

import contextlib
import io
import re
import struct
import warnings
import zlib

import numpy as np
import progressive_files
from PIL import Image, ImageFile, ImageOps

CONTENTS = ["smooth", "noise", "flat", "edges", "sky"]
SAMPLINGS = ["grey", "4:4:4", "4:2:2", "4:2:0", "4:4:0"]
# Pillow's mode: bits per sample, colour type, and bytes per pixel.
PNG_KINDS = {
    "L": (8, 0, 1),
    "P": (8, 3, 1),
    "LA": (8, 4, 2),
    "I;16": (16, 0, 2),
    "RGB": (8, 2, 3),
    "RGBA": (8, 6, 4),
}
SEGMENT_MARKER = re.compile(b"\xff[^\0\xd0-\xd7]")  # which is neither stuffing nor a restart
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
NO_FILTER, SUB, UP, AVERAGE, PAETH = FILTERS = range(5)


def make_pixels(rng, height, width, content, channels=3):
    """Make [H, W, C] bytes. "sky" is flat above and noisy below, so that no guess of bits per block holds."""
    shape = (height, width, channels)
    if content == "noise":
        return rng.integers(0, 256, shape, "u1")
    if content == "flat":
        return np.broadcast_to(rng.integers(0, 256, channels, "u1"), shape).copy()
    if content == "edges":
        levels = rng.integers(0, 2, (height // 3 + 1, width // 5 + 1, channels), "u1") * np.uint8(255)
        return levels.repeat(3, 0).repeat(5, 1)[:height, :width].copy()
    if content == "sky":
        pixels = make_pixels(rng, height, width, "flat", channels)
        pixels[height * 2 // 3 :] = make_pixels(rng, height - height * 2 // 3, width, "noise", channels)
        return pixels if rng.random() < 0.5 else pixels[::-1].copy()
    coarse = rng.integers(0, 240, (channels, height // 12 + 2, width // 12 + 2), "u1")
    planes = [Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in coarse]
    return np.dstack(planes) + rng.integers(0, 16, shape, "u1")


def saved(image, kind, **options):
    """Return the bytes of the file that Pillow writes."""
    file = io.BytesIO()
    before, ImageFile.MAXBLOCK = ImageFile.MAXBLOCK, 8 * image.width * image.height + 65536  # for optimised noise
    try:
        image.save(file, kind, **options)
    finally:
        ImageFile.MAXBLOCK = before
    return file.getvalue()


def make_jpeg(rng, height, width, sampling="4:2:0", content="smooth", **options):
    """Pillow cannot write 4:4:0. But a 4:2:2 file of the transposed size has as many MCUs, so it can be relabelled."""
    if sampling == "4:4:0":
        file = bytearray(make_jpeg(rng, width, height, "4:2:2", content, **options))
        frame = find_segment(file, 0xC2 if options.get("progressive") else 0xC0)
        file[frame + 5 : frame + 9] = struct.pack(">HH", height, width)
        file[frame + 11] = 0x12
        return bytes(file)
    pixels = make_pixels(rng, height, width, content)
    if sampling == "grey":
        return saved(Image.fromarray(pixels[..., 0].copy()), "JPEG", **options)
    return saved(Image.fromarray(pixels), "JPEG", subsampling=sampling, **options)


def random_jpeg(rng, largest_side=300, *, progressive=False):
    height, width = rng.integers(5, largest_side + 1, 2).tolist()
    options = {"quality": int(rng.integers(1, 101)), "optimize": bool(rng.integers(2)), "progressive": progressive}
    if rng.random() < 0.3:
        options["restart_marker_blocks"] = int(rng.choice([1, 2, 7, 40, 400]))
    return make_jpeg(rng, height, width, str(rng.choice(SAMPLINGS)), rng.choice(CONTENTS), **options)


def scripted_jpeg(rng, height, width, sampling, content="smooth", make_script=None):
    """Make a progressive file with our own encoder. `make_script` takes the number of components."""
    count = 1 if sampling == "grey" else 3
    script = make_script(count) if make_script else progressive_files.random_script(rng, count)
    pixels = make_pixels(rng, height, width, content)
    return progressive_files.encode(rng, pixels, sampling, script, coarseness=rng.choice([0, 1, 4, 20]))


def random_progressive_jpeg(rng, largest_side=300):
    if rng.random() < 0.7:
        return random_jpeg(rng, largest_side, progressive=True)
    height, width = rng.integers(5, min(largest_side, 50) + 1, 2).tolist()
    return scripted_jpeg(rng, height, width, str(rng.choice(SAMPLINGS)), rng.choice(CONTENTS))


def segments_of(jpeg):
    """List the offsets of a sound JPEG's segments, up to the start of its last scan."""
    offsets, offset = [], 2
    while jpeg[offset + 1] != 0xD9:
        offsets.append(offset)
        offset += 2 + struct.unpack_from(">H", jpeg, offset + 2)[0]
        offset = SEGMENT_MARKER.search(jpeg, offset).start()
    return offsets


def find_segment(jpeg, marker):
    return next(offset for offset in segments_of(jpeg) if jpeg[offset + 1] == marker)


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_of_rows(rows, height, width, mode, *, chunk_bytes=1 << 20, before=b"", after=b""):
    """Wrap filtered rows in a file. `before` and `after` are more chunks, on either side of the pixels."""
    bits, colour_type, _ = PNG_KINDS[mode]
    stream = zlib.compress(rows, 1)
    chunks = [png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0))]
    if mode == "P":
        chunks.append(png_chunk(b"PLTE", bytes(37 * index % 251 for index in range(768))))
    chunks.append(before)
    chunks += [png_chunk(b"IDAT", stream[start : start + chunk_bytes]) for start in range(0, len(stream), chunk_bytes)]
    return PNG_SIGNATURE + b"".join(chunks) + after + png_chunk(b"IEND", b"")


def make_png(rng, height, width, mode, filters=FILTERS, **options):
    """Any bytes are valid differences, so they are drawn directly. Small ones make Paeth's ties common."""
    size = (height, 1 + width * PNG_KINDS[mode][2])
    rows = rng.integers(0, 256, size, "u1") if rng.random() < 0.5 else rng.integers(-2, 3, size, "i1").view("u1")
    rows[:, 0] = rng.choice(filters, height)
    return png_of_rows(rows.tobytes(), height, width, mode, **options)


def random_png(rng, largest_side=100):
    height, width = rng.integers(1, largest_side + 1, 2).tolist()
    after = png_chunk(b"tEXt", b"note\0late") if rng.random() < 0.3 else b""
    mode = str(rng.choice(["L", "P", "LA", "RGB", "RGBA"]))  # Pillows differ on 16-bit grey
    return make_png(rng, height, width, mode, chunk_bytes=int(rng.choice([50, 8192])), after=after)


def damaged(rng, file):
    """Return the file with one kind of damage. Half of it falls on the headers, where the lengths and tables are."""
    file = bytearray(file)
    is_jpeg = not file.startswith(PNG_SIGNATURE)
    header_bytes = find_segment(file, 0xDA) + 14 if is_jpeg else 45
    place = int(rng.integers(header_bytes if rng.random() < 0.5 else len(file)))
    kind = rng.choice(["cut", "bit", "bit", "byte", "marker", "gap", "repeat", "field"])
    if kind == "cut":
        del file[max(place, len(file) - 20 if rng.random() < 0.5 else 0) :]
    elif kind == "bit":
        file[place] ^= 1 << int(rng.integers(8))
    elif kind == "byte":
        file[place] = int(rng.choice([0, 1, 127, 255, rng.integers(256)]))
    elif kind == "marker":
        file[place : place + 2] = [0xFF, int(rng.choice([0, 0xC4, 0xD0, 0xD3, 0xD9, 0xDA, 0xFF]))]
    elif kind == "gap":
        del file[place : place + int(rng.integers(1, 100))]
    elif kind == "repeat":
        file[place:place] = file[place : place + int(rng.integers(1, 100))]
    elif is_jpeg:  # a segment's length, or one of its first fields
        place = int(rng.choice(segments_of(file))) + int(rng.integers(3, 10))
        file[min(place, len(file) - 1)] ^= 1 << int(rng.integers(5))
    else:  # a field of IHDR, under a checksum that fits
        body = file[16:29]
        body[int(rng.choice([3, 7, 8, 9, 10, 11, 12]))] ^= 1 << int(rng.integers(4))
        file[8:33] = png_chunk(b"IHDR", bytes(body))
    return bytes(file)


def exif_with(orientation, byte_order="<"):
    """Make a camera's EXIF data, from the TIFF header on."""
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({0x010F: "A maker of cameras", 0x011A: 72.0, 0x0128: 2, 0x0131: "Firmware 1.0"})
    if orientation is not None:
        exif[0x0112] = orientation
    return exif.tobytes().removeprefix(b"Exif\0\0")


def with_exif(file, exif):
    """Put EXIF data into a JPEG or a PNG."""
    if file.startswith(PNG_SIGNATURE):
        return file[:33] + png_chunk(b"eXIf", exif) + file[33:]
    return file[:2] + b"\xff\xe1" + struct.pack(">H", 8 + len(exif)) + b"Exif\0\0" + exif + file[2:]


def pillow_pixels(file, mode="RGB", box=None, *, background=(255, 255, 255)):
    """What decode_image must give for a JPEG or a PNG: upright, scaled to the mode, and laid over the background."""
    image = Image.open(io.BytesIO(file))
    image.load()
    with contextlib.suppress(OSError, SyntaxError, TypeError, ValueError, struct.error):  # of unreadable EXIF data
        orientation = image.getexif().get(0x0112)
        bare = image.copy()  # exif_transpose writes the other tags out again, and may fail at that
        bare.info = {key: value for key, value in image.info.items() if key == "transparency"}
        bare.getexif()[0x0112] = int(orientation) if orientation in range(1, 9) else 1
        image = ImageOps.exif_transpose(bare)

    keeps_values = image.mode in ("I", "I;16") and mode in ("I", "I;16", "F")
    if image.mode in ("I", "I;16") and not keeps_values:
        values, transparent = np.asarray(image), image.info.get("transparency")
        image = Image.fromarray((values >> 8).astype("u1"))
        if isinstance(transparent, int):
            image.putalpha(Image.fromarray(np.where(values == transparent, 0, 255).astype("u1")))
    has_alpha = image.mode in ("LA", "RGBA") or "transparency" in image.info
    if (
        has_alpha
        and background
        and mode not in ("LA", "RGBA")
        and not keeps_values
        and (image.mode, mode) != ("P", "P")
    ):
        rgba = np.asarray(image.convert("RGBA"), float)
        alpha = rgba[..., 3:] / 255
        image = Image.fromarray(np.rint(rgba[..., :3] * alpha + np.array(background) * (1 - alpha)).astype("u1"))
    image = image.convert("RGB" if mode == "BGR" else mode)
    pixels = np.asarray(image if box is None else image.crop(box))
    return pixels[..., ::-1] if mode == "BGR" else pixels


def outcome(call):
    """Return what a call gives or raises, and what it warns of, in a form that compares with ==."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            result = type(error), str(error).partition("<_io.")[0]  # without the address of a file object
    if isinstance(result, np.ndarray):
        result = result.shape, result.dtype, result.tobytes()
    return result, [str(warning.message) for warning in caught]


@contextlib.contextmanager
def pillows_decoders_used():
    """Yield a list that gains an item whenever Pillow itself starts to decode a JPEG or a PNG."""
    used, original = [], Image._getdecoder

    def spy(mode, name, *arguments):
        if name in ("jpeg", "zip"):
            used.append(name)
        return original(mode, name, *arguments)

    Image._getdecoder = spy
    try:
        yield used
    finally:
        Image._getdecoder = original


class CountingFile(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        data = super().read(size)
        self.bytes_read += len(data)
        return data

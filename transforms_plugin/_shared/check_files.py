"""Small files for the decoders' self-checks. Their sides are odd, since libjpegs differ in how they treat an edge."""

import base64
import struct
import zlib

from visionops._codecs.jpeg import EXIF_MARKER, EXIF_NAME
from visionops._codecs.orientation import ORIENTATION_TAG
from visionops._codecs.png import HEADER, KINDS, SIGNATURE

from .self_check import pattern

# Noise of 19x11 pixels, in each sampling that we take, and progressive in 4:2:0.
_JPEGS = {
    "grey": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABcQERQRDhcUEhQaGBcbIjklIh8fIkYyNSk5UkhXVVFIUE5bZoNvW2F8Yk5QcptzfIeLkpSSWG2g"
        "rJ+OqoOPko3/wAALCAALABMBAREA/8QAFgABAQEAAAAAAAAAAAAAAAAAAgQA/8QAJhAAAgIBBAECBwAAAAAAAAAAAQIDESEABBITMVFxBSIj"
        "MkFCYf/aAAgBAQAAPwArt5Z2Ee6YksePb2Fiq4ohSbAJBJI9bvjoSQQu4aZ4xITVJ8vGvtsZPjxixm/XVqtNIC0ULTKSfqBkAfOTRYV7VjUf"
        "a8a/DxGQnOaMMVABb3P51tq5favuWrtWOVgQKAIBAx4/VcfzRCo7SF40Y9jiygJwxGv/2Q=="
    ),
    "4:4:4": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABcQERQRDhcUEhQaGBcbIjklIh8fIkYyNSk5UkhXVVFIUE5bZoNvW2F8Yk5QcptzfIeLkpSSWG2g"
        "rJ+OqoOPko3/2wBDARgaGiIeIkMlJUONXlBejY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY3/wAAR"
        "CAALABMDAREAAhEBAxEB/8QAFwAAAwEAAAAAAAAAAAAAAAAAAQIDBP/EACQQAAIBAgQHAQAAAAAAAAAAAAECAxEhAAQSQRMxMlFhkbGB/8QA"
        "GQEAAgMBAAAAAAAAAAAAAAAAAgMAAQQF/8QAKREAAgACBwgDAAAAAAAAAAAAAQIAEQMhMUFhkfASIlFxgaHB0QQysf/aAAwDAQACEQMRAD8A"
        "CSRzxuGl1FiHKih07718V9XwLqQdki88elmXqqDVGMiJTmbLrNZmV8VaNhIzRLHqIGqpsF7Ai2/PwcK25tvG/wAcsLMoEoSlVldk9TxuqhNL"
        "iyyRKBYDjstPwGmNa0TETUkDkD4hTBWMyR11lhDZUDgyg3ppF78yK/fnYYH7UrKbJe42UihGULeB+678Yy5eR3VpGYl1CkNv0OfoHrFhQtQw"
        "77IhTbtEQIjmWKZmVVoAGNLDHQofj0bUaki7ifcRZsASTmY//9k="
    ),
    "4:2:2": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABcQERQRDhcUEhQaGBcbIjklIh8fIkYyNSk5UkhXVVFIUE5bZoNvW2F8Yk5QcptzfIeLkpSSWG2g"
        "rJ+OqoOPko3/2wBDARgaGiIeIkMlJUONXlBejY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY3/wAAR"
        "CAALABMDASEAAhEBAxEB/8QAFwABAQEBAAAAAAAAAAAAAAAAAwABBf/EACUQAAIBAwMCBwAAAAAAAAAAAAECEQADIRIxQQShBRMiI0Jxgf/E"
        "ABcBAQEBAQAAAAAAAAAAAAAAAAIDAAH/xAAkEQABAwMBCQAAAAAAAAAAAAABAAIRAyHwBBIxQUJRcaGx4f/aAAwDAQACEQMRAD8AO4yh3QaY"
        "J9QJCmZBxH3v2FP5MPcdWGrJb28b8g/mSPjWDuBzISe4A4FovO2SLqnkKVied6qJo1eXd2+qDmkEyzyUVkkJeYRKNK42IQUHRXna2HYgsuog"
        "wMGVzVaYk36j0k1xEwuv4bbRuhtkqN2Hc1UTpqRMkLj3HaN1/9k="
    ),
    "4:2:0": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABcQERQRDhcUEhQaGBcbIjklIh8fIkYyNSk5UkhXVVFIUE5bZoNvW2F8Yk5QcptzfIeLkpSSWG2g"
        "rJ+OqoOPko3/2wBDARgaGiIeIkMlJUONXlBejY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY3/wAAR"
        "CAALABMDASIAAhEBAxEB/8QAGAAAAgMAAAAAAAAAAAAAAAAAAAECAwT/xAAkEAACAQMCBgMAAAAAAAAAAAABAhEAAyESMQQTIlFhgZGh0f/E"
        "ABYBAQEBAAAAAAAAAAAAAAAAAAIBA//EAB0RAAICAQUAAAAAAAAAAAAAAAERAAIhEhMxUZH/2gAMAwEAAhEDEQA/AFf5yWxpeBlWaCDJPn1O"
        "+PNIK6w63AhBOjAxPaTG2YOQIqXGgWLrNZUIVKxA26T+VYbr9HVuyD1pBj5qi2V04dbq4ku2LShL3EaHXBVHMD7orBdUPcLMMnsYorB1PJPs"
        "W9UYzP/Z"
    ),
    "4:4:0": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABcQERQRDhcUEhQaGBcbIjklIh8fIkYyNSk5UkhXVVFIUE5bZoNvW2F8Yk5QcptzfIeLkpSSWG2g"
        "rJ+OqoOPko3/2wBDARgaGiIeIkMlJUONXlBejY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY3/wAAR"
        "CAALABMDARIAAhEBAxEB/8QAFgABAQEAAAAAAAAAAAAAAAAAAwIE/8QAJBAAAgEDAwMFAAAAAAAAAAAAAQIDERIhABNBBDFxImGCkbH/xAAW"
        "AQEBAQAAAAAAAAAAAAAAAAABAwD/xAAiEQACAQMCBwAAAAAAAAAAAAABAhEAA8EhQSJhgaGx0eH/2gAMAwEAAhEDEQA/ADAUHcSRE3T6rSBS"
        "maYPfn8OtCzPGojjD2oAoujqceBoIECe0ZoL2Ss3BI6/NqNy+2QxDFhYQQMUWvnnn37aMzSjEc9qcKrLQfedUtgQdM4NKKICqM+qjp2LruMF"
        "LkNm0cK1MfEad41WR1BYBWKgXHABoNZOJiraiqXAEIAGw5+a/9k="
    ),
    "progressive": (
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDABcQERQRDhcUEhQaGBcbIjklIh8fIkYyNSk5UkhXVVFIUE5bZoNvW2F8Yk5QcptzfIeLkpSSWG2g"
        "rJ+OqoOPko3/2wBDARgaGiIeIkMlJUONXlBejY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY3/wgAR"
        "CAALABMDASIAAhEBAxEB/8QAFwABAQEBAAAAAAAAAAAAAAAAAAIBA//EABcBAAMBAAAAAAAAAAAAAAAAAAABAgP/2gAMAwEAAhADEAAAAcIZ"
        "TsnP/8QAGBAAAgMAAAAAAAAAAAAAAAAAATEQESH/2gAIAQEAAQUCvJKC/8QAFxEAAwEAAAAAAAAAAAAAAAAAAAECQf/aAAgBAwEBPwF4OpP/"
        "xAAVEQEBAAAAAAAAAAAAAAAAAAAQEf/aAAgBAgEBPwGH/8QAFxAAAwEAAAAAAAAAAAAAAAAAARAxYf/aAAgBAQAGPwJUIbV//8QAHhAAAgMA"
        "AQUAAAAAAAAAAAAAAREAITFxQWGB8PH/2gAIAQEAAT8hOpfvyBhqh3A2N3pdudPJEreajlsAJxP/2gAMAwEAAgADAAAAENwP/8QAGREBAAID"
        "AAAAAAAAAAAAAAAAAQARIVGh/9oACAEDAQE/EBhbuDaR5P/EABYRAQEBAAAAAAAAAAAAAAAAAAERAP/aAAgBAgEBPxAqmrv/xAAeEAEAAgIC"
        "AwEAAAAAAAAAAAABESEAMUGRUWGBof/aAAgBAQABPxBVKCwIqS9SzQ+Vh3QSShQGmLYG/WI0XgTu+K6xCZaAJZgUI6xKyQKVWQnNL4P5n//Z"
    ),
}


def jpeg(kind: str) -> bytes:
    return base64.b64decode(_JPEGS[kind])


def jpegs(*, without: str | None = None) -> list[bytes]:
    """Return a JPEG of each kind, but for the one named."""
    return [jpeg(kind) for kind in _JPEGS if kind != without]


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(mode: str) -> bytes:
    """Make a PNG that has every filter, two chunks of pixels, and a chunk after those."""
    (bits, colour_type), order = next((key, order) for key, (name, order) in KINDS.items() if name == mode)
    width, height = 19, 11
    rows = pattern(height, 1 + width * len(order), dtype="uint8")
    rows[:, 0] = [row % 5 for row in range(height)]
    stream = zlib.compress(rows.tobytes())
    chunks = [_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0))]
    if mode == "P":
        chunks.append(_chunk(b"PLTE", pattern(256, 3, dtype="uint8").tobytes()))
    chunks += [_chunk(b"IDAT", stream[:50]), _chunk(b"IDAT", stream[50:])]
    chunks += [_chunk(b"tEXt", b"note\0late"), _chunk(b"IEND", b"")]
    return SIGNATURE + b"".join(chunks)


def turned(file: bytes, orientation: int) -> bytes:
    """Give a JPEG or a PNG an EXIF orientation."""
    directory = struct.pack(">HHHIHHI", 1, ORIENTATION_TAG, 3, 1, orientation, 0, 0)  # one entry, of one short
    exif = b"MM\0*" + struct.pack(">I", 8) + directory
    if file.startswith(SIGNATURE):
        after_header = len(SIGNATURE) + len(_chunk(b"IHDR", bytes(HEADER.size)))
        return file[:after_header] + _chunk(b"eXIf", exif) + file[after_header:]
    body = EXIF_NAME + exif
    return file[:2] + struct.pack(">BBH", 0xFF, EXIF_MARKER, 2 + len(body)) + body + file[2:]

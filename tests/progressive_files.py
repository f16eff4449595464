"""A small encoder of progressive JPEG files, for the scripts and the codes that no library at hand will write."""

import collections
import struct
from typing import NamedTuple

import numpy as np

LUMA_BLOCKS = {"grey": (1, 1), "4:4:4": (1, 1), "4:2:2": (1, 2), "4:2:0": (2, 2), "4:4:0": (2, 1)}  # down, across
ZIGZAG = sorted(range(64), key=lambda k: (k // 8 + k % 8, k // 8 if (k // 8 + k % 8) % 2 else k % 8))
COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / np.sqrt([8] + [4] * 7)[:, None]
SIXTEEN_ZEROS = 0xF0
LONGEST_RUN_OF_BLOCKS = 2**15 - 1


class Scan(NamedTuple):
    components: tuple[int, ...]
    first: int  # of its band
    last: int
    previous_shift: int = 0
    shift: int = 0
    restart_mcus: int = 0


def mozjpeg_script(count):
    """The script that mozjpeg starts from: the DCs in one go, two bands, and refinement of luma alone."""
    chroma = range(1, count)
    return [
        Scan(tuple(range(count)), 0, 0),
        Scan((0,), 1, 8, 0, 2),
        *(Scan((component,), 1, 8) for component in chroma),
        Scan((0,), 9, 63, 0, 2),
        Scan((0,), 1, 63, 2, 1),
        Scan((0,), 1, 63, 1, 0),
        *(Scan((component,), 9, 63) for component in chroma),
    ]


def random_script(rng, count):
    """Draw scans that may come next, until every bit is sent. Some scripts stop once libjpeg would not smooth them."""
    unseen = 99
    shifts = np.full((count, 64), unseen)
    stops_early, has_restarts = rng.random(2) < 0.3
    script = []
    while shifts[:, : 10 if stops_early else 64].any():
        component, index = rng.choice(np.argwhere(shifts))
        if shifts[component, 0] == unseen or (shifts[component, 0] and rng.random() < 0.2):
            index = 0
        before = shifts[component, index]
        components, first, last = [component], index, index
        if index == 0:
            components = [c for c in range(count) if c == component or (shifts[c, 0] == before and rng.random() < 0.6)]
        else:
            while first > 1 and shifts[component, first - 1] == before and rng.random() < 0.98:
                first -= 1
            while last < 63 and shifts[component, last + 1] == before and rng.random() < 0.98:
                last += 1
        after = rng.choice([0, 0, 1, 1, 2, 4]) if before == unseen else before - 1
        shifts[components, first : last + 1] = after
        restart_mcus = rng.choice([0, 1, 2, 5, 70]) if has_restarts else 0
        numbers = first, last, 0 if before == unseen else before, after, restart_mcus
        script.append(Scan(tuple(map(int, components)), *map(int, numbers)))
    return script


def quantised(samples, down, across, steps):
    """Transform a plane to [down, across, 64] coefficients, in zigzag order."""
    padded = np.pad(samples - 128.0, [(0, 8 * down - samples.shape[0]), (0, 8 * across - samples.shape[1])], "edge")
    blocks = COSINES @ padded.reshape(down, 8, across, 8).swapaxes(1, 2) @ COSINES.T
    return np.rint(blocks.reshape(down, across, 64)[..., ZIGZAG] / steps).astype(int)


def binary(number, length):
    return format(number, f"0{length}b") if length else ""


def size_and_bits(value):
    size = abs(value).bit_length()
    return size, binary(value if value >= 0 else value + 2**size - 1, size)


# An interval is coded as a list of tokens. Each is a table's slot and a symbol, or else None; and the bits that follow.


def dc_tokens(scan, blocks):
    tokens, last_dcs = [], collections.defaultdict(int)
    for component, block in blocks:
        dc = block[0] >> scan.shift
        if scan.previous_shift:
            tokens.append((None, str(dc & 1)))
        else:
            size, bits = size_and_bits(dc - last_dcs[component])
            tokens.append(((component, size), bits))
        last_dcs[component] = dc
    return tokens


def tokens_of_band(scan, slot, block):
    """Code a block up to its last new coefficient. Also give the corrections after that, or None if it is the last."""
    band = block[scan.first : scan.last + 1]
    magnitudes = [abs(value) >> scan.shift for value in band]
    is_new = [magnitude == 1 if scan.previous_shift else magnitude > 0 for magnitude in magnitudes]
    tokens, zeros, corrections = [], 0, ""
    for index, (value, magnitude) in enumerate(zip(band, magnitudes)):
        if is_new[index]:
            size, bits = size_and_bits(magnitude if value > 0 else -magnitude)
            tokens.append(((slot, zeros << 4 | size), bits + corrections))
            zeros, corrections = 0, ""
        elif magnitude:
            corrections += str(magnitude & 1)
        else:
            zeros += 1
            if zeros == 16 and any(is_new[index:]):
                tokens.append(((slot, SIXTEEN_ZEROS), corrections))
                zeros, corrections = 0, ""
    return tokens, None if is_new[-1] else corrections


def ac_tokens(scan, blocks):
    slot, tokens, ended = scan.components[0], [], []  # `ended` has the corrections of each block that awaits its end

    def end_bands():
        if ended:
            run = len(ended).bit_length() - 1
            tokens.append(((slot, run << 4), binary(len(ended) - 2**run, run) + "".join(ended)))
            ended.clear()

    for _, block in blocks:
        own_tokens, corrections = tokens_of_band(scan, slot, block)
        if own_tokens or len(ended) == LONGEST_RUN_OF_BLOCKS:
            end_bands()
        tokens += own_tokens
        if corrections is not None:
            ended.append(corrections)
    end_bands()
    return tokens


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + bytes(body)


def random_code(rng, symbols):
    """Give each symbol a code of any length, so that long ones are common. Also give the counts of each length."""
    lengths = np.sort(rng.integers(1, rng.choice([2, 9, 17]), len(symbols)))
    while np.sum(0.5**lengths) >= 1:
        lengths[lengths == lengths[0]] += 1
    codes, code, previous_length = {}, 0, 0
    for symbol, length in zip(symbols, lengths.tolist()):
        code <<= length - previous_length
        codes[symbol] = binary(code, length)
        code, previous_length = code + 1, length
    return codes, np.bincount(lengths, minlength=17)[1:].tolist()


def stuffed(bits):
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")


def coded_scan(rng, scan, mcus):
    """Write a scan, with the segments that it needs. An MCU is a list of components and their blocks."""
    tokens_of = dc_tokens if scan.first == 0 else ac_tokens
    step = scan.restart_mcus or len(mcus)
    intervals = [
        tokens_of(scan, [each for mcu in mcus[start : start + step] for each in mcu])
        for start in range(0, len(mcus), step)
    ]
    file, codes = segment(0xDD, struct.pack(">H", scan.restart_mcus)), {None: ""}
    used = {key for tokens in intervals for key, _ in tokens if key}
    for slot in {slot for slot, _ in used}:
        symbols = rng.permutation(sorted(symbol for each, symbol in used if each == slot)).tolist()
        own_codes, counts = random_code(rng, symbols)
        codes |= {(slot, symbol): code for symbol, code in own_codes.items()}
        file += segment(0xC4, [(scan.first > 0) << 4 | slot, *counts, *symbols])

    slots = [byte for component in scan.components for byte in (component + 1, component * 0x11)]
    file += segment(0xDA, [len(scan.components), *slots, scan.first, scan.last, scan.previous_shift << 4 | scan.shift])
    for index, tokens in enumerate(intervals):
        if index:
            file += bytes([0xFF, 0xD0 + (index - 1) % 8])
        file += stuffed("".join(codes[key] + bits for key, bits in tokens))
    return file


def encode(rng, pixels, sampling, script, coarseness=4.0):
    """Write [H, W, 3] bytes as a file's Y, Cb and Cr. `coarseness` scales the quantiser, whose steps are 1 at 0."""
    height, width, _ = pixels.shape
    down, across = LUMA_BLOCKS[sampling]
    mcus_down, mcus_across = -(-height // (8 * down)), -(-width // (8 * across))
    steps = np.clip(1 + coarseness * np.linspace(1, 6, 64), 1, 255).astype("u1")
    planes = [quantised(pixels[..., 0], mcus_down * down, mcus_across * across, steps).tolist()]
    frame = [1, across << 4 | down, 0]
    for component in [] if sampling == "grey" else [1, 2]:
        planes.append(quantised(pixels[::down, ::across, component], mcus_down, mcus_across, steps).tolist())
        frame += [component + 1, 0x11, 0]

    def mcu_of(components, y, x):
        luma = [(0, planes[0][y * down + i][x * across + j]) for i in range(down) for j in range(across)]
        return luma * (0 in components) + [(each, planes[each][y][x]) for each in components if each]

    file = b"\xff\xd8" + segment(0xDB, [0, *steps])
    file += segment(0xC2, struct.pack(">BHHB", 8, height, width, len(planes)) + bytes(frame))
    for scan in script:
        if scan.components == (0,):  # luma alone has only the blocks that hold pixels
            mcus = [[(0, block)] for row in planes[0][: -(-height // 8)] for block in row[: -(-width // 8)]]
        else:
            mcus = [mcu_of(scan.components, y, x) for y in range(mcus_down) for x in range(mcus_across)]
        file += coded_scan(rng, scan, mcus)
    return file + b"\xff\xd9"

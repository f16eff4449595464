"""Times one resize with Pillow-SIMD, which replaces Pillow and so needs a process of its own."""

import pickle
import statistics
import sys
import timeit

import PIL
from PIL import Image

assert ".post" in PIL.__version__, "Pillow-SIMD is not installed: run `make bench`"
pixels, old, new, resample = pickle.load(sys.stdin.buffer)
image = Image.frombytes("RGB", old, pixels)
print(statistics.median(timeit.repeat(lambda: image.resize(new, resample), number=1, repeat=300)))

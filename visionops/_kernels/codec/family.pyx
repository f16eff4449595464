"""The inner loops of decoding JPEG and PNG files, with the pixels of libjpeg-turbo and so of Pillow.

These kernels read untrusted files. They take only what is ordinary. For anything else they return an obstacle, a few
words that say why, and the caller gives the file to the library, which has the last word on odd and damaged files.

A JPEG passes through these files, each of which opens by saying how its stage works:

    header.pxi      the segments before the pixels, checked and copied
    scan.pxi        the compressed bits, freed of markers and stuffing

Then a baseline file becomes coefficients in one way:

    tables.pxi      look-up tables that decode up to two Huffman symbols at once
    streams.pxi     bits to coefficients, by up to four streams in turn
    windows.pxi     where the streams start, and how their results are joined

and a progressive file in another:

    script.pxi      which scans there are, and whether they fit together
    symbols.pxi     bits to symbols, and the scans that need no more than that
    refinement.pxi  the scans that add a bit to each AC coefficient
    progressive.pxi the order in which the scans are run

The rest is the same for both:

    blocks.pxi      each block's place in the image
    idct.pxi        coefficients to samples, 16 blocks at a time
    colour.pxi      samples to pixels

jpeg.pxi holds the class that Python sees.

A PNG passes through png.pxi, which undoes its filters, and channels.pxi, which writes its rows. turning.pxi sets the
pixels of either format upright.
"""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

from visionops._core.jobs cimport CACHE_LINE, Scratch
from visionops._core.views cimport View, packed_data, require
from visionops._kernels.common.images cimport Image, image_of, row_address
from visionops._kernels.common.memory cimport divide_up
from visionops._kernels.common.rows cimport has_whole_pixels
from visionops._kernels.simd.decoding cimport *
from visionops._kernels.simd.primitives cimport *

include "common.pxi"
include "header.pxi"
include "scan.pxi"
include "idct.pxi"
include "colour.pxi"
include "blocks.pxi"
include "tables.pxi"
include "streams.pxi"
include "windows.pxi"
include "symbols.pxi"
include "refinement.pxi"
include "script.pxi"
include "progressive.pxi"
include "jpeg.pxi"
include "channels.pxi"
include "png.pxi"
include "turning.pxi"

# Look-ups and histograms. Their addresses depend on the data, so they are scalar.

cdef inline void look_up_words(
    const uint8_t* source, char* target, Py_ssize_t count, const uint32_t* table
) noexcept nogil:
    """Look up each channel of some pixels.

    Each channel's part of the table is already shifted into that channel's place.
    """
    cdef uint32_t word
    cdef Py_ssize_t i
    for i in range(count):
        word = table[source[4 * i]] | table[256 + source[4 * i + 1]] | table[512 + source[4 * i + 2]]
        memcpy(target + 4 * i, &word, 4)


cdef inline void look_up_plane(
    const uint8_t* source, Py_ssize_t step, char* target, Py_ssize_t count, const uint8_t* table
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(count // 8):
        for k in range(8):
            target[8 * i + k] = <char>table[source[k * step]]
        source += 8 * step
    for k in range(count % 8):
        target[count - count % 8 + k] = <char>table[source[k * step]]


cdef struct Run:  # bytes in which `period` channels take turns; only the first `bands` count
    const char* data
    Py_ssize_t size
    int period, bands


cdef inline void count_levels(const Run* run, int64_t[264]* counts) noexcept nogil:
    """Count the levels of a run of bytes.

    Neighbours are often equal, so they count apart, or each would wait for the last. Byte i goes to row i % 12.
    """
    cdef const uint8_t* data = <const uint8_t*>run.data
    cdef Py_ssize_t size = run.size, i, k
    if run.bands < run.period:
        for i in range(size // 12):
            for k in range(12):
                if k % 4 < 3:
                    counts[k][data[12 * i + k]] += 1
    else:
        for i in range(size // 12):
            for k in range(12):
                counts[k][data[12 * i + k]] += 1
    for k in range(size % 12):
        counts[k][data[size - size % 12 + k]] += 1


cdef void equalize_band(int64_t[264]* counts, int band, int period, uint8_t* table) noexcept nogil:
    """Make a table that spreads the pixels, apart from those of the highest level, evenly over 255 steps."""
    cdef int64_t[256] totals
    cdef int64_t below = 0, highest = 0, step, level = 0
    cdef int i, k
    memset(totals, 0, sizeof(totals))
    for k in range(12 // period):
        for i in range(256):
            totals[i] += counts[band + k * period][i]
    for i in range(256):
        below, highest = below + totals[i], totals[i] or highest
    step = (below - highest) // 255
    below = step // 2
    for i in range(256):
        while level < 255 and below >= (level + 1) * step:
            level += 1
        table[i], below = <uint8_t>(level if step else i), below + totals[i]


cdef inline void widen_range(const Run* run, vs* least, vs* greatest) noexcept nogil:
    """Widen the least and greatest levels to hold a run of bytes.

    Lane i of the three vectors together is for channel i % period.
    """
    cdef Py_ssize_t done = 0
    cdef vs[3] low, high
    cdef int16_t* lanes
    cdef vs levels
    cdef int k
    for k in range(3):
        low[k], high[k] = least[k], greatest[k]
    while done + 6 * LANES <= run.size:
        for k in range(3):
            levels = vs_load_bytes(run.data + done + 2 * LANES * k)
            low[k], high[k] = vs_min(low[k], levels), vs_max(high[k], levels)
        done += 6 * LANES
    for k in range(3):
        least[k], greatest[k] = low[k], high[k]
    for k in range(run.size - done):
        lanes = <int16_t*>least
        lanes[k] = min(lanes[k], <int16_t><uint8_t>run.data[done + k])
        lanes = <int16_t*>greatest
        lanes[k] = max(lanes[k], <int16_t><uint8_t>run.data[done + k])


cdef void band_range(const vs* least, const vs* greatest, int band, int period, int* low, int* high) noexcept nogil:
    cdef int k
    low[0], high[0] = 255, 0
    for k in range(6 * LANES // period):
        low[0] = min(low[0], (<const int16_t*>least)[band + k * period])
        high[0] = max(high[0], (<const int16_t*>greatest)[band + k * period])


cdef Run first_row(View picture, Image* image) except *:
    require(picture.array.ndim == 3 and picture.array.itemsize == 1, "not a picture")
    image[0] = image_of(&picture.array, True)
    require(image.channels == (4 if picture.array.is_padded else 1), "not a picture")
    return Run(NULL, image.width * image.channels, <int>image.channels, 3 if picture.array.is_padded else 1)


def equalizing_table(View picture not None):
    """Make 256 levels for each band of a Pillow image."""
    cdef Image image
    cdef Run run = first_row(picture, &image)
    cdef int64_t[12][264] counts  # the gaps part cache sets
    cdef uint8_t[768] table
    cdef Py_ssize_t i
    with nogil:
        memset(counts, 0, sizeof(counts))
        for i in range(image.height):
            run.data = row_address(&image, i)
            count_levels(&run, counts)
        for i in range(run.bands):
            equalize_band(counts, <int>i, run.period, table + 256 * i)
    return (<char*>table)[:256 * run.bands]


def stretching_table(View picture not None):
    """Make Pillow's autocontrast table: each band's least level goes to 0, and its greatest to 255."""
    cdef Image image
    cdef Run run = first_row(picture, &image)
    cdef vs[3] least, greatest
    cdef uint8_t[768] table
    cdef Py_ssize_t i, level
    cdef int low, high
    cdef double scale
    with nogil:
        for i in range(3):
            least[i], greatest[i] = vs_splat(255), vs_splat(0)
        for i in range(image.height):
            run.data = row_address(&image, i)
            widen_range(&run, least, greatest)
        for i in range(run.bands):
            band_range(least, greatest, <int>i, run.period, &low, &high)
            if high == low:
                low, high = 0, 255
            scale = 255.0 / (high - low)
            for level in range(256):
                table[256 * i + level] = <uint8_t>min(max(<int>(level * scale + -low * scale), 0), 255)
    return (<char*>table)[:256 * run.bands]


@cython.final
cdef class Equalize(RowJob):
    """Of uint8 [..., C, H, W] with up to 4 channels. A unit is a whole plane."""

    def __cinit__(self, source, target):
        self.describe(source, target, False, 1 << 40)
        require(source.shape == target.shape and self.source.itemsize == self.target.itemsize == 1, "the images differ")
        require(self.together <= 4, "too many channels")
        self.owners, self.nanoseconds = (source, target), 0.7 * self.targets.size

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t pixel = self.together, step = target.col_stride, width = source.width, y, c, i
        cdef int64_t[12][264] counts
        cdef uint8_t[256] table
        cdef const uint8_t* row
        cdef char* output
        if source.row_stride == width * pixel and target.row_stride == width * step:
            width, bottom = width * bottom, 1
        cdef Run run = Run(NULL, width * pixel, <int>pixel, <int>pixel)
        memset(counts, 0, sizeof(counts))
        for y in range(bottom):
            run.data = row_address(source, y)
            count_levels(&run, counts)
        for c in range(pixel):
            equalize_band(counts, <int>c, run.period, table)
            for y in range(bottom):
                row, output = <const uint8_t*>pixel_address(source, c, y, 0), pixel_address(target, c, y, 0)
                if step == 1:
                    look_up_plane(row, pixel, output, width, table)
                else:
                    for i in range(width):
                        output[i * step] = <char>table[row[i * pixel]]


cdef inline void widen_float_range(
    const char* row, Py_ssize_t length, vf* least, vf* greatest, vf* flaws
) noexcept nogil:
    """Do as widen_range does. flaws become NaN if a value is NaN or -0, whose order with 0 is torch's own affair."""
    cdef vf[3] low, high
    cdef vm is_odd = vm_splat(False)
    cdef Py_ssize_t done = 0
    cdef float value
    cdef vf values
    cdef int k
    for k in range(3):
        low[k], high[k] = least[k], greatest[k]
    while done + 3 * LANES <= length:
        for k in range(3):
            values = vf_load(row + 4 * (done + LANES * k))
            low[k], high[k] = vf_min(low[k], values), vf_max(high[k], values)
            is_odd = vm_or(is_odd,
                           vm_or(vm_not(vf_equal(values, values)), vi_equal(vf_bits(values), vi_splat(INT32_MIN))))
        done += 3 * LANES
    for k in range(3):
        least[k], greatest[k] = low[k], high[k]
    for k in range(length - done):
        memcpy(&value, row + 4 * (done + k), 4)
        (<float*>least)[k], (<float*>greatest)[k] = min((<float*>least)[k], value), max((<float*>greatest)[k], value)
        is_odd = vm_or(is_odd, vm_splat(value != value or load_word(&value) == INT32_MIN))
    flaws[0] = vf_select(is_odd, vf_splat(NAN), flaws[0])


@cython.final
cdef class Extremes(RowJob):
    """The least and greatest of each plane of uint8 or float32 [..., C, H, W], as float32 [..., C, 1, 2].

    There are 1 or 3 channels. Both are NaN if the image has a NaN or a -0.
    """

    def __cinit__(self, source, target):
        self.describe(source, target, False, 1)
        require(self.source.itemsize in (1, 4) and self.together in (1, 3), "unsupported images")
        require(self.target.itemsize == 4 and self.target.height == 1 and self.target.width == 2, "the target is wrong")
        self.owners, self.nanoseconds = (source, target), 0.05 * self.sources.size * self.source.itemsize

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        cdef Py_ssize_t length = source.width * self.together, rows = source.height, y, c, k
        cdef vs[3] least_bytes, greatest_bytes
        cdef vf[3] least, greatest
        cdef vf flaws = vf_splat(0)
        cdef float[2] found
        cdef int low, high
        if source.row_stride == length * source.itemsize:
            length, rows = length * rows, 1
        cdef Run run = Run(NULL, length, <int>self.together, <int>self.together)
        for k in range(3):
            least_bytes[k], greatest_bytes[k] = vs_splat(255), vs_splat(0)
            least[k], greatest[k] = vf_splat(INFINITY), vf_splat(-INFINITY)
        for y in range(rows):
            run.data = row_address(source, y)
            if source.itemsize == 1:
                widen_range(&run, least_bytes, greatest_bytes)
            else:
                widen_float_range(run.data, length, least, greatest, &flaws)
        for c in range(self.together):
            band_range(least_bytes, greatest_bytes, <int>c, run.period, &low, &high)
            found[0], found[1] = low if source.itemsize == 1 else INFINITY, high if source.itemsize == 1 else -INFINITY
            for k in range(3 * LANES // run.period):
                found[0] = min(found[0], (<float*>least)[c + k * run.period])
                found[1] = max(found[1], (<float*>greatest)[c + k * run.period])
            if not vm_all(vf_equal(flaws, flaws)):
                found[0] = found[1] = NAN
            memcpy(pixel_address(target, c, 0, 0), found, 8)

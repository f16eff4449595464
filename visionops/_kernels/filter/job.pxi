# What every filter has: images whose rows are contiguous, worked on a plane and a range of rows at a time.

@cython.internal
cdef class RowJob(Job):
    """A unit is `band` rows of one plane of the target. The channels of an interleaved image are one plane."""
    cdef Array sources, targets
    cdef Image source, target  # the first of each
    cdef Py_ssize_t together, planes, band, bands

    cdef int describe(self, View source, View target, bint channels_last, Py_ssize_t band) except -1:
        require(source is not None and target is not None and target.is_writable, "an image is missing")
        self.sources, self.targets = source.array, target.array
        require(self.sources.ndim == self.targets.ndim >= 2 and self.sources.size and self.targets.size, "no images")
        self.source, self.target = image_of(&self.sources, channels_last), image_of(&self.targets, channels_last)
        cdef Py_ssize_t images = image_count(&self.sources, &self.source), channels = self.source.channels
        require(channels == self.target.channels and images == image_count(&self.targets, &self.target),
                "the images do not match")
        self.together = channels if has_whole_pixels(&self.source) else 1
        require(self.together > 1 or self.source.col_stride == self.source.itemsize, "rows must be contiguous")
        self.planes, self.band, self.bands = channels // self.together, band, divide_up(self.target.height, band)
        self.units = images * self.planes * self.bands
        return 0

    cdef int require_same_layout(self) except -1:
        require(self.source.itemsize == self.target.itemsize, "the dtypes differ")
        require(has_whole_pixels(&self.target) if self.together > 1 else self.target.col_stride == self.target.itemsize,
                "the layouts differ")
        return 0

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        return 0

    cdef void filter_rows(
        self, const Image* source, const Image* target, Py_ssize_t channel, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        """Rows top to bottom of the plane at which the images start, which is that of `channel`."""
        pass

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Scratch scratch = Scratch(self.scratch_bytes())
        cdef Py_ssize_t plane, image, channel, end
        cdef Image source, target
        with nogil:
            while start < stop:
                plane = start // self.bands
                image, channel, end = plane // self.planes, plane % self.planes, min(stop, (plane + 1) * self.bands)
                source, target = self.source, self.target
                source.data += leading_offset(&self.sources, 3, image) + channel * source.channel_stride
                target.data += leading_offset(&self.targets, 3, image) + channel * target.channel_stride
                self.filter_rows(&source, &target, channel, (start - plane * self.bands) * self.band,
                                 min((end - plane * self.bands) * self.band, target.height), scratch.data)
                start = end
        return 0


cdef inline bint has_whole_pixels(const Image* image) noexcept nogil:
    """Whether the channels of a row lie pixel after pixel. The step between pixels means nothing if there is one."""
    return is_interleaved(image) or (image.width == 1 and image.channel_stride == image.itemsize)

"""A job on images whose rows are contiguous, which works on a plane and a range of rows at a time."""

from visionops._core.jobs cimport Job, Scratch
from visionops._core.views cimport View, leading_offset, require
from visionops._kernels.common.images cimport Image, image_count, image_of


cdef class RowJob(Job):
    """A unit is `band` rows of one plane of the target. The channels of an interleaved source are one plane."""

    cdef int describe(
        self, View source, View target, bint channels_last, Py_ssize_t band, bint whole=False
    ) except -1:
        """Check and record a job's two images.

        With `whole`, a unit has every plane of its rows, and the target may have any channels and layout.
        """
        require(source is not None and target is not None and target.is_writable, "an image is missing")
        self.sources, self.targets = source.array, target.array
        require(self.sources.ndim == self.targets.ndim >= 2 and self.sources.size and self.targets.size, "no images")
        self.source, self.target = image_of(&self.sources, channels_last), image_of(&self.targets, channels_last)
        cdef Py_ssize_t images = image_count(&self.sources, &self.source), channels = self.source.channels
        require((whole or channels == self.target.channels) and images == image_count(&self.targets, &self.target),
                "the images do not match")
        self.together = channels if has_whole_pixels(&self.source) else 1
        self.splits = self.together > 1 and not has_whole_pixels(&self.target)
        require(self.together > 1 or self.source.col_stride == self.source.itemsize, "rows must be contiguous")
        require(((whole or self.together > 1) and has_whole_pixels(&self.target))
                or self.target.col_stride == self.target.itemsize,
                "the target's rows must be contiguous")
        self.planes = 1 if whole else channels // self.together
        self.band, self.bands = band, (self.target.height + band - 1) // band
        self.units = images * self.planes * self.bands
        return 0

    cdef int require_same_layout(self) except -1:
        return require(self.source.itemsize == self.target.itemsize and not self.splits, "the layouts differ")

    cdef Py_ssize_t scratch_bytes(self) noexcept:
        return 0

    cdef void work_on_rows(
        self, const Image* source, const Image* target, Py_ssize_t plane, Py_ssize_t top, Py_ssize_t bottom,
        char* scratch,
    ) noexcept nogil:
        """Do rows top to bottom of the plane at which the images start. `plane` counts over all images and channels."""
        pass

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t size = self.scratch_bytes(), plane, image, channel, end
        cdef Scratch scratch = Scratch(size) if size else None
        cdef char* memory = scratch.data if size else NULL
        cdef Image source, target
        with nogil:
            while start < stop:
                plane = start // self.bands
                image, channel, end = plane // self.planes, plane % self.planes, min(stop, (plane + 1) * self.bands)
                source, target = self.source, self.target
                source.data += leading_offset(&self.sources, 3, image) + channel * source.channel_stride
                target.data += leading_offset(&self.targets, 3, image) + channel * target.channel_stride
                self.work_on_rows(&source, &target, image * source.channels + channel,
                                  (start - plane * self.bands) * self.band,
                                  min((end - plane * self.bands) * self.band, target.height), memory)
                start = end
        return 0

# cython: wraparound=True, boundscheck=True
"""An image argument of a public function, and its layout."""

from visionops._core.admission import readable
from visionops._core.checks import choice

cdef dict LAYOUTS = {"chw": False, "hwc": True}
cdef dict USUAL_SPELLINGS = {"CHW": False, "HWC": True}


def dimensions(tuple shape, bint channels_last):
    """Return channels, height and width of [..., C, H, W], [..., H, W, C] or [H, W]."""
    if len(shape) == 2:
        return 1, shape[0], shape[1]
    return (shape[-1], shape[-3], shape[-2]) if channels_last else (shape[-3], shape[-2], shape[-1])


cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t) sides_of(View view, bint channels_last) noexcept:
    """Return a view's channels, height and width, as `dimensions` does for a shape."""
    cdef const Py_ssize_t* end = view.array.shape + view.array.ndim
    if view.array.ndim == 2:
        return 1, end[-2], end[-1]
    if channels_last:
        return end[-1], end[-3], end[-2]
    return end[-3], end[-2], end[-1]


cpdef tuple resized(tuple shape, size, bint channels_last):
    height, width = size
    if channels_last and len(shape) > 2:
        return shape[:-3] + (height, width, shape[-1])
    return shape[:-2] + (height, width)


cdef class Image:
    """A checked array or tensor of at least 2 dimensions."""

    def __init__(self, image, layout):
        self.view = readable(image, "image")
        cdef tuple shape = self.view.shape
        if len(shape) < 2:
            raise ValueError(f"image must have at least 2 dimensions, not shape {shape}")
        known = not self.view.is_tensor if layout is None else USUAL_SPELLINGS.get(layout if type(layout) is str else 0)
        cdef bint last = choice(layout, "layout", LAYOUTS) if known is None else known
        self.channels, self.height, self.width = sides_of(self.view, last)
        self.channels_last = last
        if layout is None and self.channels > 4 and shape[-3 if last else -1] <= 4:
            assumed, likely = ("HWC", "CHW") if last else ("CHW", "HWC")
            raise ValueError(
                f"image of shape {shape} would have {self.channels} channels: "
                f'pass layout="{likely}", or layout="{assumed}" if that is meant'
            )

    @property
    def leading(self):
        return self.view.shape[:-3]

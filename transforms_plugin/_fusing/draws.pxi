# The draws of flips and crops. Stock makes a tensor for each number, which is a third of a small sample's time.
#
# Here torch's own generator fills a buffer that is kept, with the very numbers that stock's calls would give.

cdef enum:
    RESIZED_CROP_TRIES = 10

cdef object threads = threading.local()


@cython.final
cdef class Buffers:
    cdef View fraction, whole

    def __init__(self):
        with torch.inference_mode(False):  # or else they could not be filled outside that mode
            self.fraction = View(torch.empty(1, dtype=float32, device="cpu"))
            self.whole = View(torch.empty(1, dtype=torch.int64, device="cpu"))


cdef Buffers own_buffers():
    buffers = getattr(threads, "buffers", None)
    if buffers is None:
        buffers = threads.buffers = Buffers()
    return buffers


cdef double toss() except -1:
    cdef View fraction = own_buffers().fraction
    fraction.data.uniform_()
    return (<float*>fraction.array.data)[0]


cdef tuple draw_corner(spare_rows, spare_cols):
    """Draw a top and then a left, each from 0 up to what is spare."""
    cdef Buffers buffers = own_buffers()
    buffers.whole.data.random_(0, spare_rows + 1)
    top = (<int64_t*>buffers.whole.array.data)[0]
    buffers.whole.data.random_(0, spare_cols + 1)
    return top, (<int64_t*>buffers.whole.array.data)[0]


cdef tuple draw_resized_crop(step, Facts facts, tuple size):
    """Draw the top, left, height and width of a RandomResizedCrop."""
    cdef View fraction = own_buffers().fraction
    cdef const float* number = <const float*>fraction.array.data
    rows, cols = size
    for _ in range(RESIZED_CROP_TRIES):
        fraction.data.uniform_(step.scale[0], step.scale[1])
        area = rows * cols * <object>number[0]
        fraction.data.uniform_(*facts.log_ratios).exp_()
        ratio = <object>number[0]
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < width <= cols and 0 < height <= rows:
            return *draw_corner(rows - height, cols - width), height, width
    # It then takes the most of the middle that has an allowed shape.
    height = round(cols / min(step.ratio)) if cols / rows < min(step.ratio) else rows
    width = round(rows * max(step.ratio)) if cols / rows > max(step.ratio) else cols
    return (rows - height) // 2, (cols - width) // 2, height, width


cdef crop_of_v1(step, tuple size):
    """Draw the crop of v1's RandomCrop, from an image that is padded already."""
    height, width = step.size
    spare_rows, spare_cols = size[0] - height, size[1] - width
    if spare_rows < 0 or spare_cols < 0 or spare_rows == spare_cols == 0:  # it raises, or draws nothing
        return step.get_params(_draws.stand_in(size), step.size)
    return *draw_corner(spare_rows, spare_cols), height, width


cdef drawn_for_crop_of_v2(step, tuple size):
    """Draw the parameters of v2's RandomCrop."""
    left, right, top, bottom = step.padding or (0, 0, 0, 0)
    height, width = step.size
    spare_rows, spare_cols = top + size[0] + bottom - height, left + size[1] + right - width
    if spare_rows <= 0 or spare_cols <= 0:  # it pads more, raises, or draws less
        return step.make_params([_draws.stand_in(size)])
    padding = [left, top, right, bottom]
    drawn = {"height": height, "width": width, "needs_crop": True, "padding": padding, "needs_pad": any(padding)}
    drawn["top"], drawn["left"] = draw_corner(spare_rows, spare_cols)
    return drawn

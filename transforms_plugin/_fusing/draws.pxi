# The draws of flips and of RandomCrop, which are a third of a small sample's time when each makes a tensor.
#
# torch's own generator fills a buffer that is kept, with the very numbers that torch.rand and torch.randint would give.

cdef object buffers = threading.local()


cdef View buffer_for(name, dtype):
    view = getattr(buffers, name, None)
    if view is None:
        with torch.inference_mode(False):  # or else it could not be filled outside that mode
            view = View(torch.empty(1, dtype=dtype, device="cpu"))
        setattr(buffers, name, view)
    return view


cdef double toss() except -1:
    cdef View number = buffer_for("fraction", float32)
    number.data.uniform_()
    return (<float*>number.array.data)[0]


cdef int64_t draw_up_to(most) except -1:
    cdef View number = buffer_for("whole", int64)
    number.data.random_(0, most + 1)
    return (<int64_t*>number.array.data)[0]


cdef crop_of_v1(step, tuple size):
    """Draw the crop of v1's RandomCrop, from an image that is padded already."""
    height, width = step.size
    spare_rows, spare_cols = size[0] - height, size[1] - width
    if spare_rows < 0 or spare_cols < 0 or spare_rows == spare_cols == 0:  # it raises, or draws nothing
        return step.get_params(_draws.stand_in(size), step.size)
    top = draw_up_to(spare_rows)
    return top, draw_up_to(spare_cols), height, width


cdef drawn_for_crop_of_v2(step, tuple size):
    """Draw the parameters of v2's RandomCrop."""
    left, right, top, bottom = (0, 0, 0, 0) if step.padding is None else step.padding
    height, width = step.size
    spare_rows, spare_cols = top + size[0] + bottom - height, left + size[1] + right - width
    if spare_rows <= 0 or spare_cols <= 0:  # it pads more, raises, or draws less
        return step.make_params([_draws.stand_in(size)])
    padding = [left, top, right, bottom]
    drawn = {"height": height, "width": width, "needs_crop": True, "padding": padding, "needs_pad": any(padding)}
    drawn["top"] = draw_up_to(spare_rows)
    drawn["left"] = draw_up_to(spare_cols)
    return drawn

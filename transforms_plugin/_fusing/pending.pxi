# An image that is only described so far. Its pixels are made once, when something needs them.
#
# It is a source of bytes, at most one resize, a window on that, a table of levels, and the type and strides that
# stock's result would have by now. A flip turns the window round, a crop narrows it, and a padding stretches it past
# the part of the image that is kept.

cdef struct Span:  # the window along one axis
    Py_ssize_t start, step, count  # its pixel i shows the image's start + i*step, where step is 1 or -1
    Py_ssize_t low, high  # the image is kept from low to before high

# These are refused for tensors, even where the size stays the same.
cdef tuple PILLOWS_MODES = (InterpolationMode.LANCZOS, InterpolationMode.BOX, InterpolationMode.HAMMING)


cdef inline Span whole_span(Py_ssize_t side) noexcept:
    return Span(0, 1, side, 0, side)


cdef inline Span moved_span(Span span, Py_ssize_t first, Py_ssize_t count) noexcept:
    return Span(span.start + first * span.step, span.step, count, span.low, span.high)


cdef inline Span flipped_span(Span span) noexcept:
    return Span(span.start + (span.count - 1) * span.step, -span.step, span.count, span.low, span.high)


cdef inline Span keeping_what_shows(Span span) noexcept:
    cdef Py_ssize_t lowest = span.start if span.step == 1 else span.start - span.count + 1
    cdef Py_ssize_t low = max(lowest, span.low), high = min(lowest + span.count, span.high)
    if low >= high:
        low = high = 0
    return Span(span.start, span.step, span.count, low, high)


cdef inline Span counted_from_low(Span span) noexcept:
    return Span(span.start - span.low, span.step, span.count, 0, span.high - span.low)


cdef inline range_of(Span span):
    return range(span.start, span.start + span.count * span.step, span.step)


@cython.final
cdef class Pending:
    """Each method that takes a step returns False, having changed nothing, if the step must run as it is."""
    cdef object original
    cdef View source  # [..., C, H, W] of a tensor, and otherwise [H, W, C]
    cdef Py_ssize_t channels
    cdef bint is_flat  # a mask of [H, W], to which `source` adds a channel
    cdef object resize
    cdef Span rows, cols
    cdef object overhang
    cdef object levels
    cdef object kind  # the type that it would have
    cdef object layout  # None until it is a tensor
    cdef bint is_copy  # whether stock would have left the caller's memory by now
    cdef bint is_readonly  # as a PIL image may be that stock has just padded through NumPy
    # A crop of a tensor is a view. These describe the tensor that it is a view of, if it is one.
    cdef object whole_layout
    cdef Span whole_rows, whole_cols

    cdef tuple size(self):
        return self.rows.count, self.cols.count

    cdef bint is_in_the_way_of(self, move) except -1:
        """Tell whether a move must start from real pixels. Only a crop may come before a resize."""
        if move.size is None or not self.is_copy:
            return False
        cdef bint is_mirrored = self.rows.step < 0 or self.cols.step < 0
        return self.layout is not None or self.resize is not None or is_mirrored or self.levels.is_padded

    cdef bint move(self, step, Facts facts, move) except -1:
        padding, crop, size, flip = move.padding, move.crop, move.size, move.flip
        if self.kind is ndarray or (crop is not None and not self.can_crop(crop, padding)):
            return False
        if size is not None:
            return self.take_resize(step, facts, crop, size)
        if flip:
            return self.flip(flip)
        if padding is not None and not self.pad(step, facts, padding):
            return False
        if crop is not None:
            self.crop(crop)
        return True

    cdef bint convert(self, step, Facts facts) except -1:
        """Take a step that changes each level alone, or only the type."""
        after = self.levels.branches.get(facts.key) or self.levels.converted(step, facts)
        if after is None:
            return False
        kind = type(after.ramp)
        if self.layout is None or after.is_copy:
            layout = self.layout_after(step, facts, after)
            if layout is None:
                return False
            count("to_image" if self.kind is ndarray and facts.op != "to_tensor" else facts.op)
            self.note_copy(layout)
        elif after.table != self.levels.table:  # in place
            if self.whole_layout is not None:
                return False
            count(facts.op)
        elif self.is_flat and kind is not self.kind:
            return False
        self.levels, self.kind = after, kind
        return True

    cdef layout_after(self, step, Facts facts, after):
        """Give the layout after a conversion. Its levels remember the last, since most samples have one size."""
        before = self.size() if self.layout is None else self.layout
        cdef tuple last = after.last_layouts
        if last is not None and last[0] == before and self.kind is not ndarray:
            return last[1]
        if self.layout is None:
            layout = layout_as_tensor(facts, self.original, (self.channels, self.rows.count, self.cols.count))
        else:
            layout = layout_after_conversion(step, self.layout)
        after.last_layouts = before, layout
        return layout

    cdef void note_copy(self, layout) noexcept:
        """Note that stock would have made a new image."""
        self.layout, self.is_copy, self.is_readonly, self.whole_layout = layout, True, False, None
        if layout is None:
            self.kind = Picture

    cdef bint can_crop(self, crop, padding) except -1:
        top, left, height, width = crop
        rows, cols = self.size()
        if padding is not None:
            rows, cols = rows + padding[1] + padding[3], cols + padding[0] + padding[2]
        if self.layout is None and Image.MAX_IMAGE_PIXELS is not None and height * width > Image.MAX_IMAGE_PIXELS:
            return False  # Pillow warns of a bomb
        return 0 <= top < top + height <= rows and 0 <= left < left + width <= cols

    cdef int crop(self, crop) except -1:
        top, left, height, width = crop
        if self.layout is None:
            self.note_copy(None)
        else:
            if self.whole_layout is None:
                self.whole_layout, self.whole_rows, self.whole_cols = self.layout, self.rows, self.cols
            self.layout = self.layout.narrow(-2, height).narrow(-1, width)
        self.rows, self.cols = moved_span(self.rows, top, height), moved_span(self.cols, left, width)
        return 0

    cdef bint flip(self, int axis) except -1:
        layout = None if self.layout is None else self.layout.clone()
        if layout is not None and not can_allocate(layout):
            return False
        self.note_copy(layout)
        if axis == -1:
            self.cols = flipped_span(self.cols)
        else:
            self.rows = flipped_span(self.rows)
        return True

    cdef bint pad(self, step, Facts facts, padding) except -1:
        cdef Py_ssize_t height = self.rows.count, width = self.cols.count, left, top, right, bottom
        overhang = facts.overhang
        if overhang is None or min(padding) < 0 or not 0 < max(padding) <= MAX_SIDE - max(height, width):
            return False
        left, top, right, bottom = padding
        if overhang is not FILL and (self.levels.is_padded or max(top, bottom) >= height or max(left, right) >= width):
            return False
        after = self.levels.branches.get((facts.key, self.kind)) or self.levels.padded(facts, self.kind)
        if after is None:
            return False
        layout = self.layout
        if layout is not None:
            if type(step) is v2.CenterCrop:  # it calls torch's padding in a way of its own
                return False
            layout = layout_after_padding(layout, (left, right, top, bottom), facts.padding_mode, facts.is_v2)
            if not can_allocate(layout):
                return False
            count("pad")
        self.note_copy(layout)
        self.levels, self.overhang = after, overhang
        self.is_readonly = overhang is not FILL and layout is None and after.ramp.readonly
        self.rows = moved_span(keeping_what_shows(self.rows), -top, top + height + bottom)
        self.cols = moved_span(keeping_what_shows(self.cols), -left, left + width + right)
        return True

    cdef bint take_resize(self, step, Facts facts, crop, size) except -1:
        """Take a resize, after a crop if there is one. `is_in_the_way_of` has made sure that no more came before."""
        top, left, height, width = crop or (0, 0, *self.size())
        mode = facts.interpolation
        if mode is None or (self.layout is None and step.antialias is False):  # for which torchvision warns
            return False
        if self.kind is Mask:
            if mode is InterpolationMode.NEAREST_EXACT:  # whether a mask gets it depends on the step and the release
                return False
            mode = InterpolationMode.NEAREST
        if size == (height, width) and mode not in PILLOWS_MODES:
            if crop is not None:
                self.crop(crop)
            return True

        rows, cols = range_of(moved_span(self.rows, top, height)), range_of(moved_span(self.cols, left, width))
        if self.layout is None:
            resize = None if self.channels == 4 else resizes.of_picture(self.source, rows, cols, size, mode)
        else:
            part = self.source.data[..., rows.start:rows.stop, cols.start:cols.stop]
            resize = resizes.of_tensor(part, size, mode, step.antialias, is_v2=facts.is_v2)
        if resize is None:
            return False
        count("resize")
        self.note_copy(None if self.layout is None else resize.layout)
        self.resize, self.rows, self.cols = resize, whole_span(size[0]), whole_span(size[1])
        return True

    cdef made(self):
        """Return the image that stock would have by now."""
        cdef Py_ssize_t top, left
        if not self.is_copy and self.whole_layout is None and self.kind is type(self.original):
            return self.original
        if self.layout is None:
            return self.as_picture()
        if self.whole_layout is None:
            tensor = self.as_tensor(self.layout, self.rows, self.cols)
        else:
            top, left = abs(self.rows.start - self.whole_rows.start), abs(self.cols.start - self.whole_cols.start)
            tensor = self.as_tensor(self.whole_layout, self.whole_rows, self.whole_cols)
            tensor = tensor[..., top:top + self.rows.count, left:left + self.cols.count]
        if self.kind is Tensor:
            return tensor
        if self.is_copy and self.whole_layout is None and not self.is_flat:
            tensor.__class__ = self.kind  # nobody else has seen it, and `as_subclass` would make a second tensor
            return tensor
        return (tensor[0] if self.is_flat else tensor).as_subclass(self.kind)

    cdef as_tensor(self, layout, Span rows, Span cols):
        if not self.is_copy:
            return self.source.data
        cdef View target = layout.allocate()
        self.write(target, rows, cols)
        return target.data

    cdef as_picture(self):
        ramp = self.levels.ramp
        like = self.original if ramp.info else NO_INFO
        picture, pixels = pictures.new(like, ramp.mode, (self.cols.count, self.rows.count))
        self.write(pixels, self.rows, self.cols)
        if self.overhang is not FILL and ramp.mode == "RGB":  # stock's has been through NumPy, which resets this byte
            np.asarray(pixels)[..., 3] = 255
        if self.is_readonly:
            picture.readonly = 1
        return picture

    cdef bint can_resize_into(self, View target, Span rows, Span cols) except -1:
        """Tell whether the resize alone gives the result, so that nothing is left for the window's kernel."""
        if self.overhang is not FILL or rows.high - rows.low < rows.count or cols.high - cols.low < cols.count:
            return False
        if self.levels.table is not None or self.source.is_tensor != target.is_tensor:
            return False
        if target.is_tensor and target.has_whole_pixels() and not self.source.has_whole_pixels():
            return False
        return self.resize.can_mirror or rows.step == cols.step == 1

    cdef int write(self, View target, Span rows, Span cols) except -1:
        cdef View source = self.source
        if self.resize is not None:
            if self.overhang is FILL:
                rows, cols = keeping_what_shows(rows), keeping_what_shows(cols)
            if self.can_resize_into(target, rows, cols):
                self.resize.write(target, range_of(rows), range_of(cols))
                return 0
            if rows.low < rows.high and cols.low < cols.high:
                source = self.resize.allocate(rows.high - rows.low, cols.high - cols.low)
                self.resize.write(source, range(rows.low, rows.high), range(cols.low, cols.high))
                rows, cols = counted_from_low(rows), counted_from_low(cols)
            else:  # all of it is fill
                rows.low = rows.high = cols.low = cols.high = 0
        down, across = (rows.start, rows.step, rows.low, rows.high), (cols.start, cols.step, cols.low, cols.high)
        fill, table, line = self.levels.fill, self.levels.table, self.levels.line
        _kernels.active.pixel.Window(source, target, down, across, self.overhang, fill, table, line).complete()
        return 0

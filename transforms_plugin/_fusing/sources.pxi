# Says which values can be the source of a pending image: PIL images, tensors and arrays, all of bytes.

cdef enum:
    MOST_TABLES = 64  # each channel has one

cdef tuple MODES = ("RGB", "L", "RGBA")


cdef pending(value):
    """Return a pending image that starts from a value, or else the value itself."""
    kind = type(value)
    if kind is Tensor or kind in WRAPPERS:
        return from_tensor(value)
    if isinstance(value, Picture):
        return from_picture(value)
    return from_array(value) if kind is ndarray else value


cdef made(value):
    return (<Pending>value).made() if type(value) is Pending else value


cdef Pending untouched(original, View source, Py_ssize_t channels, first_levels):
    cdef Pending image = Pending()
    cdef int rows_axis = source.array.ndim - (2 if source.is_tensor else 3)
    image.original, image.source, image.channels, image.levels = original, source, channels, first_levels
    image.kind, image.overhang = type(original), FILL
    image.rows, image.cols = whole_span(source.array.shape[rows_axis]), whole_span(source.array.shape[rows_axis + 1])
    return image


cdef from_picture(picture):
    mode = picture.mode
    if mode not in MODES or "pillow" in _state.skipped or PILLOW.find_problem():
        return picture
    if type(picture) is not Picture and (check_picture(picture, MODES) or may_turn_as_it_loads(picture)):
        return picture
    source = pictures.read(picture)
    if source is None or picture.palette is not None:
        return picture
    channels = len(mode)
    return untouched(picture, source, channels, levels.untouched(Picture, channels))


cdef from_tensor(tensor):
    if tensor.dtype is not torch.uint8:
        return tensor
    cdef bint is_mask = type(tensor) is Mask, is_flat = is_mask and tensor.ndim == 2
    source = guard.any_image(tensor.as_subclass(Tensor)[None] if is_flat else tensor)
    if type(source) is not View or len(source.shape) > 4:
        return tensor
    channels = source.shape[len(source.shape) - 3]
    if channels not in (3, 4) and (source.has_whole_pixels() or (channels > MOST_TABLES and not is_mask)):
        return tensor
    # Masks come in any number, and all are treated alike.
    cdef Pending image = untouched(tensor, source, channels, levels.untouched(type(tensor), 1 if is_mask else channels))
    image.layout, image.is_flat = layouts.layout_of(source), is_flat
    return image


cdef from_array(array):
    if array.dtype != UINT8 or array.ndim not in (2, 3) or not array.flags.writeable:  # torch warns of the last
        return array
    pixels = np.atleast_3d(array)
    height, width, channels = pixels.shape
    if channels not in (1, 3, 4) or not (1 < height <= MAX_SIDE and 1 < width <= MAX_SIDE):
        return array
    down, across, step = pixels.strides
    if across != channels or down < width * across or not (step == 1 or (step == 0 and channels == 1)):
        return array
    return untouched(array, View(pixels), channels, levels.untouched(ndarray, channels))

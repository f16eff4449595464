# Says from types and sizes alone whether fusing can repay its own cost, which is about that of one cheap step.

cdef enum:
    FEWEST_PIXELS = 128 * 128  # for a run that only crops, flips and resizes

cdef tuple TO_PICTURE = (v1.ToPILImage, v2.ToPILImage)


def size_for_floor(compose, *inputs):
    """Give 0 for a call in which no run can gain, and otherwise None."""
    steps = compose.transforms
    if current_observer is not None or type(steps) not in LISTS or len(inputs) != 1:  # an observer is told why
        return None
    sample = inputs[0]
    if isinstance(sample, Tensor) and any([type(step) in TO_PICTURE for step in steps]):
        sample = None  # nothing is known of the picture
    return None if has_a_run_that_gains(steps, sample) else 0


cdef bint has_a_run_that_gains(steps, sample) except -1:
    cdef Py_ssize_t length = 0
    cdef bint is_tensor = isinstance(sample, Tensor), is_slow = False, resizes = False
    cdef bint has_alpha = isinstance(sample, Picture) and sample.mode == "RGBA"  # whose resize is not fused
    cdef Kind kind
    for step in steps:
        kind = KINDS.get(type(step))
        if kind is None or (kind.resizes and has_alpha):
            length, is_slow, resizes = 0, False, False
        elif not (kind.makes_tensors and is_tensor):
            length, is_slow, resizes = length + 1 + kind.is_group, is_slow or kind.is_slow, resizes or kind.resizes
            if length > 1 and gains(sample, is_slow, resizes):
                return True
    return False


cdef bint gains(sample, bint is_slow, bint resizes) except -1:
    if isinstance(sample, Picture):
        return is_slow or sample.width * sample.height >= FEWEST_PIXELS
    if not isinstance(sample, Tensor):
        return True
    if not (is_slow or resizes):  # the crops and flips of a tensor are views and plain copies already
        return False
    if check_modes() is not None:  # it would see the tensor being looked at
        return True
    return sample.dtype is torch.uint8 and sample.is_cpu and (is_slow or sample.numel() >= 3 * FEWEST_PIXELS)

# Says from types and sizes alone whether fusing can repay its own cost, which is about that of one cheap step.

cdef enum:
    FEWEST_PIXELS = 128 * 128  # for a run that only crops, flips and resizes

cdef tuple TO_PICTURE = (v1.ToPILImage, v2.ToPILImage)


def size_for_floor(compose, *inputs):
    """Give 0 for a call in which no run can gain, and otherwise None."""
    steps = compose.transforms
    if type(steps) not in known.LISTS or len(inputs) != 1:
        return None
    sample = inputs[0]
    if isinstance(sample, Tensor):
        if guard.check_modes() is not None:  # it would see the tensor being looked at
            return None
        is_out_of_reach = sample.dtype is not torch.uint8 or not sample.is_cpu
        if is_out_of_reach and not any([type(step) in TO_PICTURE for step in steps]):
            return 0
    return None if has_a_run_that_gains(steps, sample) else 0


cdef bint has_a_run_that_gains(steps, sample) except -1:
    cdef Py_ssize_t length = 0
    cdef bint is_slow = False, resizes = False
    for step in steps:
        kind = KINDS.get(type(step))
        if kind is None:
            length, is_slow, resizes = 0, False, False
            continue
        length += 2 if kind.is_group else 1
        is_slow |= <bint>kind.is_slow
        resizes |= "resize" in <list>kind.ops
        if length > 1 and (is_slow or is_large(sample, resizes)):
            return True
    return False


cdef bint is_large(sample, bint resizes) except -1:
    """Tell whether crops and flips gain from fusing. Those of a tensor are views and plain copies already."""
    if isinstance(sample, Picture):
        width, height = sample.size
        return width * height >= FEWEST_PIXELS
    if isinstance(sample, Tensor):
        return resizes and not sample.is_nested and sample.numel() >= 3 * FEWEST_PIXELS
    return True

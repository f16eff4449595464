# The layout that stock's result has after each kind of step.

cdef bint can_allocate(layout) except -1:
    return layout.is_contiguous() or layout.is_interleaved()


cdef layout_after_padding(layout, tuple amounts, mode, bint is_v2):
    """`amounts` are left, right, top and bottom."""
    casts = layout.dtype is UINT8
    if not is_v2:
        return padded_layout(layout, amounts, mode, casts=casts)
    batch = padded_layout(layout.as_batch(), amounts, mode, casts=casts)
    return batch.reshape(layout.shape[:layout.ndim - 2] + batch.shape[2:])


cdef layout_as_tensor(Facts facts, original, tuple shape):
    """Give the layout of a PIL image or an array as a tensor, or None if that is a view of the array."""
    permuted = layouts.ordered(shape, UINT8, (1, 2, 0))
    cdef bint is_array = type(original) is ndarray
    if is_array:
        down, across, channel = np.atleast_3d(original).strides
        permuted = permuted.with_stride(0, channel).with_stride(1, down).with_stride(2, across)
    if facts.op == "to_tensor":
        return layouts.elementwise(permuted.contiguous().to(FLOAT32), layouts.SCALAR)
    if not is_array:
        return permuted
    return None if permuted.is_contiguous() else permuted.contiguous()


cdef layout_after_conversion(step, layout):
    """Give a tensor's layout after a step that writes floats to new memory, or None if we cannot make such a one."""
    kind = type(step)
    if kind is v1.Normalize:
        layout = layout.clone()
    elif kind is v2.Normalize:
        layout = layouts.elementwise(layout, layouts.contiguous((len(step.mean), 1, 1), FLOAT32))
    elif kind is v1.ConvertImageDtype:
        layout = layouts.elementwise(layout.to(FLOAT32), layouts.SCALAR)
    else:
        layout = layout.to(FLOAT32)
    return layout if can_allocate(layout) else None

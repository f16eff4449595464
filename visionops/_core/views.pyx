"""The way in for data: describes an array or a tensor to the kernels, and allocates their results."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AsString, PyBytes_Size
from libc.stdint cimport int64_t, uintptr_t

from visionops._core.pages cimport request_huge_pages

import numpy as np

new_array = np.empty  # tests put guard pages here

cdef object ndarray = np.ndarray, asarray = np.asarray, FLOAT32 = np.dtype(np.float32)
cdef dict NUMBERS = {"b": UNSIGNED_INTEGER, "u": UNSIGNED_INTEGER, "i": SIGNED_INTEGER, "f": IEEE_FLOAT}
cdef int64_t[2] zeros = [0, 0]
cdef object tensors = None


cdef inline int axis_at(int place, int ndim, bint interleaved) noexcept:
    """Say which axis of [..., C, H, W] has this place in memory."""
    return place if not interleaved or place < ndim - 3 else ndim - 3 if place == ndim - 1 else place + 1


@cython.final
cdef class View:
    """The memory of an array or a plain CPU tensor, which it keeps alive. admission.pyx says which may be viewed.

    dtype is NumPy's, or None for the floats that NumPy lacks. A packed view is contiguous and aligned.
    """

    def __init__(self, data):
        self.data = data
        if isinstance(data, ndarray):
            self.describe_array(data)
        else:
            self.describe_tensor(data)
        self.measure()

    cdef int describe_array(self, array) except -1:
        cdef Py_buffer buffer
        cdef int axis
        PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
        self.array.data, self.array.ndim, self.array.itemsize = <char*>buffer.buf, buffer.ndim, <int>buffer.itemsize
        for axis in range(buffer.ndim):
            self.array.shape[axis], self.array.strides[axis] = buffer.shape[axis], buffer.strides[axis]
        self.is_writable = not buffer.readonly
        PyBuffer_Release(&buffer)
        self.shape, self.dtype = array.shape, array.dtype
        self.array.number = NUMBERS[self.dtype.kind]
        return 0

    cdef object describe_dtype(self, dtype):
        """Record a tensor's dtype, given as torch's or NumPy's. Return torch's."""
        global tensors
        if tensors is None:
            from visionops._torch import tensors as module  # only now, since it imports torch
            with cython.critical_section(NUMBERS):  # without a GIL, two threads must not both replace it
                if tensors is None:
                    tensors = module
        dtype, self.dtype, self.array.itemsize, kind = <tuple>tensors.ELEMENTS[dtype]
        self.array.number = NUMBERS.get(kind, BRAIN_FLOAT if self.array.itemsize == 2 else OTHER_FLOAT)
        return dtype

    cdef int describe_tensor(self, tensor) except -1:
        cdef tuple strides = tensor.stride()
        cdef int axis
        self.is_tensor, self.shape = True, tuple(tensor.shape)
        if len(strides) > MAX_DIMS:
            raise ValueError(f"a tensor has {len(strides)} dimensions, past the limit of {<int>MAX_DIMS}")
        self.describe_dtype(tensor.dtype)
        self.array.data, self.array.ndim = <char*><uintptr_t>tensor.data_ptr(), <int>len(strides)
        self.is_writable = self.array.data != NULL or 0 in self.shape
        for axis in range(self.array.ndim):
            self.array.shape[axis] = self.shape[axis]
            self.array.strides[axis] = <Py_ssize_t>strides[axis] * self.array.itemsize * self.is_writable
        if self.array.data == NULL:  # it is empty, or is one of autograd's tensors of zeros
            self.array.data = <char*>zeros
        return 0

    cdef void measure(self) noexcept:
        cdef size_t size = 1
        cdef int axis
        self.is_packed = <uintptr_t>self.array.data % self.array.itemsize == 0
        for axis in range(self.array.ndim - 1, -1, -1):
            if self.array.shape[axis] != 1 and <size_t>self.array.strides[axis] != size * self.array.itemsize:
                self.is_packed = False
            size *= self.array.shape[axis]
        self.array.size = size
        self.is_packed |= size == 0

    @property
    def itemsize(self):
        return self.array.itemsize

    @property
    def size(self):
        return self.array.size

    @property
    def strides(self):
        """Return the strides, in bytes."""
        return tuple([self.array.strides[axis] for axis in range(self.array.ndim)])

    @property
    def is_float(self):
        return self.array.number >= IEEE_FLOAT

    @property
    def is_aligned(self):
        cdef uintptr_t bits = <uintptr_t>self.array.data
        cdef int axis
        for axis in range(self.array.ndim):
            bits |= self.array.strides[axis]
        return bits % self.array.itemsize == 0

    cpdef bint has_whole_pixels(self, bint channels_last=False) noexcept:
        """Tell whether there are several channels, and those of a row lie pixel after pixel."""
        cdef const Array* array = &self.array
        cdef int channels = array.ndim - (1 if channels_last else 3), cols = array.ndim - (2 if channels_last else 1)
        return (array.ndim > 2 and array.shape[channels] > 1 and array.strides[channels] == array.itemsize
                and (array.shape[cols] == 1 or array.strides[cols] == array.shape[channels] * array.itemsize))

    def has_whole_rows(self, bint channels_last):
        """Tell whether the pixels are whole, or else a channel's rows are contiguous and it comes before them."""
        cdef int cols = self.array.ndim - 1
        if self.has_whole_pixels(channels_last):
            return True
        if channels_last and self.array.ndim > 2:
            if self.array.shape[cols] > 1:
                return False
            cols -= 1
        return self.array.shape[cols] == 1 or self.array.strides[cols] == self.array.itemsize

    def is_interleaved(self):
        """Say how torch lays out an elementwise result of [..., C, H, W]: interleaved, or planar. None if neither."""
        if self.has_whole_pixels():
            return True if self.is_in_order(True) else None
        return False if self.has_whole_rows(False) and self.is_in_order(False) else None

    cdef bint is_in_order(self, bint interleaved) noexcept:
        """Tell whether each axis spans all the later ones, so that nothing overlaps.

        Planes may repeat, as grey ones do.
        """
        cdef Py_ssize_t span = self.array.itemsize
        cdef int ndim = self.array.ndim, place, axis
        for place in range(ndim - 1, -1, -1):
            axis = axis_at(place, ndim, interleaved)
            if self.array.shape[axis] == 1 or (axis == ndim - 3 and self.array.strides[axis] == 0):
                continue
            if self.array.strides[axis] < span:
                return False
            span += self.array.strides[axis] * (self.array.shape[axis] - 1)
        return True

    @property
    def __array_interface__(self):
        require(self.array.rows == NULL, "these rows have no stride")
        return {
            "data": (<uintptr_t>self.array.data, not self.is_writable),
            "shape": self.shape,
            "strides": None if self.is_packed else self.strides,
            "typestr": f"<u{self.array.itemsize}" if self.dtype is None else self.dtype.str,
            "version": 3,
        }

    def numpy(self):
        """Return the same memory, or a float32 copy where NumPy lacks the dtype.

        Tensor.numpy() would stop the caller's tensor from ever being resized.
        """
        if self.dtype is None:
            return self.converted(FLOAT32).numpy()
        return asarray(self) if self.is_tensor else self.data

    def converted(self, dtype):
        """Return a packed view of this dtype: itself, or a copy of the same kind.

        The dtype may be torch's for a tensor.
        """
        if self.is_packed and self.dtype is not None and (dtype is self.dtype or dtype == self.dtype):
            return self
        cdef View copy = allocate(self.shape, dtype, self.is_tensor, "a converted copy")
        if self.is_tensor:
            copy.data.copy_(self.data.detach())
        else:
            with np.errstate(over="ignore"):
                copy.data[...] = self.data
        return copy


cpdef double check_size(tuple shape, name="the output") except -1:
    """Return the number of elements in a shape, or raise if it is past the limit."""
    cdef double elements = 1
    for side in shape:
        elements *= <double>side
    if elements > 2.0**36:
        raise ValueError(f"{name} would have shape {shape}, past the limit of 2**36 elements")
    return elements


cdef unusual_strides(const Array* array, tuple strides, bint interleaved):
    """Check strides against an array's. Return them, or None if a new tensor would have them anyway."""
    cdef bint is_usual = not interleaved
    cdef int axis
    require(len(strides) == array.ndim, "a stride is missing")
    for axis in range(array.ndim):
        if <Py_ssize_t>strides[axis] * array.itemsize != array.strides[axis]:
            require(array.shape[axis] == 1, "the strides leave gaps")
            is_usual = False
    return None if is_usual else strides


def allocate(
    tuple shape, dtype, bint tensor, name="the output", *, bint recycles=True, bint interleaved=False, strides=None
):
    """Return a view of a new, uninitialised array or tensor. The dtype is NumPy's, or torch's for a tensor.

    If it is interleaved, its shape is [..., C, H, W] and its memory is in the order [..., H, W, C]. A tensor takes any
    `strides` that are given, in elements. They may differ from the view's own only for sides of 1.
    """
    cdef Py_ssize_t elements = <Py_ssize_t>check_size(shape, name), stride
    cdef View view = View.__new__(View)
    cdef int ndim = <int>len(shape), place, axis
    require(3 * interleaved <= ndim <= MAX_DIMS, "the wrong number of dimensions")
    if not tensor:
        view.data = (np.moveaxis(new_array((*shape[:ndim - 3], *shape[ndim - 2:], shape[ndim - 3]), dtype), -1, -3)
                     if interleaved else new_array(shape, dtype))
        view.describe_array(view.data)
        view.measure()
        return view
    # Asking a new tensor what we know already would cost as much as making it.
    dtype = view.describe_dtype(dtype)
    view.array.ndim, view.array.size, stride = ndim, elements, view.array.itemsize
    for place in range(ndim - 1, -1, -1):
        axis = axis_at(place, ndim, interleaved)
        view.array.shape[axis], view.array.strides[axis] = shape[axis], stride
        stride *= view.array.shape[axis] if elements else 1
    if strides is not None:
        strides = unusual_strides(&view.array, strides, interleaved)
    elif interleaved:
        strides = [view.array.strides[axis] // view.array.itemsize for axis in range(ndim)]
    view.data = tensors.empty(shape, strides, dtype, elements * view.array.itemsize if recycles else 0)
    view.shape, view.is_tensor, view.is_writable = shape, True, True
    view.array.data = <char*><uintptr_t>view.data.data_ptr() if elements else <char*>zeros
    view.measure()
    request_huge_pages(view.array.data, elements * view.array.itemsize)
    return view


cdef char* packed_data(object owner, Py_ssize_t size_bytes, bint writable=False) except? NULL:
    """Return the memory of a packed View or of bytes, which must be size_bytes long. None gives NULL."""
    if owner is None:
        return NULL
    if type(owner) is bytes:
        require(PyBytes_Size(owner) == size_bytes and not writable, "bytes have the wrong size")
        return PyBytes_AsString(owner)
    cdef View view = owner
    require(view.array.size * view.array.itemsize == size_bytes, "a view has the wrong size")
    require(view.is_packed and (view.is_writable or not writable or size_bytes == 0), "a view is not packed")
    return view.array.data

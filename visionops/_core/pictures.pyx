"""Views of the memory of Pillow's images. Pillow publishes no layout, so it is found by probing."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t
from libc.string cimport memcmp

from visionops._core.limits cimport MAX_SIDE
from visionops._core.pages cimport request_huge_pages
from visionops._core.views cimport UNSIGNED_INTEGER, View, require

from PIL import Image

from visionops._core.types import UINT8


cdef struct Layout:  # byte offsets in Pillow's structure
    int sizes  # bands, width and height
    int rows  # the pointer to the row pointers
    int steps  # the bytes of a pixel and of a row

cdef Layout layout = Layout(0, 0, 0)
cdef object Picture = Image.Image, new_core = Image.core.new, new_object = object.__new__
cdef dict blank = None  # the attributes of a new image, if they are the ones we know
cdef str core_name


cdef inline char* structure_of(core) except NULL:
    capsule = core.ptr
    return <char*>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef bint describes(Layout guess, core, bytes pixels, int bands, int width, int height) except -1:
    """Tell whether a guessed layout describes an image.

    No pointer is followed until five integers around it are as expected.
    """
    cdef char* structure = structure_of(core)
    cdef int32_t step = 1 if bands == 1 else 4, x, y
    cdef int32_t[3] sizes = [bands, width, height]
    cdef int32_t[2] steps = [step, step * width]
    if memcmp(structure + guess.sizes, sizes, 12) or memcmp(structure + guess.steps, steps, 8):
        return False
    cdef char** rows = (<char***>(structure + guess.rows))[0]
    cdef const char* expected = pixels
    for y in range(height):
        for x in range(width):
            if memcmp(rows[y] + x * step, expected + (y * width + x) * bands, bands):
                return False
    return True


cdef learn_attributes():
    global blank, core_name
    core = new_core("L", (1, 1))
    cdef dict found = dict(vars(Picture()._new(core)))
    core_name = "_im" if "_im" in found else "im"
    if [found.pop(name, None) for name in (core_name, "_mode", "_size", "info")] == [core, "L", (1, 1), {}]:
        blank = found if all([value is None or type(value) is int for value in found.values()]) else None


def find_layout(probes, guesses):
    """Tell whether a guess describes every probe: an image's core, its bytes, and its bands, width and height."""
    global layout
    cdef Layout guess
    for guess.sizes, guess.rows, guess.steps in guesses if sizeof(void*) == 8 else ():
        for core, pixels, bands, width, height in probes:
            require(len(pixels) == bands * width * height, "a probe has the wrong size")
            if not describes(guess, core, pixels, bands, width, height):
                break
        else:
            layout = guess
            learn_attributes()
            return True
    return False


cpdef View view_of(core, bint writable):
    """View an image's core as [H, W, bytes of a pixel], or return None if it is empty or too large.

    Any pixel of several bands has 4 bytes. Of 3 bands the last is padding, and 2 bands are the first and the last.
    """
    require(layout.rows, "Pillow's layout is unknown")
    cdef char* structure = structure_of(core)
    cdef const int32_t* sizes = <const int32_t*>(structure + layout.sizes)
    cdef Py_ssize_t bands = sizes[0], width = sizes[1], height = sizes[2], y
    cdef Py_ssize_t step = (<const int32_t*>(structure + layout.steps))[0]
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        return None
    if step not in (1, 2, 4):
        return None
    cdef char** rows = (<char***>(structure + layout.rows))[0]
    cdef Py_ssize_t stride = <Py_ssize_t>rows[1] - <Py_ssize_t>rows[0] if height > 1 else width * step
    cdef View view = View.__new__(View)
    view.data, view.dtype, view.shape, view.is_writable = core, UINT8, (height, width, step), writable
    view.array.data, view.array.ndim, view.array.itemsize, view.array.number = rows[0], 3, 1, UNSIGNED_INTEGER
    view.array.shape[0], view.array.shape[1], view.array.shape[2] = height, width, step
    view.array.strides[0], view.array.strides[1], view.array.strides[2] = stride, step, 1
    view.array.size, view.array.is_padded = height * width * step, bands == 3
    for y in range(2, height):  # a large image lies in several blocks
        if <Py_ssize_t>rows[y] - <Py_ssize_t>rows[y - 1] != stride:
            view.array.rows = rows
            break
    view.is_packed = view.array.rows == NULL and stride == width * step
    return view


def request_huge_pages_under(View view not None):
    """Prepare a new image's memory to be filled. A large image lies in several blocks, each of whole rows."""
    cdef Py_ssize_t height = view.array.shape[0], stride = view.array.strides[0], first = 0, y
    cdef char** rows = view.array.rows
    if rows == NULL:
        request_huge_pages(view.array.data, view.array.size)
        return
    for y in range(1, height + 1):
        if y == height or <Py_ssize_t>rows[y] - <Py_ssize_t>rows[y - 1] != stride:
            request_huge_pages(rows[first], (y - first) * view.array.shape[1] * view.array.shape[2])
            first = y


def read(image, *, bint writable=False):
    """Load an image, and return a view that keeps its pixels alive even if it is closed.

    Returns None if the image is empty or very large, or if loading changed its mode.
    """
    mode = image.mode
    if type(image) is not Picture or image.palette is not None:  # otherwise there is nothing to load
        image.load()
    core = image.im
    if core is None or core.mode != mode:
        return None
    return view_of(core, writable)


def new(like, mode, size):
    """Return an ordinary image with the other's info, and a view through which to write it."""
    size = tuple(size)  # fastai makes it a subclass
    core = new_core(mode, size)
    if blank is None or type(like) is not Picture or like.info:
        return like._new(core), view_of(core, True)
    # For a small image, _new is a third of the whole call.
    cdef dict attributes = blank.copy()
    attributes[core_name], attributes["_mode"], attributes["_size"], attributes["info"] = core, mode, size, {}
    image = new_object(Picture)
    image.__dict__ = attributes
    return image, view_of(core, True)


def crop(View view not None, Py_ssize_t top, Py_ssize_t left, Py_ssize_t height, Py_ssize_t width):
    """Narrow a view from `read` to a window inside it, and return True. Rows that have no stride give False."""
    cdef Py_ssize_t* shape = view.array.shape
    require(top >= 0 and 0 < height <= shape[0] - top, "the crop's rows are out of bounds")
    require(left >= 0 and 0 < width <= shape[1] - left, "the crop's columns are out of bounds")
    if view.array.rows != NULL:
        return False
    view.array.data += top * view.array.strides[0] + left * shape[2]
    shape[0], shape[1], view.array.size = height, width, height * width * shape[2]
    view.shape, view.is_packed = (height, width, shape[2]), False
    return True

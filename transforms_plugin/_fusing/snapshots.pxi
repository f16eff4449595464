# Tells quickly whether some dicts and lists still hold the very objects that they held.
#
# It holds addresses, since a reference to a step's settings could keep a whole dataset alive. A container comes after
# the entry that holds it, so its address is followed only once that has shown it to be there still, with its type.

cdef extern from "Python.h":  # with plain pointers, so that no reference is counted
    Py_ssize_t list_size "PyList_Size"(PyObject* container)
    Py_ssize_t dict_size "PyDict_Size"(PyObject* container)
    PyObject* list_item "PyList_GetItem"(PyObject* container, Py_ssize_t index)
    PyObject* dict_item "PyDict_GetItemWithError"(PyObject* container, PyObject* key)
    void* type_of "Py_TYPE"(PyObject* value)

cdef struct Entry:
    PyObject* container
    bint is_list
    PyObject* key  # in a dict
    Py_ssize_t number  # an index in a list, or the container's size
    PyObject* value  # NULL for an entry about the size
    void* value_type

cdef object NO_PART = object()
# What every module has, and that bears on no call.
cdef set UNREAD = {name for name in vars(torch.nn.Module()) if not name.endswith(("ward_hooks", "ward_pre_hooks"))}
UNREAD -= {"_buffers", "_parameters"}  # a mean may be one of these
cdef tuple PLAIN = (int, float, str, enum.Enum, torch.dtype, np.generic, ndarray, Tensor)


cdef bint is_plain(value) except -1:
    """Tell whether a value refers to nothing else. Such a one is kept, so that no other can take its address."""
    if isinstance(value, tuple):
        return all([isinstance(item, PLAIN) for item in value])
    return isinstance(value, PLAIN)


cdef list rows_of(container, int depth):
    """List the size and the items of a dict or a list, and then those of the ones inside it."""
    cdef list rows = [(container, NO_PART, len(container), NO_PART)]
    if isinstance(container, list):
        rows += [(container, NO_PART, index, value) for index, value in enumerate(container)]
    else:
        rows += [(container, key, 0, value) for key, value in dict.items(container) if key not in UNREAD]
    for _, _, _, value in rows[:] if depth > 1 else []:
        if isinstance(value, (dict, list)):
            rows += rows_of(value, depth - 1)
    return rows


@cython.final
cdef class Snapshot:
    cdef list kept
    cdef Scratch memory
    cdef Entry* entries
    cdef Py_ssize_t count

    def __cinit__(self, list rows not None):
        """A row is a container, a key, a number and a value. The outermost containers must outlive each use."""
        cdef Entry* entry
        self.kept, self.memory = [], Scratch(len(rows) * sizeof(Entry))
        self.entries = <Entry*>self.memory.data
        for container, key, number, value in rows:
            entry = self.entries + self.count
            entry.container, entry.is_list = <PyObject*>container, isinstance(container, list)
            entry.key, entry.number = <PyObject*>key, number
            entry.value, entry.value_type = NULL if value is NO_PART else <PyObject*>value, type_of(<PyObject*>value)
            self.kept += [key, value] if is_plain(value) else [key]
            self.count += 1

    cdef bint has_changed(self) noexcept:
        cdef const Entry* entry
        cdef PyObject* value
        cdef Py_ssize_t i
        for i in range(self.count):
            entry = self.entries + i
            if entry.value == NULL:
                if (list_size(entry.container) if entry.is_list else dict_size(entry.container)) != entry.number:
                    return True
                continue
            value = list_item(entry.container, entry.number) if entry.is_list else dict_item(entry.container, entry.key)
            if value != entry.value or type_of(value) != entry.value_type:
                return True
        return False

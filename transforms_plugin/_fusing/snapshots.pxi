# Tells quickly whether some dicts and lists still hold the very objects that they held.

cdef struct Entry:
    PyObject* container
    PyObject* key  # NULL for an entry about the container's size, or about an item of a list
    PyObject* value  # NULL for an entry about the size
    Py_ssize_t number  # the size, or the item's index
    bint is_list


@cython.final
cdef class Snapshot:
    cdef list kept  # keeps alive all that the entries point to
    cdef Scratch memory
    cdef Entry* entries
    cdef Py_ssize_t count

    def __cinit__(self, list items not None, list containers not None):
        """`items` are pairs of a dict and one of its keys. Each of the `containers` is watched whole."""
        cdef list rows = [(owner, key, owner[key], 0) for owner, key in items]
        for container in containers:
            rows.append((container, NO_PART, NO_PART, len(container)))
            if isinstance(container, list):
                rows += [(container, NO_PART, value, index) for index, value in enumerate(container)]
            else:
                rows += [(container, key, value, 0) for key, value in dict.items(container)]
        self.kept, self.count, self.memory = rows, len(rows), Scratch(len(rows) * sizeof(Entry))
        self.entries = <Entry*>self.memory.data
        for index, (container, key, value, number) in enumerate(rows):
            self.entries[<Py_ssize_t>index] = Entry(
                <PyObject*>container, pointer_to(key), pointer_to(value), number, isinstance(container, list))

    cdef bint has_changed(self) noexcept:
        cdef const Entry* entry
        cdef Py_ssize_t i
        for i in range(self.count):
            entry = self.entries + i
            if entry.value == NULL:
                if (list_size(entry.container) if entry.is_list else dict_size(entry.container)) != entry.number:
                    return True
            elif entry.is_list:  # its size came first
                if list_item(entry.container, entry.number) != entry.value:
                    return True
            elif dict_item(entry.container, entry.key) != entry.value:
                return True
        return False


cdef object NO_PART = object()


cdef inline PyObject* pointer_to(part) noexcept:
    return NULL if part is NO_PART else <PyObject*>part


cdef extern from "Python.h":  # with plain pointers, so that no reference is counted
    Py_ssize_t list_size "PyList_Size"(PyObject* container)
    Py_ssize_t dict_size "PyDict_Size"(PyObject* container)
    PyObject* list_item "PyList_GetItem"(PyObject* container, Py_ssize_t index)
    PyObject* dict_item "PyDict_GetItem"(PyObject* container, PyObject* key)

"""Named counts in memory that processes share. Nothing is locked, so a killed process holds nobody up."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, strncmp

from visionops._core.views cimport View, packed_data, require


cdef extern from *:
    """
    #if defined(_MSC_VER) && !defined(__clang__)
    #include <intrin.h>
    #define fetch_add(p, n) _InterlockedExchangeAdd64(p, n)
    #else
    #define fetch_add(p, n) __atomic_fetch_add(p, n, __ATOMIC_ACQ_REL)
    #endif
    """
    int64_t fetch_add(int64_t* value, int64_t amount)

cdef enum:
    ROWS = 1024
    NAME_BYTES = 248

cdef struct Row:
    int64_t count  # its name is whole once this is not 0
    char[NAME_BYTES] name

cdef struct Table:
    int64_t claimed
    Row[ROWS] rows

TABLE_BYTES = sizeof(Table)


cdef class Tally:
    """Over TABLE_BYTES that start as zeros. Two processes may each start a row for one name."""
    cdef View memory
    cdef Table* table
    cdef dict places

    def __cinit__(self, View memory not None):
        self.memory, self.table, self.places = memory, <Table*>packed_data(memory, sizeof(Table), True), {}

    cdef int64_t used(self) noexcept:
        return min(fetch_add(&self.table.claimed, 0), <int64_t>ROWS)

    def add(self, tuple key):
        """Count a key once. A key is some strings, of which any may be None."""
        place = self.places.get(key)
        if place is None:
            place = self.places[key] = self.find("\n".join([part or "" for part in key]).encode()[:NAME_BYTES - 1])
        if place < ROWS:
            fetch_add(&self.table.rows[<Py_ssize_t>place].count, 1)

    cdef int64_t find(self, bytes name) except -1:
        cdef int64_t place
        require(len(name) < NAME_BYTES, "a name is too long")
        for place in range(self.used()):
            if fetch_add(&self.table.rows[place].count, 0) and not strncmp(self.table.rows[place].name, name,
                                                                           NAME_BYTES):
                return place
        place = fetch_add(&self.table.claimed, 1)
        if place < ROWS:
            memcpy(self.table.rows[place].name, <const char*>name, len(name))
        return place

    def counts(self):
        """Return pairs of a key and a count."""
        cdef int64_t place, count
        pairs = []
        for place in range(self.used()):
            count = fetch_add(&self.table.rows[place].count, 0)
            if count:
                name = (<bytes>self.table.rows[place].name).decode(errors="ignore")
                pairs.append((tuple([part or None for part in name.split("\n")]), count))
        return pairs

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    static void request_huge_pages(char *start, size_t bytes) {
    #ifdef MADV_HUGEPAGE
        size_t skip = -(uintptr_t)start & 4095;
        if (bytes >= (4u << 20)) madvise(start + skip, (bytes - skip) & ~(size_t)4095, MADV_HUGEPAGE);
    #endif
    }
    """
    void request_huge_pages(char* start, size_t bytes)  # as NumPy does: page faults dominate a large result otherwise

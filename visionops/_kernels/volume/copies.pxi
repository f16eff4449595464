# Nearest sampling, which copies elements of any size bit for bit.

cdef inline void copy_spans(
    const Sheet* sheet, const char* voxels, const char* fill, char* output, Py_ssize_t itemsize
) noexcept nogil:
    cdef const Span* span
    cdef const Rim* rim
    cdef const char* later_voxels = displaced(voxels, sheet.source_lead)
    cdef char* target
    cdef int number, lane
    for number in range(sheet.count):
        span = sheet.spans + number
        rim = sheet.rims + number
        target = output + span.target
        prefetch(target, sheet.target_lead)
        if span.reach == INSIDE and span.lanes == LANES:
            prefetch_cells(sheet.cells + number, later_voxels)
            for lane in range(LANES):
                memcpy(target + lane * itemsize, voxels + sheet.cells[number].offsets[lane], itemsize)
        elif span.reach == INSIDE:
            for lane in range(span.lanes):
                memcpy(target + lane * itemsize, voxels + sheet.cells[number].offsets[lane], itemsize)
        elif span.reach == RIM:
            for lane in range(span.lanes):
                memcpy(target + lane * itemsize,
                       voxels + rim.offsets[0][lane] if vm_lane(&rim.is_inside[0], lane) else fill, itemsize)
        else:
            for lane in range(span.lanes):
                memcpy(target + lane * itemsize, fill, itemsize)


cdef void copy_sheet(
    const Sheet* sheet, const char* voxels, const char* fill, char* output, int itemsize
) noexcept nogil:
    """Sample one channel of a sheet."""
    if itemsize == 1:
        copy_spans(sheet, voxels, fill, output, 1)
    elif itemsize == 2:
        copy_spans(sheet, voxels, fill, output, 2)
    elif itemsize == 4:
        copy_spans(sheet, voxels, fill, output, 4)
    elif itemsize == 8:
        copy_spans(sheet, voxels, fill, output, 8)
    else:
        copy_spans(sheet, voxels, fill, output, itemsize)

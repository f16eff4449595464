# A JPEG file as Python sees it, and the memory that decoding it needs.
#
# That is a workspace of 2.5 MB, of which a file touches only what it uses; a copy of the scans; 4 bytes for each
# restart marker; and rows of samples, which are under 4 MB for the widest image. A progressive file adds a row of MCUs,
# of up to 3.2 MB, and since it does not tell how many markers it has, room for one in every 3 bytes, seldom touched.

cdef enum:
    MAX_SPARE_WORKSPACES = 8
    # An image may be followed by anything, such as a motion photo's film. So the copy has room for no more than this,
    # which is several times what noise needs at the best quality. A longer image seems truncated.
    MAX_BYTES_PER_BLOCK = 512
    MAX_OTHER_BYTES = 1 << 16

# Fresh memory costs page faults, which would be a third of a small file's time. A list's methods are atomic.
cdef list spare_workspaces = []


@cython.final
cdef class Workspace:
    """The scratch whose size does not depend on the file. Each part is allocated alone, for the sanitizers to guard."""
    cdef list parts
    cdef Tables* tables
    cdef Assembly* assembly
    cdef Stream* streams
    cdef Script* script
    cdef Survey* survey

    def __cinit__(self):
        cdef uintptr_t unaligned
        cdef int i
        self.parts = []
        self.tables = <Tables*>self.allocate(sizeof(Tables))
        forget_codes(self.tables)
        self.assembly = <Assembly*>self.allocate(sizeof(Assembly))
        self.script = <Script*>self.allocate(sizeof(Script))
        self.survey = <Survey*>self.allocate(sizeof(Survey))
        self.streams = <Stream*>self.allocate(STREAMS * sizeof(Stream))
        for i in range(STREAMS):
            unaligned = <uintptr_t>self.allocate((1 + MAX_MCU_BLOCKS + BUFFER_BLOCKS) * BLOCK_BYTES)
            self.streams[i].buffer = end_of_block(unaligned) + MAX_MCU_BLOCKS * BLOCK_BYTES
            self.streams[i].tables = self.tables

    cdef char* allocate(self, Py_ssize_t size_bytes) except NULL:
        cdef Scratch part = Scratch(size_bytes)
        self.parts.append(part)
        return part.data


cdef Workspace borrow_workspace():
    try:
        if spare_workspaces:  # asked first, since coverage.py looks for the source of compiled code that raises
            return spare_workspaces.pop(-1)
    except IndexError:  # without a GIL, another thread may take the last one
        pass
    return Workspace()


cdef int64_t fewest_scan_bytes(const Header* header) noexcept:
    """Count the bytes that the scans must have, so that a short file cannot make us allocate or do much."""
    cdef int64_t mcus = <int64_t>header.mcus_across * header.mcus_down
    if header.is_progressive:  # a DC takes at least a bit
        return mcus * header.component_count // 8
    # A block takes at least 2 bits, and a marker 2 bytes.
    return mcus * header.mcu_blocks // 4 + 2 * count_intervals(mcus, header.restart_mcus)


@cython.final
cdef class Jpeg:
    """A file, as bytes or a packed view of bytes, whose header has been read.

    If `obstacle` is not None, it says why the file is left to the library, and nothing else here may be used.
    """
    cdef object file
    cdef const uint8_t* data
    cdef Py_ssize_t size  # as far as the image may reach
    cdef Header header
    cdef readonly object obstacle
    cdef readonly int width, height, channels
    cdef readonly bint has_metadata
    cdef readonly bint is_4_4_0  # its chroma has half the rows, and all the columns

    def __cinit__(self, file not None):
        cdef Py_ssize_t size = len(file) if type(file) is bytes else (<View?>file).array.size
        self.data = <const uint8_t*>packed_data(file, size)
        self.file = file
        self.obstacle = text_of(read_header(&self.header, self.data, size))
        if self.obstacle is not None:
            return
        self.width, self.height, self.channels = self.header.width, self.header.height, self.header.component_count
        self.has_metadata = self.header.has_metadata
        self.is_4_4_0 = self.header.luma_across == 1 and self.header.luma_down == 2
        if size - self.header.offset < fewest_scan_bytes(&self.header):
            self.obstacle = text_of(TRUNCATED)
        cdef int64_t blocks = <int64_t>self.header.mcus_across * self.header.mcus_down * self.header.mcu_blocks
        self.size = min(size, self.header.offset + blocks * MAX_BYTES_PER_BLOCK + MAX_OTHER_BYTES)

    def decode(self, View target not None, int left=0, int top=0, *, bint bgr=False):
        """Write the pixels from (left, top) on into `target`. Return None, or an obstacle that the scan has shown.

        The target is [H, W, C]. C is 1 for luma, 3 for RGB, or 4 for RGB and 255. With `bgr`, blue comes first. After
        an obstacle the target holds anything.
        """
        cdef Image image = image_to_fill(target)
        require(self.obstacle is None, "the file was declined")
        require(image.channels == 1 or image.channels == 3 or image.channels == 4, "the wrong number of channels")
        require(0 <= left <= self.width - image.width and 0 <= top <= self.height - image.height, "a region outside")
        cdef Workspace workspace
        cdef Scratch rows
        try:
            workspace = borrow_workspace()
            plan_assembly(workspace.assembly, &self.header, image, left, top, AS_BGR if bgr else AS_RGB)
            rows = Scratch(bytes_of_rows(workspace.assembly))
            share_out_rows(workspace.assembly, <uint8_t*>rows.data)
            obstacle = self.read_progressive(workspace) if self.header.is_progressive else self.read_baseline(workspace)
        except MemoryError:  # the library needs no copy of the file, so it may yet succeed
            return "out of memory"
        if len(spare_workspaces) < MAX_SPARE_WORKSPACES:
            spare_workspaces.append(workspace)
        return obstacle

    cdef object read_baseline(self, Workspace workspace):
        cdef const Header* header = &self.header
        cdef Py_ssize_t offset = header.offset
        cdef Py_ssize_t intervals = count_intervals(<int64_t>header.mcus_across * header.mcus_down, header.restart_mcus)
        cdef Scratch data = Scratch(self.size - offset + SCAN_PADDING)
        cdef Scratch bounds = Scratch((intervals + 1) * sizeof(uint32_t))
        cdef Scan scan = Scan(<uint8_t*>data.data, <uint32_t*>bounds.data, intervals)
        cdef Obstacle obstacle
        cdef int i
        for i in range(STREAMS):
            workspace.streams[i].scan_data = scan.data
        with nogil:
            obstacle = copy_scan(&scan, self.data, self.size, &offset)
            if obstacle == NULL and not is_end_of_image(self.data + offset):
                obstacle = DAMAGED_SCAN
            if obstacle == NULL:
                fill_tables(workspace.tables, header)
                if not decode_baseline(header, &scan, workspace.streams, workspace.assembly):
                    obstacle = DAMAGED_SCAN
        return text_of(obstacle)

    cdef object read_progressive(self, Workspace workspace):
        cdef Py_ssize_t scan_bytes = self.size - self.header.offset
        cdef Scratch data = Scratch(scan_bytes + SCRIPT_PADDING)
        cdef Scratch bounds = Scratch(most_bounds(scan_bytes) * sizeof(uint32_t))
        cdef Scratch blocks = Scratch(bytes_of_mcu_row(&self.header))
        cdef Script* script = workspace.script
        cdef Obstacle obstacle
        with nogil:
            obstacle = read_script(script, &self.header, self.data, self.size, <uint8_t*>data.data,
                                   <uint32_t*>bounds.data)
            if obstacle == NULL:
                if not decode_progressive(script, <int16_t*>blocks.data, workspace.survey, workspace.assembly):
                    obstacle = DAMAGED_SCAN
        return text_of(obstacle)

# Assembles an image, or a region of it, from blocks of whole coefficients, in zigzag order and not yet dequantised.
#
# Nothing from here on knows how they were coded. Only the blocks of MCUs that the region needs are used. They wait in a
# queue, one for each row of blocks in an MCU, until there are enough for a batch. The batch's samples go to its
# component's strip, a few rows that are reused down the image. When a row of MCUs is complete, its samples become
# pixels.
#
# With chroma of half the height, the last pixel row of an MCU also needs the next MCU's first chroma. That row waits,
# so the strips then hold two rows of MCUs.

cdef enum:
    MAX_QUEUES = 4  # two rows of luma, Cb and Cr

cdef struct Strip:
    uint8_t* samples  # the first is at the left of the first MCU that is needed
    Py_ssize_t row_stride
    int row_count  # a power of 2. Row y of the component is at y modulo this.
    int rows_per_mcu
    Quantiser quantiser

cdef struct Queue:
    const Strip* strip
    int top  # the row of its blocks within the MCU, in samples
    int place, across  # where its blocks start among an MCU's, and how many they are
    int count
    Py_ssize_t column  # where in the strip the next batch goes
    const int16_t* blocks[BATCH_BLOCKS]
    int16_t[BATCH_BLOCKS][COEFFICIENTS] kept  # copies of blocks that have outstayed their stream's buffer

cdef struct Span:
    int start, stop

cdef struct Assembly:
    const Header* header
    Image target
    Colours colours
    int component_count  # of those that are needed
    int left, top  # of the target within the image
    Span mcu_columns, mcu_rows  # those that are needed
    Strip[MAX_COMPONENTS] strips
    Queue[MAX_QUEUES] queues
    int queue_count
    int16_t* chroma_sums  # scratch rows for upsampling
    uint8_t* wide_chroma[2]

    int mcu_row, mcu_column  # of the next MCU
    int64_t blocks_wanted  # until the region is complete
    int next_row  # of pixels
    bint is_in_range  # as transform_batch says, for all batches so far

cdef int16_t[COEFFICIENTS] EMPTY_BLOCK  # zeros


cdef Span mcus_needed(int start, Py_ssize_t length, int side, int luma_blocks) noexcept nogil:
    """Find the MCUs along one axis that some pixels depend on. Upsampling reaches one pixel further."""
    cdef int reach = luma_blocks - 1, mcu_side = 8 * luma_blocks
    return Span(max(start - reach, 0) // mcu_side, <int>divide_up(min(start + length + reach, side), mcu_side))


cdef void plan_assembly(
    Assembly* assembly, const Header* header, Image target, int left, int top, Colours colours
) noexcept nogil:
    """Set up everything but the rows of scratch, which `share_out_rows` gives."""
    cdef int place = 0, i, across, down, row
    cdef Strip* strip
    assembly.header, assembly.target, assembly.left, assembly.top = header, target, left, top
    assembly.component_count = 1 if target.channels == 1 else header.component_count
    assembly.colours = AS_GREY if assembly.component_count == 1 else colours
    assembly.mcu_columns = mcus_needed(left, target.width, header.width, header.luma_across)
    assembly.mcu_rows = mcus_needed(top, target.height, header.height, header.luma_down)
    assembly.mcu_row = assembly.mcu_column = 0
    assembly.blocks_wanted = <int64_t>assembly.mcu_rows.stop * header.mcus_across * header.mcu_blocks
    assembly.next_row = top
    assembly.is_in_range = True

    cdef int mcus = assembly.mcu_columns.stop - assembly.mcu_columns.start
    assembly.queue_count = 0
    for i in range(assembly.component_count):
        across = header.luma_across if i == 0 else 1
        down = header.luma_down if i == 0 else 1
        strip = &assembly.strips[i]
        strip.row_stride = divide_up(mcus * across, BATCH_BLOCKS) * BATCH_WIDTH + ROW_MARGIN
        strip.rows_per_mcu = 8 * down
        strip.row_count = strip.rows_per_mcu * header.luma_down
        fill_quantiser(&strip.quantiser, header.quantisers[header.components[i].quantiser_slot])
        for row in range(down):
            add_queue(assembly, strip, 8 * row, place, across)
            place += across


cdef void add_queue(Assembly* assembly, const Strip* strip, int top, int place, int across) noexcept nogil:
    cdef Queue* queue = &assembly.queues[assembly.queue_count]
    queue.strip, queue.top, queue.place, queue.across = strip, top, place, across
    queue.count = queue.column = 0
    assembly.queue_count += 1


cdef Py_ssize_t bytes_of_rows(const Assembly* assembly) noexcept nogil:
    """Count the scratch for the strips, and for three rows that upsampling uses."""
    cdef Py_ssize_t total = ROW_MARGIN + 3 * (assembly.strips[0].row_stride + ROW_MARGIN)
    cdef int i
    for i in range(assembly.component_count):
        total += assembly.strips[i].row_count * assembly.strips[i].row_stride
    return total


cdef void share_out_rows(Assembly* assembly, uint8_t* scratch) noexcept nogil:
    cdef Py_ssize_t row_bytes = assembly.strips[0].row_stride + ROW_MARGIN
    cdef int i
    scratch += ROW_MARGIN
    assembly.chroma_sums = <int16_t*>scratch  # half as many as there are pixels
    assembly.wide_chroma[0], assembly.wide_chroma[1] = scratch + row_bytes, scratch + 2 * row_bytes
    scratch += 3 * row_bytes
    for i in range(assembly.component_count):
        assembly.strips[i].samples = scratch
        scratch += assembly.strips[i].row_count * assembly.strips[i].row_stride


cdef inline uint8_t* strip_row(const Strip* strip, int row) noexcept nogil:
    return strip.samples + (row & (strip.row_count - 1)) * strip.row_stride


cdef const uint8_t* chroma_row(const Assembly* assembly, int component, int y) noexcept nogil:
    """Give a sample of Cb or Cr for each of the target's pixels in the image's row y."""
    cdef const Header* header = assembly.header
    cdef const Strip* strip = &assembly.strips[component]
    cdef uint8_t* wide = assembly.wide_chroma[component - 1]
    cdef int near_row = y, far_row = y
    if header.luma_down == 2:
        near_row = y // 2
        far_row = min(near_row + 1, (header.height - 1) // 2) if y % 2 else max(near_row - 1, 0)
    cdef int first = assembly.left // header.luma_across
    cdef const uint8_t* near = strip_row(strip, near_row) + (first - 8 * assembly.mcu_columns.start)
    cdef const uint8_t* far = strip_row(strip, far_row) + (first - 8 * assembly.mcu_columns.start)

    if header.luma_across == 1 and header.luma_down == 1:
        return near
    if header.luma_across == 1:
        upsample_down(near, far, 2 if y % 2 else 1, wide, assembly.target.width)
        return wide

    cdef Py_ssize_t stop = divide_up(assembly.left + assembly.target.width, 2), count = stop - first, before = -1
    cdef int16_t* sums = assembly.chroma_sums
    sum_down(near - 1, far - 1, sums - 1, count + 2)
    if first == 0:
        sums[before] = sums[0]
    if stop == divide_up(header.width, 2):
        sums[count] = sums[count - 1]
    if header.luma_down == 2:
        upsample_across(sums, 8, 7, wide, count)
    else:
        upsample_across(sums, 4, 8, wide, count)
    return wide + assembly.left % 2


cdef void write_rows(Assembly* assembly) noexcept nogil:
    """Write the target's rows that the row of MCUs has completed."""
    cdef const Header* header = assembly.header
    cdef const Image* target = &assembly.target
    cdef int column = assembly.left - 8 * header.luma_across * assembly.mcu_columns.start
    cdef int stop = 8 * header.luma_down * (assembly.mcu_row + 1), y
    cdef const uint8_t* rows[3]
    rows[:] = [NULL, NULL, NULL]
    if header.luma_down == 2 and stop < header.height:
        stop -= 1
    for y in range(assembly.next_row, min(stop, assembly.top + <int>target.height)):
        rows[0] = strip_row(&assembly.strips[0], y) + column
        if assembly.colours != AS_GREY:
            rows[1], rows[2] = chroma_row(assembly, 1, y), chroma_row(assembly, 2, y)
        convert_row(rows, assembly.colours, row_address(target, y - assembly.top), target.channels, target.width)
        assembly.next_row = y + 1


cdef void run_batch(Assembly* assembly, Queue* queue) noexcept nogil:
    """Transform a queue's blocks, however few, and empty it."""
    cdef const Strip* strip = queue.strip
    cdef uint8_t* samples = strip_row(strip, assembly.mcu_row * strip.rows_per_mcu + queue.top) + queue.column
    cdef int i
    for i in range(queue.count, BATCH_BLOCKS):
        queue.blocks[i] = EMPTY_BLOCK
    if not transform_batch(queue.blocks, &strip.quantiser, samples, strip.row_stride):
        assembly.is_in_range = False
    queue.count = 0
    queue.column += BATCH_WIDTH


cdef void finish_mcu_row(Assembly* assembly) noexcept nogil:
    cdef int i
    if assembly.mcu_rows.start <= assembly.mcu_row < assembly.mcu_rows.stop:
        for i in range(assembly.queue_count):
            if assembly.queues[i].count:
                run_batch(assembly, &assembly.queues[i])
            assembly.queues[i].column = 0
        write_rows(assembly)
    assembly.mcu_row += 1
    assembly.mcu_column = 0


cdef void keep_waiting_blocks(Assembly* assembly) noexcept nogil:
    """Copy the blocks that are still queued out of the caller's memory, which will be reused."""
    cdef Queue* queue
    cdef int q, i
    for q in range(assembly.queue_count):
        queue = &assembly.queues[q]
        i = queue.count - 1
        while i >= 0 and queue.blocks[i] != queue.kept[i]:
            memcpy(queue.kept[i], queue.blocks[i], BLOCK_BYTES)
            queue.blocks[i] = queue.kept[i]
            i -= 1


cdef void queue_blocks(
    Assembly* assembly, Queue* queue, const int16_t* first, Py_ssize_t step, int mcu_count
) noexcept nogil:
    """Queue what is needed of the row's next MCUs. Their blocks for this queue start `step` coefficients apart."""
    cdef int start = max(assembly.mcu_columns.start - assembly.mcu_column, 0)
    cdef int stop = min(assembly.mcu_columns.stop - assembly.mcu_column, mcu_count)
    cdef Py_ssize_t count = queue.count, across = queue.across, mcu
    if not assembly.mcu_rows.start <= assembly.mcu_row < assembly.mcu_rows.stop:
        return
    for mcu in range(start, stop):
        queue.blocks[count] = first + mcu * step
        if across == 2:
            queue.blocks[count + 1] = first + mcu * step + COEFFICIENTS
        count += across
        if count == BATCH_BLOCKS:
            queue.count = BATCH_BLOCKS
            run_batch(assembly, queue)
            count = 0
    queue.count = <int>count


cdef bint place_mcu_row(Assembly* assembly, const int16_t** rows) noexcept nogil:
    """Take a whole row of MCUs, as a row of blocks for each queue. Say whether all samples so far were in range."""
    cdef Queue* queue
    cdef int q
    for q in range(assembly.queue_count):
        queue = &assembly.queues[q]
        queue_blocks(assembly, queue, rows[q], queue.across * COEFFICIENTS, assembly.header.mcus_across)
    finish_mcu_row(assembly)
    return assembly.is_in_range


cdef bint place_mcus(Assembly* assembly, const int16_t* blocks, int count) noexcept nogil:
    """Take any number of MCUs, each with its blocks together. Say whether all samples so far were in range."""
    cdef const Header* header = assembly.header
    cdef Py_ssize_t step = header.mcu_blocks * COEFFICIENTS
    cdef int in_this_row, q
    assembly.blocks_wanted -= count * header.mcu_blocks
    while count > 0:
        in_this_row = min(count, header.mcus_across - assembly.mcu_column)
        for q in range(assembly.queue_count):
            queue_blocks(assembly, &assembly.queues[q], blocks + assembly.queues[q].place * COEFFICIENTS, step,
                         in_this_row)
        blocks += in_this_row * step
        count -= in_this_row
        assembly.mcu_column += in_this_row
        if assembly.mcu_column == header.mcus_across:
            finish_mcu_row(assembly)
    keep_waiting_blocks(assembly)
    return assembly.is_in_range

# The schedule that takes a forward pass down a large map a band of rows at a time.
#
# Each row of bins is pooled as soon as its last pixel has been transposed, while that is still cached. So the
# slab is only a ring of recent rows, and a box's results wait in a slot until they are complete.

cdef enum:
    SWEEP_BAND = 4  # rows
    CACHED_SLAB_BYTES = 3 << 20  # a smaller slab is quicker whole

cdef struct Step:  # some rows of a box's bins
    int32_t box, band, slot
    int32_t first_row, stop_row


@cython.final
@cython.internal
cdef class Sweep:
    cdef Scratch memory
    cdef Step* steps  # band by band
    cdef Py_ssize_t* band_start  # for each image and band, into steps
    cdef Py_ssize_t bands  # per image
    cdef Py_ssize_t reach  # how many rows a step may read, up to the end of its band
    cdef Py_ssize_t step_count, ring_rows, slots

    def __cinit__(self, PoolPlan plan):
        self.bands, self.reach = divide_up(plan.pooling.height, SWEEP_BAND), SWEEP_BAND
        cdef Py_ssize_t most = plan.box_count * min(plan.pooling.bins_down, self.bands), image
        cdef Py_ssize_t starts_bytes = (plan.maps.shape[0] * self.bands + 2) * sizeof(Py_ssize_t)
        self.memory = Scratch(starts_bytes + most * sizeof(Step))
        self.band_start, self.steps = <Py_ssize_t*>self.memory.data, <Step*>(self.memory.data + starts_bytes)
        memset(self.band_start, 0, starts_bytes)
        cdef Scratch unsorted_memory = Scratch(most * sizeof(Step))
        cdef Scratch spare = plan.spare_tables()
        for image in range(plan.maps.shape[0]):
            self.add_steps(image, <Step*>unsorted_memory.data,
                           self.cut_boxes(plan, image, <Step*>unsorted_memory.data, spare.data))
        self.ring_rows = SWEEP_BAND
        while self.ring_rows < self.reach:
            self.ring_rows *= 2
        self.assign_slots(plan)

    cdef Py_ssize_t cut_boxes(self, PoolPlan plan, Py_ssize_t image, Step* steps, char* spare) except -1:
        cdef Pooling pooling = plan.pooling
        cdef Py_ssize_t position, count = 0
        cdef int32_t box, i, band, last_band, first_row, reach = <int32_t>self.reach
        cdef Range rows
        cdef Bins bins
        for position in range(plan.image_start[image], plan.image_start[image + 1]):
            box, last_band, first_row = <int32_t>plan.order[position], -1, 0
            bins = plan.bins_of(box, spare)
            for i in range(<int32_t>pooling.bins_down):
                rows, band = bin_extent(&pooling, &bins.down, i), max(last_band, 0)
                if rows.start < rows.stop:
                    band = max(band, (rows.stop - 1) // SWEEP_BAND)  # so even an inverted box goes in order
                    reach = max(reach, (band + 1) * SWEEP_BAND - rows.start)
                count += band != last_band
                first_row, last_band = i if band != last_band else first_row, band
                steps[count - 1] = Step(box, band, 0, first_row, i + 1)
            if position % 1024 == 1023:
                PyErr_CheckSignals()
        self.reach = reach
        return count

    cdef void add_steps(self, Py_ssize_t image, const Step* unsorted, Py_ssize_t count) noexcept:
        """Sort the steps by band. A counting sort. Each band's cursor ends where the next band starts."""
        cdef Py_ssize_t* cursors = self.band_start + image * self.bands + 1
        cdef Py_ssize_t i
        cursors[0] = self.step_count
        for i in range(count):
            cursors[unsorted[i].band + 1] += 1
        for i in range(self.bands):
            cursors[i + 1] += cursors[i]
        for i in range(count):
            self.steps[cursors[unsorted[i].band]] = unsorted[i]
            cursors[unsorted[i].band] += 1
        self.step_count += count

    cdef int assign_slots(self, PoolPlan plan) except -1:
        """Give each box a slot. The slot that was freed last is taken first, since it is still cached."""
        cdef Scratch memory = Scratch(2 * plan.box_count * sizeof(Py_ssize_t))
        cdef Py_ssize_t* slot_of_box = <Py_ssize_t*>memory.data
        cdef Py_ssize_t* free_slots = slot_of_box + plan.box_count
        cdef Py_ssize_t i, free_count = 0
        cdef Step* step
        for i in range(self.step_count):
            step = &self.steps[i]
            if step.first_row == 0 and free_count:
                free_count -= 1
                slot_of_box[step.box] = free_slots[free_count]
            elif step.first_row == 0:
                slot_of_box[step.box] = self.slots
                self.slots += 1
            step.slot = <int32_t>slot_of_box[step.box]
            if step.stop_row == plan.pooling.bins_down:
                free_slots[free_count] = step.slot
                free_count += 1
        return 0

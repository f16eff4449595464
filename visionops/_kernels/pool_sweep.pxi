# The schedule that takes a forward pass down a large map a band of rows at a time.
#
# Each row of bins is pooled as soon as its last pixel has been transposed, while that is still cached. So the
# slab is only a ring of recent rows, and a box's results wait in a slot until they are complete.

cdef enum:
    SWEEP_BAND = 4  # rows
    CACHED_SLAB_BYTES = 3 << 20  # a smaller slab is quicker whole

cdef struct Step:  # some rows of a box's bins
    Py_ssize_t box, band, slot  # bands count on through the images
    Py_ssize_t first_row, stop_row


@cython.final
@cython.internal
cdef class Sweep:
    cdef Scratch memory
    cdef Step* steps  # band by band
    cdef Py_ssize_t* band_start  # into steps
    cdef Py_ssize_t bands  # per image
    cdef Py_ssize_t step_count, ring_rows, slots

    def __cinit__(self, PoolPlan plan):
        self.bands = divide_up(plan.pooling.height, SWEEP_BAND)
        cdef Py_ssize_t most = plan.box_count * min(plan.pooling.bins_down, self.bands)
        cdef Py_ssize_t all_bands = plan.maps.shape[0] * self.bands, band, i
        self.memory = Scratch(most * sizeof(Step) + (all_bands + 2) * sizeof(Py_ssize_t))
        self.steps = <Step*>self.memory.data
        self.band_start = <Py_ssize_t*>(self.steps + most)
        cdef Scratch unsorted_memory = Scratch(most * sizeof(Step))
        cdef Step* unsorted = <Step*>unsorted_memory.data
        self.step_count = self.cut_boxes(plan, unsorted)

        # A counting sort. Each band's cursor ends where the next band starts.
        cdef Py_ssize_t* cursors = self.band_start + 1
        memset(self.band_start, 0, (all_bands + 2) * sizeof(Py_ssize_t))
        for i in range(self.step_count):
            cursors[unsorted[i].band + 1] += 1
        for band in range(all_bands):
            cursors[band + 1] += cursors[band]
        for i in range(self.step_count):
            self.steps[cursors[unsorted[i].band]] = unsorted[i]
            cursors[unsorted[i].band] += 1
        self.assign_slots(plan)

    cdef Py_ssize_t cut_boxes(self, PoolPlan plan, Step* steps) except -1:
        """List each box's steps, and size the ring to hold every row that one of them reads."""
        cdef const Pooling* pooling = &plan.pooling
        cdef Scratch spare = plan.spare_tables()
        cdef Py_ssize_t position, k, i, band, first_band, count = 0
        cdef Range rows
        cdef Bins bins
        self.ring_rows = SWEEP_BAND
        for position in range(plan.box_count):
            k = plan.order[position].box
            bins, band, first_band = plan.bins_of(k, spare.data), 0, plan.image_of_box(k) * self.bands
            for i in range(pooling.bins_down):
                rows = axis_extent(pooling, &bins.down, i, i)
                if rows.start < rows.stop:
                    band = max(band, (rows.stop - 1) // SWEEP_BAND)  # so even an inverted box goes in order
                    while self.ring_rows < (band + 1) * SWEEP_BAND - rows.start:
                        self.ring_rows *= 2
                if i == 0 or steps[count - 1].band != first_band + band:
                    steps[count] = Step(k, first_band + band, 0, i, 0)
                    count += 1
                steps[count - 1].stop_row = i + 1
            if position % 1024 == 1023:
                PyErr_CheckSignals()
        return count

    cdef int assign_slots(self, PoolPlan plan) except -1:
        """The slot that was freed last is taken first, since it is still cached."""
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
            step.slot = slot_of_box[step.box]
            if step.stop_row == plan.pooling.bins_down:
                free_slots[free_count] = step.slot
                free_count += 1
        return 0

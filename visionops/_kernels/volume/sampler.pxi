# The job that grids and matrices share. They differ only in how they locate a sheet.

cdef enum:
    BRICK_ROWS = 16
    BRICK_SHEETS = 64
    SHEETS_AHEAD = 3  # how early the source is prefetched


cdef class Sampler(Job):
    """Samples volumes [..., D, H, W] into packed ones. Each map, a grid or a matrix, serves a run of them."""
    cdef Array sources
    cdef Source source
    cdef Volume target
    cdef Volume points  # how a grid lies in memory. For a matrix it stays all zeros.
    cdef Py_ssize_t[3] brick_sides
    cdef char* output
    cdef Py_ssize_t volumes_per_map
    cdef const char* fills  # one element for each channel, or for all
    cdef Py_ssize_t fill_count
    cdef Blending blending

    cdef int describe(self, View source, View target, Interpolation interpolation, Py_ssize_t maps) except -1:
        cdef const Array* array = &source.array
        cdef bint is_float = array.number == IEEE_FLOAT
        self.sources = source.array
        describe_volume(array, array.ndim - 1, &self.source.volume)
        describe_volume(&target.array, target.array.ndim - 1, &self.target)
        require(longest_side(&self.source.volume) <= MAX_SIDE, "a side is too long")
        cdef Py_ssize_t volumes = array.size // voxel_count(&self.source.volume)
        require(maps > 0 and volumes % maps == 0, "the maps do not fit the volumes")
        require(target.array.itemsize == array.itemsize, "the dtypes differ")
        self.output = packed_data(target, volumes * voxel_count(&self.target) * array.itemsize, True)
        require(interpolation == NEAREST or interpolation == BILINEAR, "unknown interpolation")
        require(interpolation == NEAREST or (array.itemsize in (4, 8) if is_float else array.itemsize in (1, 2)),
                "unsupported dtype")

        self.source.taps = interpolation
        self.volumes_per_map = volumes // maps
        self.brick_sides[Z], self.brick_sides[Y] = BRICK_SHEETS, min(self.target.sides[Y], <Py_ssize_t>BRICK_ROWS)
        self.brick_sides[X] = SHEET_SPANS // self.brick_sides[Y] * LANES
        self.units = maps * brick_count(&self.target, self.brick_sides)
        self.nanoseconds = (maps + volumes * self.source.taps) * <double>voxel_count(&self.target)
        return 0

    cdef void locate(self, Sheet* sheet, Py_ssize_t map_number, const Brick* brick, Py_ssize_t z) noexcept nogil:
        """Write the first taps and the shares of one plane of a brick."""

    cdef double drift(self, Py_ssize_t map_number, const Brick* brick, int axis) noexcept nogil:
        """Estimate how many voxels the cells move along an axis of the source, from one sheet to the next."""

    cdef void plan_prefetching(self, Sheet* sheet, Py_ssize_t map_number, const Brick* brick) noexcept nogil:
        cdef double voxels
        cdef int axis
        sheet.source_lead = sheet.target_lead = 0
        if not may_take(PREFETCHING) or brick.stop[Z] - brick.start[Z] == 1:
            return
        sheet.target_lead = self.target.strides[Z]
        for axis in range(3):
            voxels = SHEETS_AHEAD * self.drift(map_number, brick, axis) + 0.5 * self.source.taps
            if fabs(voxels) < self.source.volume.sides[axis]:
                sheet.source_lead += <Py_ssize_t>floor(voxels) * self.source.volume.strides[axis]

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Scratch memory = Scratch(sizeof(Sheet))
        cdef Sheet* sheet = <Sheet*>memory.data
        cdef Py_ssize_t unit, map_number, z, corner, volume
        cdef Brick brick
        with nogil:
            for unit in range(start, stop):
                map_number = find_brick(&self.target, self.brick_sides, unit, &brick)
                cut_into_spans(sheet, &self.target, &self.points, &brick)
                self.plan_prefetching(sheet, map_number, &brick)
                for z in range(brick.start[Z], brick.stop[Z]):
                    self.locate(sheet, map_number, &brick, z)
                    place_cells(sheet, &self.source)
                    corner = voxel_offset(&self.target, brick.start[X], brick.start[Y], z)
                    for volume in range(map_number * self.volumes_per_map, (map_number + 1) * self.volumes_per_map):
                        self.sample(sheet, volume, corner)
        return 0

    cdef void sample(self, const Sheet* sheet, Py_ssize_t number, Py_ssize_t corner) noexcept nogil:
        """Read a sheet's cells from one of the volumes. `corner` is the sheet's byte offset in an output volume."""
        cdef int itemsize = self.sources.itemsize
        cdef const Volume* volume = &self.source.volume
        cdef const char* voxels = self.sources.data + leading_offset(&self.sources, 3, number)
        cdef const char* fill = self.fills + number % self.fill_count * itemsize
        cdef char* output = self.output + number * voxel_count(&self.target) * itemsize + corner
        if self.source.taps == NEAREST:
            copy_sheet(sheet, voxels, fill, output, itemsize)
        elif itemsize == 8:
            blend_sheet(sheet, volume, <const double*>voxels, fill, output, self.blending)
        elif itemsize == 4:
            blend_sheet(sheet, volume, <const float*>voxels, fill, output, self.blending)
        elif itemsize == 1:
            blend_sheet(sheet, volume, <const uint8_t*>voxels, fill, output, DIFFERENCES)
        elif self.sources.number == SIGNED_INTEGER:
            blend_sheet(sheet, volume, <const int16_t*>voxels, fill, output, DIFFERENCES)
        else:
            blend_sheet(sheet, volume, <const uint16_t*>voxels, fill, output, DIFFERENCES)

# The warp job: splits images into panels and blocks, and runs the passes over each block.
#
# Needs: every other file of the family.

cdef enum:
    LARGE_PIXELS = 1 << 20  # larger outputs get narrower panels, whose source stays in L1
    PREFETCHED_BYTES = 300 << 10  # a larger source is seldom all in L2, even if it was just made
    LARGE_BYTES = 3 << 20  # a larger batch of smaller images is fetched an image ahead
    CANVAS_DOUBLES = 11  # a 3x3 matrix, a height and a width


cdef void plan_loads(Sampler* sampler) noexcept nogil:
    cdef const Image* source = &sampler.source
    cdef Py_ssize_t down = (source.height - 1) * source.row_stride, across = (source.width - 1) * source.col_stride
    cdef bint packed = source.itemsize == 1 and source.channel_stride == 1 and 1 < source.channels <= GROUP
    cdef Py_ssize_t unit = source.channels if packed else source.itemsize
    cdef Py_ssize_t end = max(down, 0) + max(across, 0) + unit, start = min(down, 0) + min(across, 0)
    sampler.gathers = 4 <= end - start < INT32_MAX // 2
    sampler.packed_bytes = packed and sampler.gathers
    sampler.last_word = <int32_t>(end - 4) if sampler.gathers else 0


cdef bint are_zeros(const char* bytes, Py_ssize_t count) noexcept nogil:
    while count and bytes[count - 1] == 0:
        count -= 1
    return count == 0


@cython.final
cdef class Warp(Job):
    """Resamples source into target as an engine.Request says.

    Both are [..., C, H, W], [..., H, W, C] if channels_last, or [H, W], and each image of the target is contiguous.
    Nearest copies any dtype, with fills in that dtype. Otherwise images are uint8, float32 or float64, and fills
    are float64, or bytes for Pillow's arithmetic. There is a fill for the border, then one for each canvas.
    `permutes` is the permute family's WARP_PANEL, or None if the CPU has no such family.
    """
    cdef Array source, target
    cdef Sampler sampler
    cdef Map map
    cdef SpanPlan plan
    cdef TileKind tiles
    cdef PanelWarp by_permutes  # or NULL
    cdef Scratch blank_row, evenly_spaced, reversed_fills, reversed_rescale
    cdef Py_ssize_t images_per_map, panels_down, panels_across, canvas_count, fill_bytes
    cdef Py_ssize_t regions_down, region_panels  # 0 unless the source is staged
    cdef int panel_cols
    cdef bint prefetches_next  # a large batch of small images
    cdef bint reverses_output  # see reversal.pxi
    cdef const double* canvases
    cdef const char* canvas_fills

    def __cinit__(
        self, View source not None, View target not None, bint channels_last, request, bytes fills not None, permutes
    ):
        cdef Sampler* sampler = &self.sampler
        cdef MapKind kind
        cdef Py_ssize_t map_count
        cdef int taps = request.interpolation
        kind, geometry, map_count = request.maps
        rescale, canvases = request.rescale, request.canvases
        self.owners = (source, target, request, fills)
        self.source, self.target = source.array, target.array
        require(self.source.ndim >= 2 and self.target.ndim == self.source.ndim, "images need 2 dimensions")
        require(self.source.size > 0 and self.target.size > 0 and target.is_writable, "images are empty")
        sampler.source = image_of(&self.source, channels_last)
        sampler.target = image_of(&self.target, channels_last)
        cdef Py_ssize_t channels = sampler.source.channels, pixels = sampler.target.height * sampler.target.width
        cdef Py_ssize_t images = image_count(&self.source, &sampler.source)
        require(sampler.target.channels == channels and self.target.size == images * channels * pixels,
                "source and target do not match")
        if sampler.target.width == 1 and channels_last:
            sampler.target.col_stride = channels * self.target.itemsize
        require(is_interleaved(&sampler.target) or sampler.target.col_stride == self.target.itemsize, "a gappy target")
        require(max(sampler.source.height, sampler.source.width) <= MAX_SIDE, "the image is too large")
        require(map_count > 0 and images % map_count == 0, "the maps do not divide the images")
        require(taps in (NEAREST, BILINEAR, BICUBIC), "unknown interpolation")

        sampler.taps, sampler.border = <Interpolation>taps, request.border
        sampler.positions, sampler.blending, sampler.filling = request.arithmetic
        require((sampler.positions == OWN_POSITIONS) == (sampler.blending == DIFFERENCES), "mixed arithmetic")
        cdef bint is_pillow = sampler.positions == PILLOW_POSITIONS
        require(is_pillow or (self.source.rows == NULL and self.target.rows == NULL), "the rows have no stride")
        sampler.copies = is_pillow or (taps == NEAREST and rescale is None)
        sampler.in_integers = (QUICK_QUADS and taps == BILINEAR and self.source.itemsize == 1
                               and sampler.blending == DIFFERENCES)
        if sampler.copies:
            require(self.source.itemsize == self.target.itemsize, "nearest needs one dtype")
        elif self.source.itemsize == 8:
            require(self.target.itemsize == 8 and rescale is None and not canvases, "float64 is only warped")
        else:
            require(self.source.itemsize in (1, 4) and self.target.itemsize in (1, 4), "unsupported dtype")
        self.fill_bytes = channels * (self.source.itemsize if sampler.copies else 8)
        self.canvas_count = len(canvases) // (CANVAS_DOUBLES * 8)
        self.canvases = <const double*>packed_data(canvases, self.canvas_count * CANVAS_DOUBLES * 8)
        sampler.fill = packed_data(fills, (1 + self.canvas_count) * self.fill_bytes)
        sampler.rescale = <const double*>packed_data(rescale, channels * 16)
        if runs_backwards(&sampler.source):
            self.take_channels_forwards()
        self.canvas_fills = sampler.fill + self.fill_bytes

        self.map.kind = kind
        self.images_per_map = images // map_count
        if kind == MAP_FIELD:
            self.map.field_x = <const float*>packed_data(geometry[0], map_count * pixels * 4)
            self.map.field_y = <const float*>packed_data(geometry[1], map_count * pixels * 4)
        else:
            self.map.matrix = <const double*>packed_data(geometry, map_count * 72)

        plan_loads(sampler)
        sampler.outgrows_cache = may_take(PREFETCHING) and self.source.size * self.source.itemsize > PREFETCHED_BYTES
        sampler.layout = choose_layout(sampler)
        # Panels fix the rounding of positions, so they depend on nothing but the output's size.
        self.panels_down = divide_up(sampler.target.height, PANEL_ROWS)
        self.panels_across = divide_up(sampler.target.width, 256 if pixels > LARGE_PIXELS else BLOCK_PIXELS)
        self.panel_cols = <int>divide_up(divide_up(sampler.target.width, self.panels_across), LANES) * LANES
        self.units = images * self.panels_down * self.panels_across
        self.nanoseconds = self.target.size * (0.4 if taps == NEAREST else 0.8 if taps == BILINEAR else 5.0)
        self.nanoseconds *= 20 if self.target.itemsize == 8 else 1
        if is_pillow:
            self.prepare_for_pillow(images, permutes)
        elif kind != MAP_FIELD and self.canvas_count == 0 and plan_spans(sampler, &self.plan):
            self.plan.is_usable = True
            if rescale is not None or not are_zeros(sampler.fill, self.fill_bytes):
                self.prepare_blank_row()
            self.plan_traffic(images)
            self.plan_tiles(permutes)
            if can_stage(sampler, self.map.kind):
                self.plan_regions(images, map_count)

    cdef int take_channels_forwards(self) except -1:
        """Read the source's channels in memory's order, and reverse all that goes with them."""
        cdef Sampler* sampler = &self.sampler
        cdef Py_ssize_t channels = sampler.source.channels
        flip_channels(&sampler.source)
        self.reverses_output = is_interleaved(&sampler.target)
        if not self.reverses_output:
            flip_channels(&sampler.target)
        cdef int fill_size = <int>(self.fill_bytes // channels)
        self.reversed_fills = reversed_copy(sampler.fill, 1 + self.canvas_count, channels, fill_size)
        sampler.fill = self.reversed_fills.data
        if sampler.rescale != NULL:
            self.reversed_rescale = reversed_copy(sampler.rescale, 1, channels, 2 * sizeof(double))
            sampler.rescale = <const double*>self.reversed_rescale.data
        return 0

    cdef int plan_tiles(self, permutes) except -1:
        self.tiles = choose_tiles(&self.sampler)
        if permutes is not None:
            self.by_permutes = <PanelWarp>PyCapsule_GetPointer(permutes, "PanelWarp")
        return 0

    cdef int prepare_for_pillow(self, Py_ssize_t images, permutes) except -1:
        """Prepare a warp of Pillow's.

        A source that lies in several blocks is copied into one, for offsets of 32 bits.
        """
        cdef Image* source = &self.sampler.source
        cdef Py_ssize_t row, row_bytes = source.width * source.channels
        require(images == 1 and source.itemsize == 1 and source.channels in (1, 4), "not a picture")
        require(self.map.kind != MAP_FIELD and self.source.size <= INT32_MAX // 2, "Pillow cannot be followed here")
        if source.rows != NULL or fabs(<double>source.row_stride) * source.height > INT32_MAX // 2:
            self.evenly_spaced = Scratch(self.source.size)
            for row in range(source.height):
                memcpy(self.evenly_spaced.data + row * row_bytes, row_address(source, row), row_bytes)
            source.data, source.row_stride, source.rows = self.evenly_spaced.data, row_bytes, NULL
        self.nanoseconds = self.target.size * 0.4 * <int>self.sampler.taps
        if self.sampler.taps == NEAREST and self.map.kind == MAP_AFFINE:
            self.plan_tiles(permutes)
            if self.tiles != NO_TILES and not are_zeros(self.sampler.fill, self.fill_bytes):
                self.prepare_blank_row()
        return 0

    cdef void plan_regions(self, Py_ssize_t images, Py_ssize_t map_count) noexcept:
        """Make each unit a region and not a panel, if staging suits any image."""
        cdef Py_ssize_t index
        for index in range(map_count):
            if suits_staging(self.map.matrix + 9 * index):
                self.region_panels = divide_up(self.panels_down, divide_up(self.panels_down, REGION_PANELS))
                self.regions_down = divide_up(self.panels_down, self.region_panels)
                self.units = images * self.regions_down * self.panels_across
                return

    cdef void plan_traffic(self, Py_ssize_t images) noexcept:
        cdef Py_ssize_t row_bytes = self.panel_cols * self.sampler.target.channels * self.target.itemsize
        cdef Py_ssize_t image_bytes = self.source.size * self.source.itemsize // images
        if repays_streaming(&self.target) and self.panel_cols >= SHORTEST_PACED_ROW and not self.reverses_output:
            self.plan.buffered_rows = BUFFER_VECTORS * sizeof(vf) // row_bytes
        if not may_take(PREFETCHING):
            return
        cdef bint repeats_one_image = leading_offset(&self.source, 3, images - 1) == 0
        self.prefetches_next = image_bytes <= LARGE_BYTES < images * image_bytes and not repeats_one_image
        self.plan.prefetches = image_bytes > PREFETCHED_BYTES and not self.prefetches_next

    cdef int prepare_blank_row(self) except -1:
        """Make a row of what lies wholly outside the source, made by the very passes that would store it."""
        cdef Sampler sampler = self.sampler
        cdef Image* row = &sampler.target
        cdef Py_ssize_t channel, plane, done, row_bytes = self.panel_cols * row.col_stride
        self.blank_row = Scratch(self.panel_cols * row.channels * row.itemsize)
        row.data = self.blank_row.data
        cdef Py_ssize_t planes = 1 if is_interleaved(row) else row.channels
        if planes > 1:
            row.channel_stride = row_bytes
        self.plan.blank = row[0]

        cdef Block block
        block.vectors, block.target[0], block.lanes[0], block.origin_x, block.origin_y = 1, 0, LANES, 0, 0
        block.x[0] = block.y[0] = vf_splat(-9)
        self.warp_block(&sampler, &block, NULL, NULL, NULL)
        for plane in range(planes):
            done = LANES * row.col_stride
            while done < row_bytes:
                memcpy(row.data + plane * row_bytes + done, row.data + plane * row_bytes, min(done, row_bytes - done))
                done *= 2
        return 0

    cdef int work(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t unit
        cdef Scratch stage = Scratch(STAGE_BYTES) if self.regions_down else None
        with nogil:
            if self.regions_down:
                self.warp_regions(start, stop, stage.data)
            else:
                for unit in range(start, stop):
                    self.warp_panel(unit)
            finish_streaming()
        return 0

    cdef void warp_regions(self, Py_ssize_t start, Py_ssize_t stop, char* stage) noexcept nogil:
        """Warp some regions. Each is planned a turn early, so that its memory can be prefetched."""
        cdef Region[2] regions
        cdef Region* region
        cdef Region* upcoming
        cdef Py_ssize_t unit, panel, first
        if start < stop:
            self.prepare_region(&regions[start & 1], start)
        for unit in range(start, stop):
            region, upcoming = &regions[unit & 1], &regions[~unit & 1]
            if unit + 1 < stop and self.prepare_region(upcoming, unit + 1):
                region.upcoming = upcoming
            if not (region.usable and warp_region(stage, &self.sampler, region, self.sampler.outgrows_cache)):
                first = unit // self.regions_down * self.panels_down + region.area.row // PANEL_ROWS
                for panel in range(first, first + divide_up(region.area.rows, PANEL_ROWS)):
                    self.warp_panel(panel)

    cdef bint prepare_region(self, Region* region, Py_ssize_t unit) noexcept nogil:
        cdef Py_ssize_t image = unit // (self.regions_down * self.panels_across), panel
        cdef const Image* target = &self.sampler.target
        cdef Area area
        area.row = unit % self.regions_down * self.region_panels * PANEL_ROWS
        area.col = unit // self.regions_down % self.panels_across * self.panel_cols
        area.rows = <int>min(self.region_panels * PANEL_ROWS, target.height - area.row)
        area.cols = <int>min(<Py_ssize_t>self.panel_cols, target.width - area.col)
        region.area, region.source = area, self.sampler.source.data + leading_offset(&self.source, 3, image)
        region.target = pixel_address(target, 0, area.row, area.col) + leading_offset(&self.target, 3, image)
        cdef Map map = self.map
        map.matrix += image // self.images_per_map * 9
        region.upcoming = NULL
        region.usable = area.cols >= PATCH and suits_staging(map.matrix)
        if region.usable:
            for panel in range(divide_up(area.rows, PANEL_ROWS)):
                prepare_tracer(&region.tracers[panel], &self.sampler, &map, &area)
                area.row += PANEL_ROWS
            region.usable = plan_region(region, &self.sampler.source)
        return region.usable

    cdef void warp_panel(self, Py_ssize_t unit) noexcept nogil:
        """Warp one panel, by the quickest path that suits it.

        Units run down the image first, which keeps the source they share in cache.
        """
        cdef Py_ssize_t image = unit // (self.panels_down * self.panels_across), index = image // self.images_per_map
        cdef Sampler sampler = self.sampler
        sampler.source.data += leading_offset(&self.source, 3, image)
        sampler.target.data += leading_offset(&self.target, 3, image)
        if self.prefetches_next:
            sampler.next_image = leading_offset(&self.source, 3, image + 1) - leading_offset(&self.source, 3, image)
        cdef Area panel
        panel.row = unit % self.panels_down * PANEL_ROWS
        panel.col = unit // self.panels_down % self.panels_across * self.panel_cols
        panel.rows = <int>min(<Py_ssize_t>PANEL_ROWS, sampler.target.height - panel.row)
        panel.cols = <int>min(<Py_ssize_t>self.panel_cols, sampler.target.width - panel.col)

        cdef Map map = self.map
        if map.kind == MAP_FIELD:
            map.field_x += index * sampler.target.height * sampler.target.width
            map.field_y += index * sampler.target.height * sampler.target.width
        else:
            map.matrix += index * 9
        if self.by_permutes == NULL or not self.by_permutes(&sampler, &map, &panel):
            self.warp_by_own_paths(&sampler, &map, &panel)
        if self.reverses_output:
            reverse_channels(&sampler.target, &panel)

    cdef void warp_by_own_paths(self, const Sampler* sampler, const Map* map, const Area* panel) noexcept nogil:
        """Take the first of this family's paths that suits a panel."""
        cdef Tracer tracer
        cdef bint is_done = False
        if sampler.positions == PILLOW_POSITIONS:
            if QUICK_QUADS and self.tiles != NO_TILES:
                prepare_fixed_point(&tracer, map.matrix, panel)
                is_done = warp_by_tiles(sampler, &self.plan, self.tiles, &tracer, map.matrix, panel)
            if not is_done:
                warp_as_pillow(sampler, map, panel, self.source.is_padded)
            return
        prepare_tracer(&tracer, sampler, map, panel)
        if QUICK_QUADS and self.tiles != NO_TILES:
            is_done = warp_by_tiles(sampler, &self.plan, self.tiles, &tracer, map.matrix, panel)
        if self.plan.is_usable and not is_done:
            is_done = warp_by_spans(sampler, &self.plan, &tracer, map.matrix, panel)
        if not is_done:
            self.warp_by_blocks(sampler, &tracer, panel)

    cdef void warp_by_blocks(self, const Sampler* sampler, const Tracer* tracer, const Area* panel) noexcept nogil:
        """Take the general path through a panel, which suits any map, border and strides."""
        cdef Block block
        cdef Area area
        cdef int row, col
        for col in range(0, panel.cols, 64):
            for row in range(0, panel.rows, 8):
                area = Area(panel.row + row, panel.col + col, min(8, panel.rows - row), min(64, panel.cols - col))
                trace(&block, sampler, tracer, panel, &area)
                self.warp_block(sampler, &block, tracer, panel, &area)

    cdef void warp_block(
        self, const Sampler* sampler, Block* block, const Tracer* tracer, const Area* panel, const Area* area
    ) noexcept nogil:
        """Sample and store a traced block. Only canvases need the last three arguments."""
        cdef vf* coverage = block.fraction_x
        cdef Py_ssize_t channel, k
        if sampler.copies:
            copy_anywhere(sampler, block)
            for k in range(self.canvas_count):
                trace_coverage(block, area, self.canvases + k * CANVAS_DOUBLES, False, coverage)
                cut_copies(&sampler.target, block, coverage, self.canvas_fills + k * self.fill_bytes)
        elif sampler.source.itemsize == 8:
            warp_by_lane(sampler, block)
        else:
            sort_vectors(sampler, block)
            for channel in range(0, sampler.source.channels, 4):
                if channel and self.canvas_count:  # canvases reuse the block's arrays
                    trace(block, sampler, tracer, panel, area)
                    sort_vectors(sampler, block)
                sample_group(sampler, block, channel)
                for k in range(self.canvas_count):
                    trace_coverage(block, area, self.canvases + k * CANVAS_DOUBLES, sampler.taps != NEAREST, coverage)
                    cut_group(block, coverage, self.canvas_fills + k * self.fill_bytes, channel,
                              group_size(&sampler.source, channel))
                store_group(sampler, block, channel, False)

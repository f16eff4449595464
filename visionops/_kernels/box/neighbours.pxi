# A tree that finds the survivors near a box.
#
# The boxes are cut into vertical strips, and each strip into leaves, by rank and not by position, so no outlier can
# crowd the others. A leaf holds only those of its boxes that have survived so far. A node is the bounds of 8 leaves
# or of 8 other nodes, one in each lane. They start empty, and grow with the survivors.

cdef enum:
    LEAF_BOXES = 64
    MOST_LEVELS = 16

cdef struct Tree:
    int levels  # 0 if there is no tree
    Py_ssize_t[MOST_LEVELS] level_start  # among the nodes; level 0 bounds the leaves
    char* nodes
    char* leaves
    Ranked* places  # each box's rank in the order of the leaves is places[box].index
    uint8_t* leaf_sizes


cdef inline Py_ssize_t tree_bytes(Py_ssize_t count, int itemsize) noexcept nogil:
    cdef Py_ssize_t leaves = divide_up(count, LEAF_BOXES)
    return (count_nodes(count) * 32 + leaves * LEAF_BOXES * BOX_FIELDS) * itemsize + 2 * count * sizeof(Ranked) + leaves


cdef inline Py_ssize_t count_nodes(Py_ssize_t count) noexcept nogil:
    return count // LEAF_BOXES // 7 + MOST_LEVELS


cdef inline uint64_t place_key(double position) noexcept nogil:
    """Make a key that sorts a position. It need only be in roughly the right order."""
    cdef float single = <float>position if fabs(position) < 1e30 else 0
    cdef uint32_t bits = <uint32_t>load_word(&single)
    return (~bits if bits >> 31 else bits | 0x80000000u) >> 8


cdef void lay_out_tree(Tree* tree, char* memory, Py_ssize_t count, vector* like) noexcept nogil:
    cdef Py_ssize_t leaves = divide_up(count, LEAF_BOXES), width = leaves, nodes = 0, i
    tree.nodes, tree.leaves = memory, memory + count_nodes(count) * 4 * sizeof(vector)
    tree.places = <Ranked*>(tree.leaves + leaves * LEAF_BOXES * BOX_FIELDS * lane_bytes(like))
    tree.leaf_sizes, tree.levels = <uint8_t*>(tree.places + 2 * count), 0
    memset(tree.leaf_sizes, 0, leaves)
    while width > 1 or tree.levels == 0:
        width = divide_up(width, LANES)
        tree.level_start[tree.levels] = nodes
        nodes, tree.levels = nodes + width, tree.levels + 1
    for i in range(4 * nodes):
        (<vector*>tree.nodes)[i] = splat(INFINITY if i & 3 < RIGHT else -INFINITY, like)


cdef void assign_leaves(Tree* tree, Py_ssize_t count) noexcept nogil:
    """Give each box a leaf of the tree.

    On entry, places[box].key is the place_key of its x, and 32 bits above it that of its y.
    """
    cdef Ranked* order = tree.places + count
    cdef Py_ssize_t strip = LEAF_BOXES * <Py_ssize_t>ceil(sqrt(<double>count / <int>LEAF_BOXES)), i, start = 0
    for i in range(count):
        order[i] = Ranked(tree.places[i].key & 0xffffff, <int64_t>(tree.places[i].key >> 32 << 38) | i)
    sort_by_key(order, tree.places, count)
    for i in range(count):
        order[i] = Ranked(order[i].index >> 38, order[i].index & (<int64_t>1 << 38) - 1)
    while start < count:
        sort_by_key(order + start, tree.places, min(strip, count - start))
        start += strip
    for i in range(count):
        tree.places[order[i].index].index = i


cdef inline void append_box(vector* columns, Py_ssize_t count, vector* box) noexcept nogil:
    """Add a box to some columns. Spare lanes repeat a box, so they change nothing."""
    cdef vector* slot = columns + (count >> 3) * BOX_FIELDS
    cdef int k
    for k in range(<int>BOX_FIELDS):
        if count & 7 == 0:
            slot[k] = box[k]
        else:
            memcpy(<char*>&slot[k] + (count & 7) * lane_bytes(box), &box[k], lane_bytes(box))


cdef inline vector* leaf_columns(const Tree* tree, Py_ssize_t leaf, vector* _like) noexcept nogil:
    return <vector*>tree.leaves + leaf * (LEAF_BOXES // 8) * BOX_FIELDS


cdef inline vector* tree_node(const Tree* tree, int level, Py_ssize_t number, vector* _like) noexcept nogil:
    return <vector*>tree.nodes + 4 * (tree.level_start[level] + number)


cdef void add_to_tree(Tree* tree, Py_ssize_t number, vector* box) noexcept nogil:
    cdef Py_ssize_t place = tree.places[number].index // LEAF_BOXES
    cdef vector* node
    cdef double side
    cdef int level, k
    append_box(leaf_columns(tree, place, box), tree.leaf_sizes[place], box)
    tree.leaf_sizes[place] += 1
    for level in range(tree.levels):
        node = tree_node(tree, level, place >> 3, box)
        for k in range(4):
            side = lane_value(box + k, 0)
            if side < lane_value(node + k, place & 7) if k < RIGHT else side > lane_value(node + k, place & 7):
                memcpy(<char*>&node[k] + (place & 7) * lane_bytes(box), &box[k], lane_bytes(box))
        place >>= 3

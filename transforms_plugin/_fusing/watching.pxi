# Says whether a step may be fused now. Users edit steps between calls, and libraries replace functions.
#
# What known.py reads from a step is kept for as long as every object in the step's settings is the same object.

cdef enum:
    DEPTH = 3  # of the containers that are looked into: the settings, a dict of fills, and a list in that

cdef dict KINDS = known.KINDS
cdef dict facts_by_id = {}


@cython.final
cdef class Facts:
    """What is read from one step's settings. runs.pyi says what the public fields mean."""
    cdef public object obstacle, chance, reader, flip, interpolation, fills, padding_mode, overhang, op, key
    cdef public object numbers
    cdef public bint is_v2, is_group, draws
    cdef public list tensors
    cdef object kind
    cdef list seen  # each object in the settings, with a container's size before its contents
    cdef object reference  # drops these facts when the step dies


cdef int note(value, list seen, int depth) except -1:
    seen.append(value)
    if depth and isinstance(value, (dict, list)):
        seen.append(len(value))
        if isinstance(value, list):
            for item in value:
                note(item, seen, depth - 1)
        else:
            for key, item in dict.items(value):
                seen.append(key)
                note(item, seen, depth - 1)
    return 0


cdef Py_ssize_t match(value, list seen, Py_ssize_t place, int depth) except -2:
    """Compare a value with what `note` wrote from this place on. Return the place after that, or -1."""
    cdef Py_ssize_t position = 0
    cdef PyObject* key
    cdef PyObject* item
    if place < 0 or place >= len(seen) or seen[place] is not value:
        return -1
    if not (depth and isinstance(value, (dict, list))):
        return place + 1
    if <Py_ssize_t>seen[place + 1] != (len(value) if isinstance(value, list) else PyDict_Size(value)):
        return -1
    place += 2
    if isinstance(value, list):
        for each in value:
            place = match(each, seen, place, depth - 1)
        return place
    while PyDict_Next(value, &position, &key, &item):
        if place < 0 or place >= len(seen) or seen[place] is not <object>key:
            return -1
        place = match(<object>item, seen, place + 1, depth - 1)
    return place


cdef Facts read_again(step):
    cdef Facts facts = Facts()
    facts.kind, facts.seen, facts.tensors = type(step), [], []
    note(step.__dict__, facts.seen, DEPTH)
    known.read(step, facts)
    facts.reference = weakref.ref(step, functools.partial(facts_by_id.pop, id(step)))
    facts_by_id[id(step)] = facts
    return facts


cdef inline Facts facts_of(step):
    """Return what was read from a step when `obstacle` last looked at it."""
    return facts_by_id[id(step)]


cdef Facts current_facts(step):
    cdef Facts facts = facts_by_id.get(id(step))
    if facts is None or facts.kind is not type(step) or match(step.__dict__, facts.seen, 0, DEPTH) < 0:
        return read_again(step)
    for tensor, numbers in facts.tensors:
        if tensor.tolist() != numbers:
            return read_again(step)
    return facts


cdef bint is_replaced(kind) except -1:
    cdef tuple entry
    for entry in <list>kind.functions:
        if PyDict_GetItem(entry[0], entry[1]) != <PyObject*>entry[2]:
            return True
    for entry in <list>kind.methods:
        if getattr(entry[0], entry[1], None) is not entry[2]:
            return True
    return kind.was_replaced


cpdef obstacle(step):
    """Return why a step must run as it is, or None if it may be fused."""
    kind = KINDS.get(type(step))
    if kind is None:
        return "it is not of a kind that is fused"
    skipped = _state.skipped
    if skipped and not skipped.isdisjoint(kind.ops) and not _state.thread.is_checking:
        return "its op is skipped"
    for target in <list>kind.targets:
        if target.has_given_up:
            return "its op is left to its library"
    if is_replaced(kind):
        return "another library has replaced a function that it calls"
    cdef Facts facts = current_facts(step)
    if facts.obstacle is not None or not facts.is_group:
        return facts.obstacle
    members = step.transforms
    if type(members) not in known.LISTS or not len(members) or any([obstacle(each) for each in members]):
        return "it holds a step that is not fused"
    return None

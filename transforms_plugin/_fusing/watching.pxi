# Says whether a step may be fused now. Users edit steps between calls, and libraries replace functions.
#
# What known.py reads from a step is kept for as long as every object in the step's settings is the same object.

cdef enum:
    DEPTH = 3  # of the containers that are looked into: the settings, a dict of fills, and a list in that


@cython.final
cdef class Kind:
    """What known.py says of one class of steps."""
    cdef list ops, targets, methods
    cdef Snapshot functions
    cdef list rows  # keeps those functions alive
    cdef bint was_replaced, is_group, is_slow, resizes, makes_tensors

    def __init__(self, kind):
        self.ops, self.targets, self.methods = known.ops_of(kind), known.targets_of(kind), known.methods_of(kind)
        self.rows = [(namespace, key, 0, namespace[key]) for namespace, key in known.functions_of(kind)]
        self.functions, self.was_replaced = Snapshot(self.rows), known.was_replaced(kind)
        self.is_group, self.makes_tensors = kind in _steps.GROUPS, kind in _steps.TO_TENSOR
        self.is_slow, self.resizes = known.is_slow(kind), "resize" in self.ops

    cdef bint is_replaced(self) except -1:
        cdef tuple method
        for method in self.methods:
            if getattr(method[0], method[1], None) is not method[2]:
                return True
        return self.was_replaced or self.functions.has_changed()


cdef dict KINDS = {kind: Kind(kind) for kind in known.CLASSES}
cdef dict facts_by_id = {}


@cython.final
cdef class Facts:
    """What is read from one step's settings. known.py says what the public fields mean."""
    cdef public object obstacle, chance, key, op, numbers, reader, flip, interpolation, fills, padding_mode, overhang
    cdef public object log_ratios
    cdef public bint is_v2, is_group, draws
    cdef public list tensors
    cdef Kind kind
    cdef PyObject* settings
    cdef Snapshot snapshot
    cdef object reference  # drops these facts when the step dies


cdef Facts read_again(step, Kind kind):
    cdef Facts facts = Facts()
    settings = step.__dict__
    facts.kind, facts.settings, facts.tensors = kind, <PyObject*>settings, []
    facts.snapshot = Snapshot(rows_of(settings, DEPTH))
    known.read(step, facts)
    facts.reference = weakref.ref(step, functools.partial(facts_by_id.pop, id(step)))
    facts_by_id[id(step)] = facts
    return facts


cdef inline Facts facts_of(step):
    """Return what was read from a step when `obstacle` last looked at it."""
    return facts_by_id[id(step)]


cdef Facts current_facts(step, Kind kind):
    cdef Facts facts = facts_by_id.get(id(step))
    settings = step.__dict__
    if facts is None or facts.kind is not kind or facts.settings != <PyObject*>settings or facts.snapshot.has_changed():
        return read_again(step, kind)
    for tensor, numbers in facts.tensors:
        if tensor.tolist() != numbers:
            return read_again(step, kind)
    return facts


cpdef obstacle(step):
    """Return why a step must run as it is, or None if it may be fused."""
    cdef Kind kind = KINDS.get(type(step))
    if kind is None:
        return "it is not of a kind that is fused"
    skipped = _state.skipped
    if skipped and not skipped.isdisjoint(kind.ops) and not thread.is_checking:
        return "its op is skipped"
    for target in kind.targets:
        if target.has_given_up:
            return "its op is left to its library"
    if kind.is_replaced():
        return "another library has replaced a function that it calls"
    cdef Facts facts = current_facts(step, kind)
    if facts.obstacle is not None or not facts.is_group:
        return facts.obstacle
    members = step.transforms
    if type(members) not in LISTS or not len(members) or any([obstacle(each) for each in members]):
        return "it holds a step that is not fused"
    return None

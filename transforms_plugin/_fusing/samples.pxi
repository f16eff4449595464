# Takes a sample through a run of known steps. It is flattened once, and a lone image not at all.

cdef enum:
    MOST_ROLES = 256

cdef tuple LONE = (Picture, Tensor, ndarray)
cdef dict roles = {}  # which leaves a step transforms, by its class and their types


@cython.final
cdef class Sample:
    """A sample's leaves, of which those that can be are pending images."""
    cdef object given, structure
    cdef list leaves

    def __init__(self, given):
        self.given = given
        if isinstance(given, LONE):
            self.leaves = [pending(given)]
        else:
            leaves, self.structure = tree_flatten(given)
            self.leaves = [pending(leaf) for leaf in leaves]

    cdef obstacle(self, list steps):
        """Return why these steps must take this sample one by one, or None."""
        if not any([type(leaf) is Pending for leaf in self.leaves]):
            return "the sample has no ordinary image of bytes"
        if self.structure is not None and not are_all_v2(steps):
            return "v1's steps take only a lone image"
        return None

    cpdef after(self, list steps):
        """Return what the steps make of the sample."""
        if not self.apply(steps):
            return self.given
        if self.structure is None:
            return made(self.leaves[0])
        return tree_unflatten([made(leaf) for leaf in self.leaves], self.structure)

    cdef bint apply(self, steps) except -1:
        """Toss for each step, and apply it if it wins. Tell whether any did."""
        cdef bint has_applied = False
        for step in steps:
            facts = facts_of(step)
            if facts.chance is not None and not toss() < <double>facts.chance:
                continue
            if facts.is_group:
                has_applied |= self.apply(step.transforms)
                continue
            has_applied = True
            if facts.is_v2:
                apply_v2(step, facts, self.leaves)
            else:
                self.leaves[0] = apply_v1(step, facts, self.leaves[0])
        return has_applied


cdef bint are_all_v2(steps) except -1:
    for step in steps:
        facts = facts_of(step)
        if not facts.is_v2 or (facts.is_group and not are_all_v2(step.transforms)):
            return False
    return True


cdef ready_for(move, leaf):
    if type(leaf) is Pending and (<Pending>leaf).is_in_the_way_of(move):
        return pending(made(leaf))
    return leaf


cdef apply_v1(step, Facts facts, leaf):
    cdef Pending image = leaf if type(leaf) is Pending and (<Pending>leaf).kind not in WRAPPERS else None
    if facts.reader is None:
        return leaf if image is not None and image.convert(step, facts) else pending(step(made(leaf)))
    if facts.flip is not None:  # it has been tossed for, so it cannot be called
        moves = (facts.flip,)
    elif image is None or image.kind is ndarray:
        return pending(step(made(leaf)))
    elif type(step) is RandomCropV1:
        moves, size = _draws.paddings_before_crop(step, image.size())
    elif facts.log_ratios is not None:
        moves = (_steps.Move(None, draw_resized_crop(step, facts, image.size()), tuple(step.size)),)
    else:
        moves = _draws.v1_moves(step, image.size())
    for move in moves:
        leaf = move_v1(step, facts, move, leaf)
    if type(step) is RandomCropV1:  # it draws only now, since a padding may raise
        leaf = move_v1(step, facts, _steps.Move(None, crop_of_v1(step, size)), leaf)
    return leaf


cdef move_v1(step, Facts facts, move, leaf):
    leaf = ready_for(move, leaf)
    cdef Pending image = leaf if type(leaf) is Pending else None
    if image is not None and image.kind not in WRAPPERS and image.move(step, facts, move):
        return leaf
    return pending(replay_v1(step, facts, move, made(leaf)))


cdef replay_v1(step, Facts facts, move, image):
    """Make the calls that a step of v1 makes after it has drawn."""
    functional = v1.functional
    if move.padding is not None:
        image = functional.pad(image, move.padding, facts.fills["others"], facts.padding_mode)
    if move.crop is not None:
        image = functional.crop(image, *move.crop)
    if move.size is not None:
        image = functional.resize(image, list(move.size), step.interpolation, antialias=step.antialias)
    if move.flip:
        image = functional.hflip(image) if move.flip == -1 else functional.vflip(image)
    return image


cdef int apply_v2(step, Facts facts, list leaves) except -1:
    """Do to the leaves what a step's `forward` does after its toss."""
    cdef list taken = taken_by(step, leaves), inputs
    cdef Py_ssize_t index
    drawn = {}
    cdef Pending lone = leaves[taken[0]] if len(taken) == 1 and type(leaves[taken[0]]) is Pending else None
    if lone is not None and type(step) is RandomCropV2:
        drawn = drawn_for_crop_of_v2(step, lone.size())
    elif lone is not None and facts.log_ratios is not None:
        drawn = dict(zip(("top", "left", "height", "width"), draw_resized_crop(step, facts, lone.size())))
    elif facts.draws:
        inputs = [leaves[index] for index in taken]
        drawn = step.make_params(
            [_draws.stand_in((<Pending>each).size()) if type(each) is Pending else each for each in inputs])
    for index in taken:
        leaf = leaves[index]
        if type(leaf) is Pending and facts.reader is None:
            if (<Pending>leaf).convert(step, facts):
                continue
        elif type(leaf) is Pending:
            move = facts.flip or facts.reader(step, drawn, (<Pending>leaf).size())
            leaves[index] = leaf = ready_for(move, leaf)
            if type(leaf) is Pending and (<Pending>leaf).move(step, facts, move):
                continue
        leaves[index] = pending(step.transform(made(leaf), drawn))
    return 0


cdef list taken_by(step, list leaves):
    """Ask a step which leaves it transforms. If it refuses the sample, its own error is raised."""
    key = (type(step), *[(<Pending>leaf).kind if type(leaf) is Pending else type(leaf) for leaf in leaves])
    taken = roles.get(key)
    if taken is None:
        alike = [(<Pending>leaf).levels.ramp if type(leaf) is Pending else leaf for leaf in leaves]
        step.check_inputs(alike)
        taken = [index for index, is_taken in enumerate(step._needs_transform_list(alike)) if is_taken]
        if len(roles) >= MOST_ROLES:
            roles.clear()
        roles[key] = taken
    return taken

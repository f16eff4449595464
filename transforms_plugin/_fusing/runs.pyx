"""Takes a sample through a pipeline. This is compiled, since for a small image the bookkeeping is all the time."""

cimport cython
from cpython.dict cimport PyDict_GetItem, PyDict_Next, PyDict_Size
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport View

import functools
import threading
import weakref

import numpy as np
import torch
from PIL import Image
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import transforms as v1, tv_tensors
from torchvision.transforms import InterpolationMode, v2

from transforms_plugin import _state
from transforms_plugin._fusing import known, levels, resizes
from transforms_plugin._pillow.common import NO_INFO, PILLOW, check_picture, may_turn_as_it_loads
from transforms_plugin._shared import counters, guard, layouts
from transforms_plugin._torchvision.padding import padded_layout
from visionops import _kernels
from visionops._core import pictures
from visionops._core.types import FLOAT32, UINT8
from visionops._kernels.pixel.enums import FILL
from visionops.transforms import _draws, _steps

cdef object Tensor = torch.Tensor, Picture = Image.Image, ndarray = np.ndarray, Mask = tv_tensors.Mask
cdef object float32 = torch.float32, int64 = torch.int64, RandomCropV1 = v1.RandomCrop, RandomCropV2 = v2.RandomCrop
cdef tuple WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)


cdef int count(op, reason=None) except -1:
    if not _state.thread.is_checking:
        counters.record(op, reason)
    return 0


include "watching.pxi"
include "floor.pxi"
include "draws.pxi"
include "strides.pxi"
include "pending.pxi"
include "sources.pxi"
include "samples.pxi"


def run(steps, sample, bint unpacks, observer):
    """Fuse each run of known steps, and call every other step as it is.

    If it `unpacks`, the sample is a step's arguments, and not its one argument.
    """
    cdef list waiting = []
    for step in steps:
        reason = obstacle(step)
        if reason is None:
            waiting.append(step)
            continue
        if waiting:
            sample, waiting = run_known(waiting, sample, unpacks, observer), []
        sample = run_alone(step, reason, sample, unpacks, observer)
    return run_known(waiting, sample, unpacks, observer) if waiting else sample


cdef run_alone(step, reason, sample, bint unpacks, observer):
    if observer is None:
        return step(*sample) if unpacks else step(sample)
    return observer((step,), reason, functools.partial(step, *(sample if unpacks else [sample])))


cdef run_one_by_one(list steps, reason, sample, bint unpacks, observer):
    for step in steps:
        sample = run_alone(step, reason, sample, unpacks, observer)
    return sample


cdef run_known(list steps, sample, bint unpacks, observer):
    cdef Sample flat = None
    if len(steps) == 1 and not facts_of(steps[0]).is_group:
        return run_alone(steps[0], "no step beside it can be fused", sample, unpacks, observer)
    if not has_a_run_that_gains(steps, sample) and guard.applies_floors():
        return run_one_by_one(steps, "its run is too quick to gain", sample, unpacks, observer)
    if unpacks and not (type(sample) is tuple and len(sample) > 1):
        reason = "an earlier step did not return a tuple"
    else:
        flat = Sample(sample)
        reason = flat.obstacle(steps)
    count("compose", reason)
    if reason is not None:
        return run_one_by_one(steps, reason, sample, unpacks, observer)
    if observer is None:
        return flat.after(steps)
    return observer(tuple(steps), None, functools.partial(flat.after, steps))

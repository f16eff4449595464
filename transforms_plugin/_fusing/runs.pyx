"""Takes a sample through a pipeline. This is compiled, since for a small image the bookkeeping is all the time."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from visionops._core.jobs cimport Scratch
from visionops._core.limits cimport MAX_SIDE
from visionops._core.views cimport View

import enum
import functools
import math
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
from transforms_plugin._shared.places import private_module
from transforms_plugin._shared.plans import NO_GAIN, Decline
from transforms_plugin._torchvision.padding import padded_layout
from visionops import _kernels
from visionops._core import pictures
from visionops._core.types import FLOAT32, UINT8
from visionops._kernels.pixel.enums import FILL
from visionops.transforms import _draws, _steps

cdef object Tensor = torch.Tensor, Picture = Image.Image, ndarray = np.ndarray, Mask = tv_tensors.Mask
cdef object float32 = torch.float32, RandomCropV1 = v1.RandomCrop, RandomCropV2 = v2.RandomCrop
cdef tuple WRAPPERS = (tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
cdef tuple LISTS = (list, tuple, torch.nn.ModuleList)
cdef tuple GLOBAL_HOOKS = tuple([
    vars(torch.nn.modules.module).get(f"_global_{name}_hooks") for name in ("forward", "forward_pre", "backward")])
cdef dict return_types = vars(private_module("torchvision.tv_tensors._torch_function_helpers"))
cdef object get_default_dtype = torch.get_default_dtype, is_autocast_enabled = torch.is_autocast_enabled
cdef object check_modes = guard.check_modes, flushes_denormals = guard.flushes_denormals
cdef object thread = _state.thread, record = counters.record
cdef object current_observer = None


cdef int count(op, reason=None) except -1:
    if not thread.is_checking:
        record(op, reason)
    return 0


include "snapshots.pxi"
include "watching.pxi"
include "floor.pxi"
include "draws.pxi"
include "strides.pxi"
include "pending.pxi"
include "sources.pxi"
include "samples.pxi"


def swap_observer(new):
    global current_observer
    old, current_observer = current_observer, new
    return old


cdef setting_in_the_way():
    """Decline if something would see the steps run, or would change what they give."""
    for hooks in GLOBAL_HOOKS:
        if hooks:
            return Decline("hooks on all modules")
    if get_default_dtype() is not float32:
        return Decline("another default dtype")
    if is_autocast_enabled("cpu"):
        return Decline("autocast")
    if flushes_denormals():
        return Decline("denormals are flushed")
    if return_types.get("_TORCHFUNCTION_SUBCLASS", True):
        return Decline("TVTensor return type")
    return None if thread.is_checking else check_modes()  # the self-check draws under a mode of its own


def plan(compose, *inputs):
    steps = compose.transforms
    if type(steps) not in LISTS or not inputs or not len(steps):
        return NO_GAIN
    return setting_in_the_way() or (steps, inputs)


def run(tuple plan not None, variant):
    """Fuse each run of known steps, and call every other step as it is."""
    steps, inputs = plan
    cdef bint unpacks = len(inputs) > 1  # the sample is then a step's arguments, and not its one argument
    sample = inputs if unpacks else inputs[0]
    observer = None if current_observer is None or thread.is_checking else current_observer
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

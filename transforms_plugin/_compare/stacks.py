"""Reads from a thread's stack which row of the report it is working for."""

import dis
import functools
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

import torch

DECODING, HAND_OVER, REST = "decoding", "collating and handing over", "the rest"

_ROOTS = ("run_pass", "_worker_loop")  # what called these is none of the dataset's work
_DECODERS = {
    "imread",
    "imdecode",
    "pil_loader",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "decode_gif",
}
_CALLS_OF_OBJECTS = ("__call__", "forward", "_wrapped_call_impl")  # the last is a torch module's `__call__`
_TRANSFORM_LIBRARIES = ("torchvision.transforms", "visionops.transforms", "timm.data", "albumentations")
_BASIC_LIBRARIES = {"numpy", "PIL", "torch", "torchvision", "transforms_plugin", "visionops", *sys.stdlib_module_names}


def frames_from(frame: FrameType | None) -> list[FrameType]:
    """List the frames that lead to this one, the outermost first."""
    frames = []
    while frame is not None and frame.f_code.co_name not in _ROOTS:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@functools.lru_cache(4096)
def _callee(code: CodeType, offset: int) -> str | None:
    """Name what an instruction calls, if it is a call. A compiled function, such as `cv2.imread`, has no frame."""
    done = [(each, each.positions) for each in dis.get_instructions(code) if each.offset <= offset]
    if not done or "CALL" not in done[-1][0].opname:
        return None
    starts = [(each, where and (where.lineno, where.col_offset)) for each, where in done]
    # A call starts where its function does in the source, and the arguments start later.
    loads = [each for each, start in starts if start == starts[-1][1] and each.opname.startswith("LOAD_")]
    return str(loads[-1].argval) if loads else None


def _decodes(frame: FrameType) -> bool:
    module, function = _module(frame), frame.f_code.co_name
    if module.startswith("PIL."):  # `Image.load` has nothing to decode, unlike a file format's
        return function == ("open" if module == "PIL.Image" else "load")
    return function in _DECODERS or _callee(frame.f_code, frame.f_lasti) in _DECODERS


def _members(transform: object) -> Any:
    """Get the steps of a Compose or the like, or None. visionops' own is one step, since it joins its steps."""
    state = {} if type(transform).__module__ == "visionops.transforms" else getattr(transform, "__dict__", {})
    steps = state.get("_modules", {}).get("transforms", state.get("transforms"))
    return steps if isinstance(steps, (list, tuple, torch.nn.ModuleList)) else None


def name_of(step: object) -> str:
    return getattr(step, "__name__", type(step).__name__)


def _names_within(steps: Sequence[Any]) -> Iterator[str]:
    """Name some steps, and in place of a Compose or the like, its members."""
    for step in steps:
        members = _members(step)
        yield from [name_of(step)] if members is None else _names_within(members)


def _transform(frames: list[FrameType]) -> str | None:
    """Name the outermost step that holds no others, or else the Compose or the like that is between two steps."""
    holder = None
    members: Sequence[Any] = ()
    for frame in frames:
        is_call = frame.f_code.co_name in _CALLS_OF_OBJECTS
        owner = frame.f_locals.get("self") if is_call or holder else None  # a Compose may use a step's other methods
        if (inner := _members(owner)) is not None:
            holder, members = name_of(owner), inner
        elif is_call and any(str(kind.__module__).startswith(_TRANSFORM_LIBRARIES) for kind in type(owner).__mro__):
            return name_of(owner)
        for step in members:
            if step is owner or getattr(getattr(step, "func", step), "__code__", None) is frame.f_code:
                return name_of(step)
    return holder


def row_of(frames: list[FrameType], fused: Sequence[Any]) -> tuple[str, ...]:
    """Name a stack's row, given any steps that are running as one. Decoding is billed to no transform."""
    if any(map(_decodes, frames)):
        return (DECODING,)
    row = REST
    for frame in frames:
        if _module(frame).startswith("transforms_plugin._loader") or frame.f_code.co_qualname == "_Collation.collate":
            row = HAND_OVER
        elif _module(frame) == "torch.utils.data._utils.fetch":  # which the hand-over calls, to make the samples
            row = REST
    return tuple(_names_within(fused)) or (_transform(frames) or row,)


def function_of(frames: list[FrameType]) -> str:
    """Name the innermost function outside the basic libraries, and what it is calling."""
    frame = ([each for each in frames if _module(each).partition(".")[0] not in _BASIC_LIBRARIES] or frames)[-1]
    callee = _callee(frame.f_code, frame.f_lasti)
    return frame.f_code.co_qualname if callee is None else f"{callee} in {frame.f_code.co_qualname}"

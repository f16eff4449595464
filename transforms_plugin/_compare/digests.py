"""Sums up a sample in a few bytes, so that `compare` need not keep it."""

import hashlib
import math
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

_DEEPEST = 16  # levels of containers, since objects may refer to each other
_COMPUTED_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def _tensor_parts(tensor: Tensor) -> Iterator[Any]:
    yield f"{tensor.dtype}{tensor.layout}".encode()
    if tensor.is_nested:
        for each in tensor.unbind():
            yield from _tensor_parts(each)
        return
    yield f"{tensor.shape}{vars(tensor)}".encode()
    if tensor.is_mkldnn:
        yield from _tensor_parts(tensor.to_dense())
    elif tensor.layout is not torch.strided:  # its dense form may be far too large
        sparse = tensor.to_sparse_coo().coalesce()
        yield from _tensor_parts(sparse.indices())
        yield from _tensor_parts(sparse.values())
    elif tensor.is_quantized:
        yield from _tensor_parts(tensor.dequantize())
    else:
        yield str(tensor.stride()).encode()  # a side of 1 too, since its stride decides torch's memory format
        if not tensor.is_meta:
            yield _bytes(tensor)


def _bytes(tensor: Tensor) -> np.ndarray:
    """Copy a dense tensor's values in order, with every NaN alike."""
    values = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
    values.view(tensor.shape).copy_(tensor.detach())
    if values.dtype in _COMPUTED_FLOATS:
        values.masked_fill_(values.isnan(), math.nan)
    return values.view(torch.uint8).numpy()


def _parts(sample: Any, depth: int) -> Iterator[Any]:
    """Yield buffers that two samples share only if they are the same."""
    yield type(sample).__name__.encode()
    if depth > _DEEPEST:
        return
    if isinstance(sample, Tensor):
        yield from _tensor_parts(sample)
    elif isinstance(sample, np.ndarray) and not sample.dtype.hasobject:
        yield f"{sample.dtype}{sample.shape}{sample.strides}".encode() + sample.tobytes()
    elif isinstance(sample, Image.Image):
        yield f"{sample.mode}{sample.size}".encode() + sample.tobytes()
    elif isinstance(sample, (list, tuple)):
        for item in sample:
            yield from _parts(item, depth + 1)
    elif isinstance(sample, Mapping):
        for pair in sample.items():
            yield from _parts(pair, depth + 1)
    elif hasattr(sample, "__dict__") and not callable(sample):
        yield from _parts(vars(sample), depth)
    else:
        try:
            yield pickle.dumps(sample)
        except Exception:  # pickle raises many kinds
            yield repr(sample).encode()


def digest(sample: object) -> bytes:
    """Hash a sample's structure, types, shapes, strides and values."""
    hashed = hashlib.sha256()
    for part in _parts(sample, 0):
        hashed.update(part)
    return hashed.digest()

"""Replaces a CPU kernel in torch's dispatcher. Scripted, compiled and exported code follows, so it needs no guard."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import _state
from ._guard import Fallback


class KernelPatch:
    """The adapter takes the parameters of the op's schema, and raises Fallback to decline."""

    def __init__(self, name: str, adapter: Callable[..., Any]) -> None:
        self.name, self.adapter = name, adapter
        found = [argument.name for argument in getattr(torch.ops.torchvision, name).default._schema.arguments]
        if found != list(inspect.signature(adapter).parameters):
            raise TypeError(f"torchvision::{name} takes ({', '.join(found)})")

    def apply(self) -> None:
        original = torch.library.get_kernel(f"torchvision::{self.name}", "CPU")
        op, adapter = self.name.lstrip("_"), self.adapter

        def kernel(keys: Any, *args: Any) -> Any:
            if _state.enabled:
                try:
                    result = adapter(*args)
                except Fallback as fallback:
                    _state.record(op, fallback.args[0])
                else:
                    _state.record(op)
                    return result
            return original.call_boxed(keys, *args)

        self.library = torch.library.Library("torchvision", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            self.library.impl(self.name, kernel, "CPU", with_keyset=True)

    def revert(self) -> None:
        self.library._destroy()

"""Replaces a CPU kernel in torch's dispatcher. Scripted, compiled and exported code follows, so it needs no guard."""

import inspect
import warnings
from collections.abc import Callable

import torch
import torchvision

from ._targets import Target


def patch_kernel(target: Target) -> Callable[[], None]:
    """Returns what undoes it. Raises, having changed nothing, if the op is missing or has another schema."""
    namespace, name = target.place.split("::")
    found = [argument.name for argument in getattr(getattr(torch.ops, namespace), name).default._schema.arguments]
    if found != list(inspect.signature(target.adapter).parameters)[1:]:
        raise TypeError(f"{target.place} takes ({', '.join(found)})")
    stock, cpu = torch.library.get_kernel(target.place, "CPU"), torch.DispatchKeySet(torch.DispatchKey.CPU)
    target.module, target.original = torchvision.ops, lambda *arguments: stock.call_boxed(cpu, *arguments)

    @torch.compiler.disable  # after a graph break, Dynamo would trace its frames
    def kernel(keys: torch.DispatchKeySet, *arguments: object) -> object:
        result = target.attempt(*arguments)
        return stock.call_boxed(keys, *arguments) if result is NotImplemented else result

    library = torch.library.Library(namespace, "IMPL")
    undo = library._destroy
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        library.impl(name, kernel, "CPU", with_keyset=True)
    return undo

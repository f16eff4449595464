"""Tells when torch is capturing a graph, and explains what cannot be part of one. Nothing here imports torch."""

import functools
import sys
from collections.abc import Callable

from .compiler import Arguments, Result, is_torch_tensor


def is_capturing() -> bool:
    """Tell whether torch is compiling, exporting or tracing."""
    torch = sys.modules.get("torch")
    return torch is not None and (torch.compiler.is_compiling() or torch.jit.is_tracing())


def outside_graphs(what: str, remedy: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Mark a function that has no form in a graph.

    torch.compile calls it as it is. Where the graph must be whole, the error names `what` and gives the remedy.
    """
    message = f"visionops cannot export, trace or compile {what} into a graph. {remedy}"

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            if not is_capturing():
                return function(*args, **kwargs)
            compiler = sys.modules["torch"].compiler
            if compiler.is_dynamo_compiling():
                return compiler.disable(function, reason=message)(*args, **kwargs)
            if any(map(is_torch_tensor, (*args, *kwargs.values()))):  # from arrays alone, the result is a constant
                raise RuntimeError(message)
            return function(*args, **kwargs)

        return call

    return decorate

import pytest
import torch
from plugin_helpers import HAS_TORCHSCRIPT

import transforms_plugin
from transforms_plugin import _state

# TorchScript knows a builtin by its id, and torch.compile's imports free a few. A later object at the same address
# would be taken for one, so they are kept alive.
BUILTINS = []


def register_and_keep(function, name):
    BUILTINS.append(function)
    register_builtin(function, name)


if HAS_TORCHSCRIPT:
    register_builtin = torch.jit._builtins._register_builtin
    torch.jit._builtins._register_builtin = register_and_keep


@pytest.fixture
def without_floors(monkeypatch):
    """Lets small calls reach the kernels, and the portable kernels take image ops."""
    monkeypatch.setattr(_state, "spares_slower", False)


@pytest.fixture(autouse=True)
def _patched(request):
    if "isa" in request.fixturenames:  # such a test is of the kernels, on small images and on the portable set too
        request.getfixturevalue("without_floors")
    threads = torch.get_num_threads()
    transforms_plugin.patch()
    transforms_plugin.stats(reset=True)
    yield
    transforms_plugin.unpatch()
    torch.set_num_threads(threads)

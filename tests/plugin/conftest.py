import pytest
import torch

import transforms_plugin
from transforms_plugin import _state


@pytest.fixture(autouse=True)
def _patched(monkeypatch):
    monkeypatch.setattr(_state, "spares_slower", False)
    threads = torch.get_num_threads()
    transforms_plugin.patch()
    transforms_plugin.stats(reset=True)
    yield
    transforms_plugin.unpatch()
    torch.set_num_threads(threads)

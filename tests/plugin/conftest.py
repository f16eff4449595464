import pytest
import torch

import transforms_plugin


@pytest.fixture(autouse=True)
def _patched():
    threads = torch.get_num_threads()
    transforms_plugin.patch()
    transforms_plugin.stats(reset=True)
    yield
    transforms_plugin.unpatch()
    torch.set_num_threads(threads)

import inspect
import pickle

import pytest
import torch
from helpers import run_code
from plugin_helpers import assert_same, check, falls_back, fast, needs_torchscript, stock
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torchvision.transforms import InterpolationMode, _functional_tensor, v2
from torchvision.transforms import functional as F1
from torchvision.transforms.functional import rotate as imported_earlier
from torchvision.transforms.v2 import functional as F2

import transforms_plugin

both_apis = pytest.mark.parametrize("F", [F1, F2], ids=["v1", "v2"])
FIRST, SECOND = torch.rand(2, 3, 20, 24, generator=torch.Generator().manual_seed(0))


class Turn(torch.nn.Module):
    def __init__(self, F):
        super().__init__()
        self.rotate = F.rotate

    def forward(self, image):
        return self.rotate(image, 30.0, InterpolationMode.BILINEAR)


def test_unpatching_restores_everything():
    function = F2.rotate_image
    transforms_plugin.unpatch()
    before = (function.__code__, function.__defaults__, function.__kwdefaults__, dict(function.__dict__))
    signature = inspect.signature(function)
    transforms_plugin.patch()
    transforms_plugin.patch()
    assert transforms_plugin.is_patched()
    assert inspect.signature(function) == signature
    check(lambda: imported_earlier(FIRST, 30), "rotate")
    assert transforms_plugin.stats(reset=True) == {"rotate": {"fast": 1, "fallback": {}}}
    transforms_plugin.unpatch()
    transforms_plugin.unpatch()
    assert not transforms_plugin.is_patched()
    assert (function.__code__, function.__defaults__, function.__kwdefaults__, function.__dict__) == before
    F2.rotate(FIRST, 30)
    assert transforms_plugin.stats() == {}


def test_disabled_nests_and_survives_an_exception():
    with pytest.raises(KeyError), transforms_plugin.disabled():
        with transforms_plugin.disabled():
            pass
        assert not transforms_plugin.is_patched()
        F2.rotate(FIRST, 30)
        raise KeyError
    assert transforms_plugin.is_patched()
    assert transforms_plugin.stats() == {}


def test_functions_and_transforms_pickle_without_the_plugin():
    for value in (F1.rotate, F2.rotate_image, _functional_tensor.rotate):
        assert pickle.loads(pickle.dumps(value)) is value
    assert b"transforms_plugin" not in pickle.dumps((F2.rotate_image, v2.RandomRotation(30)))


@both_apis
def test_other_inputs_go_to_stock_with_a_reason(F):
    class Mine(torch.Tensor):
        pass

    assert falls_back(lambda: F.rotate(FIRST.to("meta"), 30), "rotate", "not on the CPU").is_meta
    for image, reason in [
        (FIRST.as_subclass(Mine), "tensor subclass"),
        (FIRST.double(), "float64"),
        (torch.complex(FIRST, FIRST).conj().imag, "a negated view"),
    ]:
        assert_same(falls_back(lambda: F.rotate(image, 30), "rotate", reason), stock(lambda: F.rotate(image, 30)))


@both_apis
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_tensors_pass_through(F):
    image = FIRST.cuda()
    assert_same(falls_back(lambda: Turn(F)(image), "rotate", "not on the CPU"), stock(lambda: Turn(F)(image)))


@both_apis
def test_autograd(F):
    turn, image = Turn(F), FIRST.clone().requires_grad_()

    def gradient():
        return torch.autograd.grad(turn(image).square().sum(), image)

    assert_same(falls_back(gradient, "rotate", "needs a gradient"), stock(gradient))
    for mode in (torch.no_grad(), torch.inference_mode(), torch.device("cpu")):
        with mode:
            check(lambda: turn(image.detach()), "rotate")
    with torch.no_grad():
        check(lambda: turn(image), "rotate")
    with forward_ad.dual_level():
        falls_back(lambda: turn(FIRST), "rotate", "forward-mode autograd")
    displacement = torch.zeros(1, 20, 24, 2, requires_grad=True)
    assert falls_back(lambda: F.elastic_transform(FIRST, displacement), "elastic", "needs a gradient").requires_grad


@both_apis
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "capture",
    [
        pytest.param(lambda turn: torch.jit.trace(turn, FIRST, check_trace=False), marks=needs_torchscript),
        lambda turn: make_fx(turn)(FIRST),
        lambda turn: torch.compile(turn, backend="aot_eager", fullgraph=True),
        lambda turn: torch.export.export(turn, (FIRST,)).module(),
        lambda turn: torch.export.export(turn, (FIRST,), strict=True).module(),
        lambda turn: lambda image: torch.vmap(turn)(image[None])[0],
    ],
    ids=["trace", "make_fx", "compile", "export", "strict export", "vmap"],
)
def test_captured_graphs_hold_torchvisions_code(F, capture):
    def capture_and_run():
        torch.compiler.reset()
        captured = capture(Turn(F))
        return captured(FIRST), captured(SECOND)  # the second input exposes an output stored as a constant

    assert_same(capture_and_run(), stock(capture_and_run))
    assert transforms_plugin.stats().get("rotate", {"fast": 0})["fast"] == 0


@needs_torchscript
@pytest.mark.filterwarnings("ignore")
def test_scripting():
    for transform in (
        v2.RandomRotation(30),
        v2.RandomAffine(30),
        v2.RandomPerspective(p=1.0),
        v2.ElasticTransform(sigma=1.0),
    ):
        assert torch.jit.script(transform)(FIRST).shape == FIRST.shape
    for function in (F1.rotate, F2.rotate, F2.rotate_image):
        assert_same(torch.jit.script(function)(FIRST, 30.0), stock(lambda: function(FIRST, 30.0)))
    assert transforms_plugin.stats() == {}
    fast(lambda: F2.rotate(FIRST, 30), "rotate")


def test_the_environment_can_disable_it():
    code = "import transforms_plugin as p; p.patch(); assert not p.is_patched()"
    run_code(code, env={"VISIONOPS_DISABLE": "1"})


def test_verbose_logs_each_path_once_and_nothing_else_is_printed():
    code = """
        import torch, transforms_plugin
        from torchvision.transforms.functional import rotate
        from PIL import Image
        for _ in range(2):
            rotate(torch.ones(3, 9, 9), 30), rotate(Image.new("P", (224, 224)), 30)
    """
    lines = run_code(code, env={"VISIONOPS_VERBOSE": "1"}).stderr.splitlines()
    assert [line.split("]: ")[1] for line in lines] == ["rotate: fast path", "rotate: left to its library (mode P)"]

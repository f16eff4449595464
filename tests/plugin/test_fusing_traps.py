"""When torchvision's Compose is fused, and each way in which a pipeline must stop it."""

import functools
import gc
import pickle
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from plugin_helpers import check, default_dtype, falls_back, needs_torchscript, outcome, stock
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import transforms_plugin
from transforms_plugin import _fusing, _patching
from transforms_plugin._fusing import known, resizes
from transforms_plugin._shared.targets import MISMATCH
from visionops import _kernels
from visionops.transforms import _steps

pytestmark = pytest.mark.usefixtures("without_floors")
in_both = pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])

PIXELS = np.random.default_rng(0).integers(0, 256, (45, 61, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


def tensor():
    return torch.from_numpy(PIXELS.copy()).permute(2, 0, 1)


def to_floats(api):
    return [v1.ToTensor()] if api is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def cifar(api):
    moves = [api.RandomCrop(40, 4), api.RandomHorizontalFlip(1)]
    return api.Compose([*moves, *to_floats(api), api.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])])


def stages(compose, *inputs):
    """Check a call against stock. Return each stage's number of steps if it is fused, and otherwise its reason."""
    seen = []

    def observer(steps, reason, call):
        seen.append(reason or len(steps))
        return call()

    with _fusing.observing(observer):
        check(lambda: compose(*inputs))
    return seen


@pytest.fixture
def passes(monkeypatch):
    """Lists the size of what each window and each resize writes."""
    check(lambda: [cifar(api)(PICTURE) for api in (v1, v2)], "compose")  # so that the self-checks are over
    made, window = [], _kernels.active.pixel.Window

    def noting(name, function):
        return lambda first, target, *rest: made.append((name, target.size)) or function(first, target, *rest)

    monkeypatch.setattr(_kernels.active.pixel, "Window", noting("window", window))
    for kind in (resizes.PictureResize, resizes.TensorResize):
        monkeypatch.setattr(kind, "write", noting("resize", kind.write))
    return made


@in_both
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_cifars_recipe_is_one_pass(passes, api, mode):
    compose = cifar(api)
    compose.transforms[0].padding_mode = mode
    check(lambda: compose(PICTURE), "compose", "normalize", "to_tensor" if api is v1 else "to_dtype")
    assert passes == [("window", 3 * 40 * 40)]


@in_both
def test_an_array_is_converted_cropped_and_normalised_in_one_pass(passes, api):
    check(lambda: api.Compose([*to_floats(api), api.CenterCrop(9), api.Normalize([1], [2])])(PIXELS), "compose")
    assert passes == [("window", 3 * 9 * 9)]


@in_both
@pytest.mark.parametrize("image", [lambda: PICTURE, tensor], ids=["PIL", "tensor"])
def test_a_resize_makes_only_what_a_later_crop_keeps(passes, api, image):
    compose = api.Compose([api.Resize(200), api.RandomCrop(20), api.RandomVerticalFlip(1)])
    check(lambda: compose(image()), "compose", "resize")
    assert [name for name, _ in passes] == ["resize", "window"]
    assert passes[0][1] <= 4 * 20 * 20


def test_masks_are_resized_and_flipped_in_one_pass(passes):
    boxes = tv_tensors.BoundingBoxes([[3.0, 4, 30, 40]], format="XYXY", canvas_size=(45, 61))
    target = {"masks": tv_tensors.Mask(tensor().contiguous()), "boxes": boxes}
    compose = v2.Compose([v2.RandomShortestSize(70), v2.RandomHorizontalFlip(1), *to_floats(v2), v2.ToPureTensor()])
    check(lambda: compose(PICTURE, target), "compose", "resize")
    assert [name for name, _ in passes] == ["resize", "window", "resize"]


def test_a_picture_in_several_blocks_of_memory_is_cropped_without_a_copy(passes):
    size = Image.core.get_block_size()
    Image.core.set_block_size(4096)
    try:
        picture = PICTURE.copy()
    finally:
        Image.core.set_block_size(size)
    check(lambda: v1.Compose([v1.RandomResizedCrop(17), v1.ToTensor()])(picture), "compose", "resize")
    assert [name for name, _ in passes] == ["resize", "window"]


@in_both
def test_groups_open_and_unknown_steps_part_two_runs(api):
    flips = api.RandomApply([api.RandomHorizontalFlip(), api.Compose([api.RandomVerticalFlip()])])
    compose = api.Compose([api.Pad(1), flips, api.RandomInvert(1), api.CenterCrop(9), api.PILToTensor()])
    assert stages(compose, PICTURE) == [2, "it is not of a kind that is fused", 2]


@in_both
def test_edits_between_calls_are_seen(api):
    compose = cifar(api)
    crop, flip, *_, normalize = compose.transforms
    edits = [
        lambda: setattr(crop, "size", (20, 30)),
        lambda: setattr(flip, "p", 0),
        lambda: compose.transforms.insert(0, api.Resize(50)),
        lambda: setattr(compose.transforms[0], "size", 33),
        lambda: normalize.mean.__setitem__(1, 0.9),
        lambda: setattr(normalize, "std", torch.tensor([0.5, 0.6, 0.7])),
        lambda: normalize.std.mul_(2),
        lambda: crop._fill.update(others=9) if api is v2 else setattr(crop, "fill", 9),
    ]
    for edit in edits:
        compose(PICTURE)
        edit()
        assert stages(compose, PICTURE) == [len(compose.transforms)]


@in_both
def test_a_step_that_was_changed_runs_as_it_is(api):
    def reason_after(change):
        compose = cifar(api)
        compose(PICTURE)
        change(compose.transforms[1])
        return stages(compose, PICTURE)[1]

    assert reason_after(lambda flip: flip.register_forward_hook(lambda *_: PICTURE)) == "it has hooks"
    assert reason_after(lambda flip: flip.register_forward_pre_hook(lambda *_: PICTURE)) == "it has hooks"
    assert reason_after(lambda flip: setattr(flip, "forward", lambda image: image)) == "it has a method of its own"
    subclass = type("Flip", (api.RandomHorizontalFlip,), {"forward": lambda self, image: image})
    assert reason_after(lambda flip: setattr(flip, "__class__", subclass)) == "it is not of a kind that is fused"


@pytest.mark.parametrize(
    ("api", "owner", "name"),
    [
        (v1, v1.functional, "hflip"),
        (v1, v1._functional_pil, "hflip"),
        (v1, v1.RandomHorizontalFlip, "forward"),
        (v1, Image.Image, "transpose"),
        (v2, v2.functional, "horizontal_flip"),
        (v2, v2.RandomHorizontalFlip, "transform"),
    ],
)
def test_a_function_that_another_library_replaced_is_called(monkeypatch, api, owner, name):
    compose, calls, original = cifar(api), [], getattr(owner, name)
    compose(PICTURE)
    replacement = functools.wraps(original)(lambda *arguments: calls.append(name) or original(*arguments))
    monkeypatch.setattr(owner, name, replacement)
    with _fusing.observing(lambda steps, reason, call: calls.append(reason) or call()):
        outcome(lambda: compose(PICTURE))  # v2 finds no kernel for a functional that it does not know
    assert "another library has replaced a function that it calls" in calls
    assert known.was_replaced(api.RandomHorizontalFlip)  # had it come first


def test_only_what_a_step_calls_is_watched_and_all_of_it_is_torchvisions():
    assert not list(filter(known.was_replaced, known.CLASSES))
    with mock.patch("torch.rand", return_value=torch.ones(1)):
        flips = v1.Compose([v1.RandomHorizontalFlip(0.99), v1.PILToTensor(), v1.CenterCrop((45, 61))])
        assert torch.equal(flips(PICTURE), tensor())


@in_both
def test_the_fill_takes_only_the_steps_after_it(api):
    normalize = api.Normalize([0.5], [0.25])
    for before, expected in [(0, 2.0), (len(to_floats(api)), 1018.0), (len(to_floats(api)) + 1, 255.0)]:
        steps = [*to_floats(api), normalize]
        steps.insert(before, api.Pad(2, 255))
        assert check(functools.partial(api.Compose(steps), PICTURE), "compose")[0, 0, 0] == expected
    assert not check(lambda: api.Compose([api.CenterCrop(99), api.PILToTensor()])(PICTURE), "compose")[:, 0].any()


@in_both
def test_crops_stay_views_and_only_stock_changes_the_callers_data(passes, api):
    image = tensor()
    view = api.Compose([api.CenterCrop(30), api.RandomCrop(20)])(image)
    assert view.untyped_storage().data_ptr() == image.untyped_storage().data_ptr()
    assert not passes

    in_place = api.Normalize([0.5], [0.25], inplace=True)
    check(lambda: api.Compose([api.CenterCrop(30), api.ConvertImageDtype(torch.float32), in_place])(image), "compose")
    assert torch.equal(image, tensor())
    floats = image.float()
    api.Compose([api.CenterCrop(45), in_place])(floats)
    assert torch.equal(floats[..., 8:53], (image[..., 8:53] - 0.5) / 0.25)


@in_both
def test_a_step_that_raises_or_warns_does_so_as_in_stock(api):
    for steps in ([api.RandomCrop(99)], [api.RandomCrop(9, 2, fill=(1, 2))], [api.Normalize([0], [1])]):
        compose = api.Compose([api.RandomVerticalFlip(), *steps, api.PILToTensor()])
        assert isinstance(check(functools.partial(outcome, functools.partial(compose, PICTURE)))[0], type)
    with pytest.warns(UserWarning, match="Anti-alias option is always applied"):
        api.Compose([api.Resize(9, antialias=False), api.PILToTensor()])(PICTURE)


@in_both
def test_skip_and_disabled_are_obeyed(api):
    compose = cifar(api)
    transforms_plugin.patch(skip=["normalize"])
    assert stages(compose, PICTURE) == [len(compose.transforms) - 1, "its op is skipped"]
    assert "normalize" not in transforms_plugin.stats()
    transforms_plugin.patch(skip=["pillow"])
    assert set(stages(compose, PICTURE)) == {"the sample has no ordinary image of bytes"}
    transforms_plugin.patch(skip=["compose"])
    assert stages(compose, PICTURE) == []
    transforms_plugin.patch()
    with transforms_plugin.disabled():
        assert stages(compose, PICTURE) == []


def test_an_op_that_failed_its_check_is_not_fused():
    for target in _patching.TARGETS:
        if target.op == "normalize":
            target.give_up(MISMATCH)
    assert stages(cifar(v1), PICTURE) == [3, "its op is left to its library"]


@in_both
def test_the_self_check_leaves_the_generator_alone_and_catches_a_wrong_step(monkeypatch, api):
    state = torch.get_rng_state()
    assert [target.variant() for target in _fusing.TARGETS] == [None, None]
    assert torch.equal(torch.get_rng_state(), state)

    monkeypatch.setitem(_steps.READERS, api.CenterCrop, lambda step, drawn, size: _steps.Move(crop=(0, 0, 2, 2)))
    monkeypatch.setattr("transforms_plugin._shared.targets._warned", set())
    for target in _fusing.TARGETS:
        target.forget()
    with pytest.warns(RuntimeWarning, match="leaves compose to torchvision"):
        falls_back(lambda: cifar(api)(PICTURE), "compose", MISMATCH)


@in_both
def test_whatever_would_see_the_steps_sees_them(api):
    compose, seen = cifar(api), []
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        falls_back(lambda: compose(PICTURE), "compose", "hooks on all modules")
    assert compose.transforms[0] in seen
    with default_dtype(torch.float64):
        falls_back(lambda: check(lambda: compose(PICTURE)), "compose", "another default dtype")
    with torch.overrides.BaseTorchFunctionMode():
        falls_back(lambda: compose(PICTURE), "compose", "function mode")
    with torch.inference_mode():
        assert check(lambda: compose(PICTURE), "compose").is_inference()


@in_both
def test_a_pipeline_pickles_to_the_same_bytes(api):
    compose = cifar(api)
    before = stock(lambda: pickle.dumps(compose))
    compose(PICTURE)
    assert pickle.dumps(compose) == before
    check(lambda: pickle.loads(before)(PICTURE), "compose")


@needs_torchscript
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@in_both
def test_steps_script_and_a_compose_refuses_as_before(api):
    steps = [api.CenterCrop([9, 9]), api.ConvertImageDtype(torch.float32)]
    compose = api.Compose(steps)
    check(lambda: torch.jit.script(torch.nn.Sequential(*steps))(tensor()))
    refusal = outcome(lambda: torch.jit.script(compose))
    transforms_plugin.unpatch()
    assert outcome(lambda: torch.jit.script(compose))[0] is refusal[0]


def test_cifars_planes_become_a_picture_without_pillows_copy():
    planes = np.ascontiguousarray(PIXELS.transpose(2, 0, 1)).transpose(1, 2, 0)
    for array in (planes, planes[::-1, 3:20, ::-1]):
        check(functools.partial(Image.fromarray, array), "to_pil_image")


def test_a_run_too_quick_to_gain_is_left_alone_and_uncounted(monkeypatch):
    monkeypatch.setattr(transforms_plugin._state, "spares_slower", True)
    moves, finish = [v1.CenterCrop(9), v1.RandomHorizontalFlip()], [v1.ConvertImageDtype(torch.float32)]
    for steps, image in [(moves, PICTURE), (moves, tensor()), (moves + finish, tensor() / 255)]:
        check(functools.partial(v1.Compose(steps), image))
        assert "compose" not in transforms_plugin.stats()
    for steps, image in [(moves, PICTURE.resize((200, 200))), (moves + finish, tensor())]:
        check(functools.partial(v1.Compose(steps), image), "compose")


def test_a_dataset_that_its_steps_refer_to_is_not_kept_alive():
    class Dataset:
        def __init__(self):
            self.transform = cifar(v1)
            self.transform.transforms.insert(0, v1.RandomApply([lambda image: self and image]))
            self.transform.transforms[1].owner = self

    dataset = Dataset()
    check(functools.partial(dataset.transform, PICTURE), "compose")
    reference, dataset = weakref.ref(dataset), None
    gc.collect()
    assert reference() is None

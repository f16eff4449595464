"""ImageEnhance. Each of its classes prepares a degenerate image, and then blends that with the image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageEnhance

from visionops._core.pictures import read
from visionops._kernels.pixel import enums
from visionops._pixels import engine

from .._shared.guard import Floor, applies_floors
from .._shared.places import Function
from .._shared.plans import NO_GAIN, Decline, real, unusual
from .._shared.self_check import likelier_first
from .._shared.targets import Counts, Target
from .common import MODES, NO_INFO, PILLOW, UNREADABLE, PicturePlan, check_picture, sample

_SMALL = 3500  # pixels
_OPS: dict[type, str] = {
    ImageEnhance.Brightness: "adjust_brightness",
    ImageEnhance.Contrast: "adjust_contrast",
    ImageEnhance.Color: "adjust_saturation",
    ImageEnhance.Sharpness: "adjust_sharpness",
}
_TRANSPARENCY = Decline("transparency in its info")  # Pillow converts that too


@dataclass(slots=True)
class EnhancerPlan(PicturePlan):
    """The plan of a blend, or of a constructor, whose result is the degenerate image."""

    enhancer: Any
    factor: float = 0.0


def _pixels(enhancer: object, picture: object) -> int | None:
    """Measure an enhancer's image for its floor. Pillow is slow to find a mean, so contrast has none."""
    kind = type(enhancer)
    if kind is ImageEnhance.Contrast or not isinstance(picture, Image.Image):
        return None
    if kind is ImageEnhance.Color and picture.mode == "L":  # Pillow only copies it
        return 0
    width, height = picture.size
    return width * height


def _blended_pixels(enhancer: object, factor: object) -> int | None:
    return _pixels(enhancer, getattr(enhancer, "image", None))


def plan_enhance(enhancer: Any, factor: float) -> EnhancerPlan | Decline:
    if type(enhancer) not in _OPS:  # a subclass
        return NO_GAIN
    decline = check_picture(enhancer.degenerate) or check_picture(enhancer.image)
    if decline is not None:
        return decline
    amount = real(factor)
    if amount is None:
        return unusual("factor")
    if amount in (0, 1) and applies_floors():  # Pillow then copies one of the two
        return NO_GAIN
    return EnhancerPlan(enhancer.image, enhancer.image.mode, None, enhancer, amount)


def run_enhance(plan: EnhancerPlan, blend: enums.PixelOp) -> Image.Image | Decline:
    degenerate = plan.enhancer.degenerate
    start, end = read(degenerate), read(plan.picture)
    if start is None or end is None:
        return UNREADABLE
    if start.shape != end.shape:
        return Decline("images that do not match")
    result, pixels = plan.allocate(degenerate)
    engine.convert(blend, start, pixels, end, plan.factor)
    return result


def _enhance_checks() -> Iterator[tuple[object, ...]]:
    """Make the checks of a blend.

    A factor of 1.1 lands near ties, which a build that fuses its steps decides in another way.
    """
    for mode in MODES:
        picture = sample(mode, 37, 19)
        for enhancer in (ImageEnhance.Contrast(picture), ImageEnhance.Sharpness(picture)):
            yield from ((enhancer, factor) for factor in (0.3, 1.1, -0.7))


def plan_constructor(enhancer: Any, picture: Image.Image) -> EnhancerPlan | Decline:
    return check_picture(picture) or EnhancerPlan(picture, picture.mode, None, enhancer)


def prepare_brightness(plan: EnhancerPlan, variant: None) -> None:
    """Make the black image without filling it, since a new one is black already."""
    plan.enhancer.image = plan.picture
    plan.enhancer.degenerate = plan.allocate(NO_INFO)[0]


def prepare_contrast(plan: EnhancerPlan, variant: None) -> Decline | None:
    """Find the mean without a grey image or a histogram."""
    picture, source = plan.picture, read(plan.picture)
    if source is None:
        return UNREADABLE
    if "transparency" in picture.info:
        return _TRANSPARENCY
    mean = int(engine.grey_total(source) / (picture.width * picture.height) + 0.5)
    plan.enhancer.image = picture
    plan.enhancer.degenerate = Image.new(picture.mode, picture.size, (mean,) * len(picture.mode))
    return None


def prepare_colour(plan: EnhancerPlan, variant: None) -> Decline | None:
    """Go to grey and back in one pass."""
    picture, source = plan.picture, read(plan.picture)
    if source is None:
        return UNREADABLE
    if "transparency" in picture.info:
        return _TRANSPARENCY
    if picture.mode == "L":
        return NO_GAIN
    plan.enhancer.image, plan.enhancer.intermediate_mode = picture, "L"
    plan.enhancer.degenerate, pixels = plan.allocate(picture)
    engine.convert(enums.DESATURATE, source, pixels)
    return None


def _observe_attributes(constructor: Callable[..., Any], kind: type, picture: Image.Image) -> object:
    """Run the `__init__` of an enhancer, and return the attributes that it sets."""
    enhancer: object = object.__new__(kind)
    constructor(enhancer, picture)
    return vars(enhancer)


def _constructor(kind: type, prepare: Callable[..., Any]) -> Target:
    def checks() -> list[tuple[object, ...]]:
        return [(kind, sample("RGB", side, 19)) for side in (5, 37)]

    place = Function(
        ImageEnhance, f"{kind.__name__}.__init__(self, image)", sees_tensors=False, floor=Floor(_SMALL, measure=_pixels)
    )
    return Target(
        _OPS[kind],
        place,
        plan_constructor,
        prepare,
        checks,
        library=PILLOW,
        counts=Counts.NOTHING,
        observe=_observe_attributes,
    )


_ENHANCE = Function(
    ImageEnhance, "_Enhance.enhance(self, factor)", sees_tensors=False, floor=Floor(_SMALL, measure=_blended_pixels)
)
_BLENDS = likelier_first(enums.BLEND, enums.FUSED_BLEND)


def _blend(kind: type, *, is_usual: bool = False) -> Target:
    when = None if is_usual else lambda enhancer, factor: type(enhancer) is kind
    return Target(_OPS[kind], _ENHANCE, plan_enhance, run_enhance, _enhance_checks, _BLENDS, PILLOW, when=when)


TARGETS = [
    _blend(ImageEnhance.Brightness),
    _blend(ImageEnhance.Contrast),
    _blend(ImageEnhance.Color),
    _blend(ImageEnhance.Sharpness, is_usual=True),
    _constructor(ImageEnhance.Brightness, prepare_brightness),
    _constructor(ImageEnhance.Contrast, prepare_contrast),
    _constructor(ImageEnhance.Color, prepare_colour),
]

"""An image argument of a public function, and its layout."""

from .admission import readable
from .checks import choice
from .types import Choice, Size

_LAYOUTS = {"chw": False, "hwc": True}


def dimensions(shape: tuple[int, ...], channels_last: bool) -> tuple[int, int, int]:
    """Channels, height and width of [..., C, H, W], [..., H, W, C] or [H, W]."""
    if len(shape) == 2:
        return 1, shape[0], shape[1]
    return (shape[-1], shape[-3], shape[-2]) if channels_last else (shape[-3], shape[-2], shape[-1])


def resized(shape: tuple[int, ...], size: Size, channels_last: bool) -> tuple[int, ...]:
    return (*shape[:-3], *size, shape[-1]) if channels_last and len(shape) > 2 else (*shape[:-2], *size)


class Image:
    """A checked array or tensor of at least 2 dimensions."""

    __slots__ = ("channels", "channels_last", "height", "leading", "view", "width")

    def __init__(self, image: object, layout: Choice | None) -> None:
        self.view = view = readable(image, "image")
        shape = view.shape
        if len(shape) < 2:
            raise ValueError(f"image must have at least 2 dimensions, not shape {shape}")
        self.channels_last = last = not view.is_tensor if layout is None else choice(layout, "layout", _LAYOUTS)
        self.channels, self.height, self.width = dimensions(shape, last)
        self.leading = shape[:-3]
        if layout is None and self.channels > 4 and shape[-3 if last else -1] <= 4:
            assumed, likely = ("HWC", "CHW") if last else ("CHW", "HWC")
            raise ValueError(
                f"image of shape {shape} would have {self.channels} channels: "
                f'pass layout="{likely}", or layout="{assumed}" if that is meant'
            )

"""Checks a frame and its normalisation, and draws parts of it into float32 planes."""

import numpy as np

from .._core.checks import choice, finite_numbers
from .._core.images import Image
from .._core.types import FLOAT32, UINT8, Array, Choice, Matrix, Numbers, Size
from .._core.views import View, allocate
from .._filters import engine as filters
from .._kernels.warp import enums
from .._warps import engine as warps
from .._warps.arguments import INTERPOLATIONS
from .._warps.requests import Request


def _per_channel(values: Numbers, name: str, channels: int) -> np.ndarray:
    numbers = finite_numbers(values, name).ravel()
    if numbers.size not in (1, channels):
        raise ValueError(f"{name} must be one number, or one for each of {channels} channels, not {numbers.size}")
    return numbers.repeat(channels // numbers.size)


def _planes_of(image: Array) -> tuple[np.ndarray, float, bool]:
    """Return an image as [C, H, W] of uint8 or float32, the value that is scaled to 1, and whether it is a tensor."""
    given = Image(image, None)
    view = given.view
    if any(side != 1 for side in given.leading):
        raise ValueError(f"image must be one image, not a batch of shape {view.shape}")
    if view.size == 0:
        raise ValueError("image has no pixels")
    warps.check_sides(given.height, given.width, "image")
    pixels = view.numpy()
    if pixels.dtype.kind in "iu" and pixels.itemsize > 2:  # its largest value is nobody's white
        raise TypeError(
            f"image must hold floats, or integers of at most 16 bits, not {pixels.dtype}. "
            "Convert levels of 0 to 255 to uint8, or divide the image by the value of white."
        )
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    if pixels.dtype not in (UINT8, FLOAT32):
        pixels = view.converted(FLOAT32).numpy()
    if given.channels_last:
        return pixels.reshape(given.height, given.width, given.channels).transpose(2, 0, 1), white, view.is_tensor
    return pixels.reshape(given.channels, given.height, given.width), white, view.is_tensor


def _inside(start: float, step: float, outputs: int, inputs: int) -> tuple[int, int]:
    """Return the range of the outputs whose centres lie on the image, along one axis."""
    if 0 <= start <= inputs and 0 <= start + step * outputs <= inputs:
        return 0, outputs
    centres = start + step * np.arange(0.5, outputs)
    found = np.flatnonzero((centres >= 0) & (centres < inputs))
    return (int(found[0]), int(found[-1]) + 1) if found.size else (0, 0)


class Frame:
    """An image, and how its samples become a network's input. Channels are in the order of the image's memory."""

    def __init__(
        self,
        image: Array,
        *,
        interpolation: Choice,
        antialias: bool,
        fill: Numbers | None,
        mean: Numbers,
        std: Numbers,
        swap_rb: bool,
        usual_fill: int = 0,  # what a fill of None means, as a level of 0 to 255
    ) -> None:
        planes, white, self.is_tensor = _planes_of(image)
        if fill is None:
            fill = usual_fill * white / 255
        self.channels, self.height, self.width = planes.shape
        self.interpolation, self.antialias = choice(interpolation, "interpolation", INTERPOLATIONS), bool(antialias)
        if self.antialias and self.interpolation != enums.BILINEAR:
            raise ValueError(f"antialias needs the interpolation 'bilinear', not {interpolation!r}")
        if swap_rb and self.channels != 3:
            raise ValueError(f"swap_rb needs an image of 3 channels, not {self.channels}")
        fills, means = _per_channel(fill, "fill", self.channels), _per_channel(mean, "mean", self.channels)
        deviations = _per_channel(std, "std", self.channels)
        if (np.abs(deviations) < 1e-30).any():
            raise ValueError(f"std must not be 0, but is {std!r}")

        # The kernels read channels forwards, so those of `bgr[..., ::-1]` are turned back, and written last to first.
        self._reverses = bool(swap_rb)
        if planes.strides[0] < 0:
            planes, fills, self._reverses = planes[::-1], fills[::-1], not swap_rb
        if self._reverses:
            means, deviations = means[::-1], deviations[::-1]
        gains, biases = 1 / (white * deviations), -means / deviations
        self._source = filters.with_whole_rows(View(planes), channels_last=False)
        self._fills, self._rescale = fills.tolist(), np.stack([gains, biases], 1).tobytes()
        with np.errstate(over="ignore"):
            self._blank = (fills * gains + biases).astype(FLOAT32)[:, None, None]

    def new_batch(self, count: int, size: Size) -> tuple[Array, np.ndarray]:
        """Allocate a result. Return it, and the same memory with its channels in the order that we draw them in."""
        batch = allocate((count, self.channels, *size), FLOAT32, tensor=self.is_tensor)
        return batch.data, batch.numpy()[:, ::-1] if self._reverses else batch.numpy()

    def fill_around(self, target: np.ndarray, top: int, bottom: int, left: int, right: int) -> np.ndarray:
        """Fill [C, H, W] outside a window, and return the window."""
        target[:, :top] = target[:, bottom:] = self._blank
        target[:, top:bottom, :left] = target[:, top:bottom, right:] = self._blank
        return target[:, top:bottom, left:right]

    def draw_box(self, target: np.ndarray, x1: float, y1: float, x2: float, y2: float) -> None:
        """Stretch an upright box over [C, H, W]. A pixel whose centre is off the image is all fill."""
        _, height, width = target.shape
        down, across = (y2 - y1) / height, (x2 - x1) / width
        top, bottom = _inside(y1, down, height, self.height)
        left, right = _inside(x1, across, width, self.width)
        if (bottom - top, right - left) != (height, width):
            target = self.fill_around(target, top, bottom, left, right)
            x1, y1 = x1 + left * across, y1 + top * down
        if target.size == 0:
            return

        if self.interpolation == enums.BILINEAR:
            rows = filters.Scaling(y1, down, max(abs(down), 1) if self.antialias else 1)
            cols = filters.Scaling(x1, across, max(abs(across), 1) if self.antialias else 1)
            filters.scale(self._source, View(target), rows, cols, self._rescale)
        else:
            maps = warps.one_matrix((across, 0.0, x1, 0.0, down, y1, 0.0, 0.0, 1.0), enums.MAP_AFFINE)
            request = Request(maps, target.shape[1:], self.interpolation, (), enums.BORDER_REPLICATE)
            warps.resample_into(self._source, View(target), request._replace(rescale=self._rescale))

    def draw_warped(self, targets: np.ndarray, inverses: list[Matrix]) -> None:
        """Warp the image into each of [K, C, H, W], by a matrix from its points to the image's."""
        sources = np.broadcast_to(self._source.numpy(), (len(inverses), *self._source.shape))
        size = targets.shape[2], targets.shape[3]
        request = Request(warps.matrices(inverses), size, self.interpolation, self._fills, rescale=self._rescale)
        warps.resample_into(View(sources), View(targets), request)

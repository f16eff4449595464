"""The layout of each colour op's result. Each function retraces stock's steps, from the layout of the image."""

from visionops._core.types import FLOAT32, UINT8

from .._shared.layouts import SCALAR, Layout, contiguous, elementwise, ordered


def scaled(image: Layout) -> Layout:
    """Give the floats of a product with a number."""
    return elementwise(image.to(FLOAT32), SCALAR)


def _one_for_each_image(image: Layout) -> Layout:
    return contiguous((*image.shape[:-3], 1, 1, 1), FLOAT32)


def _one_for_each_plane(image: Layout) -> Layout:
    return contiguous((*image.shape[:-2], 1, 1), FLOAT32)


def _blend_v1(image: Layout, other: Layout) -> Layout:
    total = elementwise(scaled(image), scaled(other))
    return elementwise(total).to(image.dtype)  # the clamp


def blend_v2(image: Layout) -> Layout:
    """Give the layout of a blend. Brightness, contrast and saturation all go on in place from one product."""
    return scaled(image).to(image.dtype)


def grey_v1(image: Layout) -> Layout:
    term = scaled(image.select(-3))
    return elementwise(elementwise(term, term), term).to(image.dtype).unsqueeze(-3)


def grey_v2(image: Layout) -> Layout:
    return scaled(image.select(-3)).unsqueeze(-3).to(image.dtype)


def brightness_v1(image: Layout) -> Layout:
    return _blend_v1(image, image.clone())


def contrast_v1(image: Layout) -> Layout:
    return _blend_v1(image, _one_for_each_image(image))


def saturation_v1(image: Layout) -> Layout:
    return _blend_v1(image, grey_v1(image))


def hue_v1(image: Layout) -> Layout:
    """Give the layout of v1's hue.

    Its last step is an einsum, which puts the channels innermost, and gives a view of that.
    """
    colours = ordered(image.shape, FLOAT32, [*range(image.ndim - 3), -2, -1, -3]).reshape(image.shape)
    return colours if image.dtype is FLOAT32 else scaled(colours).to(UINT8)


def hue_v2(image: Layout) -> Layout:
    return contiguous(image.shape, image.dtype)


def sharpness_v1(image: Layout) -> Layout:
    return _blend_v1(image, image.clone())


def sharpness_v2(image: Layout) -> Layout:
    if image.ndim > 4:
        return image.as_batch().clone().reshape(image.shape)
    return image.clone()


def solarize_v1(image: Layout) -> Layout:
    is_bright = inverted = elementwise(image, SCALAR)
    return elementwise(is_bright, inverted, image)


def solarize_v2(image: Layout) -> Layout:
    is_bright = elementwise(image, SCALAR)
    inverted = elementwise(image) if image.dtype is UINT8 else is_bright
    return elementwise(is_bright, inverted, image)


def autocontrast_v1(image: Layout) -> Layout:
    numbers = _one_for_each_plane(image)
    stretched = elementwise(elementwise(image.to(FLOAT32), numbers), numbers)
    return elementwise(stretched).to(image.dtype)  # the clamp


def autocontrast_v2(image: Layout) -> Layout:
    return image.clone() if image.dtype is UINT8 else elementwise(image, _one_for_each_plane(image))


def equalize_v1(image: Layout) -> Layout:
    return contiguous(image.shape, UINT8)


def equalize_v2(image: Layout) -> Layout:
    """Give the layout of equalised bytes. v2 chooses between the planes that it has looked up and the image's own."""
    return elementwise(_one_for_each_plane(image).to(UINT8), contiguous(image.shape, UINT8), image)

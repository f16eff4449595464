"""Takes PIL images into a fused run, and out of it again."""

import PIL.Image
from torch import Tensor
from torchvision import transforms as v1
from torchvision.transforms import v2

TO_UNIT_TENSOR = (v1.ToTensor, v2.ToTensor)
TO_TENSOR = (*TO_UNIT_TENSOR, v1.PILToTensor, v2.PILToTensor, v2.ToImage)


def pixels_of(picture: PIL.Image.Image) -> Tensor | None:
    """Return an image's pixels, or None for a mode that has a palette, alpha or more than 8 bits."""
    return v1.functional.pil_to_tensor(picture) if picture.mode in ("RGB", "L") else None


def picture_of(pixels: Tensor, like: PIL.Image.Image) -> PIL.Image.Image:
    picture = v1.functional.to_pil_image(pixels)
    picture.info = like.info.copy()
    return picture

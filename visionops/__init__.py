"""Fast CPU kernels for vision geometry and pooling, for NumPy arrays and torch tensors."""

from ._threads import get_num_threads, set_num_threads
from ._warps import affine, perspective, remap, rotate, warp

__version__ = "0.1.0"

__all__ = [
    "affine",
    "get_num_threads",
    "perspective",
    "remap",
    "rotate",
    "set_num_threads",
    "warp",
]

"""The boxes around masks. NumPy's maximum of bytes runs at the speed of memory, so this needs no kernel."""

import numpy as np


def extents(masks: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Find the first and last column and row that are marked in each of [N, H, W] masks.

    Returns float32 [N, 4], and the indices of the empty masks, whose boxes are 0.
    """
    boxes, empty = np.zeros((len(masks), 4), np.float32), []
    for index, mask in enumerate(masks):
        marks = (mask if masks.itemsize == 1 else mask != 0).view(np.uint8)
        rows = marks.max(axis=1).nonzero()[0]
        if len(rows) == 0:
            empty.append(index)
            continue
        cols = marks[rows[0] : rows[-1] + 1].max(axis=0).nonzero()[0]
        boxes[index] = cols[0], rows[0], cols[-1], rows[-1]
    return boxes, empty

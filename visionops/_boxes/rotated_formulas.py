"""The overlap of pairs of quadrilaterals in torch operations, as the kernels' quadrilaterals.pxi derives it."""

import torch
from torch import Tensor

# The sum is over the regions under edges, so it loses the gradient of an edge that is exactly vertical. A shear keeps
# every area, and by this amount it leaves no edge vertical that anyone would draw.
_SHEAR = 0.3819660112501051
_ROUNDING = 2.0**-48  # of a shared area, as a part of the width and height that its terms span


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _signed_area(corners: Tensor) -> Tensor:
    return _cross(corners[..., 2, :] - corners[..., 0, :], corners[..., 3, :] - corners[..., 1, :]) / 2


def _untangled(corners: Tensor) -> Tensor:
    """Put corners [..., 4, 2] that cross their own outline in the order of their hull, which has the most area."""
    edges = corners.roll(-1, -2) - corners
    is_concave = _cross(edges, edges.roll(-1, -2)).sign().prod(-1) < 0
    best = corners
    for order in ([0, 2, 1, 3], [0, 1, 3, 2]):
        other = torch.stack([corners[..., k, :] for k in order], -2)
        is_better = ~is_concave & (_signed_area(other).abs() > _signed_area(best).abs())
        best = torch.where(is_better[..., None, None], other, best)
    return best


def _edges(corners: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return each edge's first x, its last x, its first y and its slope, once sheared."""
    y = corners[..., 1]
    x = corners[..., 0] + _SHEAR * y
    next_x = x.roll(-1, -1)
    return x, next_x, y, (y.roll(-1, -1) - y) / torch.where(next_x == x, 1, next_x - x)


def _mean_distance(start: Tensor, end: Tensor) -> Tensor:
    """Return the mean of |d|, as d goes from start to end in a straight line."""
    crosses = start * end < 0
    swing = torch.where(crosses, (start - end).abs(), 1)
    return torch.where(crosses, (start * start + end * end) / swing, (start + end).abs()) / 2


def _signed_shared_area(first: Tensor, second: Tensor) -> Tensor:
    """Compute the area that two outlines share. It is negative if they run in opposite directions.

    The region under two edges has the height (y1 + y2 - |y1 - y2|) / 2. Round two outlines, y1 + y2 sums to nothing.
    """
    x1, next_x1, y1, slope1 = (each.unsqueeze(-1) for each in _edges(first))
    x2, next_x2, y2, slope2 = (each.unsqueeze(-2) for each in _edges(second))
    low, high = torch.minimum(x2, next_x2), torch.maximum(x2, next_x2)
    start, end = (torch.minimum(torch.maximum(x, low), high) for x in (x1, next_x1))
    gaps = [y1 + (x - x1) * slope1 - (y2 + (x - x2) * slope2) for x in (start, end)]
    return ((start - end) * (next_x2 - x2).sign() * _mean_distance(*gaps)).sum((-2, -1)) / 2


def areas(boxes1: Tensor, boxes2: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the area of the first float64 quadrilaterals [..., 8], that of the second, and what they share."""
    origin = boxes1[..., None, :2].detach()
    first, second = (_untangled(boxes.reshape(*boxes.shape[:-1], 4, 2) - origin) for boxes in (boxes1, boxes2))
    area1, area2 = _signed_area(first), _signed_area(second)
    shared = _signed_shared_area(first, second) * area1.sign() * area2.sign()
    reach1, reach2 = (corners.detach().abs().amax((-2, -1)) for corners in (first, second))
    is_rounding = shared.abs() <= _ROUNDING * reach1 * (reach1 + reach2)
    return area1.abs(), area2.abs(), torch.where(is_rounding, 0, shared.clamp(min=0))

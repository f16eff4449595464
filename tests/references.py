"""Plain float64 versions of the kernels, written from their definitions."""

import math

import numpy as np


def _tap_weights(position, interpolation):
    """(index, weight) pairs along one axis."""
    if interpolation == "nearest":
        return [(np.floor(position), 1.0)]
    centre = position - 0.5
    base = np.floor(centre)
    if interpolation == "bilinear":
        return [(base + k, 1 - abs(centre - base - k)) for k in (0, 1)]

    def keys(d, a=-0.75):
        return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a)

    return [(base + k, keys(abs(centre - base - k))) for k in (-1, 0, 1, 2)]


def _folded(index, size, border):
    if border == "wrap":
        index = index % size
    elif border == "reflect":
        index = np.where(index % (2 * size) < size, index % (2 * size), 2 * size - 1 - index % (2 * size))
    return np.clip(index, 0, size - 1).astype(int)


def remap(image, x, y, interpolation="bilinear", fill=0.0, border="constant"):
    """image is [H, W, C]."""
    height, width = image.shape[:2]
    total = 0.0
    for row, down in _tap_weights(np.asarray(y, float), interpolation):
        for col, across in _tap_weights(np.asarray(x, float), interpolation):
            taps = image[_folded(row, height, border), _folded(col, width, border)].astype(float)
            if border == "constant":
                inside = (row >= 0) & (row < height) & (col >= 0) & (col < width)
                taps = np.where(inside[..., None], taps, fill)
            total = total + taps * np.asarray(down * across)[..., None]
    return total


def source_positions(matrix, size):
    rows, cols = np.indices(size) + 0.5
    inverse = np.linalg.inv(np.vstack([matrix, [0, 0, 1]])[:3])
    x, y, depth = np.tensordot(inverse, [cols, rows, np.ones(size)], 1)
    return x / depth, y / depth


def warp(image, matrix, size, **options):
    return remap(image, *source_positions(matrix, size), **options)


def _samples(start, step, index, ratio, size):
    """Each sample of a bin as a list of (pixel, weight), which is empty off the map."""
    grid = ratio if ratio > 0 else math.ceil(step)
    samples = []
    for q in range(grid):
        position = start + index * step + (q + 0.5) * step / grid
        clamped = min(max(position, 0), size - 1)
        low = int(clamped)
        taps = [(low, 1 - (clamped - low)), (min(low + 1, size - 1), clamped - low)]
        samples.append(taps if -1 <= position <= size else [])
    return samples


def roi_align(maps, rois, size, scale=1.0, ratio=-1, aligned=False, mode="avg"):
    result = np.zeros((len(rois), maps.shape[1], *size))
    for k, (image, *corners) in enumerate(np.asarray(rois, float)):
        x1, y1, x2, y2 = np.multiply(corners, scale) - 0.5 * aligned
        width, height = (x2 - x1, y2 - y1) if aligned else (max(x2 - x1, 1), max(y2 - y1, 1))
        planes = maps[int(image)].astype(float)
        for i, j in np.ndindex(size):
            terms = [
                [planes[:, y, x] * down * across for y, down in rows for x, across in cols] or [0 * planes[:, 0, 0]] * 4
                for rows in _samples(y1, height / size[0], i, ratio, maps.shape[2])
                for cols in _samples(x1, width / size[1], j, ratio, maps.shape[3])
            ]
            if terms:
                samples = np.max(terms, 1) if mode == "max_corner" else np.sum(terms, 1)
                result[k, :, i, j] = samples.mean(0) if mode == "avg" else samples.max(0)
    return result


def _pixel_bins(low, high, scale, bins, size, convention):
    if convention == "rfcn":
        start, stop = math.floor(low + 0.5) * scale, (math.floor(high + 0.5) + 1) * scale
        step = max(stop - start, 0.1) / bins
        edges = [(math.floor(j * step + start), math.ceil((j + 1) * step + start)) for j in range(bins)]
    else:
        start, stop = (int(math.copysign(math.floor(abs(v * scale) + 0.5), v)) for v in (low, high))
        step = max(stop - start + (convention == "roi_pool"), 1) / bins
        edges = [(math.floor(j * step) + start, math.ceil((j + 1) * step) + start) for j in range(bins)]
    return [slice(*np.clip(pair, 0, size - (convention == "torchvision"))) for pair in edges]


def pixel_pool(maps, rois, size, scale, convention):
    """The maximum of each bin for "roi_pool", else the mean, over all channels."""
    result = np.zeros((len(rois), maps.shape[1], *size))
    for k, (image, x1, y1, x2, y2) in enumerate(np.asarray(rois, float)):
        for i, rows in enumerate(_pixel_bins(y1, y2, scale, size[0], maps.shape[2], convention)):
            for j, cols in enumerate(_pixel_bins(x1, x2, scale, size[1], maps.shape[3], convention)):
                if (pixels := maps[int(image), :, rows, cols].astype(float)).size:
                    result[k, :, i, j] = pixels.max((1, 2)) if convention == "roi_pool" else pixels.mean((1, 2))
    return result


def position_sensitive(pooled):
    """From all channels in every bin, keep each bin's own."""
    count, _, height, width = pooled.shape
    return np.einsum("kdijij->kdij", pooled.reshape(count, -1, height, width, height, width))


def box_overlap(a, b, mode="iou", offset=0):
    """Of two xyxy boxes."""
    a, b = (np.array(box, float) + np.array([0, 0, offset, offset]) for box in (a, b))
    sides_a, sides_b = a[2:] - a[:2], b[2:] - b[:2]
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    union = np.prod(sides_a) + np.prod(sides_b) - shared
    iou = shared / union if shared else 0.0
    if mode in ("iou", "iof"):
        return shared / np.prod(sides_a) if mode == "iof" and shared else iou
    hull = np.maximum(a[2:], b[2:]) - np.minimum(a[:2], b[:2])
    if mode == "giou":
        return iou - 1 + union / np.prod(hull)
    diou = iou - np.sum((a[:2] + a[2:] - b[:2] - b[2:]) ** 2) / 4 / (np.sum(hull**2) + 1e-7)
    skew = (2 / np.pi * (math.atan2(*sides_a) - math.atan2(*sides_b))) ** 2
    return diou if mode == "diou" else diou - skew**2 / (1 - iou + skew + 1e-7)


def nms(boxes, scores, threshold, classes=None):
    kept = []
    for i in sorted(range(len(boxes)), key=lambda i: -float(scores[i])):
        rivals = [k for k in kept if classes is None or classes[k] == classes[i]]
        if all(box_overlap(boxes[i], boxes[k]) <= threshold for k in rivals):
            kept.append(i)
    return kept


def encode_boxes(anchors, targets, means, stds, offset):
    (centre, size), (target_centre, target_size) = (
        ((boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + offset)
        for boxes in (anchors.astype(float), targets.astype(float))
    )
    return (np.hstack([(target_centre - centre) / size, np.log(target_size / size)]) - means) / stds


def rotated_corners(box):
    """Of (cx, cy, w, h, degrees), in the order of "xyxyxyxy"."""
    x, y, width, height, angle = map(float, box)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    u, v = np.array([-1, 1, 1, -1]) * width / 2, np.array([-1, -1, 1, 1]) * height / 2
    return np.stack([x + u * cos + v * sin, y - u * sin + v * cos], 1)


def rotated_overlap(a, b, mode="iou"):
    """Sutherland and Hodgman's clip of one outline by each side of the other."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    if min(*a[2:4], *b[2:4]) <= 0:
        return 0.0
    origin = [*a[:2], 0, 0, 0]
    polygon, window = rotated_corners(a - origin).tolist(), rotated_corners(b - origin).tolist()
    for (x0, y0), (x1, y1) in zip(window, window[1:] + window[:1]):
        depths, points = [(x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) for x, y in polygon], []
        for p, q, d, e in zip(polygon, polygon[1:] + polygon[:1], depths, depths[1:] + depths[:1]):
            points += [p] * (d >= 0)
            if (d >= 0) != (e >= 0):
                points.append([p[k] + (q[k] - p[k]) * d / (d - e) for k in (0, 1)])
        polygon = points
    shared = sum(p[0] * q[1] - p[1] * q[0] for p, q in zip(polygon, polygon[1:] + polygon[:1])) / 2
    return shared / (a[2] * a[3] + (b[2] * b[3] - shared if mode == "iou" else 0))


def greedy(overlaps, scores, threshold):
    alive, keep = np.ones(len(scores), bool), []
    for index in np.argsort(-scores, kind="stable"):
        if alive[index]:
            keep.append(index)
            alive &= ~(overlaps[index] > threshold)
    return keep


def soft_nms(overlaps, scores, method, sigma, threshold, least):
    scores, keep, final = scores.astype(float), [], []
    while len(scores) and scores.max() >= least:
        keep.append(best := scores.argmax())
        final.append(scores[best])
        iou = overlaps[best]
        decay = np.exp(-iou * iou / sigma) if method == "gaussian" else np.where(iou > threshold, 1 - iou, 1)
        scores = np.where(scores < 0, -1, scores * decay)
        scores[best] = -1
    return keep, final


def roi_align_rotated(maps, rois, size, scale=1.0, ratio=-1):
    result = np.zeros((len(rois), maps.shape[1], *size))
    for k, (image, *box, angle) in enumerate(np.asarray(rois, float)):
        x, y, width, height = np.multiply(box, scale)
        down, across = (ratio if ratio > 0 else int(np.ceil(side / n)) for side, n in zip((height, width), size))
        if min(down, across) > 0:
            v = ((np.arange(size[0] * down) + 0.5) / (size[0] * down) - 0.5)[:, None] * height
            u = ((np.arange(size[1] * across) + 0.5) / (size[1] * across) - 0.5) * width
            cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
            xs, ys = x + u * cos + v * sin, y - u * sin + v * cos
            samples = remap(maps[int(image)].transpose(1, 2, 0), xs, ys, border="replicate")
            is_on = (xs >= -0.5) & (xs <= maps.shape[3] + 0.5) & (ys >= -0.5) & (ys <= maps.shape[2] + 0.5)
            binned = (samples * is_on[..., None]).reshape(size[0], down, size[1], across, -1)
            result[k] = binned.mean((1, 3)).transpose(2, 0, 1)
    return result

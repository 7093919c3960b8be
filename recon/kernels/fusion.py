"""What depth maps and silhouettes say about the nodes of a grid."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import kernel, routine, thread
from recon.kernels.launch import has_kernels, launch

_ONE, _HALF, _FAR = float32(1), float32(0.5), float32(1e3)
_SETTLED = float32(2)  # bands outside the hull, where more views would change nothing


class Evidence(NamedTuple):
    projections: Float[Tensor, "views 3 4"]  # from a node's indices to (u, v, 1) times its depth in voxels
    sizes: Float[Tensor, "views 3"]  # width, height and focal length, in pixels
    planes: Float[Tensor, "views rows columns 3"]  # inverse depth in voxels, with its slopes; zero where unknown
    silhouettes: Float[Tensor, "views height width"]  # the distance to the mask, in pixels, negative inside


def fuse_twin(
    evidence: Evidence, shape: tuple[int, ...], strides: tuple[int, int], band: float
) -> Float[Tensor, "5 x y z"]:
    """For each node: the sum of the views' distances to their surface, cut off at +-`band` and divided by it; the
    number of views in that sum, which leaves out those where the node is further behind; the second largest distance
    to a silhouette's cone, so that one bad mask cuts nothing off; the number of views with the node in frame; and the
    number in which it is further behind. A node that is far outside two cones takes no more views."""
    nodes = torch.ones(shape, device=evidence.planes.device).nonzero().to(evidence.planes)
    total, votes, framed, hidden = nodes.new_zeros(4, len(nodes))
    largest = second = nodes.new_full((len(nodes),), -float(_FAR))
    for projection, (width, height, focal), planes, silhouette in zip(*evidence, strict=True):
        u, v, depth = (nodes @ projection[:, :3].T + projection[:, 3]).unbind(1)
        u, v = u / depth, v / depth
        inside = (depth > 0) & (u >= 0) & (v >= 0) & (u < width - 1) & (v < height - 1)
        inside &= second <= float(_SETTLED) * band
        u, v = torch.where(inside, u, 0), torch.where(inside, v, 0)
        row, column = (
            (p / strides[0] + 0.5).long().clamp(max=n - 1) for p, n in zip((v, u), planes.shape[:2], strict=True)
        )
        w, along_u, along_v = planes[row, column].unbind(1)
        surface = w + along_u * (u - column * strides[0]) + along_v * (v - row * strides[0])
        distance = (1 - surface * depth) / (w**2 + focal**2 * (along_u**2 + along_v**2)).sqrt()
        counts = inside & (w > 0) & (distance > -band) & (1 - surface * depth > -2 * band * w)
        total, votes = total + torch.where(counts, (distance / band).clamp(max=1), 0), votes + counts
        hidden = hidden + (inside & (w > 0) & ~counts)
        cone = silhouette[(v / strides[1]).long(), (u / strides[1]).long()] * depth / focal
        cone = torch.where(inside, cone, -float(_FAR))
        largest, second, framed = largest.maximum(cone), second.maximum(largest.minimum(cone)), framed + inside
    return torch.stack([total, votes, second, framed, hidden]).view(5, *shape)


@routine
def _fuse_row(
    evidence: Any, strides: Any, band: Any, out: ndarray, largest: ndarray, view: int, i: int, j: int
) -> None:
    (projections, sizes, planes, silhouettes), (stride, mask_stride) = evidence, strides
    p, (width, height, focal), x, y = projections[view], sizes[view], float32(i), float32(j)
    u0, v0 = p[0, 0] * x + p[0, 1] * y + p[0, 3], p[1, 0] * x + p[1, 1] * y + p[1, 3]
    depth0 = p[2, 0] * x + p[2, 1] * y + p[2, 3]
    per_cell, per_mask_cell, per_band, per_focal = _ONE / stride, _ONE / mask_stride, _ONE / band, _ONE / focal
    for k in range(np.uintp(out.shape[3])):
        if out[2, i, j, k] > _SETTLED * band:
            continue
        depth = depth0 + p[2, 2] * float32(k)
        u, v = (u0 + p[0, 2] * float32(k)) / depth, (v0 + p[1, 2] * float32(k)) / depth
        if not (depth > 0 and 0 <= u < width - _ONE and 0 <= v < height - _ONE):
            continue
        row = np.uintp(min(int(v * per_cell + _HALF), planes.shape[1] - 1))
        column = np.uintp(min(int(u * per_cell + _HALF), planes.shape[2] - 1))
        w, along_u, along_v = planes[view, row, column, 0], planes[view, row, column, 1], planes[view, row, column, 2]
        if w > 0:
            ahead = (
                _ONE - (w + along_u * (u - float32(column) * stride) + along_v * (v - float32(row) * stride)) * depth
            )
            distance = ahead / math.sqrt(w * w + focal * focal * (along_u * along_u + along_v * along_v))
            if distance > -band and ahead > -2 * band * w:
                out[0, i, j, k] += min(distance * per_band, _ONE)
                out[1, i, j, k] += _ONE
            else:
                out[4, i, j, k] += _ONE
        cone = silhouettes[view, np.uintp(int(v * per_mask_cell)), np.uintp(int(u * per_mask_cell))] * depth * per_focal
        largest[j, k], out[2, i, j, k] = max(largest[j, k], cone), max(out[2, i, j, k], min(largest[j, k], cone))
        out[3, i, j, k] += _ONE


@kernel
def _fuse(evidence: Any, strides: Any, band: Any, out: ndarray, largest: ndarray) -> None:
    for i in prange(out.shape[1]):
        for view in range(len(evidence[0])):
            for j in range(out.shape[2]):
                _fuse_row(evidence, strides, band, out, largest[i], view, np.uintp(i), np.uintp(j))


def _fuse_thread(evidence: Any, strides: Any, band: Any, out: ndarray, largest: ndarray) -> None:
    i, j = divmod(thread(), out.shape[2])
    if i < out.shape[1]:
        for view in range(len(evidence[0])):
            _fuse_row(evidence, strides, band, out, largest[i], view, np.uintp(i), np.uintp(j))


def fuse(evidence: Evidence, shape: tuple[int, ...], strides: tuple[int, int], band: float) -> Float[Tensor, "5 x y z"]:
    if not has_kernels(device := evidence.planes.device):
        return fuse_twin(evidence, shape, strides, band)
    out = torch.zeros(5, *shape, device=device)
    out[2] = -float(_FAR)
    settings = (float32(strides[0]), float32(strides[1])), float32(band)
    launch(_fuse, _fuse_thread, shape[0] * shape[1], device, tuple(evidence), *settings, out, out[2].clone())
    return out

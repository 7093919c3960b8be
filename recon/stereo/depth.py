"""Coarse depth maps by PatchMatch: a slanted plane for each cell of pixels, kept where other photos' maps agree."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from recon.capture.capture import Capture
from recon.geometry.rig import Poses, Rig
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.patches import Comparison, Patches, correlate
from recon.stereo.adjust import adjust_poses
from recon.stereo.photos import PHOTO_SIZE, GreyPhotos, patch_offsets

_SOURCES = 4  # neighbours that each patch is compared with
_PIXELS = 24
_NOISE = 0.02
_LEAST_SCORE = 0.05
_SWEEPS = 12
_VOTES, _TOLERANCE = 2, 0.6  # how many other maps must agree, and to how many cell widths
_ADJUSTMENTS, _ADJUSTED_PATCHES = 3, 200  # the most at each level, and the most patches of a view in each
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))

_Round = tuple[int, float, float]  # how many cells away planes come from; random moves in cell widths and radians
_ROUNDS: tuple[tuple[_Round, ...], ...] = (
    ((1, 2, 0.6), (3, 1, 0.5), (1, 0.5, 0.4), (2, 0.5, 0.3)),
    ((1, 2, 0.5), (3, 1, 0.4), (1, 0.5, 0.3)),
    ((2, 1, 0.3), (1, 0.5, 0.2)),
)


@dataclass(frozen=True)
class DepthMaps:
    """Cell (row, column) is centred on the pixel (column, row) * stride."""

    planes: Float[Tensor, "views rows columns 3"]  # inverse depth and its slopes along u and v; zero where unknown
    stride: int


class _Search:
    """The best plane so far for each wanted cell of some views."""

    def __init__(
        self, photos: GreyPhotos, poses: Poses, wanted: Bool[Tensor, "views rows columns"], stride: int, level: int
    ) -> None:
        self.pyramid, self.stride, self.shape = photos.pyramid, stride, wanted.shape
        self.cells = wanted.nonzero()
        views, pixels = self.cells[:, 0], self.cells[:, 1:].flip(1) * float(stride)
        slots = torch.arange(min(_SOURCES, photos.neighbours.shape[1]), device=views.device).repeat(len(views), 1)
        self.patches = Patches(views.contiguous(), pixels, torch.full_like(views, level), slots)
        self.how = Comparison(photos.neighbours, patch_offsets(_PIXELS).to(pixels), _NOISE)
        self.pairs = poses.pairs(photos.neighbours)
        self.planes, self.scores = pixels.new_zeros(len(views), 3), pixels.new_full((len(views),), -1)
        self.index = torch.full(wanted.shape, -1, device=views.device)
        self.index[wanted] = torch.arange(len(views), device=views.device)

    def offer(self, planes: Float[Tensor, "cells 3"]) -> None:
        # Cubing lets two good views outweigh the others, in which the point may be hidden.
        scores = correlate(self.pyramid, self.how, self.patches, planes, self.pairs).clamp_(min=0).pow_(3).mean(1)
        self.planes = torch.where((scores > self.scores)[:, None], planes, self.planes)
        self.scores = torch.maximum(scores, self.scores)

    def spread(self, reach: int) -> None:
        """Offer each cell the planes of those `reach` cells away."""
        for down, right in _SIDES:
            other = self.index.roll((down * reach, right * reach), (1, 2))[self.index >= 0]
            planes = _shifted(self.planes[other], right * reach * self.stride, down * reach * self.stride)
            self.offer(torch.where(other[:, None] >= 0, planes, self.planes))

    def dense(self, values: Float[Tensor, "cells 3"]) -> Float[Tensor, "views rows columns 3"]:
        return values.new_zeros(*self.shape, 3).index_put_(tuple(self.cells.T), values)


def _shifted(planes: Float[Tensor, "n 3"], right: Tensor | int, down: Tensor | int) -> Float[Tensor, "n 3"]:
    """The same planes, given at a pixel further right and down."""
    planes[:, 0] += planes[:, 1] * right + planes[:, 2] * down
    return planes


def _wanted_cells(capture: Capture, poses: Poses, stride: int) -> Bool[Tensor, "views rows columns"]:
    """The cells inside the photo and its mask whose rays meet the unit sphere."""
    shape = capture.images[:, ::stride, ::stride].shape[:3]
    cells = torch.ones(shape, dtype=torch.bool, device=poses.centres.device).nonzero()
    views, pixels = cells[:, 0], cells[:, 1:].flip(1) * float(stride)
    origins, directions = poses.rays(views, pixels)
    wanted = torch.linalg.cross(origins, directions).norm(dim=1) < 1
    wanted = (wanted & (pixels < torch.from_numpy(capture.cameras.sizes).to(pixels)[views]).all(1)).view(shape)
    if capture.masks is not None:
        wanted &= torch.from_numpy(capture.masks[:, ::stride, ::stride] > 127).to(wanted)
    return wanted


def _agreed(search: _Search, neighbours: Tensor, tolerance: float) -> Bool[Tensor, " cells"]:
    """Whether two other depth maps put the cell's point within `tolerance` times its depth."""
    good = search.scores > _LEAST_SCORE
    maps = search.dense(search.planes * good[:, None]).view(-1, 3)
    views, pixels = search.patches.views[good], search.patches.centres[good]
    inverse_depth = search.planes[good, :1]
    points = torch.cat([pixels, torch.ones_like(inverse_depth), inverse_depth], 1)
    _, rows, columns = search.shape
    votes = torch.zeros_like(views)
    counts = torch.bincount(views, minlength=len(neighbours)).tolist()
    for slot in range(neighbours.shape[1]):
        seen = torch.cat([own @ pair.T for own, pair in zip(points.split(counts), search.pairs[:, slot], strict=True)])
        u, v, w = (torch.cat([seen[:, :2], inverse_depth], 1) / seen[:, 2:]).unbind(1)
        column, row = (u / search.stride).round().clamp(0, columns - 1), (v / search.stride).round().clamp(0, rows - 1)
        there = maps[(neighbours[views, slot] * rows + row.nan_to_num().long()) * columns + column.nan_to_num().long()]
        votes += (_shifted(there, u - column * search.stride, v - row * search.stride)[:, 0] - w).abs() < tolerance * w
    return good.masked_scatter(good, votes >= min(_VOTES, neighbours.shape[1] - 1))


def _sweep(search: _Search, distances: Float[Tensor, " views"], beyond: float, generator: torch.Generator) -> None:
    """Offer planes that face the camera, from before the unit sphere to `beyond` its centre."""
    distances = distances[search.patches.views]
    near, far = 1 / (distances * 0.9 - 1).clamp(min=0.2), 1 / (distances + beyond)
    for sweep in range(_SWEEPS):
        share = (sweep + torch.rand(len(near), generator=generator, device=generator.device)) / _SWEEPS
        search.offer(far.lerp(near, share)[:, None] * near.new_tensor([1, 0, 0]))


def _improve(search: _Search, rounds: tuple[_Round, ...], focal: float, generator: torch.Generator) -> None:
    for reach, depth, tilt in rounds:
        search.spread(reach)
        for sizes in ((depth * search.stride, tilt / 2, tilt / 2), (depth * search.stride / 4, tilt, tilt)):
            noise = torch.randn(search.planes.shape, generator=generator, device=generator.device)
            search.offer(search.planes + search.planes[:, :1] * noise * noise.new_tensor(sizes) / focal)


def _adjust(search: _Search, rig: Rig) -> bool:
    """Correct the poses from a spread of the better matches; if they moved, score the planes anew."""
    better = (search.scores > _LEAST_SCORE).nonzero()[:, 0]
    chosen = better[:: 1 + len(better) // (_ADJUSTED_PATCHES * len(rig.centres))]
    patches = Patches(*(part[chosen] for part in search.patches))
    if not len(chosen) or not adjust_poses(rig, search.pyramid, search.how, patches, search.planes[chosen]):
        return False
    search.pairs = rig().pairs(search.how.neighbours)
    search.scores.fill_(-1)
    search.offer(search.planes)
    return True


@torch.no_grad()
@out_of_memory_advice(PHOTO_SIZE)
def estimate_depth(
    capture: Capture,
    photos: GreyPhotos,
    rig: Rig,
    refine_poses: bool,
    generator: torch.Generator,
    deadline: float = math.inf,
) -> DepthMaps:
    """From coarse to fine. With `refine_poses`, cameras that are visibly off are corrected in `rig` on the way.

    The finest level is left out if it would end after `deadline`, a `time.monotonic()`.
    """
    focal = float(np.median(capture.cameras.intrinsics[:, 0, 0]))
    # Without masks, search behind the sphere too: a wall found there shows that the space before it is empty.
    beyond = 1 if capture.masks is not None else 6
    coarser = None
    for level, rounds in zip(range(photos.stereo_level + 1, -1, -1), _ROUNDS, strict=False):
        stride, began, poses = 2 ** (level + 1), time.monotonic(), rig()
        search = _Search(photos, poses, _wanted_cells(capture, poses, stride), stride, level)
        if coarser is not None:
            views, rows, columns = search.cells.T
            planes = coarser.dense(coarser.planes)[views, rows // 2, columns // 2]
            search.offer(_shifted(planes, columns % 2 * stride, rows % 2 * stride))
        if level >= photos.stereo_level:
            _sweep(search, rig.centres.norm(dim=1), beyond, generator)
        _improve(search, rounds, focal, generator)
        for _ in range(_ADJUSTMENTS if refine_poses and level >= photos.stereo_level else 0):
            if not _adjust(search, rig):
                break
            _improve(search, rounds, focal, generator)
        coarser, now = search, time.monotonic()
        # The next level takes about three times as long.
        if level <= photos.stereo_level and now + 3 * (now - began) > deadline:
            break
    agreed = _agreed(search, photos.neighbours, _TOLERANCE * search.stride / focal)
    return DepthMaps(search.dense(search.planes * agreed[:, None]), search.stride)

"""Coarse depth maps by PatchMatch: a slanted plane for each cell of pixels, kept where other photos' maps agree."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from recon.capture.capture import Capture
from recon.geometry.rig import Poses, Rig
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.patches import Matching, Patches, correlate
from recon.stereo.adjust import adjust_poses
from recon.stereo.photos import PHOTO_SIZE, GreyPhotos, patch_offsets

_SOURCES = 4  # neighbours that each patch is compared with
_NOISE = 0.02
_LEAST_SCORE = 0.05
_TOLERANCE = 0.6  # the cell widths to which other maps must agree
_ADJUSTMENTS, _ADJUSTED_PATCHES = 3, 200  # the most at each level, and the most patches of a view in each
_MANY_PHOTOS, _MANY_CELLS = 72, 300_000  # beyond both, each voxel has so many votes that a finer level adds little
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))

Cells = Int[Tensor, "n 3"]  # view, row, column
_Round = tuple[int, float, float]  # how many cells away planes come from; random moves in cell widths and radians
_ROUNDS: tuple[tuple[_Round, ...], ...] = (
    ((1, 2, 0.6), (3, 1, 0.5), (1, 0.5, 0.4), (2, 0.5, 0.3)),
    ((1, 2, 0.5), (3, 1, 0.4), (1, 0.5, 0.3)),
    ((2, 1, 0.3), (1, 0.5, 0.2)),
)


class _Effort(NamedTuple):
    pixels: int  # of a patch
    sweeps: int  # random depths for each cell
    repeats: int  # of each level's rounds
    votes: int  # other maps that must agree


# Between photos far apart, only the right slant matches at all, and a point is seldom in a third. But they are few.
_USUAL, _FAR_APART = _Effort(24, 12, 1, 2), _Effort(48, 48, 8, 1)


def _effort(photos: GreyPhotos) -> _Effort:
    return _FAR_APART if photos.are_far_apart else _USUAL


@dataclass(frozen=True)
class DepthMaps:
    """Cell (row, column) is centred on the pixel (column, row) * stride."""

    planes: Float[Tensor, "views rows columns 3"]  # inverse depth and its slopes along u and v; zero where unknown
    stride: int


def _pixels(cells: Cells, stride: int) -> Float[Tensor, "n 2"]:
    return torch.stack([cells[:, 2], cells[:, 1]], 1) * float(stride)


class _Search:
    """The best plane so far for each wanted cell of some views."""

    def __init__(
        self, photos: GreyPhotos, poses: Poses, wanted: Bool[Tensor, "views rows columns"], stride: int, level: int
    ) -> None:
        self.pyramid, self.stride, self.shape, self.effort = photos.pyramid, stride, wanted.shape, _effort(photos)
        cells, self.places = wanted.nonzero(), wanted.flatten().nonzero()[:, 0]
        views, pixels = cells[:, 0].contiguous(), _pixels(cells, stride)
        slots = torch.arange(min(_SOURCES, photos.neighbours.shape[1]), device=views.device).repeat(len(views), 1)
        self.patches = Patches(views, pixels, torch.full_like(views, level), slots)
        self.how = Matching(photos.neighbours, patch_offsets(self.effort.pixels).to(pixels), _NOISE)
        self.pairs = poses.pairs(photos.neighbours)
        self.planes, self.scores = pixels.new_zeros(len(views), 3), pixels.new_full((len(views),), -1)
        self.index = torch.full(wanted.shape, -1, dtype=torch.int32, device=views.device)
        self.index.masked_scatter_(wanted, torch.arange(len(views)).to(self.index))

    def _score(self, patches: Patches, planes: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        # Cubing lets two good views outweigh the others, in which the point may be hidden.
        each = correlate(self.pyramid, self.how, patches, planes, self.pairs).clamp_(min=0).pow_(3)
        return each @ each.new_full(each.shape[1:], 1 / each.shape[1])  # faster than a mean of such short rows

    def offer(self, planes: Float[Tensor, "cells 3"]) -> None:
        scores = self._score(self.patches, planes)
        torch.where((scores > self.scores)[:, None], planes, self.planes, out=self.planes)
        self.scores.clamp_(min=scores)

    def inherit(self, coarser: DepthMaps) -> None:
        """Offer each cell the plane of the cell twice as wide that it lies in."""
        pixels = self.patches.centres
        column, row = (pixels / coarser.stride).long().T
        planes, offsets = coarser.planes[self.patches.views, row, column], pixels % coarser.stride
        planes[:, 0] += planes[:, 1] * offsets[:, 0] + planes[:, 2] * offsets[:, 1]
        self.offer(planes)

    def spread(self, reach: int) -> None:
        """Offer each cell the planes of those `reach` cells away that fit better than its own."""
        views, pixels, levels, slots = self.patches  # levels and slots are the same in every row
        for down, right in _SIDES:
            others = self.index.roll((down * reach, right * reach), (1, 2)).flatten()[self.places]
            cells = ((others >= 0) & (self.scores[others] > self.scores)).nonzero()[:, 0]
            planes = self.planes.index_select(0, others[cells])
            planes[:, 0].add_(planes[:, 1 if right else 2], alpha=(down + right) * reach * self.stride)
            patches = Patches(views[cells], pixels.index_select(0, cells), levels[: len(cells)], slots[: len(cells)])
            scores = self._score(patches, planes)
            won = (scores > self.scores[cells]).nonzero()[:, 0]
            self.planes[cells[won]], self.scores[cells[won]] = planes[won], scores[won]

    def maps(self, kept: Bool[Tensor, " cells"] | None = None) -> DepthMaps:
        planes = self.planes if kept is None else self.planes * kept[:, None]
        dense = planes.new_zeros(self.shape.numel(), 3).index_copy_(0, self.places, planes)
        return DepthMaps(dense.view(*self.shape, 3), self.stride)


def _wanted_cells(capture: Capture, poses: Poses, stride: int) -> Bool[Tensor, "views rows columns"]:
    """The cells inside the photo and its mask whose rays meet the unit sphere."""
    wanted = torch.zeros(capture.images[:, ::stride, ::stride].shape[:3], dtype=torch.bool, device=poses.centres.device)
    for own, size, unproject, centre in zip(wanted, capture.cameras.sizes.tolist(), *poses, strict=True):
        u, v = (torch.arange(0, length, stride).to(centre) for length in size)
        steps = unproject @ torch.stack(torch.broadcast_tensors(u, v[:, None], u.new_ones(1))).flatten(1)
        meets = (centre @ steps).square() > (centre @ centre - 1) * steps.square().sum(0)
        own[: len(v), : len(u)] = meets.view(len(v), len(u))
    if capture.masks is not None:
        wanted &= torch.from_numpy(capture.masks[:, ::stride, ::stride] > 127).to(wanted)
    if capture.ignored is not None:
        wanted &= ~torch.from_numpy(capture.ignored[:, ::stride, ::stride]).to(wanted)
    return wanted


def _agreed(search: _Search, focal: float) -> DepthMaps:
    """The planes whose points other depth maps have too."""
    good, stride, neighbours = search.scores > _LEAST_SCORE, search.stride, search.how.neighbours
    maps, (views, rows, columns) = search.maps(good).planes.view(-1, 3), search.shape
    inverse_depth = search.planes[good, :1]
    points = torch.cat([search.patches.centres[good], torch.ones_like(inverse_depth), inverse_depth], 1)
    counts, votes = torch.bincount(search.patches.views[good], minlength=views).tolist(), []
    for own, pairs, others in zip(points.split(counts), search.pairs, neighbours, strict=True):
        x, y, z = (pairs @ own.T).unbind(1)
        u, v, w = x / z, y / z, own[:, 3] / z
        column, row = ((at / stride).round_().nan_to_num_().clamp_(0, n - 1) for at, n in ((u, columns), (v, rows)))
        places = (others[:, None] * rows + row.long()) * columns + column.long()
        there, along_u, along_v = maps.index_select(0, places.flatten()).T.view(3, *w.shape)
        gaps = there + along_u * (u - column * stride) + along_v * (v - row * stride) - w
        votes.append((gaps.abs_() < _TOLERANCE * stride / focal * w).sum(0))
    return search.maps(good.masked_scatter(good, torch.cat(votes) >= min(search.effort.votes, neighbours.shape[1] - 1)))


def _sweep(search: _Search, distances: Float[Tensor, " views"], beyond: float, generator: torch.Generator) -> None:
    """Offer planes that face the camera, from before the unit sphere to `beyond` its centre."""
    distances = distances[search.patches.views]
    near, far = 1 / (distances * 0.9 - 1).clamp(min=0.2), 1 / (distances + beyond)
    for sweep in range(search.effort.sweeps):
        share = (sweep + torch.rand(len(near), generator=generator, device=generator.device)) / search.effort.sweeps
        search.offer(far.lerp(near, share)[:, None] * near.new_tensor([1, 0, 0]))


def _improve(search: _Search, rounds: tuple[_Round, ...], focal: float, generator: torch.Generator) -> None:
    for reach, depth, tilt in rounds * search.effort.repeats:
        search.spread(reach)
        for sizes in ((depth * search.stride, tilt / 2, tilt / 2), (depth * search.stride / 4, tilt, tilt)):
            noise = torch.randn(search.planes.shape, generator=generator, device=generator.device)
            search.offer(noise.mul_(noise.new_tensor(sizes) / focal).mul_(search.planes[:, :1]).add_(search.planes))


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

    The finest level is left out where photos are many, or if it would end after `deadline`, a `time.monotonic()`.
    """
    focal = float(np.median(capture.cameras.intrinsics[:, 0, 0]))
    # Without masks, search behind the sphere too: a wall found there shows that the space before it is empty.
    beyond = 1 if capture.masks is not None else 6
    coarser = None
    for level, rounds in zip(range(photos.stereo_level + 1, -1, -1), _ROUNDS, strict=False):
        stride, began, poses = 2 ** (level + 1), time.monotonic(), rig()
        search = _Search(photos, poses, _wanted_cells(capture, poses, stride), stride, level)
        if coarser is not None:
            search.inherit(coarser.maps())
        if level >= photos.stereo_level:
            _sweep(search, rig.centres.norm(dim=1), beyond, generator)
        _improve(search, rounds, focal, generator)
        for _ in range(_ADJUSTMENTS if refine_poses and level >= photos.stereo_level else 0):
            if not _adjust(search, rig):
                break
            _improve(search, rounds, focal, generator)
        coarser, now = search, time.monotonic()
        is_late = now + 3 * (now - began) > deadline  # the next level takes about three times as long
        is_ample = len(capture) > _MANY_PHOTOS and int((search.scores > _LEAST_SCORE).sum()) > _MANY_CELLS
        if level <= photos.stereo_level and (is_late or is_ample):
            break
    return _agreed(search, focal)

"""Drawing training pixels from the parts of the photos that the object covers."""

import math
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from recon.fields.volume import Volume
from recon.geometry.rig import Poses
from recon.kernels.gpu.memory import in_chunks
from recon.kernels.volume import spline
from recon.model.model import Model
from recon.stereo.photos import GreyPhotos
from recon.training.prior_pixels import PriorPool, RayPriors
from recon.training.settings import TrainSettings

_MOST_CELLS = 1.6e6  # in all the photos; each one's ray is traced to balance them
_CHUNK = 1 << 15
_BACKDROP_CELLS = 8  # how far the backdrop is guessed behind the object's outline
_LEAST_SHARE, _MOST_SHARE = 0.3, 10
_PINNED_SHARE = 0.1


class Batch(NamedTuple):
    views: Int[Tensor, " rays"]
    pixels: Float[Tensor, "rays 2"]
    colours: Float[Tensor, "rays 3"]
    masks: Float[Tensor, " rays"] | None
    certainty: Float[Tensor, " rays"]  # of the masks; 0 without them
    behind: Float[Tensor, "rays 3"]  # a guess at the colour behind the object
    priors: RayPriors | None = None  # where the case has maps of depth or normals


class Balance(NamedTuple):
    patches: int  # along the box, over which rays are counted
    finer: int  # how many times finer their area is measured
    power: float  # 1 gives every part of the surface the same rays


FOR_SHAPE, FOR_DETAIL = Balance(12, 4, 0.6), Balance(24, 3, 0.9)


class Sightings(NamedTuple):
    """Where the rays of the cells meet a surface."""

    views: Int[Tensor, " n"]
    points: Float[Tensor, "n 3"]


def _grown(cells: Bool[Tensor, "views rows columns"], reach: int) -> Bool[Tensor, "views rows columns"]:
    return max_pool2d(cells.float(), 2 * reach + 1, stride=1, padding=reach) > 0


def _spread_inward(
    colours: Float[Tensor, "views rows columns 3"], known: Float[Tensor, "views rows columns"]
) -> Float[Tensor, "views rows columns 3"]:
    """Each cell's mean of the nearest known colours."""
    means = torch.empty_like(colours)
    for mean, own, weights in zip(means, colours, known[..., None], strict=True):  # one stays in the cache
        padded = pad(torch.cat([own * weights, weights], 2), (0, 0, 1, 1, 1, 1))
        sums = padded[1:-1, 1:-1]
        for _ in range(_BACKDROP_CELLS):
            rows = padded[:-2] + padded[1:-1] + padded[2:]
            sums.add_(rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:], alpha=0.1 / 9)
        torch.div(sums[..., :3], sums[..., 3:].clamp(min=1e-30), out=mean)
    return means


class PixelPool:
    """Square cells of pixels that the starting surface or the mask covers, and a ring of cells around them."""

    def __init__(self, photos: GreyPhotos, model: Model, settings: TrainSettings) -> None:
        capture, device, start = photos.capture, model.device, model.field.start
        fewest = math.ceil(math.log(capture.images[..., 0].size / _MOST_CELLS, 4))
        self.cell = cell = 2 ** max(photos.stereo_level + 1, fewest)
        self.sizes, self.images = (
            torch.from_numpy(part).to(device) for part in (capture.cameras.sizes, capture.images)
        )
        outlines = (capture.masks, None) if settings.mask_loss == "neus" else photos.outlines or (None, None)
        if settings.colour_loss == "neus" and not settings.mask_weight:
            outlines = None, None
        self.masks, self.certainty = (None if part is None else torch.from_numpy(part).to(device) for part in outlines)
        middles = (slice(None), slice(cell // 2, None, cell), slice(cell // 2, None, cell))
        covered = torch.ones(self.images[middles].shape[:3], dtype=torch.bool, device=device)
        hits = covered
        if not settings.whole_photos:
            hit, lowest = in_chunks(partial(self._trace, start, model.rig.given()), covered.nonzero(), _CHUNK).T
            hits = hit.isfinite().view(covered.shape)
            covered = hits | (lowest < start.voxel).view(covered.shape)
        self.overruled = None  # cells whose masks have no say, and those where only their holes have none
        if self.masks is not None:
            outlined = self.masks[middles] > 127
            # Where masks disagree, stereo and shaping have settled it. A mask far from the result would only fray it.
            if self.certainty is not None and model.settings.start == "stereo" and not settings.whole_photos:
                reach = math.ceil(start.spacing / (cell * model.rig.footprint))
                far = (hits & ~_grown(outlined, reach)) | (outlined & ~_grown(covered, reach))
                self.overruled = torch.stack([_grown(far, reach), ~_grown(~hits, reach)], 3)
                outlined &= ~self.overruled[..., 0]
            covered = covered | outlined
        self.covered_pixels = int(covered.sum()) * cell**2
        ringed = _grown(covered, 1).float()
        self.backdrop = torch.full_like(self.images[middles], settings.use_white_bkgd, dtype=torch.float32)
        if settings.colour_loss != "neus" and (self.masks is None or self.certainty is not None):
            self.backdrop = _spread_inward(self.images[middles] / 255, 1 - ringed)
        if capture.ignored is not None:
            for own, ignored in zip(ringed, torch.from_numpy(capture.ignored), strict=True):
                touched = max_pool2d(ignored[None].to(own), cell, ceil_mode=True)[0]
                own *= 1 - touched[: own.shape[0], : own.shape[1]]
        cells = ringed.nonzero()
        self.cells = cells[(cells[:, 1:].flip(1) * cell < self.sizes[cells[:, 0]]).all(1)]
        self.shares: Float[Tensor, " cells"] | None = None  # summed up to each cell; None for equal ones
        uses_priors = capture.priors is not None and (settings.depth_weight or settings.normal_weight)
        self.priors = PriorPool(photos, model) if uses_priors else None

    def _rays(self, poses: Poses, cells: Int[Tensor, "n 3"]) -> tuple[Tensor, Tensor]:
        return poses.rays(cells[:, 0], (cells[:, 1:].flip(1) + 0.5) * self.cell)

    def _trace(self, surface: Volume, poses: Poses, cells: Int[Tensor, "n 3"]) -> Float[Tensor, "n 2"]:
        """How far each cell's ray hits, and how near it passes."""
        return torch.stack(surface.trace(*self._rays(poses, cells), 0)[::3], 1)

    def balance(
        self, surface: Volume, poses: Poses, how: Balance, freedom: Float[Tensor, "x y z"] | None = None
    ) -> Sightings:
        """Draw more often from the cells that show rarely seen parts of the surface, such as the inside of a hollow.

        Parts without `freedom`, which is given on the nodes of `surface`, need few rays.
        """
        origins, directions = self._rays(poses, self.cells)
        depths = surface.trace(origins, directions, 0)[0]
        points = (origins + depths[:, None] * directions)[hits := depths.isfinite()]
        normals, side = surface(points)[1], how.patches * how.finer + 1
        places = ((points - surface.lower) * ((side - 1) / surface.extent.max())).long().clamp(0, side - 1)
        fine, coarse = ((own * own.new_tensor([side**2, side, 1])).sum(1) for own in (places, places // how.finer))
        # The two faces of a thin wall are counted apart.
        patches = coarse * 6 + torch.cat([normals, -normals], 1).argmax(1)
        areas = torch.bincount(patches, 1 / torch.bincount(fine)[fine].float())
        densities, shares = torch.bincount(patches)[patches] / areas[patches], torch.ones_like(depths)
        shares[hits] = (densities.median() / densities).clamp(_LEAST_SHARE, _MOST_SHARE) ** how.power
        if freedom is not None:
            shares[hits] *= _PINNED_SHARE + spline(freedom, (points - surface.lower) / surface.voxel)[:, 0]
        self.shares = shares.cumsum(0) / shares.sum()
        return Sightings(self.cells[hits, 0], points)

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        draws = torch.rand(count, 3, generator=generator, device=generator.device)
        # One from each equal share of the cells: even cover, and neighbouring rays read neighbouring memory.
        order = (torch.arange(count, device=draws.device) + draws[:, 0]) / count
        order = (order * len(self.cells)).long() if self.shares is None else torch.searchsorted(self.shares, order)
        cells = self.cells[order.clamp(max=len(self.cells) - 1)]
        views = cells[:, 0].contiguous()
        pixels = (cells[:, 1:].flip(1) * self.cell + (draws[:, 1:] * self.cell).long()).minimum(self.sizes[views] - 1)
        at = views, pixels[:, 1], pixels[:, 0]
        masks = None if self.masks is None else self.masks[at] / 255
        certainty = (
            torch.full_like(draws[:, 0], masks is not None) if self.certainty is None else self.certainty[at] / 255
        )
        if self.overruled is not None and masks is not None:
            is_far, is_inside = self.overruled[tuple(cells.T)].T
            counts = ~(is_far | (is_inside & (masks < 1)))
            masks, certainty = masks * counts, certainty * counts
        behind = self.backdrop[tuple(cells.T)]
        priors = None if self.priors is None else self.priors.at(views, pixels.float())
        return Batch(views, pixels.float(), self.images[at] / 255, masks, certainty, behind, priors)

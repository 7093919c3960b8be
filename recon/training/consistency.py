"""The multi-view patch loss: a patch on the surface should look alike from every camera that sees it."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from recon.fields.volume import Volume
from recon.geometry.rig import Poses
from recon.kernels.launch import in_use
from recon.kernels.patches import Matching, Patches, correlate
from recon.model.levels import PatchLevels
from recon.rendering.samples import Distance
from recon.stereo.photos import GreyPhotos, patch_offsets
from recon.training.settings import TrainSettings

_PIXELS = 24
_NOISE = 0.05  # a variance in grey levels; fainter texture counts less
_LEAST_FACING = 0.05  # the cosine between the normal and the direction to a camera
_COARSE_END = 0.08  # the share of training after which patches may be at full size
_SURELY_SEEN = 0.5  # a correlation that a hidden patch hardly reaches
_SPREAD = 2.5  # pixels of its level: the root mean square radius of what a patch sees, with the photo's own blur
_GRAZING = 0.4  # the least cosine by which that is foreshortened


class PatchHits(NamedTuple):
    """Where pixels' rays meet the surface, and the field there."""

    views: Int[Tensor, " n"]
    pixels: Float[Tensor, "n 2"]
    points: Float[Tensor, "n 3"]
    sdf: Float[Tensor, " n"]
    gradient: Float[Tensor, "n 3"]
    real: Bool[Tensor, " n"]  # false where a ray only fills its place


def tangent_planes(poses: Poses, hits: PatchHits) -> Float[Tensor, "n 3"]:
    """The zero level of the field, linearised at the hits, as each pixel's inverse depth and its slopes."""
    steps = torch.stack(poses.steps(hits.views, hits.pixels), 1)
    offset = (hits.gradient * (hits.points - poses.centres.index_select(0, hits.views))).sum(1) - hits.sdf
    # A plane through the camera has no finite inverse depth; no such patch counts.
    return (steps * hits.gradient[:, None]).sum(2) / offset[:, None].clamp(max=-1e-3)


@torch.no_grad()
def mean_distances(
    distance: Distance, poses: Poses, hits: PatchHits, offsets: Float[Tensor, "n k 2"]
) -> Float[Tensor, " n"]:
    """The mean of the field where the pixels at these `offsets` from the hits' own see their tangent planes."""
    ray, *sideways = poses.steps(hits.views, hits.pixels)
    depths = (hits.points - poses.centres[hits.views]).norm(dim=1) / ray.norm(dim=1)
    across, ray, normals = offsets @ torch.stack(sideways, 1), normalize(ray), normalize(hits.gradient)
    slopes = (normals * ray).sum(1, keepdim=True).clamp(max=-_GRAZING)
    moves = (across - across @ (normals / slopes)[..., None] * ray[:, None]) * depths[:, None, None]
    return distance((hits.points[:, None] + moves).flatten(0, 1)).view(offsets.shape[:2]).mean(1)


@torch.no_grad()
def _hidden(
    occupancy: Volume, hits: PatchHits, towards: Float[Tensor, "n k 3"], doubted: Bool[Tensor, "n k"]
) -> Bool[Tensor, "n k"]:
    """Which of the `doubted` lines of sight meet the solid."""
    chosen, lifted = in_use(doubted.flatten()), hits.points + normalize(hits.gradient) * occupancy.voxel
    rays = lifted.index_select(0, chosen // doubted.shape[1]), towards.flatten(0, 1).index_select(0, chosen)
    return doubted & doubted.flatten().index_copy(0, chosen, occupancy.trace(*rays, 0)[0].isfinite()).view_as(doubted)


class PatchLoss:
    def __init__(
        self, photos: GreyPhotos, levels: PatchLevels, settings: TrainSettings, generator: torch.Generator
    ) -> None:
        self.photos, self.levels, self.settings, self.generator = photos, levels, settings, generator
        offsets = patch_offsets(_PIXELS).to(generator.device)
        self.how = Matching(photos.neighbours, offsets, _NOISE)
        self.level = torch.zeros((), device=generator.device)

    def prepare(self, progress: float) -> None:
        """Early patches are coarser, and so pull from further."""
        self.level.fill_(self.photos.stereo_level * max(0, 1 - progress / _COARSE_END))

    def mismatch(self) -> tuple[Float[Tensor, ""], Float[Tensor, ""]]:
        """How many full-size pixels a typical patch's pixel spans, and how far its correlation falls short of 1."""
        shares = self.levels.shares(count := self.photos.stereo_level + 1)
        return shares @ 2.0 ** torch.arange(count, device=shares.device), 1 - shares @ self.levels.correlations[:count]

    def _draw(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)

    def _levels(self, count: int) -> Int[Tensor, " count"]:
        draws, coarsest = self._draw(count), self.photos.stereo_level
        earned = (draws[:, None] > self.levels.shares(coarsest + 1).cumsum(0)[:-1]).sum(1)
        return earned.maximum((self.level + draws).long()).clamp(max=coarsest)

    def _flattened(self, distance: Distance, poses: Poses, hits: PatchHits, levels: Int[Tensor, " n"]) -> PatchHits:
        """A flat patch matches best at the mean height of what it covers, which is under a ridge and over a groove.

        So the field's mean over the patch takes the place of its value. Three points in the disc estimate it.
        """
        turns, sizes = self._draw(2, len(levels), 1)
        angles = math.tau * (turns + torch.arange(3, device=turns.device) / 3)
        radii = _SPREAD * 2 ** levels[:, None] * (2 * sizes).sqrt()
        means = mean_distances(distance, poses, hits, torch.stack([angles.cos(), angles.sin()], 2) * radii[..., None])
        return hits._replace(sdf=hits.sdf + (means - hits.sdf.detach()))

    @torch.no_grad()
    def _sources(
        self, poses: Poses, hits: PatchHits
    ) -> tuple[Int[Tensor, "n k"], Float[Tensor, "n k 3"], Float[Tensor, "n k"]]:
        """A random run of each view's neighbours, the directions to them, and how squarely both views see the point."""
        views, pool = hits.views, self.photos.neighbours.shape[1]
        first = torch.randint(pool, (len(views), 1), generator=self.generator, device=views.device)
        slots = (first + torch.arange(min(self.settings.patch_views, pool), device=views.device)) % pool
        cameras = torch.cat([views[:, None], self.photos.neighbours[views[:, None], slots]], 1)
        towards = normalize(poses.centres[cameras] - hits.points[:, None], dim=2)
        facing = ((towards @ normalize(hits.gradient)[..., None])[..., 0] - _LEAST_FACING).clamp(min=0)
        weights = facing[:, :1] * facing[:, 1:] * hits.real[:, None]
        return torch.where(weights > 0, slots, -1), towards[:, 1:], weights

    def __call__(
        self, distance: Distance, occupancy: Volume, poses: Poses, hits: PatchHits
    ) -> tuple[Float[Tensor, " n"], Tensor]:
        """Each hit's cost, and the mean correlation."""
        (slots, towards, weights), levels = self._sources(poses, hits), self._levels(len(hits.views))
        planes = tangent_planes(poses, self._flattened(distance, poses, hits, levels))
        patches, pairs = Patches(hits.views, hits.pixels, levels, slots), poses.pairs(self.photos.neighbours)
        scores = correlate(self.photos.pyramid, self.how, patches, planes, pairs)
        weights = weights * ~_hidden(occupancy, hits, towards, (weights > 0) & (scores < _SURELY_SEEN))
        self.levels.record(levels, scores, weights)
        costs = 1 - scores
        agreement = (scores.detach() * weights).sum() / weights.sum().clamp(min=1e-9)
        return (weights * costs / (costs + self.settings.patch_knee)).mean(1), agreement

"""The multi-view patch loss: a patch on the surface should look alike from every camera that sees it."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from recon.fields.volume import Volume
from recon.geometry.rig import Poses
from recon.kernels.patches import Matching, Patches, correlate
from recon.model.levels import PatchLevels
from recon.stereo.photos import GreyPhotos, patch_offsets
from recon.training.settings import TrainSettings

_PIXELS = 24
_NOISE = 0.05  # a variance in grey levels; fainter texture counts less
_LEAST_FACING = 0.05  # the cosine between the normal and the direction to a camera
_COARSE_END = 0.2  # the share of training after which patches may be at full size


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

    @torch.no_grad()
    def _sources(
        self, occupancy: Volume, poses: Poses, hits: PatchHits
    ) -> tuple[Int[Tensor, "n k"], Float[Tensor, "n k"]]:
        """A random run of each view's neighbours, and how squarely it and they see the point: 0 where it is hidden."""
        views, points, normals = hits.views, hits.points, normalize(hits.gradient)
        pool = self.photos.neighbours.shape[1]
        count = min(self.settings.patch_views, pool)
        first = torch.randint(pool, (len(views), 1), generator=self.generator, device=views.device)
        slots = (first + torch.arange(count, device=views.device)) % pool
        cameras = torch.cat([views[:, None], self.photos.neighbours[views[:, None], slots]], 1)
        towards = normalize(poses.centres[cameras] - points[:, None], dim=2)
        facing = ((towards * normals[:, None]).sum(2) - _LEAST_FACING).clamp(min=0)
        lifted = (points + normals * occupancy.voxel).repeat_interleave(count, 0)
        clear = occupancy.trace(lifted, towards[:, 1:].flatten(0, 1), 0)[0].isinf().view(slots.shape)
        weights = facing[:, :1] * facing[:, 1:] * (clear & hits.real[:, None])
        return torch.where(weights > 0, slots, -1), weights

    def __call__(self, occupancy: Volume, poses: Poses, hits: PatchHits) -> tuple[Float[Tensor, " n"], Tensor]:
        """Each hit's cost, and the mean correlation."""
        slots, weights = self._sources(occupancy, poses, hits)
        draws = torch.rand(len(slots), generator=self.generator, device=slots.device)
        earned = (draws[:, None] > self.levels.shares(self.photos.stereo_level + 1).cumsum(0)[:-1]).sum(1)
        levels = earned.maximum((self.level + draws).long()).clamp(max=self.photos.stereo_level)
        patches = Patches(hits.views, hits.pixels, levels, slots)
        pairs = poses.pairs(self.photos.neighbours)
        scores = correlate(self.photos.pyramid, self.how, patches, tangent_planes(poses, hits), pairs)
        self.levels.record(levels, scores, weights)
        costs = 1 - scores
        agreement = (scores.detach() * weights).sum() / weights.sum().clamp(min=1e-9)
        return (weights * costs / (costs + self.settings.patch_knee)).mean(1), agreement

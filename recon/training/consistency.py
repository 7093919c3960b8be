"""The multi-view patch loss: a patch on the surface should look alike from every camera that sees it."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from recon.fields.volume import Volume
from recon.geometry.rig import Poses
from recon.kernels.patches import Comparison, Patches, correlate
from recon.stereo.photos import GreyPhotos, patch_offsets
from recon.training.settings import TrainSettings


def tangent_planes(
    poses: Poses, views: Int[Tensor, " n"], pixels: Tensor, points: Tensor, sdf: Tensor, gradient: Tensor, slope_gain=1.0
) -> Float[Tensor, "n 3"]:
    """The zero level of the field, linearised at `points`, as each pixel's inverse depth and its slopes."""
    steps = torch.stack(poses.steps(views, pixels), 1)
    offset = (gradient * (points - poses.centres.index_select(0, views))).sum(1) - sdf
    planes = (steps * gradient[:, None]).sum(2) / offset[:, None]
    return planes.detach().lerp(planes, planes.new_tensor([1, slope_gain, slope_gain]))


class PatchLoss:
    def __init__(self, photos: GreyPhotos, settings: TrainSettings) -> None:
        self.photos, self.settings = photos, settings
        offsets = patch_offsets(settings.patch_pixels).to(photos.neighbours.device)
        self.how = Comparison(photos.neighbours, offsets, settings.patch_noise)

    @torch.no_grad()
    def _sources(self, shell: Volume, poses: Poses, views: Tensor, points: Tensor, normals: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """A random run of each view's neighbours, and how squarely each sees the point: zero where it is hidden."""
        pool = min(self.settings.pool, self.photos.neighbours.shape[1])
        count = min(self.settings.patch_views, pool)
        first = torch.randint(pool, (len(views), 1), generator=generator, device=views.device)
        slots = (first + torch.arange(count, device=views.device)) % pool
        towards = normalize(poses.centres[self.photos.neighbours[views[:, None], slots]] - points[:, None], dim=2)
        facing = (towards * normals[:, None]).sum(2)
        lifted = (points + normals * shell.voxel).repeat_interleave(count, 0)
        clear = shell.trace(lifted, towards.flatten(0, 1), 0)[0].isinf().view(slots.shape)
        weights = (facing - self.settings.least_facing).clamp(min=0) * clear
        return torch.where(weights > 0, slots, -1), weights

    def __call__(
        self, shell: Volume, poses: Poses, views: Tensor, pixels: Tensor, points: Tensor, sdf: Tensor, gradient: Tensor,
        progress: float, generator: torch.Generator,
    ) -> Float[Tensor, " n"]:
        settings = self.settings
        normals = normalize(gradient.detach())
        facing = (normalize(poses.centres[views] - points) * normals).sum(1).detach()
        slots, weights = self._sources(shell, poses, views, points, normals, generator)
        weights *= (facing - settings.least_facing).clamp(min=0)[:, None]
        draws = torch.rand(len(views), 2, generator=generator, device=views.device)
        top = self.photos.stereo_level * max(0, 1 - progress / settings.coarse_end)
        levels = (top + draws[:, 0]).long()
        levels = torch.where(draws[:, 1] < settings.coarse_share, (1 + draws[:, 0] * self.photos.stereo_level).long(), levels)
        planes = tangent_planes(poses, views, pixels, points, sdf, gradient, settings.slope_gain)
        scores, _ = correlate(self.photos.pyramid, self.how, Patches(views, pixels, levels, slots), planes, poses.pairs(self.photos.neighbours))
        costs = 1 - scores
        return (weights * costs / (costs + settings.patch_knee)).mean(1)

"""The objective while a shape is found: the usual losses, and those that open hollows."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import max_pool3d, normalize

from recon.fields.grid_sdf import GridSdf
from recon.fields.volume import Volume
from recon.model.model import Model
from recon.stereo.photos import GreyPhotos
from recon.stereo.solid import tidied
from recon.training.objective import Objective, Step
from recon.training.pixels import FOR_SHAPE
from recon.training.regularisers import saturating
from recon.training.settings import TrainSettings
from recon.training.shaping_levels import Level

_TIDY_STEPS, _OCCUPANCY_STEPS = 50, 10
_THICKEST_WALL = 0.25  # of the object's size
_WALL_KNEE = 0.1  # radians
_REST_WEIGHT = 0.003


class Hollowing(Objective):
    def __init__(self, model: Model, photos: GreyPhotos, settings: TrainSettings, level: Level) -> None:
        super().__init__(model, photos, settings)
        assert isinstance(model.field, GridSdf)
        self.field, self.occupancy, self.level, self.push = model.field, model.occupancy, level, 1.0
        self.seen = torch.zeros_like(self.field.freedom[::2, ::2, ::2])  # by how many photos, as a share of the most
        self.losses |= {"carving": (1, self._carving)} | ({"hollows": (1, self._hollows)} if level.walls else {})
        if model.frame.support is not None:
            self.losses["rest"] = _REST_WEIGHT, self._rest

    @property
    def is_repetitive(self) -> bool:
        """The grid is composed anew before each step, at an address that no graph could know."""
        return False

    def follow_field(self, step: int, progress: float) -> None:
        self.push = max(0, 1 - 1.3 * progress)
        if step % _TIDY_STEPS == 0 and 0 < progress < 0.9:
            # The eikonal loss alone would hold a travelling surface back.
            self.field.rebase(tidied(self.field.compose()))
        self.occupancy.volume.grid = self.field.compose().detach()
        if step % _OCCUPANCY_STEPS == 0:
            self.occupancy.find_surface()
        if step % _TIDY_STEPS == 0:
            views, points = self.pool.balance(
                self.occupancy.volume, self.model.rig.given(), FOR_SHAPE, self.field.freedom
            )
            sightings = (views * self.seen.numel() + self._blocks(points)).unique() % self.seen.numel()
            self.seen = torch.bincount(sightings, minlength=self.seen.numel()).view(self.seen.shape).float()
            self.seen = max_pool3d(self.seen[None], 3, 1, 1)[0] / self.seen.max().clamp(min=1)

    def _blocks(self, points: Float[Tensor, "n 3"]) -> Int[Tensor, " n"]:
        """The flat places of points in `seen`."""
        blocks = ((points - self.field.base.lower) / (2 * self.field.base.voxel)).long().clamp(min=0)
        i, j, k = (own.clamp(max=size - 1) for own, size in zip(blocks.T, self.seen.shape, strict=True))
        return (i * self.seen.shape[1] + j) * self.seen.shape[2] + k

    def _heights(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, " n"]:
        """Above the support, in voxels."""
        plane = points.new_tensor([0, 0, 0, 1] if self.model.frame.support is None else self.model.frame.support)
        return (points @ plane[:3] + plane[3]) / self.field.base.spacing

    def _carving(self, step: Step) -> Float[Tensor, ""]:
        """A hull is too large, never too small. So the surface yields where it explains the photos worst."""
        errors, counts = step.fit.errors.detach().abs().mean(1), step.fit.counts
        excess = (errors / errors[counts > 0.3].median().nan_to_num(1).clamp(min=1e-4)).clamp(max=5) * counts
        points = step.samples.points
        sdf = step.geometry.sdf[: len(points)] * (self.seen.view(-1)[self._blocks(points)] <= self.level.most_seen)
        sdf = step.samples.mean(step.rendering.weights.detach(), sdf[:, None])
        return -self.level.carving * self.push * (sdf[:, 0] * excess).mean() / self.field.base.spacing

    def _hollows(self, step: Step) -> Float[Tensor, ""]:
        """The inside of a vessel tends to follow its outside. The photos then need only say how thick the wall is."""
        (points, sdf, (_, normals, _)), solid = step.probes, self.occupancy.volume
        with torch.no_grad():
            inward = -normals
            space = Volume(-solid.grid, solid.lower, solid.voxel)
            thickness = space.trace(points + inward * (0.7 * solid.spacing), inward, 0)[0] + 0.7 * solid.spacing
            is_wall = thickness < _THICKEST_WALL * self.level.resolution * solid.spacing
            behind = normalize(solid(points + inward * torch.where(is_wall, thickness, 0)[:, None])[1])
            is_carved = self.field.start(points)[0] < -0.4 * thickness
            inner = is_wall & is_carved & ((behind * inward).sum(1) > 0.5) & (self._heights(points) > 1.5)
            # Unseen, nothing would stop a hole from eating the whole solid.
            inner &= self.seen.view(-1)[self._blocks(points)] > 0
        costs = self.level.walls * saturating(normals + behind, _WALL_KNEE)
        return ((costs - self.level.thinning * self.push * sdf / solid.spacing) * inner).mean()

    def _rest(self, step: Step) -> Float[Tensor, ""]:
        """An underside that no photo shows stays on the table."""
        points, sdf, (_, normals, _) = step.probes
        assert self.model.frame.support is not None
        is_down = normals.detach() @ points.new_tensor(self.model.frame.support[:3]) < -0.9
        return (sdf * (is_down & (self._heights(points) < 1.5))).mean() / self.field.base.spacing

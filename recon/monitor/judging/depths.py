"""Where along its ray each spot's texture matches the neighbouring photos: on the mesh, elsewhere, or nowhere."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from recon.geometry.cameras import Cameras
from recon.geometry.rig import Rig
from recon.kernels.patches import Matching, Patches, correlate
from recon.monitor.judging.sights import Spots
from recon.stereo.photos import GreyPhotos, patch_offsets

MATCH = 0.5  # a correlation that chance seldom gives a patch in two photos at once

_PIXELS, _NOISE, _SOURCES = 48, 0.02, 4
_NEAR = np.arange(-2.0, 3)  # steps along the ray, in pixel widths of the patch's level
_FAR = 1.5 * np.arange(-40.0, 41)
_SURE, _LEAD = 0.6, 0.25  # the best of many depths must match better than one alone, and clearly beat the mesh
_LEAST_FACING = 0.2


class Matcher:
    """Correlates patches round spots with their photos' nearest neighbours."""

    def __init__(self, photos: GreyPhotos, cameras: Cameras, spots: Spots) -> None:
        self.photos, self.footprint, device = photos, cameras.footprint, photos.neighbours.device
        self.neighbours = photos.neighbours[:, :_SOURCES].contiguous()
        self.views, poses = torch.from_numpy(spots.views).to(device), Rig.of(cameras).to(device).given()
        self.pixels, self.depths, normals = (
            torch.from_numpy(part).to(device, torch.float32) for part in (spots.pixels, spots.depths, spots.normals)
        )
        rises = (torch.stack(poses.steps(self.views, self.pixels), 1) * normals[:, None]).sum(2)
        self.slopes, self.pairs = rises[:, 1:] / rises[:, :1].clamp(max=-_LEAST_FACING), poses.pairs(self.neighbours)

    def scores(
        self, level: int, steps: Float[np.ndarray, " steps"], tilt: float = 1, shift: tuple[float, float] = (0, 0)
    ) -> Float[np.ndarray, "n steps sources"]:
        """For the mesh's plane moved along the ray, with its slopes times `tilt`, and neighbours shifted by pixels."""
        count, sources = len(steps), self.neighbours.shape[1]
        nearness = 1 / (self.depths[:, None] + self.depths.new_tensor(steps * self.footprint)).clamp(min=1e-3)
        planes = torch.nn.functional.pad(tilt * self.slopes, (1, 0), value=1)[:, None] * nearness[..., None]
        views, pixels = (part.repeat_interleave(count, 0) for part in (self.views, self.pixels))
        slots = torch.arange(sources, device=views.device).repeat(len(views), 1)
        patches = Patches(views, pixels, torch.full_like(views, level), slots)
        how = Matching(self.neighbours, patch_offsets(_PIXELS).to(pixels), _NOISE)
        pairs: Tensor = self.pairs + self.pairs.new_tensor([*shift, 0])[:, None] * self.pairs[:, :, 2:]
        found = correlate(self.photos.pyramid, how, patches, planes.view(-1, 3), pairs)
        return found.view(-1, count, sources).cpu().numpy()


def _best_two(scores: Float[np.ndarray, "n steps sources"]) -> Float[np.ndarray, "n steps"]:
    """The spot may be hidden from the others."""
    return np.sort(scores)[..., -2:].mean(2)


@dataclass(frozen=True)
class Depths:
    confirmed: Bool[np.ndarray, " n"]  # the texture matches on the mesh
    misses: Float[np.ndarray, " n"]  # pixel widths to where it matches instead; 0 if there is no such place
    shared: Float[np.ndarray, "n sources"]  # the correlation with each neighbour, at the depth that fits best

    @classmethod
    def of(cls, matcher: Matcher) -> "Depths":
        level = matcher.photos.stereo_level
        # Faint grain shows only at full size, and blurred texture only when it is reduced.
        near = {own: matcher.scores(own, _NEAR * 2**own) for own in {0, level, level + 1}}
        on_mesh = np.max([_best_two(scores).max(1) for scores in near.values()], 0)
        # Where the mesh is wrong, so is its slope.
        far = matcher.scores(level, _FAR * 2**level, tilt=0.5)
        is_elsewhere = _best_two(far).max(1) > np.maximum(_SURE, on_mesh + _LEAD)
        misses = np.abs(_FAR[_best_two(far).argmax(1)]) * 2**level * is_elsewhere
        everywhere = np.concatenate([near[level], far], 1)
        shared = everywhere[np.arange(len(far)), _best_two(everywhere).argmax(1)]
        return cls((on_mesh > MATCH) & ~is_elsewhere, misses, shared)

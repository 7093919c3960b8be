"""The starting surface: depth maps and masks, fused into a closed solid in a box that just holds it."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
import trimesh
from jaxtyping import Bool, Float
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.fields.volume import Volume
from recon.geometry.cameras import Cameras
from recon.geometry.rig import Poses, Rig
from recon.kernels.fusion import Evidence, fuse
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.kernels.volume import spline
from recon.stereo.cones import signed_distance
from recon.stereo.depth import DepthMaps
from recon.stereo.solid import fill_in, main_pieces, redistance
from recon.stereo.thin import missing_parts

_BAND = 3.0  # voxels either side of a depth map's surface that it speaks for
# Of the most that any node is, for cameras all round and to one side: some photos hide what is beside the object too.
_LEAST_HIDDEN = (0.25, 0.55)
_ONE_SIDED = 0.75  # the length of the mean direction to the cameras
_TEXTURED = 0.6  # the least share of the masks that has a depth
_PINNED = (0.5, 0.9)  # shares of the surface around a node that depth maps must give, to hold it a little and wholly
_PINNING_SIDE = 13  # voxels; a lone rim or the edge of a shadow holds nothing
_SWELLING = 1.1  # voxels that are added round wires and blades, which a grid would otherwise break up
_PRIOR_VOTES = 8  # that one depth prior casts, so that it alone outweighs the hull
_ENOUGH_VOTES = (2, 6)  # of stereo, at which the priors begin to fade and are gone
_HULL_TRUST = 0.1  # where priors are fused: what they leave unseen is bridged smoothly rather than filled
_SURVEY_NODES = 72**3
_INSIDE = -1e4  # the distance to a silhouette that carves nothing
_MARGIN = 0.05  # of the solid's longest side: room to grow where the start falls short


class Lead(NamedTuple):
    """A starting surface, and how much of it is only a guess."""

    surface: Volume
    freedom: Float[Tensor, "x y z"]  # on its nodes: from 0 where depth maps fix it, to 1 away from them
    unexplained: float  # the mean freedom of what the cameras see of it
    is_hull: bool = True  # whether the guess is too large, as a hull is, rather than a bridge between depths


def _silhouettes(capture: Capture, stride: int) -> Float[Tensor, "views height width"]:
    """The signed distance to each mask's outline, in full-size pixels, at the centres of stride x stride blocks."""
    height, width = (-(-size // stride) for size in capture.images.shape[1:3])
    if capture.masks is None:
        return torch.full((len(capture), height, width), _INSIDE)
    distances = np.empty((len(capture), height, width), np.float32)
    for mask, out in zip(capture.masks, distances, strict=True):
        inside = cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) > 127
        out[:] = signed_distance(inside) * stride
    return torch.from_numpy(distances)


def _beyond_hull(points: Float[np.ndarray, "n 3"], like: Float[Tensor, "x y z"]) -> Float[Tensor, "x y z"]:
    """About how far each node of a grid is outside the convex hull of `points`, all in voxels."""
    directions = trimesh.creation.icosphere(2).vertices.T
    sides, reaches = (torch.tensor(part).to(like) for part in (directions, (points @ directions).max(0, initial=-1e4)))
    nodes = torch.cartesian_prod(*(torch.linspace(0, size - 1, 40).to(like) for size in like.shape))
    coarse = (nodes @ sides - reaches).amax(1).view(1, 1, 40, 40, 40)
    return interpolate(coarse, like.shape, mode="trilinear", align_corners=True)[0, 0]


def _is_one_sided(capture: Capture) -> bool:
    centres = capture.cameras.centres
    return bool(np.linalg.norm((centres / np.linalg.norm(centres, axis=1, keepdims=True)).mean(0)) > _ONE_SIDED)


def _trusts_hull(capture: Capture, depth: DepthMaps) -> bool:
    """From one side, the hull of found masks holds much more than the object. Only a plain one must make do with it."""
    if capture.masks is None:
        return False
    outlined = np.count_nonzero(capture.masks[:, :: depth.stride, :: depth.stride] > 127)
    is_textured = int((depth.planes[..., 0] > 0).sum()) > _TEXTURED * outlined
    return not (capture.masks_found and is_textured and _is_one_sided(capture))


def _filling(
    capture: Capture, behind: Float[Tensor, "x y z"], seen_points: Float[np.ndarray, "n 3"]
) -> Float[Tensor, "x y z"]:
    """A guess, negative for solid, from the share of photos that have each node `behind` the surface.

    It bridges the gaps that plain or unseen parts leave in the depth maps. It stops at the convex hull of the
    `seen_points`, given in voxels, or the object's whole shadow would be solid.
    """
    solidity = 2 * (behind - _LEAST_HIDDEN[_is_one_sided(capture)] * behind.max()).clamp(min=0)
    beyond = _beyond_hull(seen_points, behind)
    return torch.where(beyond < 0, -solidity, (beyond / 100).clamp(max=0.1))


@dataclass(frozen=True)
class _Grid:
    """Node (i, j, k) is at lower + voxel * (i, j, k)."""

    lower: Float[np.ndarray, " 3"]
    voxel: float
    shape: tuple[int, ...]

    @classmethod
    def over(cls, lower: Float[np.ndarray, " 3"], upper: Float[np.ndarray, " 3"], nodes: int) -> "_Grid":
        voxel = float((upper - lower).prod() / nodes) ** (1 / 3)
        return cls(lower, voxel, tuple(int(size) for size in np.ceil((upper - lower) / voxel) + 1))

    def points(self, chosen: Bool[np.ndarray, "x y z"]) -> Float[np.ndarray, "n 3"]:
        return self.lower + self.voxel * np.argwhere(chosen)


def _beyond_bounds(capture: Capture, grid: _Grid, like: Tensor) -> Float[Tensor, "x y z"]:
    """How far each node is outside the unit sphere or behind the support, in voxels."""
    x, y, z = (
        torch.from_numpy(axis * grid.voxel + low).to(like)
        for axis, low in zip(np.indices(grid.shape, sparse=True), grid.lower, strict=True)
    )
    beyond = (x * x + y * y + z * z).sqrt() - 1
    if capture.support is not None:
        a, b, c, d = capture.support.tolist()
        beyond = beyond.maximum(-(a * x + b * y + c * z + d))
    return beyond / grid.voxel


class _Fusion:
    """What the depth maps and the masks say about any grid."""

    def __init__(self, capture: Capture, poses: Poses, depth: DepthMaps, priors: DepthMaps | None) -> None:
        self.capture, self.poses, self.planes, self.priors = capture, poses, depth.planes, priors
        self.strides = depth.stride, max(1, depth.stride // 2)
        self.trusts_hull = _trusts_hull(capture, depth)
        self.silhouettes = _silhouettes(capture, self.strides[1]).to(depth.planes)

    def _votes(self, grid: _Grid, planes: Tensor, stride: int) -> Float[Tensor, "5 x y z"]:
        lenses = np.column_stack([self.capture.cameras.sizes, self.capture.cameras.intrinsics[:, 0, 0]])
        to_scene = np.block([[np.eye(3) * grid.voxel, grid.lower[:, None]], [np.zeros(3), 1]]) / grid.voxel
        to_voxels, sizes = (torch.from_numpy(part).to(self.planes) for part in (to_scene, lenses))
        evidence = Evidence(self.poses.projections @ to_voxels, sizes, planes * grid.voxel, self.silhouettes)
        return fuse(evidence, grid.shape, (stride, self.strides[1]), _BAND)

    def solid(
        self, grid: _Grid, seen_points: Float[np.ndarray, "n 3"] | None = None
    ) -> tuple[Float[np.ndarray, "x y z"], Bool[np.ndarray, "x y z"], Bool[np.ndarray, "x y z"]]:
        """Values that are negative inside the object, where depth maps voted, and where they voted for a surface.

        Unless the hull is trusted, what is unseen is filled as far as the `seen_points`, just inside the surface.
        """
        capture, (total, votes, hull, framed, hidden) = self.capture, self._votes(grid, self.planes, self.strides[0])
        pinned = (votes > 1) & (total < 0.6 * votes)
        if self.priors is not None:
            prior_total, prior_votes, _, _, prior_hidden = self._votes(grid, self.priors.planes, self.priors.stride)
            weight = _PRIOR_VOTES * ((_ENOUGH_VOTES[1] - votes) / (_ENOUGH_VOTES[1] - _ENOUGH_VOTES[0])).clamp(0, 1)
            total, votes, hidden = (
                total + weight * prior_total,
                votes + weight * prior_votes,
                hidden.maximum(prior_hidden),
            )
        limit = (_beyond_bounds(capture, grid, hull).maximum(hull) / _BAND).clamp(-1, 1)
        if not self.trusts_hull:
            unseen, leaning = (votes == 0) & (limit < 0), torch.zeros_like(limit)
            if seen_points is not None:
                behind = hidden / framed.clamp(min=len(capture) / 2) * unseen
                leaning = _filling(capture, behind, (seen_points - grid.lower) / grid.voxel) * unseen
            guess, trust = torch.where(framed < 2, 1.0, leaning.sign()), torch.where(framed < 2, 1.0, leaning.abs())
        else:
            fewest = max(2, capture.cameras.stand_back(np.zeros(3)).sum() / 4)
            guess, trust = torch.where(framed < fewest, 1, limit), torch.ones_like(limit)
            trust = trust if self.priors is None else torch.where(guess < 0, _HULL_TRUST, trust)
        values = fill_in(total + trust * guess, votes + trust).maximum(limit)
        if not (values < 0).any():
            raise InputError(
                "The photos agree on no surface inside the bounds. Check that the cameras belong to the photos, "
                "that the masks are white on the object, and that the object has some texture."
            )
        solid = main_pieces(values.cpu().numpy(), self.trusts_hull)
        if self.trusts_hull:
            outlined = (guess - _SWELLING / _BAND).cpu().numpy()
            if (missing := missing_parts(capture, solid < 0, outlined < 0, grid.lower, grid.voxel)).any():
                solid = main_pieces(np.where(missing, outlined, solid), True)
        return solid, (votes > 1).cpu().numpy(), pinned.cpu().numpy()


def _survey(fusion: _Fusion, nodes: int) -> tuple[_Grid, Float[np.ndarray, "n 3"]]:
    """From a coarse pass over the bounds: a grid of about `nodes` that just holds the object, and its seen points."""
    lower, upper = np.full(3, -1.05), np.full(3, 1.05)
    values, seen, _ = fusion.solid(coarse := _Grid.over(lower, upper, _SURVEY_NODES))
    solid = coarse.points(values < 0)
    margin = _MARGIN * np.ptp(solid, axis=0).max() + 2 * coarse.voxel
    fine = _Grid.over(np.maximum(solid.min(0) - margin, lower), np.minimum(solid.max(0) + margin, upper), nodes)
    return fine, coarse.points((values < 0) & seen)


@torch.no_grad()
@out_of_memory_advice("model.start_resolution")
def starting_surface(
    capture: Capture, poses: Poses, depth: DepthMaps, nodes: int, priors: DepthMaps | None = None
) -> Lead:
    fusion = _Fusion(capture, poses, depth, priors)
    grid, seen_points = _survey(fusion, nodes)
    values, _, voted = fusion.solid(grid, seen_points)
    distances = redistance(values)
    place = torch.from_numpy(grid.lower).to(depth.planes), torch.tensor(grid.voxel).to(depth.planes)
    surface, freedom = (torch.from_numpy(part).to(depth.planes) for part in (distances, _freedom(distances, voted)))
    volume = Volume(surface, *place)
    return Lead(volume, freedom, _seen_mean(volume, freedom, capture.cameras), fusion.trusts_hull)


def _freedom(distances: Float[np.ndarray, "x y z"], voted: Bool[np.ndarray, "x y z"]) -> Float[np.ndarray, "x y z"]:
    near = np.abs(distances) < 1
    given, whole = (ndimage.uniform_filter(part.astype(np.float32), _PINNING_SIDE) for part in (near & voted, near))
    return 1 - ((given / (whole + 2e-3) - _PINNED[0]) / (_PINNED[1] - _PINNED[0])).clip(0, 1)


def _seen_mean(surface: Volume, values: Float[Tensor, "x y z"], cameras: Cameras) -> float:
    poses, device = Rig.of(cameras).to(surface.grid.device).given(), surface.grid.device
    cells = torch.ones(len(cameras), 48, 48, device=device).nonzero()
    rays = poses.rays(cells[:, 0], (cells[:, 1:] + 0.5) / 48 * torch.from_numpy(cameras.sizes).to(device)[cells[:, 0]])
    depths = surface.trace(*rays, 0)[0]
    points = (rays.origins + depths[:, None] * rays.directions)[depths.isfinite()]
    return float(spline(values, (points - surface.lower) / surface.voxel)[:, 0].mean().nan_to_num(1))

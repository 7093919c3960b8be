"""Filling what shaping has dug out behind a small hole. No photo shows it, so nothing would ever close it again."""

import torch
import trimesh
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.fields.volume import Volume
from recon.stereo.solid import tidied

_MOST_OPEN = 1  # of 42 directions, which is a cone some 40 degrees wide


def _walled_in(solid: Bool[Tensor, "x y z"]) -> Bool[Tensor, "x y z"]:
    """The empty nodes with some of the solid on five of their six sides, which are few enough to trace rays from."""
    walls = torch.zeros_like(solid, dtype=torch.int)
    for axis in range(3):
        before = solid.cumsum(axis)
        walls += (before > 0).int() + (before < solid.sum(axis, keepdim=True)).int()
    return ~solid & (walls >= 5)


def without_caves(surface: Volume, cameras: Float[Tensor, "views 3"]) -> Volume:
    """A cave is space that no camera has a line of sight into, and that the solid surrounds nearly all round."""
    nodes = _walled_in(surface.grid < 0).flatten().nonzero()[:, 0]
    for camera in cameras:
        points = surface.positions(nodes)
        nodes = nodes[surface.trace(points, normalize(camera - points), 0)[0].isfinite()]
    points, directions = surface.positions(nodes), cameras.new_tensor(trimesh.creation.icosphere(1).vertices.tolist())
    ways_out = torch.stack([surface.trace(points, way.expand_as(points), 0)[0].isinf() for way in directions]).sum(0)
    if not len(caves := nodes[ways_out <= _MOST_OPEN]):
        return surface
    grid = surface.grid.flatten().index_fill(0, caves, -1).view(surface.grid.shape)
    return Volume(tidied(grid), surface.lower, surface.voxel)

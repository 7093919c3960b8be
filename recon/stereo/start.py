"""The starting surface: depth maps and masks, fused into a closed solid in a box that just holds it."""

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.fields.volume import Volume
from recon.geometry.rig import Poses
from recon.kernels.fusion import Evidence, fuse
from recon.kernels.gpu.memory import out_of_memory_advice
from recon.stereo.depth import DepthMaps
from recon.stereo.solid import fill_in, main_pieces, redistance

_BAND = 3.0  # voxels either side of a depth map's surface that it speaks for
_LEAST_HIDDEN = 0.25  # of the most that any node is; a few photos also have what is beside the object behind it
_SURVEY_NODES = 72**3
_MARGIN = 0.05  # of the solid's longest side: room to grow where the start falls short


def _silhouettes(capture: Capture, stride: int) -> Float[Tensor, "views height width"]:
    """The signed distance to each mask's outline, in full-size pixels, at the centres of stride x stride blocks."""
    height, width = (-(-size // stride) for size in capture.images.shape[1:3])
    if capture.masks is None:
        return torch.full((len(capture), height, width), -1e4)
    distances = np.empty((len(capture), height, width), np.float32)
    for mask, out in zip(capture.masks, distances, strict=True):
        inside = cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA) > 127
        outward, inward = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 3) for side in (~inside, inside))
        out[:] = np.where(inside, 0.5 - inward, outward - 0.5).clip(-1e3, 1e3) * stride
    return torch.from_numpy(distances)


def _is_surrounded(capture: Capture) -> bool:
    """Whether the cameras stand all round the object, or all round it over its table."""
    centres = capture.cameras.centres
    mean = (centres / np.linalg.norm(centres, axis=1, keepdims=True)).mean(0)
    if capture.support is None:
        return bool(np.linalg.norm(mean) < 0.7)
    return bool(np.linalg.norm(np.cross(mean, capture.support[:3])) < 0.3)


def _solid(
    capture: Capture,
    poses: Poses,
    depth: DepthMaps,
    silhouettes: Tensor,
    mask_stride: int,
    lower: np.ndarray,
    upper: np.ndarray,
    nodes: int,
) -> tuple[np.ndarray, float]:
    """A grid of about `nodes` values that are negative inside the object, and its spacing."""
    voxel = float((upper - lower).prod() / nodes) ** (1 / 3)
    shape = tuple(int(size) for size in np.ceil((upper - lower) / voxel) + 1)
    cameras, to_scene = capture.cameras, np.block([[np.eye(3) * voxel, lower[:, None]], [np.zeros(3), 1]])
    lenses = np.column_stack([cameras.sizes, cameras.intrinsics[:, 0, 0]])
    to_grid, sizes = (torch.from_numpy(part).to(depth.planes) for part in (to_scene / voxel, lenses))
    evidence = Evidence(poses.projections @ to_grid, sizes, depth.planes * voxel, silhouettes)
    total, votes, hull, framed, hidden = fuse(evidence, shape, (depth.stride, mask_stride), _BAND)

    x, y, z = (
        torch.from_numpy(axis * voxel + low).to(total)
        for axis, low in zip(np.indices(shape, sparse=True), lower, strict=True)
    )
    limit = ((x * x + y * y + z * z).sqrt() - 1) / voxel
    if capture.support is not None:
        a, b, c, d = capture.support.tolist()
        limit = limit.maximum(-(a * x + b * y + c * z + d) / voxel)
    limit = (limit.maximum(hull) / _BAND).clamp(-1, 1)
    if capture.masks is None:
        # What no photo sees and many have behind the surface is solid. That bridges the gaps which plain parts leave in
        # the depth maps; with cameras to one side, it would make the object's whole shadow solid.
        behind = hidden / framed.clamp(min=len(capture) / 2) * ((votes == 0) & (limit < 0))
        solidity = (behind - _LEAST_HIDDEN * behind.max()).clamp(min=0) * 2 * _is_surrounded(capture)
        guess, trust = torch.where(framed < 2, 1.0, -1.0), torch.where(framed < 2, 1.0, solidity)
    else:
        guess, trust = torch.where(framed < max(2, len(capture) / 4), 1, limit), torch.ones_like(limit)
    values = fill_in(total + trust * guess, votes + trust).maximum(limit)
    return main_pieces(values.cpu().numpy()), voxel


@torch.no_grad()
@out_of_memory_advice("model.start_resolution")
def starting_surface(capture: Capture, poses: Poses, depth: DepthMaps, nodes: int) -> Volume:
    mask_stride = max(1, depth.stride // 2)
    silhouettes = _silhouettes(capture, mask_stride).to(depth.planes)
    lower, upper = np.full(3, -1.05), np.full(3, 1.05)
    for count in (_SURVEY_NODES, nodes):
        values, voxel = _solid(capture, poses, depth, silhouettes, mask_stride, lower, upper, count)
        if not (values < 0).any():
            raise InputError(
                "The photos agree on no surface inside the bounds. Check that the cameras belong to the photos, "
                "that the masks are white on the object, and that the object has some texture."
            )
        if count == _SURVEY_NODES:
            solid = lower + voxel * np.argwhere(values < 0)
            margin = _MARGIN * np.ptp(solid, axis=0).max() + 2 * voxel
            lower, upper = np.maximum(solid.min(0) - margin, lower), np.minimum(solid.max(0) + margin, upper)
    parts = (torch.from_numpy(redistance(values)), torch.from_numpy(lower), torch.tensor(voxel))
    return Volume(*(part.to(depth.planes) for part in parts))

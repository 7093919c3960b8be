"""Where depth maps overrule a mask: it leaves out surface that the photos agree on and that other masks include."""

import math

import cv2
import numpy as np
from jaxtyping import Float

from recon.geometry.cameras import Cameras
from recon.stereo.cones import cells_at
from recon.stereo.depth import DepthMaps
from recon.stereo.outlines import Outlines

_MOST_DEPTHS = 600_000
_VOXELS = 200  # across the unit sphere, at most
_FEWEST_DEPTHS = 3  # in a voxel
_INCLUDED = 0.3  # of the masks that have a point in frame; fewer take in a piece of the room by mistake
_TABLE = 1.5  # cells of the depth maps, up to which a point may be the table's


def _surface_points(cameras: Cameras, depth: DepthMaps, voxel: float) -> Float[np.ndarray, "n 3"]:
    """The mean of the depth maps' points in each voxel that has some."""
    cells = (depth.planes[..., 0] > 0).nonzero()
    cells = cells[:: 1 + len(cells) // _MOST_DEPTHS]
    inverse_depths, (views, rows, columns) = depth.planes[(*cells.T, 0)].cpu().numpy(), cells.T.cpu().numpy()
    pixels = np.stack([columns * depth.stride, rows * depth.stride, np.ones(len(views))], 1)
    steps = np.einsum("nij,nj->ni", np.linalg.inv(cameras.intrinsics @ cameras.rotations)[views], pixels)
    points = cameras.centres[views] + steps / inverse_depths[:, None]
    points = points[np.linalg.norm(points, axis=1) < 1]
    voxels = ((points + 1) / voxel).astype(int) @ _VOXELS ** np.arange(3)
    _, own, counts = np.unique(voxels, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(own, axis) for axis in points.T], 1) / counts[:, None]
    return means[counts >= _FEWEST_DEPTHS]


def overruled(
    outlines: Outlines, cameras: Cameras, depth: DepthMaps, support: Float[np.ndarray, " 4"] | None
) -> Outlines:
    """With what the masks must not leave out, where they are then uncertain. Masks that all agree stay as they are."""
    if outlines.certainty is None:
        return outlines
    cell = max(math.ceil(2 / _VOXELS / cameras.footprint), 3 * depth.stride // 2)
    points = _surface_points(cameras, depth, cell * cameras.footprint)
    if support is not None:
        points = points[points @ support[:3] + support[3] > _TABLE * depth.stride * cameras.footprint]
    included, framed = np.zeros((2, len(points)), int)
    for view, mask in enumerate(outlines.masks):
        places, seen = cells_at(cameras, view, points)
        included, framed = included + (seen & (mask[places] > 127)), framed + seen
    points, masks = points[(included > _INCLUDED * framed) & (included < framed)], outlines.masks.copy()
    for view, mask in enumerate(masks):
        (rows, columns), seen = cells_at(cameras, view, points)
        # Depths are too rough to judge the outline itself.
        seen &= cv2.dilate(mask, np.ones((2 * depth.stride + 1,) * 2, np.uint8))[rows, columns] <= 127
        missed = np.zeros_like(mask)
        missed[rows[seen], columns[seen]] = 255
        np.maximum(mask, cv2.dilate(missed, np.ones((2 * cell + 1,) * 2, np.uint8)), out=mask)
    return Outlines(masks, outlines.certainty * (masks == outlines.masks))

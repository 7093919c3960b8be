"""Wires and blades, which depth maps miss or see through, but which the masks show."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from recon.capture.capture import Capture
from recon.stereo.cones import cells_at

_VIEWS, _FEWEST_CLAIMS = 24, 3
_SLACK = 2  # voxels by which a solid may fall short of its outlines

Nodes = Bool[np.ndarray, "x y z"]


def missing_parts(capture: Capture, solid: Nodes, hull: Nodes, lower: Float[np.ndarray, " 3"], voxel: float) -> Nodes:
    """The nodes of the masks' hull that several photos show clear of the solid, so that nothing else explains them."""
    spare, cameras = hull & ~solid, capture.cameras
    boundary, points = (lower + voxel * np.argwhere(own) for own in (solid & ~ndimage.binary_erosion(solid), spare))
    claims = np.zeros(len(points), int)
    for view in cameras.spread_views(_VIEWS):
        nearest = np.linalg.norm(boundary[::16] - cameras.centres[view], axis=1).min(initial=np.inf)
        cell = max(1, int(np.ceil(voxel * cameras.intrinsics[view, 0, 0] / max(nearest, voxel))))
        covered = np.zeros(cameras.sizes[view, ::-1] // cell + 1, bool)
        (rows, columns), seen = cells_at(cameras, view, boundary, cell)
        covered[rows[seen], columns[seen]] = True
        (rows, columns), seen = cells_at(cameras, view, points)
        seen &= ~ndimage.maximum_filter(covered, 2 * _SLACK + 1)[rows // cell, columns // cell]
        claims += seen if capture.ignored is None else seen & ~capture.ignored[view, rows, columns]
    missing = np.zeros_like(spare)
    missing[spare] = claims >= _FEWEST_CLAIMS
    # Where a part joins the solid, every photo shows it close to that.
    return ndimage.binary_dilation(missing, np.ones((3, 3, 3)), 2 * _SLACK, spare) if missing.any() else missing

"""The cones from cameras through their masks, and how well they fit together."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from recon.capture.photos import in_parallel
from recon.finding.shots import depth_in
from recon.geometry.cameras import Cameras

Mask = UInt8[np.ndarray, "height width"]

MOST_VIEWS = 48  # that are compared
_WIDEST_GAP = 8  # pixels; a wrong mask counts no more


def signed_distance(inside: Bool[np.ndarray, "height width"]) -> Float[np.ndarray, "height width"]:
    """To the outline, in pixels, negative inside."""
    return -depth_in(inside).clip(-1e3, 1e3)


def rim(mask: Mask, count: int, margin: int = 2) -> tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, "n 2"]]:
    """About `count` points on the outline, away from the photo's border, and the outward directions there."""
    contours = cv2.findContours((mask > 127).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    lines = [line[:, 0].astype(np.float32) for line in contours if len(line) > 12] or [np.zeros((0, 2), np.float32)]
    points = np.concatenate(lines)
    along = np.concatenate([np.roll(line, -3, 0) - np.roll(line, 3, 0) for line in lines])
    outward = along[:, ::-1] * np.array([-1, 1], np.float32) / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-6)
    kept = np.flatnonzero(((points > margin) & (points < np.subtract(mask.shape[::-1], margin))).all(1))
    kept = kept[:: 1 + len(kept) // count]
    return points[kept] + 0.45 * outward[kept], outward[kept]


class Cones:
    def __init__(self, cameras: Cameras, masks: UInt8[np.ndarray, "views height width"]) -> None:
        self.cameras, self.masks = cameras, masks
        self.distances = in_parallel(lambda mask: signed_distance(mask > 127).astype(np.float16), masks)

    def outside(self, view: int, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        """How many pixels each point is outside a mask; -inf if it is out of frame."""
        places, seen = cells_at(self.cameras, view, points)
        return np.where(seen, self.distances[view][places], -np.inf)

    def typical_gap(self) -> float:
        origins, directions = [], []
        for view, mask in enumerate(self.masks):
            pixels = np.pad(rim(mask, 12)[0], ((0, 0), (0, 1)), constant_values=1)
            steps = pixels @ np.linalg.inv(self.cameras.intrinsics[view] @ self.cameras.rotations[view]).T
            directions.append(steps / np.linalg.norm(steps, axis=1, keepdims=True))
            origins.append(np.broadcast_to(self.cameras.centres[view], steps.shape))
        origin, direction = np.concatenate(origins)[:, None], np.concatenate(directions)[:, None]
        if not len(origin):
            return 0.0
        best = -(origin * direction).sum(2)
        for reach in (1, 1 / 16, 1 / 128):
            depths = best + np.linspace(-reach, reach, 65)
            points = (origin + depths[..., None] * direction).reshape(-1, 3)
            each = np.stack([self.outside(view, points) for view in range(len(self.masks))])
            # The second worst, so that one wrong mask does not put the others in doubt.
            gaps = np.partition(each, -2, axis=0)[-2].reshape(depths.shape)
            best = np.take_along_axis(depths, gaps.argmin(1)[:, None], 1)
        return float(gaps.min(1).clip(0, _WIDEST_GAP).mean())


def cells_at(
    cameras: Cameras, view: int, points: Float[np.ndarray, "n 3"], cell: int = 1
) -> tuple[tuple[np.ndarray, np.ndarray], Bool[np.ndarray, " n"]]:
    """The rows and columns, in cells of pixels, at which a camera sees points, and which of them it frames."""
    camera = cameras.select([view])
    pixels, depths = camera.project(points)
    seen = camera.in_picture(pixels, depths)[0]
    columns, rows = (np.where(seen[:, None], pixels[0] + 0.5, 0) / cell).astype(int).T
    return (rows, columns), seen


def outline_gap(cameras: Cameras, masks: UInt8[np.ndarray, "views height width"]) -> float:
    """How well cameras and masks fit together: by how many pixels an outline's rays miss the hull of the others."""
    views = cameras.spread_views(MOST_VIEWS)
    return Cones(cameras.select(views), masks[views]).typical_gap()

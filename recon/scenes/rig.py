"""Where the cameras stand and how the object is placed for each photo."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points
from recon.scenes.scene import Scene, Values

GOLDEN_ANGLE = 180 * (3 - 5**0.5)


def directions(azimuth: Values, elevation: Values) -> Points:
    """Unit vectors at angles in degrees."""
    azimuth, elevation = np.radians(azimuth), np.radians(elevation)
    return np.stack([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1)


def bounding_sphere(points: Points) -> tuple[Float[np.ndarray, " 3"], float]:
    centre = (points.min(0) + points.max(0)).astype(float) / 2
    return centre, float(np.linalg.norm(points - centre, axis=1).max())


def framing(centre: Float[np.ndarray, " 3"], radius: float, offsets: Points, size: tuple[int, int]) -> Cameras:
    """Upright cameras at `offsets` from a sphere's centre, in whose photos the sphere just fits."""
    distance = np.linalg.norm(offsets, axis=1, keepdims=True)
    forward = -offsets / distance
    heading = np.arctan2(offsets[:, 1], offsets[:, 0])
    right = np.stack([-np.sin(heading), np.cos(heading), np.zeros_like(heading)], axis=1)
    focal = min(size) / 2 / np.tan(np.arcsin(radius / distance.mean()))
    intrinsics = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
    rotations = np.stack([right, np.cross(forward, right), forward], axis=1)
    return Cameras(
        np.tile(intrinsics, (len(offsets), 1, 1)), rotations, centre + offsets, np.tile(size, (len(offsets), 1))
    )


def _spiral(views: int, elevations: tuple[float, float]) -> Points:
    """A walk round the object that climbs as it goes, with views about evenly spaced over the band."""
    low, high = np.sin(np.radians(elevations))
    turns = max(1, round((views * (high - low) / (2 * np.pi)) ** 0.5 * 1.4))
    share = (np.arange(views) + 0.5) / views
    return directions(-75 + 360 * turns * share, np.degrees(np.arcsin(low + (high - low) * share**1.25)))


def plan_photos(scene: Scene, vertices: Points) -> tuple[Cameras, Float[np.ndarray, "views 4 4"]]:
    """Each photo's camera in the room, and the pose that takes the object from its own frame into the room."""
    centre, radius = bounding_sphere(vertices)
    poses = np.tile(np.eye(4), (scene.views, 1, 1))
    first, second = (scene.views + 1) // 2, scene.views // 2
    if scene.motion == "turntable":
        heights = np.interp(np.repeat([0.2, 0.7], [first, second]), [0, 1], scene.elevations)
        outward = directions(np.full(scene.views, -90.0), heights)
        turns = np.append(np.arange(first) / first, (np.arange(second) + 0.5) / max(second, 1))
        poses[:, :3, :3] = Rotation.from_rotvec(np.outer(2 * np.pi * turns, [0, 0, 1])).as_matrix()
    elif scene.motion == "turned_over":
        outward = np.concatenate([_spiral(first, scene.elevations), _spiral(second, scene.elevations)])
        poses[first:, :3, :3] = Rotation.from_euler("xz", [180, 40], degrees=True).as_matrix()
        poses[first:, 2, 3] = vertices[:, 2].max()
    else:
        outward = _spiral(scene.views, scene.elevations)
    cameras = framing(centre, radius, outward * radius * scene.distance, scene.size)
    return _zoomed_to_fit(cameras, poses, vertices), poses


def _zoomed_to_fit(cameras: Cameras, poses: Float[np.ndarray, "views 4 4"], vertices: Points) -> Cameras:
    """The cameras with the one focal length at which the object nearly fills the tightest photo."""
    pixels, _ = in_object_frame(cameras, poses).project(vertices[:: 1 + len(vertices) // 5000])
    zoom = 0.94 / np.abs(pixels / cameras.intrinsics[:, None, :2, 2] - 1).max()
    return replace(cameras, intrinsics=cameras.intrinsics @ np.diag([zoom, zoom, 1]))


def in_object_frame(cameras: Cameras, poses: Float[np.ndarray, "views 4 4"]) -> Cameras:
    turns, shifts = poses[..., :3, :3], poses[..., :3, 3]
    centres = np.einsum("...ji,...j->...i", turns, cameras.centres - shifts)
    return replace(cameras, rotations=cameras.rotations @ turns, centres=centres)

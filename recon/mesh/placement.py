"""Which way is up, and where the object ends and the table begins."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from trimesh import transform_points

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.mesh.lattice import Lattice
from recon.mesh.march import Faces, Points
from recon.mesh.scan import Scan
from recon.mesh.triangles import bounds, unit
from recon.mesh.visibility import Sight

Vector = Float[np.ndarray, " 3"]

_SURVEY_CELLS = 128
# In radii of the bounding sphere: how far a reconstructed table strays from its plane.
_TABLE_ROUGHNESS = 0.015
_LEVEL_COSINE = 0.9
_ON_BOUNDS = 0.95


@dataclass(frozen=True)
class Placement:
    """The object in an upright frame: the unit sphere's, turned so that Z is up and -Y faces the cameras."""

    from_world: Float[np.ndarray, "4 4"]
    vertices: Points
    cameras: Cameras
    up: Vector  # the capture's own, which is not Z for an object on a wall
    lower: Vector  # the box of the seen part of the object; its floor is where the print is cut
    upper: Vector
    sight: Sight


def place(world_vertices: Points, faces: Faces, capture: Capture) -> Placement:
    """Stands the object on its support, be that a table or a wall, or else by the capture's up."""
    if not len(faces) or not np.isfinite(world_vertices).all():
        raise InputError("The mesh is empty or has vertices that are not finite. Train again, or check mesh.ply.")
    from_world = np.linalg.inv(capture.to_world)
    vertices = transform_points(world_vertices, from_world)
    scan = Scan.of(vertices, faces, Lattice.over(*bounds(vertices), _SURVEY_CELLS))
    if not len(scan.keys) or scan.open_share > 0.002:
        raise InputError("The mesh is not closed, so it has no inside. Export a mesh.ply as training wrote it.")
    if scan.inside_after.mean() < 0.25:
        raise InputError("The mesh's faces point inward. Export a mesh.ply as training wrote it.")
    sight = Sight.of(scan, capture.cameras)
    seen = sight.sees_surface(scan.points, scan.normals)
    if seen.mean() < 0.01:
        raise InputError("The cameras see next to nothing of the mesh. Use the case that the mesh was trained on.")
    # Where the bounding sphere cuts through a table, the cut is in view but is no surface of the scene.
    seen &= (np.vecdot(scan.points, scan.normals) < _ON_BOUNDS) | (np.linalg.norm(scan.points, axis=1) > 2 - _ON_BOUNDS)
    points, normals, areas = scan.points[seen], scan.normals[seen], scan.areas[seen]

    support = capture.support
    if support is None and capture.masks is None:
        support = _find_table(points, normals, areas)
    up = capture.up if capture.up is not None else _camera_up(capture.cameras) if support is None else support[:3]
    turn = upright_axes(up if support is None else support[:3], capture.cameras.centres.mean(axis=0))
    points, normals, vertices = (array @ turn.T for array in (points, normals, vertices))
    from_world[:3] = turn @ from_world[:3]

    if support is None:
        floor = float(np.quantile(points[:, 2], 0.0005))
    else:
        floor = _table_top(points[:, 2], normals[:, 2], -support[3])
    floor = max(floor, vertices[:, 2].min())
    above = points[points[:, 2] > floor + scan.lattice.spacing]
    if len(above) < 10:
        raise InputError("Nothing of the mesh rises above the table. Check the run's mesh.ply.")
    lower, upper = np.r_[above[:, :2].min(axis=0), floor], above.max(axis=0)
    sight = replace(sight, cameras=_turned(sight.cameras, turn))
    return Placement(from_world, vertices, _turned(capture.cameras, turn), turn @ up, lower, upper, sight)


def upright_axes(up: Vector, front: Vector) -> Float[np.ndarray, "3 3"]:
    """The rotation that takes `up` to Z and leaves X and Y along the given axes nearest to having `front` on -Y."""
    z = unit(up)
    axes = np.r_[np.eye(3), -np.eye(3)]
    level = axes[np.abs(axes @ z) < 0.75]
    level = unit(level - np.outer(level @ z, z))
    y = level[np.argmin(level @ front)]
    return np.stack([np.cross(y, z), y, z])


def _turned(cameras: Cameras, turn: Float[np.ndarray, "3 3"]) -> Cameras:
    return replace(cameras, rotations=cameras.rotations @ turn.T, centres=cameras.centres @ turn.T)


def _camera_up(cameras: Cameras) -> Vector:
    """The mean of the photos' upward directions; the side that the cameras are on, if those cancel."""
    return unit(-cameras.rotations[:, 1].mean(axis=0) + 0.01 * unit(cameras.centres.mean(axis=0)))


def _find_table(points: Points, normals: Points, areas: Float[np.ndarray, " points"]) -> Float[np.ndarray, " 4"] | None:
    """A wide, flat part of the seen surface that runs out to the bounding sphere and has nothing seen behind it."""

    def on_plane(normal: Vector, point: Vector) -> Bool[np.ndarray, " points"]:
        return (np.abs(points @ normal - point @ normal) < _TABLE_ROUGHNESS) & (normals @ normal > _LEVEL_COSINE)

    at_rim = np.linalg.norm(points, axis=1) > 0.85
    if not at_rim.any():
        return None
    tries = np.random.default_rng(0).choice(np.flatnonzero(at_rim), 100)
    flat = max((on_plane(normals[row], points[row]) for row in tries), key=np.count_nonzero)
    for _ in range(3):
        if flat.sum() < 10:
            return None
        centre = points[flat].mean(axis=0)
        normal = np.linalg.eigh(np.cov(points[flat].T))[1][:, 0]
        normal *= np.sign(normal @ normals[flat].mean(axis=0))
        flat = on_plane(normal, centre)
    heights = (points - centre) @ normal
    behind, before = (areas[side * heights > 3 * _TABLE_ROUGHNESS].sum() for side in (-1, 1))
    is_table = areas[flat & at_rim].sum() > 0.05 and behind < 0.5 * areas[flat].sum() and before > 5 * behind + 0.02
    return np.r_[normal, -normal @ centre] if is_table else None


def _table_top(heights: Float[np.ndarray, " points"], rises: Float[np.ndarray, " points"], plane: float) -> float:
    """The height that clears the table's bumps, or the plane's own where the mesh has no table."""
    table = heights[(np.abs(heights - plane) < 2 * _TABLE_ROUGHNESS) & (rises > _LEVEL_COSINE)]
    if len(table) < 0.02 * len(heights):
        return plane
    low, middle, high = np.quantile(table, [0.16, 0.5, 0.84])
    return float(middle + np.clip(1.5 * (high - low), 0.1 * _TABLE_ROUGHNESS, 2 * _TABLE_ROUGHNESS))

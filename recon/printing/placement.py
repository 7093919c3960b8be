"""Which way is up, and where the object ends and the table begins."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag
from trimesh import transform_points

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points, unit
from recon.mesh.clean import cone_volumes
from recon.mesh.lattice import Lattice
from recon.mesh.march import Faces
from recon.mesh.scan import Scan
from recon.mesh.triangles import Shell, area_vectors, bounds
from recon.mesh.visibility import Sight

Vector = Float[np.ndarray, " 3"]

_SURVEY_CELLS = (128, 256)  # for a coarse mesh and a fine one; gaps of under five cells are not seen through
# In radii of the bounding sphere: how far a reconstructed table strays from its plane.
_TABLE_ROUGHNESS = 0.015
_EDITED_SIZES = (0.02, 8)  # outside these, a mesh is in other units
_UNDERSIDE = 0.03  # of the object's height
_SAMPLED_FACES = 50_000
_LEVEL_COSINE = 0.9
_SAME_COSINE = np.cos(np.radians(2))  # within this, a cut along the table gives the better base


@dataclass(frozen=True)
class Stance:
    """The object in an upright frame: the unit sphere's, turned so that Z is up and -Y faces the cameras."""

    from_world: Float[np.ndarray, "4 4"]
    vertices: Points
    cameras: Cameras
    up: Vector  # the capture's own, which is not Z for an object on a wall
    lower: Vector  # the box of the seen part of the object; its floor is where the print is cut
    upper: Vector
    sight: Sight

    @property
    def middle(self) -> Vector:
        return (self.lower + self.upper) / 2

    def seen_share(self, shell: Shell) -> float:
        """The share of a surface's area that two cameras saw, less the side that the object rests on."""
        vertices, faces = shell
        heights = vertices[faces, 2].max(axis=1)
        floor = max(self.lower[2], heights.min())
        faces = faces[heights >= floor + _UNDERSIDE * (heights.max() - floor)]
        some = faces[np.random.default_rng(0).integers(len(faces), size=_SAMPLED_FACES)]
        vectors = area_vectors(vertices, some)
        seen = self.sight.sees_surface(vertices[some[:, 0]], unit(vectors))
        return round(float(np.average(seen, weights=np.linalg.norm(vectors, axis=1))), 3)

    def moved(self, motion: Float[np.ndarray, "4 4"], vertices: Points) -> "Stance":
        """For what is left of the object after editing, whose `vertices` are moved already."""
        sight, up = replace(self.sight, cameras=self.sight.cameras.transformed(motion)), motion[:3, :3] @ self.up
        lower, upper = bounds(vertices)
        return Stance(motion @ self.from_world, vertices, self.cameras.transformed(motion), up, lower, upper, sight)


def place(world_vertices: Points, faces: Faces, capture: Capture, is_edited: bool = False) -> Stance:
    """Stands the object on its support, be that a table or a wall, unless it has none or dataset.up says otherwise.

    Of a mesh that `is_edited`, unseen parts count too, and so does whatever was added under the table.
    """
    if not len(faces) or not np.isfinite(world_vertices).all():
        raise InputError("The mesh is empty or has vertices that are not finite. Train again, or check mesh.ply.")
    from_world = np.linalg.inv(capture.to_world)
    vertices = transform_points(world_vertices, from_world)
    cells = int(np.clip(np.sqrt(len(faces)) / 2, *_SURVEY_CELLS))
    if is_edited:
        _check_frame(vertices)
    scan = Scan.of(vertices, faces, Lattice.over(*bounds(vertices), cells))
    if is_edited and cone_volumes(vertices, faces).sum() < scan.lattice.spacing**3:
        raise InputError("The mesh is flat, so closing it gives no inside. Give it some thickness.")
    if not len(scan.keys) or scan.open_share > 0.002:
        raise InputError("The mesh is not closed, so it has no inside. Give it with --input, which closes it.")
    if scan.inside_after.mean() < 0.25:
        raise InputError("The mesh's faces point inward. Give it with --input, which turns them.")
    sight = Sight.of(scan, capture.cameras)
    seen = sight.sees_surface(scan.points, scan.normals)
    if seen.mean() < 0.01:
        raise InputError("The cameras see next to nothing of the mesh. Use the case that the mesh was trained on.")
    points, normals, support = scan.points[seen], scan.normals[seen], capture.support

    if support is not None and _is_overruled(capture):
        support = None
    up = capture.up if capture.up is not None else _camera_up(capture.cameras) if support is None else support[:3]
    turn = upright_axes(up if support is None else support[:3], capture.cameras.centres.mean(axis=0))
    points, normals, vertices = (array @ turn.T for array in (points, normals, vertices))

    if is_edited and (support is None or vertices[:, 2].min() < -support[3] - _TABLE_ROUGHNESS):
        floor = -np.inf
    elif support is None:
        floor = float(np.quantile(points[:, 2], 0.0005))
    elif capture.masks is not None:
        floor = -support[3]
    else:
        floor = _table_top(points[:, 2], normals[:, 2], -support[3])
    floor = max(floor, vertices[:, 2].min())
    points = np.r_[scan.points @ turn.T, vertices] if is_edited else points
    above = points[points[:, 2] > floor + scan.lattice.spacing]
    if len(above) < 10:
        raise InputError("Nothing of the mesh rises above the table. Check the run's mesh.ply.")
    lower, upper = np.r_[above[:, :2].min(axis=0), floor], above.max(axis=0)
    motion = block_diag(turn, 1)
    sight = replace(sight, cameras=sight.cameras.transformed(motion))
    return Stance(motion @ from_world, vertices, capture.cameras.transformed(motion), turn @ up, lower, upper, sight)


def _check_frame(vertices: Points) -> None:
    """In the unit sphere's frame."""
    lower, upper = bounds(vertices)
    if not _EDITED_SIZES[0] < (upper - lower).max() < _EDITED_SIZES[1] or (lower > 1).any() or (upper < -1).any():
        raise InputError(
            "The mesh is not in mesh.ply's frame: it lies outside the run's bounds, or has quite another size. "
            "Edit mesh.ply, not an exported file, and save it with its own axes and scale."
        )


def _is_overruled(capture: Capture) -> bool:
    """Whether the user has named another up than the support's."""
    if capture.settings is None or capture.settings.up is None or capture.up is None or capture.support is None:
        return False
    return bool(capture.up @ capture.support[:3] < _SAME_COSINE)


def upright_axes(up: Vector, front: Vector) -> Float[np.ndarray, "3 3"]:
    """The rotation that takes `up` to Z and leaves X and Y along the given axes nearest to having `front` on -Y."""
    z = unit(up)
    axes = np.r_[np.eye(3), -np.eye(3)]
    level = axes[np.abs(axes @ z) < 0.75]
    level = unit(level - np.outer(level @ z, z))
    y = level[np.argmin(level @ front)]
    return np.stack([np.cross(y, z), y, z])


def _camera_up(cameras: Cameras) -> Vector:
    """The mean of the photos' upward directions; the side that the cameras are on, if those cancel."""
    return unit(-cameras.rotations[:, 1].mean(axis=0) + 0.01 * unit(cameras.centres.mean(axis=0)))


def _table_top(heights: Float[np.ndarray, " points"], rises: Float[np.ndarray, " points"], plane: float) -> float:
    """The height that clears the table's bumps, or the plane's own where the mesh has no table."""
    table = heights[(np.abs(heights - plane) < 2 * _TABLE_ROUGHNESS) & (rises > _LEVEL_COSINE)]
    if len(table) < 0.02 * len(heights):
        return plane
    low, middle, high = np.quantile(table, [0.16, 0.5, 0.84])
    return float(middle + np.clip(1.5 * (high - low), 0.1 * _TABLE_ROUGHNESS, 2 * _TABLE_ROUGHNESS))

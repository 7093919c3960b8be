"""The settings that change a shape: smoothing, erasing, cutting and turning. They are given in mesh.ply's frame."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.transform import Rotation
from trimesh import transform_points
from trimesh.transformations import translation_matrix

from recon.errors import InputError
from recon.geometry.vectors import Points, unit
from recon.mesh.clean import measure_pieces
from recon.mesh.holes import close_holes
from recon.mesh.lattice import Lattice
from recon.mesh.scan import Scan
from recon.mesh.smooth import smoothed
from recon.mesh.triangles import Shell, bounds
from recon.printing.body import Body, Planes
from recon.printing.placement import Stance
from recon.printing.settings import ExportSettings
from recon.printing.swatches import Swatches
from recon.printing.upright_box import UprightBox

Matrix = Float[np.ndarray, "4 4"]

_NEAR = 0.02  # of the object's size: how far a point may be from the piece that it names, or a foot from the base


@dataclass(frozen=True)
class Whole:
    """What the edits apply to: every piece of the object, closed and off its table, in the placement's frame."""

    shell: Shell
    lattice: Lattice  # that it was marched on
    swatches: Swatches


def smooth(whole: Whole, percent: float) -> Shell:
    """The side that stood on the table stays flat."""
    if not percent:
        return whole.shell
    floor = whole.lattice.box[0, 2]
    vertices = smoothed(whole.shell, percent / 100 * max(UprightBox.around(whole.shell.vertices).size))
    vertices[:, 2] = np.where(whole.shell.vertices[:, 2] > floor, np.maximum(vertices[:, 2], floor), floor)
    return Shell(vertices, whole.shell.faces)


def crop_corners(settings: ExportSettings) -> Float[np.ndarray, "2 2 2 3"]:
    """In mesh.ply's frame, by the lower or the upper end of each of the box's axes."""
    ends = np.reshape(np.array(settings.crop), (2, 3))
    offsets = np.array(list(product(*ends.T))) - ends.mean(axis=0)
    return (ends.mean(axis=0) + crop_rotation(settings).apply(offsets)).reshape(2, 2, 2, 3)


def crop_rotation(settings: ExportSettings) -> Rotation:
    return Rotation.from_rotvec(settings.crop_turn or (0, 0, 0), degrees=True)


def cutting_planes(settings: ExportSettings, from_world: Matrix) -> Planes:
    """The cuts and the sides of the crop box, in another frame."""
    planes = np.reshape(settings.cuts, (-1, 4))
    if settings.crop is not None:
        corners, axes = crop_corners(settings), crop_rotation(settings).as_matrix().T
        planes = np.r_[planes, np.c_[axes, -axes @ corners[0, 0, 0]], np.c_[-axes, axes @ corners[1, 1, 1]]]
    planes = planes @ np.linalg.inv(from_world)
    return planes / np.linalg.norm(planes[:, :3], axis=1, keepdims=True)


def carve(shell: Shell, lattice: Lattice, settings: ExportSettings, from_world: Matrix) -> Shell:
    """Without the lumps and what the planes cut off, marched again so that nothing crosses."""
    planes = cutting_planes(settings, from_world)
    if not (len(planes) or settings.erase_lumps or settings.smoothing):
        return shell
    if settings.erase_lumps:
        shell = shell.among(~_in_balls(shell.vertices, np.array(settings.erase_lumps), from_world))
    own_faces = len(shell.faces)
    if own_faces and settings.erase_lumps:
        shell = close_holes(shell)
    is_left = np.ones(len(shell.vertices), bool)
    for plane in planes:
        is_left &= shell.vertices @ plane[:3] + plane[3] > 0
    if not is_left.any():
        raise InputError(
            "The crop, the cuts and the erased lumps leave nothing of the surface. Give them in mesh.ply's frame."
        )
    scan = Scan.of(*shell, lattice)
    body = Body(scan, scan.faces < own_faces, planes=planes)
    return body.surface(body.thickened(), lattice, shell.vertices[is_left])


def _in_balls(points: Points, balls: Float[np.ndarray, "balls 4"], from_world: Matrix) -> Bool[np.ndarray, " points"]:
    inside, radii = np.zeros(len(points), bool), balls[:, 3] * np.linalg.norm(from_world[:3, 0])
    for centre, radius in zip(transform_points(balls[:, :3], from_world), radii, strict=True):
        rows = np.flatnonzero(np.abs(points[:, 0] - centre[0]) < radius)
        inside[rows] |= np.linalg.norm(points[rows] - centre, axis=1) < radius
    return inside


def choose_pieces(shell: Shell, settings: ExportSettings, from_world: Matrix) -> tuple[Shell, Shell]:
    """Of the pieces that are not erased: the largest, with any that a pedestal would join to it; and the others."""
    labels, volumes = measure_pieces(shell)
    near = _NEAR * np.ptp(bounds(shell.vertices), axis=0).max()
    for point in transform_points(np.reshape(settings.erase_pieces, (-1, 3)), from_world):
        if (piece := _piece_at(shell.vertices, labels, point, near)) is not None:
            volumes[piece] = 0
    if volumes.max() <= 0:
        raise InputError("export.erase_pieces leaves no piece. A part of a piece goes with a cut, or as a lump.")
    is_chosen = np.arange(len(volumes)) == volumes.argmax()
    if settings.pedestal_mm:
        feet = np.full(len(volumes), np.inf)
        np.minimum.at(feet, labels, shell.vertices[:, 2])
        is_chosen = (volumes > 0) & (np.abs(feet - feet[is_chosen]) < near / 2)
    return shell.among(is_chosen[labels]), shell.among(((volumes > 0) & ~is_chosen)[labels])


def _piece_at(
    vertices: Points, labels: Int[np.ndarray, " vertices"], point: Float[np.ndarray, " 3"], near: float
) -> int | None:
    """The nearest, unless the point is clear of it, as when the piece that it named has since been cut away."""
    piece = int(labels[np.square(vertices - point).sum(axis=1).argmin()])
    lower, upper = bounds(vertices[labels == piece])
    return piece if ((point > lower - near) & (point < upper + near)).all() else None


def turning(settings: ExportSettings, placement: Stance) -> Matrix:
    """The turn about the object's middle that takes `up` to Z, and `front` towards -Y or else by the shortest way."""
    axes = placement.from_world[:3, :3]
    up = np.array([0.0, 0, 1]) if settings.up is None else unit(axes @ settings.up)
    if settings.front is None:
        turn = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix()
    else:
        right = np.cross(up, unit(axes @ settings.front))
        if np.linalg.norm(right) < 1e-3:
            raise InputError(f"export.front is {list(settings.front)}, which is up or down. Give a level direction.")
        turn = np.stack([unit(right), np.cross(up, unit(right)), up])
    motion = translation_matrix(placement.middle - turn @ placement.middle)
    motion[:3, :3] = turn
    return motion

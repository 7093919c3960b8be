"""A run's mesh as one sound solid.

The mesh is scanned into a field on a lattice; closing, thickening, the pedestal and the cavity are operations on that
field; and marching cubes, with the mesh's own crossings as vertices, gives a surface that cannot cross itself.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import trimesh
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage
from scipy.spatial import KDTree

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.geometry.vectors import Points, unit
from recon.mesh.clean import largest_piece, loose_share
from recon.mesh.lattice import Lattice, node_keys, sorted_unique
from recon.mesh.march import Faces, PointField, SampledField, march
from recon.mesh.ply import vertex_colours
from recon.mesh.scan import Scan
from recon.mesh.triangles import area_vectors, bounds
from recon.mesh.visibility import Sight
from recon.printing.closure import BACKING, Closure, close_unseen
from recon.printing.footing import Footing, choose_footing
from recon.printing.hollow import Cavity, plan_cavity
from recon.printing.placement import Placement, Vector, place
from recon.printing.settings import ExportSettings
from recon.printing.sizing import Sizing

logger = logging.getLogger(__name__)

NOTABLY_LOOSE = 0.02  # of the volume

_CLOSURE_CELLS = 96
_MOST_CELLS = 1500
_PEDESTAL_MM = 2.0  # under an object that would fall over
_PLAIN_COLOUR = (180, 180, 180)


class Swatches(NamedTuple):
    """Samples of the part of the mesh that was kept."""

    points: Points
    colours: UInt8[np.ndarray, "points 3"]


@dataclass(frozen=True)
class Solid:
    """In the placement's frame, with its base at the lowest Z."""

    vertices: Points
    faces: Faces
    placement: Placement
    millimetres: float  # the model's, in a unit of this frame
    pedestal_mm: float
    seen_share: float  # of the outer surface
    drains: Points  # the mouths of the holes
    swatches: Swatches
    spacing: float  # of the lattice
    loose_share: float  # of the volume, in pieces that were left out

    def colours_at(self, points: Points) -> UInt8[np.ndarray, "points 3"]:
        """The mesh's colour where its surface was kept, and its median colour on surface that was added."""
        tree, colours = KDTree(self.swatches.points, balanced_tree=False), self.swatches.colours
        nearest = tree.query(points, distance_upper_bound=4 * self.spacing, workers=-1)[1]
        return np.r_[colours, [np.median(colours[::8], axis=0).astype(np.uint8)]][nearest]


@dataclass(frozen=True)
class _Body:
    """The object before it is given a size."""

    scan: Scan
    closure: Closure
    kept: Bool[np.ndarray, " crossings"]
    footing: Footing


def build_solid(mesh: trimesh.Trimesh, capture: Capture, sizing: Sizing, settings: ExportSettings) -> Solid:
    faces = np.asarray(mesh.faces)
    placement = place(np.asarray(mesh.vertices), faces, capture)
    body = _body(placement, faces, sizing, settings)
    base, top = body.footing.base, body.footing.top
    pedestal_mm = 0.0
    if _has_pedestal(body.footing, settings):
        height_mm = sizing.millimetres(top - base) * (top - base)
        pedestal_mm = settings.pedestal_mm or min(_PEDESTAL_MM, round(height_mm / 10, 1))

    # Walls and the pedestal are in millimetres, so they are made again if the height turns out otherwise than thought.
    millimetres = sizing.millimetres(top - base, pedestal_mm)
    for _ in range(2):
        wall = settings.min_wall_mm / millimetres if settings.thicken else 0
        field, lattice = _outer_field(body, wall, pedestal_mm / millimetres)
        vertices, solid_faces, loose = _surface(field, lattice, body)
        thought, millimetres = millimetres, sizing.millimetres(vertices[:, 2].max() - base, pedestal_mm)
        if abs(millimetres / thought - 1) < 0.02 or not (wall or pedestal_mm):
            break
    on_object = vertices[solid_faces[:, 0], 2] > (base + lattice.spacing if pedestal_mm else -np.inf)
    seen, drains = _seen_share(vertices, solid_faces[on_object], placement.sight), np.empty((0, 3))
    if settings.hollow_mm is not None:
        cavity = _cavity(field, lattice, vertices, millimetres, settings.hollow_mm, settings.drain_mm)
        whole = np.array(bounds(vertices))
        vertices, solid_faces, _ = _surface(lambda at: cavity.carve(at, field(at)), lattice, body, vertices)
        if np.abs(whole - bounds(vertices))[:, 2].max() > settings.hollow_mm / millimetres:
            raise InputError(f"Drains of {settings.drain_mm:g} mm cut this model in two. Lower export.drain_mm.")
        drains = np.array([drain.mouth for drain in cavity.drains])

    swatches = Swatches(body.scan.points[body.kept], _face_colours(mesh, faces[body.scan.faces[body.kept]]))
    return Solid(
        vertices, solid_faces, placement, millimetres, pedestal_mm, seen, drains, swatches, lattice.spacing, loose
    )


def _body(placement: Placement, faces: Faces, sizing: Sizing, settings: ExportSettings) -> _Body:
    """Closes the unseen parts on a coarse lattice, scans the mesh on the final one, and finds where it stands."""
    cell = (placement.upper - placement.lower).max() / _CLOSURE_CELLS
    margin = (BACKING + 3) * cell
    lower, upper = placement.lower - [margin, margin, 0], placement.upper + margin
    coarse = Scan.of(placement.vertices, faces, Lattice.from_corner(lower, upper, cell))
    seen = _in_box(coarse.points, lower, upper) & placement.sight.sees_surface(coarse.points, coarse.normals)
    closure = close_unseen(coarse, seen, placement.sight)
    centre, top = _centre_and_top(closure)

    def footing_on(scan: Scan) -> Footing:
        return choose_footing(lambda at: closure.blend(at, scan.signed_distance(at)), scan.lattice, centre, top)

    spacing = _spacing(closure, footing_on(coarse), len(faces), sizing, settings)
    scan = Scan.of(placement.vertices, faces, Lattice.from_corner(lower, upper, spacing))
    footing = footing_on(scan)
    kept = (closure.weight(scan.points) < 0.5) & _in_box(scan.points, np.r_[lower[:2], footing.base], upper)
    return _Body(scan, closure, kept, footing)


def _in_box(points: Points, lower: Vector, upper: Vector) -> Bool[np.ndarray, " points"]:
    return np.asarray(((points > lower) & (points < upper)).all(axis=1))


def _has_pedestal(footing: Footing, settings: ExportSettings) -> bool:
    return not footing.is_steady if settings.pedestal_mm is None else settings.pedestal_mm > 0


def _spacing(closure: Closure, footing: Footing, mesh_faces: int, sizing: Sizing, settings: ExportSettings) -> float:
    """The cell size that spends the budget of faces, and at which a hollow's wall is two cells or more."""
    cell, millimetres = closure.lattice.spacing, sizing.millimetres(footing.top - footing.base)
    # A solid's marching-cubes faces are twice its crossings.
    coarse_faces = 2.0 * sum(np.count_nonzero(np.diff(closure.solid, axis=axis)) for axis in range(3))
    if _has_pedestal(footing, settings):
        coarse_faces += 4 * np.pi * (footing.pedestal_radius / cell) ** 2
    finest = cell * max(np.sqrt(coarse_faces / settings.grid_faces), _CLOSURE_CELLS / _MOST_CELLS)
    # More than twice the mesh's own faces would add no detail.
    spacing = finest * np.sqrt(np.clip(settings.grid_faces / (2 * mesh_faces), 1, 10))
    if settings.hollow_mm is None:
        return spacing
    # The inner faces count towards the budget too.
    spacing = min(1.35 * spacing, min(settings.hollow_mm, settings.drain_mm / 2) / millimetres / 2)
    if spacing < finest / 1.5:
        raise InputError(
            f"Walls of {settings.hollow_mm:g} mm with drains of {settings.drain_mm:g} mm are too fine for a model this "
            f"large. Give walls of {1.4 * finest * millimetres + 0.05:.1f} mm or more and an export.drain_mm of twice "
            "that, or raise export.grid_faces."
        )
    return spacing


def _centre_and_top(closure: Closure) -> tuple[Vector, float]:
    """Of the largest piece, to about a cell of the closure."""
    labels, count = ndimage.label(closure.solid, np.ones((3, 3, 3)))
    if not count:
        raise InputError("The mesh encloses next to no volume. Check the run's mesh.ply.")
    points = closure.lattice.positions(np.argwhere(labels == 1 + np.bincount(labels.ravel())[1:].argmax()))
    return points.mean(axis=0), points[:, 2].max() + closure.lattice.spacing / 2


def _outer_field(body: _Body, wall: float, pedestal: float) -> tuple[PointField, Lattice]:
    """The field of the unhollowed solid, and the part of the scan's lattice, extended as needed, that holds it."""
    scan, spacing, footing = body.scan, body.scan.lattice.spacing, body.footing
    # A wall thinner than a cell would slip between the nodes, so it is thickened in any case.
    thin = scan.thin_walls(max(wall, spacing))
    thin = thin[body.kept[thin] | body.kept[thin + 1]]
    centres = (scan.points[thin] + scan.points[thin + 1]) / 2
    centres[:, 2] = np.maximum(centres[:, 2], footing.base + wall / 2)  # a wall on the bed can only grow upward
    middles = KDTree(centres, balanced_tree=False)
    # Balls on middles a cell apart leave dimples between them; this radius keeps the wall's thickness there too.
    radius = np.hypot(0.52 * wall, 0.85 * spacing)

    def field(points: Points) -> Float[np.ndarray, " points"]:
        balls = middles.query(points, distance_upper_bound=radius + 2 * spacing)[0] - radius
        distances = np.minimum(body.closure.blend(points, scan.signed_distance(points)), balls)
        return footing.with_pedestal(points, distances) if pedestal else distances

    lower, upper = scan.lattice.box
    lower[2] = footing.base
    if pedestal:
        reach = footing.pedestal_radius + spacing
        lower[:2] -= spacing * np.ceil(np.maximum(lower[:2] - footing.centre[:2] + reach, 0) / spacing)
        upper[:2] = np.maximum(upper[:2], footing.centre[:2] + reach)
        lower[2] -= spacing * max(1, round(pedestal / spacing))
    return field, Lattice.from_corner(lower, upper, spacing)


def _cavity(
    field: PointField, lattice: Lattice, surface: Points, millimetres: float, wall_mm: float, drain_mm: float
) -> Cavity:
    cavity = plan_cavity(field, lattice, surface, wall_mm / millimetres, drain_mm / millimetres)
    if not cavity.drains:
        size = " x ".join(f"{side:.0f}" for side in np.ptp(surface, axis=0) * millimetres)
        raise InputError(
            f"Walls of {wall_mm:g} mm leave no room for a cavity with drains of {drain_mm:g} mm in this model of "
            f"{size} mm. Make the walls thinner or the model larger, or print it solid."
        )
    return cavity


def _surface(
    field: PointField, lattice: Lattice, body: _Body, near: Points | None = None
) -> tuple[Points, Faces, float]:
    """The largest piece of the field's surface among those that pass the points `near`, or the kept crossings.

    With it comes the share of the volume that the others have.
    """
    starts = (body.scan.points[body.kept] if near is None else near)[::16]
    cells = np.clip(np.floor(lattice.coordinates(starts)).astype(int), 0, lattice.shape - 2)
    vertices, faces = march(SampledField(field, lattice), sorted_unique(node_keys(cells)), body.scan.roots)
    if not len(faces):
        raise InputError("Nothing is left of the mesh above its base. Check the run's mesh.ply.")
    vertices = np.clip(vertices, *lattice.box)
    vertices, faces, volumes = largest_piece(vertices, faces)
    if (lost := loose_share(volumes)) > NOTABLY_LOOSE:
        logger.warning("Loose pieces with %.0f%% of the volume were left out; a pedestal may join them.", 100 * lost)
    return vertices, faces, lost


def _seen_share(vertices: Points, faces: Faces, sight: Sight) -> float:
    some = faces[np.random.default_rng(0).integers(len(faces), size=20_000)]
    vectors = area_vectors(vertices, some)
    seen = sight.sees_surface(vertices[some[:, 0]], unit(vectors))
    return float(np.average(seen, weights=np.linalg.norm(vectors, axis=1)))


def _face_colours(mesh: trimesh.Trimesh, faces: Faces) -> UInt8[np.ndarray, "faces 3"]:
    colours = vertex_colours(mesh)
    if colours is None:
        return np.full((len(faces), 3), _PLAIN_COLOUR, np.uint8)
    return (colours[faces.T].sum(axis=0) // 3).astype(np.uint8)

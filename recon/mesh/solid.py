"""A run's mesh as one sound solid.

The mesh is scanned into a field on a lattice; closing, thickening, the pedestal and the cavity are operations on that
field; and marching cubes, with the mesh's own crossings as vertices, gives a surface that cannot cross itself.
"""

import logging
from dataclasses import dataclass

import numpy as np
import trimesh
from jaxtyping import Bool, Float, UInt8
from scipy import ndimage
from scipy.spatial import KDTree

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.mesh.clean import cone_volumes, faces_among, label_pieces
from recon.mesh.closure import BACKING, Closure, close_unseen
from recon.mesh.footing import Pedestal, choose_base
from recon.mesh.hollow import Cavity, plan_cavity
from recon.mesh.lattice import Lattice, node_keys, sorted_unique
from recon.mesh.march import Faces, PointField, Points, SampledField, march
from recon.mesh.placement import Placement, place
from recon.mesh.ply import vertex_colours
from recon.mesh.scan import Scan
from recon.mesh.settings import ExportSettings
from recon.mesh.triangles import area_vectors, unit
from recon.mesh.visibility import Sight

logger = logging.getLogger(__name__)

_CLOSURE_CELLS = 96
_MOST_CELLS = 1500
_PLAIN_COLOUR = (180, 180, 180)


@dataclass(frozen=True)
class Solid:
    """In the placement's frame, with its base at the lowest Z."""

    vertices: Points
    faces: Faces
    placement: Placement
    millimetres: float  # the model's, in a unit of this frame
    seen_share: float  # of the outer surface
    drains: Points  # the mouths of the holes
    swatches: KDTree  # points of the surface that was kept
    swatch_colours: UInt8[np.ndarray, "swatches 3"]
    spacing: float  # of the lattice

    def colours_at(self, points: Points) -> UInt8[np.ndarray, "points 3"]:
        """The mesh's colour where its surface was kept, and its median colour on surface that was added."""
        _, nearest = self.swatches.query(points, distance_upper_bound=4 * self.spacing, workers=-1)
        return np.r_[self.swatch_colours, [np.median(self.swatch_colours[::8], axis=0).astype(np.uint8)]][nearest]


@dataclass(frozen=True)
class _Body:
    """The object before it is given a size."""

    scan: Scan
    closure: Closure
    kept: Bool[np.ndarray, " crossings"]
    base: float
    pedestal: Pedestal


def build_solid(mesh: trimesh.Trimesh, capture: Capture, settings: ExportSettings) -> Solid:
    faces = np.asarray(mesh.faces)
    if not len(faces) or not np.isfinite(mesh.vertices).all():
        raise InputError("The mesh is empty or has vertices that are not finite. Train again, or check mesh.ply.")
    if settings.scale is not None and capture.millimetres_per_unit is None:
        raise InputError("export.scale needs the object's true size, and this case's units are unknown. Give a height.")
    placement = place(np.asarray(mesh.vertices), faces, capture)
    cell = (placement.upper - placement.lower).max() / _CLOSURE_CELLS
    margin = (BACKING + 3) * cell
    lower, upper = placement.lower - [margin, margin, 0], placement.upper + margin
    coarse = Scan.of(placement.vertices, faces, Lattice.from_corner(lower, upper, cell))
    sight = placement.sight
    in_box = ((coarse.points > lower) & (coarse.points < upper)).all(axis=1)
    closure = close_unseen(coarse, in_box & sight.sees_surface(coarse.points, coarse.normals), sight)

    centre, top = _centre_and_top(closure)
    # A solid's marching-cubes faces are twice its crossings. More than the mesh's own would add no detail.
    crossings = sum(np.count_nonzero(np.diff(closure.solid, axis=axis)) for axis in range(3))
    wanted = min(settings.grid_faces, max(2 * len(faces), settings.grid_faces // 10))
    spacing = cell * np.sqrt(2 * crossings / wanted)
    millimetres = _millimetres(top - lower[2], capture, settings)
    spacing = _fit_spacing(spacing, millimetres, (upper - lower).max(), settings)
    scan = Scan.of(placement.vertices, faces, Lattice.from_corner(lower, upper, spacing))
    base, contacts = choose_base(lambda at: closure.blend(at, scan.signed_distance(at)), scan.lattice, centre, top)
    kept = (closure.weight(scan.points) < 0.5) & ((scan.points > [*lower[:2], base]) & (scan.points < upper)).all(
        axis=1
    )
    body = _Body(scan, closure, kept, base, Pedestal.under(contacts, centre, base, top))

    millimetres = _millimetres(top - base, capture, settings)
    field, lattice = _outer_field(body, millimetres, settings)
    vertices, solid_faces = _surface(field, lattice, body)
    # Walls are given in millimetres, so they are made again if the height turns out otherwise than was thought.
    thought, millimetres = millimetres, _millimetres(vertices[:, 2].max() - base, capture, settings)
    if abs(millimetres / thought - 1) > 0.02 and (settings.thicken or settings.pedestal_mm):
        field, lattice = _outer_field(body, millimetres, settings)
        vertices, solid_faces = _surface(field, lattice, body)
    seen, drains = _seen_share(vertices, solid_faces, sight), np.empty((0, 3))
    if settings.hollow_mm is not None:
        cavity = _cavity(field, lattice, vertices, millimetres, settings.hollow_mm, settings.drain_mm)
        vertices, solid_faces = _surface(lambda at: cavity.carve(at, field(at)), lattice, body, vertices)
        drains = np.array([drain.mouth for drain in cavity.drains])

    swatches = KDTree(scan.points[kept], balanced_tree=False)
    colours = _face_colours(mesh, faces[scan.faces[kept]])
    return Solid(vertices, solid_faces, placement, millimetres, seen, drains, swatches, colours, spacing)


def requested_height(capture: Capture, settings: ExportSettings) -> float | None:
    """In millimetres; None where the size follows from the capture's units."""
    if settings.height_mm is None and capture.millimetres_per_unit is None:
        return settings.default_height_mm
    return settings.height_mm


def _millimetres(height: float, capture: Capture, settings: ExportSettings) -> float:
    """The model's millimetres in a unit of length, for an object of this height."""
    requested, pedestal = requested_height(capture, settings), settings.pedestal_mm or 0
    if requested is None:
        radius = float(np.linalg.norm(capture.to_world[:3, 0]))
        return radius * (capture.millimetres_per_unit or 1) * (settings.scale or 1)
    if pedestal > requested / 2:
        raise InputError(f"A pedestal of {pedestal:g} mm is most of the height, {requested:g} mm. Make it thinner.")
    return (requested - pedestal) / height


def _fit_spacing(spacing: float, millimetres: float, size: float, settings: ExportSettings) -> float:
    """The cell size, changed so that a hollow's wall is two cells or more and its inner faces fit the budget too."""
    if settings.hollow_mm is None:
        return max(spacing, size / _MOST_CELLS)
    fitted = min(1.35 * spacing, min(settings.hollow_mm, settings.drain_mm / 2) / millimetres / 2)
    if fitted < spacing / 1.5:
        raise InputError(
            f"Walls of {settings.hollow_mm:g} mm with drains of {settings.drain_mm:g} mm are too fine for a model this "
            f"large. Give walls of {2.1 * spacing / 1.5 * millimetres:.1f} mm or more and drains of twice that, "
            "or raise export.grid_faces."
        )
    return fitted


def _centre_and_top(closure: Closure) -> tuple[Float[np.ndarray, " 3"], float]:
    """Of the largest piece, to about a cell of the closure."""
    labels, count = ndimage.label(closure.solid, np.ones((3, 3, 3)))
    if not count:
        raise InputError("The mesh encloses next to no volume, or faces inward. Check the run's mesh.ply.")
    points = closure.lattice.positions(np.argwhere(labels == 1 + np.bincount(labels.ravel())[1:].argmax()))
    return points.mean(axis=0), points[:, 2].max() + closure.lattice.spacing / 2


def _outer_field(body: _Body, millimetres: float, settings: ExportSettings) -> tuple[PointField, Lattice]:
    """The field of the unhollowed solid, and the part of the scan's lattice, extended as needed, that holds it."""
    scan, spacing = body.scan, body.scan.lattice.spacing
    # A wall thinner than a cell would slip between the nodes, so it is thickened in any case.
    wall = settings.min_wall_mm / millimetres if settings.thicken else 0
    thin = scan.thin_walls(max(wall, spacing))
    thin = thin[body.kept[thin] | body.kept[thin + 1]]
    middles = KDTree((scan.points[thin] + scan.points[thin + 1]) / 2, balanced_tree=False)
    # Balls on middles a cell apart leave dimples between them; this radius keeps the wall's thickness there too.
    radius = np.hypot(wall / 2, 0.75 * spacing)

    def field(points: Points) -> Float[np.ndarray, " points"]:
        balls = middles.query(points, distance_upper_bound=radius + 2 * spacing)[0] - radius
        distances = body.closure.blend(points, np.minimum(scan.signed_distance(points), balls))
        return body.pedestal.join(points, distances) if settings.pedestal_mm else distances

    lower, upper = scan.lattice.positions(np.array([[0.5] * 3, scan.lattice.shape - 1.5]))
    lower[2] = body.base
    if settings.pedestal_mm:
        reach = body.pedestal.radius + spacing
        lower[:2] -= spacing * np.ceil(np.maximum(lower[:2] - body.pedestal.centre + reach, 0) / spacing)
        upper[:2] = np.maximum(upper[:2], body.pedestal.centre + reach)
        lower[2] -= spacing * max(1, round(settings.pedestal_mm / millimetres / spacing))
        if upper[2] - lower[2] > 2 * spacing * scan.lattice.shape[2]:
            raise InputError(f"A pedestal of {settings.pedestal_mm:g} mm is taller than the object. Make it thinner.")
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


def _surface(field: PointField, lattice: Lattice, body: _Body, near: Points | None = None) -> tuple[Points, Faces]:
    """The largest piece of the field's surface among those that pass the points `near`, or the kept crossings."""
    starts = (body.scan.points[body.kept] if near is None else near)[::16]
    cells = np.clip(np.floor(lattice.coordinates(starts)).astype(int), 0, lattice.shape - 2)
    vertices, faces = march(SampledField(field, lattice), sorted_unique(node_keys(cells)), body.scan.roots)
    if not len(faces):
        raise InputError("Nothing is left of the mesh above its base. Check the run's mesh.ply.")
    vertices = np.clip(vertices, *lattice.positions(np.array([[0.5] * 3, lattice.shape - 1.5])))
    count, labels = label_pieces(faces, len(vertices))
    volumes = np.bincount(labels[faces[:, 0]], cone_volumes(vertices, faces), count)
    if (lost := 1 - volumes.max() / volumes[volumes > 0].sum()) > 0.02:
        logger.warning("Loose pieces with %.0f%% of the volume were left out; a pedestal may join them.", 100 * lost)
    keep = labels == volumes.argmax()
    return vertices[keep], faces_among(faces, keep)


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

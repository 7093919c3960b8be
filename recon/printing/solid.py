"""An upright mesh as one sound solid.

The mesh is scanned into a field on a lattice; closing, thickening, the pedestal and the cavity are operations on that
field; and marching cubes, with the mesh's own crossings as vertices, gives a surface that cannot cross itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import trimesh
from jaxtyping import Float

from recon.errors import InputError
from recon.geometry.vectors import Points
from recon.mesh.clean import cone_volumes, measure_pieces
from recon.mesh.lattice import Lattice
from recon.mesh.march import Faces, PointField
from recon.mesh.triangles import Shell, bounds
from recon.printing.blank import Blank
from recon.printing.body import Body
from recon.printing.footing import Footing
from recon.printing.hollow import Cavity, plan_cavity
from recon.printing.placement import Stance
from recon.printing.settings import ExportSettings
from recon.printing.sizing import Sizing
from recon.printing.swatches import Swatches
from recon.printing.upright_box import UprightBox, size_text

NOTABLY_LOOSE = 0.02  # of the volume
PEDESTAL_MM = 2.0  # under an object that would fall over


@dataclass(frozen=True)
class Solid:
    """In the placement's frame, with its base at the lowest Z."""

    vertices: Points
    faces: Faces
    placement: Stance
    sizing: Sizing
    pedestal_mm: float
    outside: Shell  # the object's outer surface, without the pedestal
    drains: Points  # the mouths of the holes
    swatches: Swatches
    spacing: float  # of the lattice
    dropped: Shell  # the loose pieces, which are left out

    @cached_property
    def seen_share(self) -> float:
        """Of the outer surface, without its base."""
        return self.placement.seen_share(self.outside)

    @cached_property
    def loose_share(self) -> float:
        """Of the volume, what is in the dropped pieces."""
        if not len(self.dropped.faces):
            return 0.0
        lost = cone_volumes(*self.dropped).sum()
        return float(lost / (lost + cone_volumes(self.vertices, self.faces).sum()))


def percent_text(share: float) -> str:
    """To two figures, so that a share reads the same wherever it is given, and a small one is not 0%."""
    return f"{float(f'{100 * share:.2g}'):g}%"


def build_solid(
    blank: Blank, placement: Stance, sizing: Sizing, settings: ExportSettings, colours: Swatches | trimesh.Trimesh
) -> Solid:
    """`colours` are samples in the blank's frame, or else the mesh whose faces the blank has."""
    body, footing = blank.standing(_spacing(blank, sizing, settings))
    base, height, pedestal_mm = footing.base, footing.top - footing.base, 0.0
    if _has_pedestal(footing, settings):
        height_mm = sizing.millimetres(blank.length, height) * height
        pedestal_mm = settings.pedestal_mm or min(PEDESTAL_MM, round(height_mm / 10, 1))

    # Walls and the pedestal are in millimetres, so they are made again if the size turns out otherwise than thought.
    millimetres = sizing.millimetres(blank.length, height, pedestal_mm)
    for _ in range(2):
        wall = settings.min_wall_mm / millimetres if settings.thicken else 0
        field, lattice = _outer_field(body, footing, wall, pedestal_mm / millimetres)
        shell, dropped = _largest_and_others(body.surface(field, lattice))
        length, height = UprightBox.around(shell.vertices).length, shell.vertices[:, 2].max() - base
        thought, millimetres = millimetres, sizing.millimetres(length, height, pedestal_mm)
        if abs(millimetres / thought - 1) < 0.02 or not (wall or pedestal_mm):
            break
    on_object = shell.vertices[shell.faces[:, 0], 2] > (base + lattice.spacing if pedestal_mm else -np.inf)
    outside, drains = Shell(shell.vertices, shell.faces[on_object]), np.empty((0, 3))
    if settings.hollow_mm is not None:
        cavity = _cavity(field, lattice, shell.vertices, millimetres, settings.hollow_mm, settings.drain_mm)
        shell, _ = _largest_and_others(body.surface(lambda at: cavity.carve(at, field(at)), lattice, shell.vertices))
        lost = np.abs(np.subtract(bounds(outside.vertices), bounds(shell.vertices)))[:, 2].max()
        if lost > settings.hollow_mm / millimetres:
            raise InputError(f"Drains of {settings.drain_mm:g} mm cut this model in two. Lower export.drain_mm.")
        drains = np.array([drain.mouth for drain in cavity.drains])
    swatches = colours if isinstance(colours, Swatches) else Swatches.of(colours, body.scan, body.kept)
    return Solid(*shell, placement, sizing, pedestal_mm, outside, drains, swatches, lattice.spacing, dropped)


def _has_pedestal(footing: Footing, settings: ExportSettings) -> bool:
    return not footing.is_steady if settings.pedestal_mm is None else settings.pedestal_mm > 0


def _spacing(blank: Blank, sizing: Sizing, settings: ExportSettings) -> float:
    """The cell size that spends the budget of faces, and at which a hollow's wall is two cells or more."""
    millimetres = sizing.millimetres(blank.length, blank.footing.top - blank.footing.base)
    budget = settings.grid_faces, _has_pedestal(blank.footing, settings)
    finest, spacing = blank.finest_spacing(*budget), blank.spacing(*budget)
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


def _outer_field(body: Body, footing: Footing, wall: float, pedestal: float) -> tuple[PointField, Lattice]:
    """The field of the unhollowed solid, and the part of the scan's lattice, extended as needed, that holds it."""
    thickened, spacing = body.thickened(wall, footing.base), body.scan.lattice.spacing

    def field(points: Points) -> Float[np.ndarray, " points"]:
        return footing.with_pedestal(points, thickened(points)) if pedestal else thickened(points)

    lower, upper = body.scan.lattice.box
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
        size = size_text(UprightBox.around(surface * millimetres).size)
        raise InputError(
            f"Walls of {wall_mm:g} mm leave no room for a cavity with drains of {drain_mm:g} mm in this model "
            f"({size}). Make the walls thinner or the model larger, or print it solid."
        )
    return cavity


def _largest_and_others(shell: Shell) -> tuple[Shell, Shell]:
    """Voids are in neither."""
    labels, volumes = measure_pieces(shell)
    is_largest = labels == volumes.argmax()
    return shell.among(is_largest), shell.among(~is_largest & (volumes > 0)[labels])

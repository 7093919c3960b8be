"""What is known of an upright object before it is scanned: enough to choose the lattice."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from recon.errors import InputError
from recon.geometry.vectors import Points
from recon.mesh.clean import centre_of_mass
from recon.mesh.lattice import Lattice
from recon.mesh.scan import Scan
from recon.mesh.triangles import Shell, area_vectors, bounds
from recon.printing.body import Body, Planes
from recon.printing.closure import BACKING, Closure, close_unseen
from recon.printing.footing import Footing, choose_footing
from recon.printing.placement import Stance, Vector
from recon.printing.upright_box import UprightBox

_CLOSURE_CELLS, _MOST_CELLS = 96, 1500
_SOLE = 0.01  # of the height


@dataclass(frozen=True)
class Blank:
    shell: Shell
    lower: Vector  # the object's box
    upper: Vector
    footing: Footing  # to about a cell of the closure
    length: float
    unit_faces: float  # how many faces it has on a lattice whose spacing is 1
    useful_faces: float  # more would add no detail
    closure: Closure | None = None
    planes: Planes | None = None

    @classmethod
    def as_seen(cls, placement: Stance, shell: Shell) -> "Blank":
        """A trained mesh, whose unseen parts are closed on a coarse lattice."""
        lower, upper = _with_margin(placement.lower, placement.upper)
        cell = (placement.upper - placement.lower).max() / _CLOSURE_CELLS
        coarse = Scan.of(*shell, Lattice.from_corner(lower, upper, cell))
        seen = _in_box(coarse.points, lower, upper) & placement.sight.sees_surface(coarse.points, coarse.normals)
        closure = close_unseen(coarse, seen, placement.sight)
        inside = _largest_inside(closure)
        centre, top = inside.mean(axis=0), inside[:, 2].max() + cell / 2
        footing = choose_footing(Body(coarse, seen, closure).distances, coarse.lattice, centre, top)
        # A solid's marching-cubes faces are twice its crossings.
        unit_faces = 2.0 * cell**2 * sum(np.count_nonzero(np.diff(closure.solid, axis=axis)) for axis in range(3))
        length = UprightBox.around(inside).length + cell
        return cls(shell, placement.lower, placement.upper, footing, length, unit_faces, 2 * len(shell.faces), closure)

    @classmethod
    def as_given(cls, shell: Shell, planes: Planes | None = None) -> "Blank":
        """A mesh that is wanted as it is, with no more faces than it has."""
        vertices, (lower, upper) = shell.vertices, bounds(shell.vertices)
        sole = vertices[vertices[:, 2] <= lower[2] + _SOLE * (upper[2] - lower[2]), :2]
        footing = Footing(lower[2], upper[2], centre_of_mass(shell), sole, np.inf)
        length, unit_faces = UprightBox.around(vertices).length, 2 * np.abs(area_vectors(*shell)).sum()
        return cls(shell, lower, upper, footing, length, unit_faces, len(shell.faces), planes=planes)

    def finest_spacing(self, grid_faces: int, has_pedestal: bool = False) -> float:
        """The cell size that spends a budget of faces."""
        unit_faces = self.unit_faces + has_pedestal * 4 * np.pi * self.footing.pedestal_radius**2
        return max(np.sqrt(unit_faces / grid_faces), (self.upper - self.lower).max() / _MOST_CELLS)

    def spacing(self, grid_faces: int, has_pedestal: bool = False) -> float:
        """The finest, or a coarser one that loses nothing."""
        return self.finest_spacing(grid_faces, has_pedestal) * np.sqrt(np.clip(grid_faces / self.useful_faces, 1, 10))

    def scanned(self, spacing: float) -> Body:
        scan = Scan.of(*self.shell, Lattice.from_corner(*_with_margin(self.lower, self.upper), spacing))
        kept = _in_box(scan.points, *scan.lattice.box)
        if self.closure is not None:
            kept &= self.closure.weight(scan.points) < 0.5
        return Body(scan, kept, self.closure, self.planes)

    def standing(self, spacing: float) -> tuple[Body, Footing]:
        """Scanned, with the cut that it stands on."""
        body = self.scanned(spacing)
        footing = choose_footing(body.distances, body.scan.lattice, self.footing.centre, self.footing.top)
        return replace(body, kept=body.kept & (body.scan.points[:, 2] > footing.base)), footing


def _with_margin(lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
    """Room for the closure and for thickening, everywhere but underneath."""
    margin = (BACKING + 3) * (upper - lower).max() / _CLOSURE_CELLS
    return lower - [margin, margin, 0], upper + margin


def _in_box(points: Points, lower: Vector, upper: Vector) -> Bool[np.ndarray, " points"]:
    return np.asarray(((points > lower) & (points < upper)).all(axis=1))


def _largest_inside(closure: Closure) -> Points:
    """The nodes in the largest piece."""
    labels, count = ndimage.label(closure.solid, np.ones((3, 3, 3)))
    if not count:
        raise InputError("The mesh encloses next to no volume. Check the run's mesh.ply.")
    return closure.lattice.positions(np.argwhere(labels == 1 + np.bincount(labels.ravel())[1:].argmax()))

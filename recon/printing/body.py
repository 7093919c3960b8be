"""A closed mesh as a field on a lattice, and that field's surface."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from recon.errors import InputError
from recon.geometry.vectors import Points
from recon.mesh.lattice import Lattice, node_keys, sorted_unique
from recon.mesh.march import PointField, SampledField, march
from recon.mesh.scan import Scan
from recon.mesh.triangles import Shell
from recon.printing.closure import Closure

Planes = Float[np.ndarray, "planes 4"]  # each is (n, d) with n a unit vector, and keeps what has n.x + d > 0


@dataclass(frozen=True)
class Body:
    """The object before it is given a size."""

    scan: Scan
    kept: Bool[np.ndarray, " crossings"]  # where the scanned surface is the object's own
    closure: Closure | None = None
    planes: Planes | None = None

    def distances(self, points: Points) -> Float[np.ndarray, " points"]:
        """At nodes of the scan's lattice, without the planes."""
        own = self.scan.signed_distance(points)
        return own if self.closure is None else self.closure.blend(points, own)

    def thickened(self, wall: float = 0.0, base: float = -np.inf) -> PointField:
        """Its field, with no wall thinner than `wall`, and cut by its planes."""
        scan, spacing = self.scan, self.scan.lattice.spacing
        # A wall thinner than a cell would slip between the nodes, so it is thickened in any case.
        thin = scan.thin_walls(max(wall, spacing))
        thin = thin[self.kept[thin] | self.kept[thin + 1]]
        centres = (scan.points[thin] + scan.points[thin + 1]) / 2
        centres[:, 2] = np.maximum(centres[:, 2], base + wall / 2)  # a wall on the bed can only grow upward
        middles = KDTree(centres, balanced_tree=False)
        # Balls on middles a cell apart leave dimples between them; this radius keeps the wall's thickness there too.
        radius = np.hypot(0.52 * wall, 0.85 * spacing)

        def field(points: Points) -> Float[np.ndarray, " points"]:
            balls = middles.query(points, distance_upper_bound=radius + 2 * spacing)[0] - radius
            distances = np.minimum(self.distances(points), balls)
            for plane in () if self.planes is None else self.planes:
                distances = np.maximum(distances, -(points @ plane[:3] + plane[3]))
            return distances

        return field

    def surface(self, field: PointField, lattice: Lattice, near: Points | None = None) -> Shell:
        """The pieces of a field's surface that pass the points `near`, or else the kept crossings."""
        starts = (self.scan.points[self.kept] if near is None else near)[::16]
        cells = np.clip(np.floor(lattice.coordinates(starts)).astype(int), 0, lattice.shape - 2)
        vertices, faces = march(SampledField(field, lattice), sorted_unique(node_keys(cells)), self.scan.roots)
        if not len(faces):
            raise InputError("Nothing is left of the mesh above its base. Check the mesh, and any crop or cuts.")
        return Shell(np.clip(vertices, *lattice.box), faces)

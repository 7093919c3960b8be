"""The mesh's colours, carried over to the solid that is made from it."""

from dataclasses import dataclass, replace

import numpy as np
import trimesh
from jaxtyping import Bool, Float, UInt8
from scipy.spatial import KDTree

from recon.geometry.vectors import Points
from recon.mesh.ply import vertex_colours
from recon.mesh.scan import Scan

Colours = UInt8[np.ndarray, "points 3"]

PLAIN_COLOUR = (180, 180, 180)


@dataclass(frozen=True)
class Swatches:
    """Samples of the part of the mesh that was kept."""

    points: Points
    colours: Colours
    reach: float  # from a sample, of the surface that has its colour

    @classmethod
    def of(cls, mesh: trimesh.Trimesh, scan: Scan, kept: Bool[np.ndarray, " crossings"]) -> "Swatches":
        corners, colours = np.asarray(mesh.faces)[scan.faces[kept]], vertex_colours(mesh)
        shades = np.full(corners.shape, PLAIN_COLOUR) if colours is None else colours[corners.T].sum(axis=0) // 3
        return cls(scan.points[kept], shades.astype(np.uint8), 4 * scan.lattice.spacing)

    def moved(self, motion: Float[np.ndarray, "4 4"]) -> "Swatches":
        return replace(self, points=trimesh.transform_points(self.points, motion))

    def at(self, points: Points) -> Colours:
        """The mesh's colour where its surface was kept, and its median colour on surface that was added."""
        nearest = KDTree(self.points, balanced_tree=False).query(points, distance_upper_bound=self.reach, workers=-1)[1]
        return np.r_[self.colours, [np.median(self.colours[::8], axis=0).astype(np.uint8)]][nearest]

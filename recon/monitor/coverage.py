"""Where the cameras stood, and what they missed."""

from dataclasses import dataclass

import numpy as np
import trimesh
from jaxtyping import Bool, Float, UInt8

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.geometry.vectors import unit
from recon.mesh.march import Faces
from recon.mesh.ply import vertex_colours
from recon.mesh.triangles import vertex_normals
from recon.printing.placement import Placement, place

_UNDERSIDE_SHARE = 0.03  # of the object's height


@dataclass(frozen=True)
class Coverage:
    placement: Placement
    faces: Faces
    normals: Float[np.ndarray, "vertices 3"]
    colours: UInt8[np.ndarray, "vertices 3"]
    seen: Bool[np.ndarray, " vertices"]  # by two cameras or more

    @classmethod
    def of(cls, mesh: trimesh.Trimesh, capture: Capture) -> "Coverage | None":
        """None for a mesh that is too broken to be stood up."""
        faces, colours = np.asarray(mesh.faces), vertex_colours(mesh)
        assert colours is not None
        try:
            placement = place(np.asarray(mesh.vertices), faces, capture)
        except InputError:
            return None
        normals = vertex_normals(placement.vertices, faces)
        return cls(placement, faces, normals, colours, placement.sight.sees_surface(placement.vertices, normals))

    @property
    def seen_share(self) -> float:
        """Of the surface, less the side that the object rests on."""
        floor, top = self.placement.lower[2], self.placement.upper[2]
        return round(
            float(self.seen[self.placement.vertices[:, 2] > floor + _UNDERSIDE_SHARE * (top - floor)].mean()), 3
        )

    @property
    def bearings(self) -> tuple[Float[np.ndarray, " views"], Float[np.ndarray, " views"]]:
        """Each camera's angle round the object and above its base, in degrees."""
        x, y, z = unit(self.placement.cameras.centres - (self.placement.lower + self.placement.upper) / 2).T
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z))

    @property
    def widest_gap(self) -> float:
        """Between cameras round the object, in degrees."""
        around = np.sort(self.bearings[0])
        return float(np.diff(around, append=around[0] + 360).max())

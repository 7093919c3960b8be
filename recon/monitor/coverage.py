"""Where the cameras stood, and what they missed."""

from dataclasses import dataclass, replace

import numpy as np
import trimesh
from jaxtyping import Bool, Float, UInt8

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.exporting.report import ExportReport
from recon.geometry.vectors import unit
from recon.mesh.march import Faces
from recon.mesh.ply import vertex_colours
from recon.mesh.triangles import Shell, vertex_normals
from recon.printing.placement import Stance, place


@dataclass(frozen=True)
class Coverage:
    placement: Stance
    faces: Faces
    normals: Float[np.ndarray, "vertices 3"]
    colours: UInt8[np.ndarray, "vertices 3"]
    seen: Bool[np.ndarray, " vertices"]  # by two cameras or more
    seen_share: float  # of the surface, without its base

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
        seen = placement.sight.sees_surface(placement.vertices, normals)
        return cls(placement, faces, normals, colours, seen, placement.seen_share(Shell(placement.vertices, faces)))

    def as_printed(self, printed: ExportReport | None) -> "Coverage":
        """With the share that exports will give, if the print is of the object as it stands."""
        return self if printed is None or printed.edits else replace(self, seen_share=printed.seen_share)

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

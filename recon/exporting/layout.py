"""A solid as it goes into a file: simplified, scaled, and set on the bed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from trimesh import transform_points
from trimesh.transformations import scale_and_translate, translation_matrix

from recon.exporting.report import ExportReport
from recon.mesh.simplify import simplify
from recon.mesh.triangles import Shell, bounds
from recon.printing.placement import upright_axes
from recon.printing.printability import Printability, assess
from recon.printing.settings import ExportSettings
from recon.printing.solid import Solid
from recon.printing.upright_box import UprightBox

# A print that is over the slicers' limit goes well under it, because that takes less time.
_PRINT_FACES, _REDUCED_FACES, _SCREEN_FACES = 1_000_000, 400_000, 40_000
_WALL_COSINE = 0.7
_BED_MARGIN_MM = 10  # room for a skirt or a brim


@dataclass(frozen=True)
class Layout:
    solid: Solid
    settings: ExportSettings
    shell: Shell  # simplified, in the solid's frame
    to_bed: Float[np.ndarray, "4 4"]  # to millimetres, with Z up and the base at Z = 0

    @classmethod
    def for_printer(cls, solid: Solid, settings: ExportSettings) -> "Layout":
        """Square to the bed, so that a slicer gives the size that the report does."""
        default_faces = _PRINT_FACES if len(solid.faces) <= _PRINT_FACES else _REDUCED_FACES
        shell = Shell(*simplify(solid.vertices, solid.faces, settings.max_faces or default_faces))
        angle = 0 if settings.front else -UprightBox.around(shell.vertices).turn
        return cls._centred(solid, settings, shell, Rotation.from_euler("z", angle).as_matrix())

    @classmethod
    def for_screen(cls, solid: Solid, settings: ExportSettings) -> "Layout":
        shell = Shell(*simplify(solid.vertices, solid.faces, settings.max_faces or _SCREEN_FACES))
        # What hangs on a wall prints lying on its back, but is shown as it hung.
        up = solid.placement.up
        turn = upright_axes(up, np.array([0, 0, 1])) if up[2] < _WALL_COSINE else np.eye(3)
        return cls._centred(solid, settings, shell, turn)

    @classmethod
    def _centred(cls, solid: Solid, settings: ExportSettings, shell: Shell, turn: Float[np.ndarray, "3 3"]) -> "Layout":
        turned = shell.vertices @ turn.T
        (lower, upper), box = bounds(turned), UprightBox.around(turned)
        scale = solid.sizing.millimetres(box.length, box.height)
        to_bed = scale_and_translate(scale, -scale * np.r_[(lower + upper)[:2] / 2, lower[2]])
        to_bed[:3, :3] = scale * turn
        return cls(solid, settings, shell, to_bed)

    def off_the_corner(self) -> "Layout":
        """For a 3MF, whose origin is the bed's front left corner."""
        shift = np.r_[_BED_MARGIN_MM - bounds(self.placed.vertices)[0][:2], 0]
        return replace(self, to_bed=translation_matrix(shift) @ self.to_bed)

    @cached_property
    def placed(self) -> Shell:
        vertices, faces = self.shell.moved(self.to_bed)
        vertices[:, 2] -= vertices[:, 2].min()  # rounding must not put it under the bed
        return Shell(vertices, faces)

    @property
    def size_mm(self) -> list[float]:
        return UprightBox.around(self.placed.vertices).size

    def printability(self) -> Printability:
        drains = transform_points(self.solid.drains, self.to_bed)
        return assess(*self.placed, drains, self.solid.pedestal_mm, self.settings)

    def report(self, file: str, printing: Printability | None = None) -> ExportReport:
        solid, world_to_file = self.solid, (self.to_bed @ self.solid.placement.from_world).tolist()
        facts = self.size_mm, len(self.shell.faces), solid.seen_share, world_to_file, printing
        return ExportReport(file, solid.sizing.description, *facts, round(solid.loose_share, 3), self.settings.edits)

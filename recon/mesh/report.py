"""Whether and how a solid will print."""

import json
from dataclasses import asdict, dataclass

import numpy as np
from jaxtyping import Float

from recon.mesh.clean import cone_volumes
from recon.mesh.footing import STEADY_DEGREES, tipping_degrees
from recon.mesh.lattice import Lattice
from recon.mesh.march import Faces, Points
from recon.mesh.scan import Scan
from recon.mesh.settings import ExportSettings
from recon.mesh.triangles import area_vectors, bounds

_SAMPLE_CELLS = 128
_OVERHANG_DEGREES = 45
_FILAMENT_MM = 1.75
# Less of the surface than this is the tips of ridges and claws, which every scan has.
_NOTABLE_SHARE = 0.002


@dataclass(frozen=True)
class ExportReport:
    """Shares are of the surface's area. Material is for 100% infill, without supports."""

    file: str
    sizing: str
    size_mm: list[float]  # width, depth, height
    faces: int
    volume_cm3: float
    area_cm2: float
    material_g: float
    filament_m: float
    hollow_mm: float | None
    drains_mm: list[list[float]]
    min_wall_mm: float
    thin_share: float
    overhang_share: float
    base_cm2: float
    tipping_degrees: float
    stands: bool
    seen_share: float  # of the outer surface
    world_to_file: list[list[float]]  # takes mesh.ply's coordinates to the file's

    @property
    def warnings(self) -> list[str]:
        notes = {
            f"Some walls are thinner than {self.min_wall_mm:g} mm: print larger, or set export.thicken.": (
                self.thin_share > _NOTABLE_SHARE
            ),
            f"Overhangs past {_OVERHANG_DEGREES}°: turn on supports in the slicer.": (
                self.overhang_share > _NOTABLE_SHARE
            ),
            "It falls over, or nearly: set export.pedestal_mm.": not self.stands,
            "Over half of the surface was not seen, and is plain filling.": self.seen_share < 0.5,
        }
        return [note for note, applies in notes.items() if applies]

    def to_json(self) -> str:
        return json.dumps({**asdict(self), "warnings": self.warnings}, indent=2)

    def to_text(self) -> str:
        body = "solid" if self.hollow_mm is None else f"{self.hollow_mm:g} mm walls, {len(self.drains_mm)} drain holes"
        stance = f"yes, tilted by up to {self.tipping_degrees:.0f}°" if self.stands else "no"
        rows = {
            "Size": " x ".join(f"{side:.1f}" for side in self.size_mm) + f" mm ({self.sizing})",
            "Faces": f"{self.faces:,}",
            "Volume": f"{self.volume_cm3:.1f} cm³, {body}",
            "Material": f"{self.material_g:.0f} g, or {self.filament_m:.1f} m of filament, at 100% infill",
            "Thin walls": f"{self.thin_share:.1%} of the surface is under {self.min_wall_mm:g} mm thick",
            "Overhangs": f"{self.overhang_share:.1%} of the surface leans past {_OVERHANG_DEGREES}°",
            "Stands": f"{stance}, on a base of {self.base_cm2:.1f} cm²",
            "Seen": f"{self.seen_share:.0%} of the outer surface",
        }
        lines = [f"  {name:<11}{value}" for name, value in rows.items()]
        return "\n".join([self.file, *lines, *(f"  Warning: {note}" for note in self.warnings)])


def assess(
    vertices: Points,
    faces: Faces,
    settings: ExportSettings,
    *,
    file: str,
    sizing: str,
    drains: Points,
    seen: float,
    world_to_file: Float[np.ndarray, "4 4"],
) -> ExportReport:
    """Measures a solid that is in millimetres, with its base at Z = 0."""
    volumes = cone_volumes(vertices, faces)
    volume = float(volumes.sum())
    centre = (vertices[0] + sum(volumes @ vertices.take(corner, axis=0) for corner in faces.T) / volume) / 4
    on_bed = vertices[:, 2] < 1e-3
    vectors = area_vectors(vertices, faces)
    areas, is_base = np.linalg.norm(vectors, axis=1), on_bed[faces.T].all(axis=0)
    overhanging = ~is_base & (-vectors[:, 2] > areas * np.sin(np.radians(_OVERHANG_DEGREES + 0.1)))
    scan = Scan.of(vertices, faces, Lattice.over(*bounds(vertices), _SAMPLE_CELLS))
    thin = scan.thin_walls(settings.min_wall_mm)
    tipping = tipping_degrees(vertices[on_bed, :2], centre)
    return ExportReport(
        file=file,
        sizing=sizing,
        size_mm=np.diff(bounds(vertices), axis=0)[0].tolist(),
        faces=len(faces),
        volume_cm3=volume / 1e3,
        area_cm2=float(areas.sum()) / 100,
        material_g=volume / 1e3 * settings.density_g_cm3,
        filament_m=volume / (np.pi * _FILAMENT_MM**2 / 4) / 1e3,
        hollow_mm=settings.hollow_mm,
        drains_mm=drains.tolist(),
        min_wall_mm=settings.min_wall_mm,
        thin_share=float(scan.areas[np.r_[thin, thin + 1]].sum() / scan.areas.sum()),
        overhang_share=float(areas[overhanging].sum() / areas.sum()),
        base_cm2=float(areas[is_base].sum()) / 100,
        tipping_degrees=tipping,
        stands=tipping > STEADY_DEGREES,
        seen_share=seen,
        world_to_file=world_to_file.tolist(),
    )

"""Whether and how a solid will print."""

from dataclasses import dataclass

import numpy as np

from recon.geometry.vectors import Points
from recon.mesh.clean import cone_volumes
from recon.mesh.lattice import Lattice
from recon.mesh.march import Faces
from recon.mesh.scan import Scan
from recon.mesh.triangles import area_vectors, bounds
from recon.printing.footing import STEADY_DEGREES, tipping_degrees
from recon.printing.settings import ExportSettings

OVERHANG_DEGREES = 45
_SAMPLE_CELLS = 128
_FILAMENT_MM = 1.75
_WALL_TOLERANCE = 0.1


@dataclass(frozen=True)
class Printability:
    """Shares are of the surface's area. Material is for 100% infill, without supports."""

    volume_cm3: float
    area_cm2: float
    material_g: float
    filament_m: float
    hollow_mm: float | None
    drains_mm: list[list[float]]
    pedestal_mm: float
    min_wall_mm: float
    thickened: bool
    thin_share: float
    overhang_share: float
    base_cm2: float
    tipping_degrees: float
    stands: bool


def assess(
    vertices: Points, faces: Faces, drains: Points, pedestal_mm: float, settings: ExportSettings
) -> Printability:
    """Measures a solid that is in millimetres, with its base at Z = 0."""
    volumes = cone_volumes(vertices, faces)
    volume = float(volumes.sum())
    centre = (vertices[0] + sum(volumes @ vertices.take(corner, axis=0) for corner in faces.T) / volume) / 4
    on_bed = vertices[:, 2] < 1e-3
    vectors = area_vectors(vertices, faces)
    areas, is_base = np.linalg.norm(vectors, axis=1), on_bed[faces.T].all(axis=0)
    overhanging = ~is_base & (-vectors[:, 2] > areas * np.sin(np.radians(OVERHANG_DEGREES + 0.1)))
    scan = Scan.of(vertices, faces, Lattice.over(*bounds(vertices), _SAMPLE_CELLS))
    tipping = tipping_degrees(vertices[on_bed, :2], centre)
    # A hollow's wall of just the least thickness measures a little under it in half of all places.
    thin_mm = min(settings.min_wall_mm, (1 - _WALL_TOLERANCE) * (settings.hollow_mm or np.inf))
    return Printability(
        volume_cm3=volume / 1e3,
        area_cm2=float(areas.sum()) / 100,
        material_g=volume / 1e3 * settings.density_g_cm3,
        filament_m=volume / (np.pi * _FILAMENT_MM**2 / 4) / 1e3,
        hollow_mm=settings.hollow_mm,
        drains_mm=drains.tolist(),
        pedestal_mm=pedestal_mm,
        min_wall_mm=settings.min_wall_mm,
        thickened=settings.thicken,
        thin_share=scan.thin_share(thin_mm),
        overhang_share=float(areas[overhanging].sum() / areas.sum()),
        base_cm2=float(areas[is_base].sum()) / 100,
        tipping_degrees=tipping,
        stands=tipping > STEADY_DEGREES,
    )

"""Whether and how a solid will print."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool
from scipy.spatial import KDTree

from recon.geometry.vectors import Points
from recon.mesh.clean import centre_of_mass, cone_volumes
from recon.mesh.lattice import Lattice
from recon.mesh.march import Faces
from recon.mesh.scan import Scan
from recon.mesh.triangles import Shell, area_vectors, bounds
from recon.printing.footing import STEADY_DEGREES, tipping_degrees
from recon.printing.settings import ExportSettings

OVERHANG_DEGREES = 45
_SAMPLE_CELLS = 128
_FILAMENT_MM = 1.75
_WALL_TOLERANCE = 0.1
_ON_BED_MM = 1e-3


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
    volume, on_bed = float(cone_volumes(vertices, faces).sum()), vertices[:, 2] < _ON_BED_MM
    areas, is_base = np.linalg.norm(area_vectors(vertices, faces), axis=1), on_bed[faces.T].all(axis=0)
    tipping = tipping_degrees(vertices[on_bed, :2], centre_of_mass(Shell(vertices, faces)))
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
        thin_share=_samples(vertices, faces).thin_share(_thin_mm(settings)),
        overhang_share=float(areas[overhangs(vertices, faces)].sum() / areas.sum()),
        base_cm2=float(areas[is_base].sum()) / 100,
        tipping_degrees=tipping,
        stands=tipping > STEADY_DEGREES,
    )


def overhangs(vertices: Points, faces: Faces) -> Bool[np.ndarray, " faces"]:
    """The faces of such a solid that need supports."""
    vectors, is_base = area_vectors(vertices, faces), (vertices[:, 2] < _ON_BED_MM)[faces.T].all(axis=0)
    return ~is_base & (-vectors[:, 2] > np.linalg.norm(vectors, axis=1) * np.sin(np.radians(OVERHANG_DEGREES + 0.1)))


def on_thin_walls(vertices: Points, faces: Faces, settings: ExportSettings) -> Bool[np.ndarray, " vertices"]:
    """The vertices of such a solid that are beside the samples that `thin_share` counts."""
    scan = _samples(vertices, faces)
    near = scan.thin_walls(_thin_mm(settings))
    sides = KDTree(scan.points[np.r_[near, near + 1]])
    return np.isfinite(sides.query(vertices, distance_upper_bound=scan.lattice.spacing)[0])


def _samples(vertices: Points, faces: Faces) -> Scan:
    return Scan.of(vertices, faces, Lattice.over(*bounds(vertices), _SAMPLE_CELLS))


def _thin_mm(settings: ExportSettings) -> float:
    # A hollow's wall of just the least thickness measures a little under it in half of all places.
    return min(settings.min_wall_mm, (1 - _WALL_TOLERANCE) * (settings.hollow_mm or np.inf))

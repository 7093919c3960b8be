"""A run's mesh to a file for a printer or a screen."""

from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import Float
from trimesh import transform_points
from trimesh.transformations import scale_and_translate

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.mesh.march import Points
from recon.mesh.optional import require_texturing
from recon.mesh.placement import upright_axes
from recon.mesh.print_files import write_3mf, write_stl
from recon.mesh.report import ExportReport, assess
from recon.mesh.settings import ExportSettings
from recon.mesh.simplify import simplify
from recon.mesh.solid import build_solid, requested_height
from recon.mesh.triangles import bounds

PRINT_SUFFIXES, SCREEN_SUFFIXES = (".stl", ".3mf"), (".glb", ".obj")
_PRINT_FACES, _SCREEN_FACES = 1_000_000, 40_000
# Z up with the front on -Y, in millimetres, to Y up with the front on +Z, in metres.
_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000


def check_output(output: Path, settings: ExportSettings) -> None:
    """Refuses what can be refused before the mesh and the photos are loaded."""
    suffix = output.suffix.lower()
    if suffix not in PRINT_SUFFIXES + SCREEN_SUFFIXES:
        raise InputError(f"{output} has no known suffix. Use .stl or .3mf for printing, .glb or .obj for screens.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file.")
    if suffix in SCREEN_SUFFIXES:
        if settings.hollow_mm is not None:
            raise InputError(f"{output} is for screens, where a cavity cannot be seen. Hollow an .stl or a .3mf.")
        require_texturing()


def export(mesh: trimesh.Trimesh, capture: Capture, output: Path, settings: ExportSettings) -> ExportReport:
    """Writes `mesh`, which is closed and in the capture's world frame, in the format that `output`'s suffix names."""
    check_output(output, settings)
    suffix = output.suffix.lower()
    for_screen = suffix in SCREEN_SUFFIXES
    solid = build_solid(mesh, capture, settings)
    max_faces = settings.max_faces or (_SCREEN_FACES if for_screen else _PRINT_FACES)
    vertices, faces = simplify(solid.vertices, solid.faces, max_faces)

    height = requested_height(capture, settings)
    to_file = to_print = _onto_bed(vertices, np.eye(3), solid.millimetres, height)
    if for_screen:
        # What hangs on a wall prints lying on its back, but is shown as it hung.
        on_wall = solid.placement.up[2] < 0.7
        turn = upright_axes(solid.placement.up, np.array([0, 0, 1])) if on_wall else np.eye(3)
        to_file = _onto_bed(vertices, turn, solid.millimetres, height)
        to_print = _onto_bed(vertices, np.eye(3), float(np.linalg.norm(to_file[0, :3])), None)
        to_file[:3] = _TO_GLTF @ to_file[:3]
    printed = transform_points(vertices, to_print)
    report = assess(
        printed,
        faces,
        settings,
        file=str(output),
        sizing=_sizing(capture, settings),
        drains=transform_points(solid.drains, to_print),
        seen=solid.seen_share,
        world_to_file=to_file @ solid.placement.from_world,
    )
    try:
        if for_screen:
            from recon.mesh.bake import bake
            from recon.mesh.screen_files import write_glb, write_obj

            textured = bake(vertices, faces, solid, capture, settings.texture_size).transformed(to_file)
            (write_glb if suffix == ".glb" else write_obj)(textured, output)
        elif suffix == ".stl":
            write_stl(printed, faces, output)
        else:
            write_3mf(printed, faces, solid.colours_at(vertices), output)
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error}. Choose another place, or make room.") from error
    return report


def _onto_bed(
    vertices: Points, turn: Float[np.ndarray, "3 3"], millimetres: float, height: float | None
) -> Float[np.ndarray, "4 4"]:
    """Turns, scales to the height if there is one, and centres on the origin with the lowest point at Z = 0."""
    lower, upper = bounds(vertices @ turn.T)
    scale = millimetres if height is None else height / (upper[2] - lower[2])
    matrix = scale_and_translate(scale, -scale * np.r_[(lower + upper)[:2] / 2, lower[2]])
    matrix[:3, :3] = scale * turn
    return matrix


def _sizing(capture: Capture, settings: ExportSettings) -> str:
    if settings.height_mm is not None:
        return "the height asked for"
    if capture.millimetres_per_unit is None:
        return "the default height: the true size is unknown"
    return "true size" if settings.scale is None else f"{settings.scale:g} x true size"

"""A run's mesh to a file for a printer or a screen."""

import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import Float
from trimesh import transform_points
from trimesh.transformations import scale_and_translate

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.exporting.print_files import write_3mf, write_stl
from recon.exporting.report import ExportReport
from recon.geometry.vectors import Points
from recon.mesh.march import Faces
from recon.mesh.optional import require_writer
from recon.mesh.simplify import simplify
from recon.mesh.triangles import bounds
from recon.printing.placement import upright_axes
from recon.printing.printability import Printability, assess
from recon.printing.settings import ExportSettings
from recon.printing.sizing import Sizing
from recon.printing.solid import Solid, build_solid
from recon.printing.upright_box import UprightBox

PRINT_SUFFIXES, SCREEN_SUFFIXES = (".stl", ".3mf"), (".glb", ".obj")
# A print that is over the slicers' limit goes well under it, because that takes less time.
_PRINT_FACES, _REDUCED_FACES, _SCREEN_FACES = 1_000_000, 400_000, 40_000
# Z up with the front on -Y, in millimetres, to Y up with the front on +Z, in metres.
_TO_GLTF = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1000]]) / 1000
_WALL_COSINE = 0.7
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output(output: Path, settings: ExportSettings) -> None:
    """Refuses what can be refused before the mesh and the photos are loaded."""
    suffix = output.suffix.lower()
    if suffix not in PRINT_SUFFIXES + SCREEN_SUFFIXES:
        raise InputError(f"{output} has no known suffix. Use .stl or .3mf for printing, .glb or .obj for screens.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file.")
    if suffix in SCREEN_SUFFIXES and settings.hollow_mm is not None:
        raise InputError(f"{output} is for screens, where a cavity cannot be seen. Hollow an .stl or a .3mf.")
    require_writer(output)


def export(mesh: trimesh.Trimesh, capture: Capture, output: Path, settings: ExportSettings) -> ExportReport:
    """Writes `mesh`, which is closed and in the capture's world frame, in the format that `output`'s suffix names."""
    check_output(output, settings)
    sizing = Sizing.of(capture, settings)
    write = _for_screen if output.suffix.lower() in SCREEN_SUFFIXES else _for_printer
    try:
        return write(mesh, capture, output, sizing, settings)
    except OSError as error:
        if error.errno in _NO_ROOM:  # no fault of the input
            raise
        raise InputError(f"{output} cannot be written: {error}. Choose another place.") from error
    except UnicodeEncodeError as error:
        raise InputError(f"{output} has a name that is not valid Unicode, as this format needs. Rename it.") from error


def _for_printer(
    mesh: trimesh.Trimesh, capture: Capture, output: Path, sizing: Sizing, settings: ExportSettings
) -> ExportReport:
    solid = build_solid(mesh, capture, sizing, settings)
    default_faces = _PRINT_FACES if len(solid.faces) <= _PRINT_FACES else _REDUCED_FACES
    vertices, faces = simplify(solid.vertices, solid.faces, settings.max_faces or default_faces)
    to_file = _onto_bed(vertices, np.eye(3), solid.millimetres, sizing.height_mm)
    placed = transform_points(vertices, to_file)
    printing = assess(placed, faces, transform_points(solid.drains, to_file), solid.pedestal_mm, settings)
    if output.suffix.lower() == ".stl":
        write_stl(placed, faces, output)
    else:
        write_3mf(placed, faces, solid.colours_at(vertices), output)
    return _report(output, sizing, solid, placed, faces, to_file, printing)


def _for_screen(
    mesh: trimesh.Trimesh, capture: Capture, output: Path, sizing: Sizing, settings: ExportSettings
) -> ExportReport:
    from recon.exporting.screen_files import write_glb, write_obj
    from recon.texturing.bake import bake

    solid = build_solid(mesh, capture, sizing, replace(settings, pedestal_mm=settings.pedestal_mm or 0))
    vertices, faces = simplify(solid.vertices, solid.faces, settings.max_faces or _SCREEN_FACES)
    # What hangs on a wall prints lying on its back, but is shown as it hung.
    up = solid.placement.up
    turn = upright_axes(up, np.array([0, 0, 1])) if up[2] < _WALL_COSINE else np.eye(3)
    upright = _onto_bed(vertices, turn, solid.millimetres, sizing.height_mm)
    to_file = _TO_GLTF @ upright
    textured = bake(vertices, faces, solid, capture, settings.texture_size).transformed(to_file)
    (write_glb if output.suffix.lower() == ".glb" else write_obj)(textured, output)
    return _report(output, sizing, solid, transform_points(vertices, upright), faces, to_file, None)


def _onto_bed(
    vertices: Points, turn: Float[np.ndarray, "3 3"], millimetres: float, height: float | None
) -> Float[np.ndarray, "4 4"]:
    """Turns, scales to the height if there is one, and centres on the origin with the lowest point at Z = 0."""
    lower, upper = bounds(vertices @ turn.T)
    scale = millimetres if height is None else height / (upper[2] - lower[2])
    matrix = scale_and_translate(scale, -scale * np.r_[(lower + upper)[:2] / 2, lower[2]])
    matrix[:3, :3] = scale * turn
    return matrix


def _report(
    output: Path,
    sizing: Sizing,
    solid: Solid,
    placed: Points,
    faces: Faces,
    to_file: Float[np.ndarray, "4 4"],
    printing: Printability | None,
) -> ExportReport:
    size, world_to_file = UprightBox.around(placed).size, (to_file @ solid.placement.from_world).tolist()
    loose = round(solid.loose_share, 3)
    return ExportReport(
        str(output), sizing.description, size, len(faces), solid.seen_share, world_to_file, printing, loose
    )

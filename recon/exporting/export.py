"""A run's mesh to a file for a printer or a screen."""

import errno
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.exporting.layout import Layout
from recon.exporting.print_files import write_3mf, write_stl
from recon.exporting.report import ExportReport
from recon.mesh.optional import require_writer
from recon.printing.settings import ExportSettings
from recon.printing.sizing import Sizing
from recon.printing.solid import NOTABLY_LOOSE
from recon.printing.workpiece import Workpiece

log = logging.getLogger(__name__)

PRINT_SUFFIXES, SCREEN_SUFFIXES = (".stl", ".3mf"), (".glb", ".obj")
# Z up with the front on -Y, in millimetres, to Y up with the front on +Z, in metres.
_TO_GLTF = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1000]]) / 1000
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
    return export_workpiece(Workpiece(mesh, capture), output, settings)


def export_workpiece(workpiece: Workpiece, output: Path, settings: ExportSettings) -> ExportReport:
    check_output(output, settings)
    Sizing.of(workpiece.capture, settings)  # refuses at once what it will refuse
    write = _for_screen if output.suffix.lower() in SCREEN_SUFFIXES else _for_printer
    try:
        report = write(workpiece, output, settings)
    except OSError as error:
        if error.errno in _NO_ROOM:  # no fault of the input
            raise
        raise InputError(f"{output} cannot be written: {error}. Choose another place.") from error
    except UnicodeEncodeError as error:
        raise InputError(f"{output} has a name that is not valid Unicode, as this format needs. Rename it.") from error
    if report.loose_share > NOTABLY_LOOSE:
        log.warning("%s", report.loose_note)
    return report


def _for_printer(workpiece: Workpiece, output: Path, settings: ExportSettings) -> ExportReport:
    layout = Layout.for_printer(workpiece.solid(settings), settings)
    if output.suffix.lower() == ".stl":
        write_stl(*layout.placed, output)
    else:
        layout = layout.off_the_corner()
        write_3mf(*layout.placed, layout.solid.swatches.at(layout.shell.vertices), output)
    return layout.report(str(output), layout.printability())


def _for_screen(workpiece: Workpiece, output: Path, settings: ExportSettings) -> ExportReport:
    from recon.exporting.screen_files import write_glb, write_obj
    from recon.texturing.bake import bake

    layout = Layout.for_screen(workpiece.solid(settings.for_screen()), settings)
    to_file = _TO_GLTF @ layout.to_bed
    textured = bake(*layout.shell, layout.solid, workpiece.capture, settings.texture_size).transformed(to_file)
    (write_glb if output.suffix.lower() == ".glb" else write_obj)(textured, output)
    return replace(layout.report(str(output)), world_to_file=(to_file @ layout.solid.placement.from_world).tolist())

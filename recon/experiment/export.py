"""A finished run to a file for a printer or a screen."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from recon.capture.capture import Capture
from recon.capture.scale import with_measured_scale
from recon.config.settings import settings_from
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.matching import as_trained
from recon.exporting.companions import write_report
from recon.exporting.export import SCREEN_SUFFIXES, check_output, export_workpiece
from recon.exporting.report import ExportReport
from recon.geometry.vectors import unit
from recon.mesh.mend import read_mesh
from recon.printing.settings import ExportSettings
from recon.printing.workpiece import Workpiece


def export_run(experiment: Experiment, output: Path, edited: Path | None = None) -> ExportReport:
    """Of mesh.ply, or of a mesh that was `edited` from it. The report is also written, as JSON beside the file."""
    settings = _for_output(experiment, output)
    check_output(output, settings)
    if edited is not None and output.resolve() == edited.resolve():
        raise InputError(f"{output} would replace the mesh that it is made from. Name another output.")
    workpiece = workpiece_of(experiment, edited, with_photos=output.suffix.lower() in SCREEN_SUFFIXES)
    report = export_workpiece(workpiece, output, settings)
    write_report(report, output)
    return report


def workpiece_of(experiment: Experiment, edited: Path | None = None, with_photos: bool = True) -> Workpiece:
    given = None if edited is None else read_mesh(edited)
    mesh, capture = trimesh.load_mesh(experiment.folder.result(), process=False), _capture(experiment, with_photos)
    # A checkpoint has the corrected poses, but users delete checkpoints to make room.
    if (checkpoint := experiment.folder.newest()) is not None:
        capture = as_trained(capture, checkpoint.model)
    capture = with_measured_scale(capture, mesh.vertices, experiment.settings.dataset)
    return Workpiece(mesh, capture) if given is None else Workpiece.edited_elsewhere(given, capture)


def _capture(experiment: Experiment, with_photos: bool) -> Capture:
    """Another up or unit is laid over what the run found, since looking again might move the bounds."""
    asked, trained = experiment.settings.dataset, settings_from(experiment.folder.recorded()).dataset
    dataset = replace(asked, up=trained.up, millimetres_per_unit=trained.millimetres_per_unit)
    capture = replace(experiment, settings=replace(experiment.settings, dataset=dataset)).capture(with_photos)
    if asked.up is not None:
        capture = replace(capture, up=unit(np.array(asked.up) @ capture.to_world[:3, :3]), settings=asked)
    return (
        replace(capture, millimetres_per_unit=unit_mm, priors=None)
        if (unit_mm := asked.millimetres_per_unit)
        else capture
    )


def _for_output(experiment: Experiment, output: Path) -> ExportSettings:
    """A cavity that training or the page was asked for is meant for prints."""
    settings, recorded = experiment.settings.export, experiment.folder.recorded() | experiment.folder.saved_edits()
    if output.suffix.lower() not in SCREEN_SUFFIXES:
        return settings
    return replace(settings, hollow_mm=None) if settings.hollow_mm == recorded.get("export.hollow_mm") else settings

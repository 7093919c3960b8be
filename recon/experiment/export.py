"""A finished run to a file for a printer or a screen."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh

from recon.capture.capture import Capture
from recon.capture.scale import with_measured_scale
from recon.config.settings import settings_from
from recon.experiment.cases import Experiment
from recon.experiment.matching import as_trained
from recon.exporting.companions import write_report
from recon.exporting.export import SCREEN_SUFFIXES, check_output, export
from recon.exporting.report import ExportReport
from recon.geometry.vectors import unit
from recon.printing.settings import ExportSettings


def export_run(experiment: Experiment, output: Path) -> ExportReport:
    """The report is also written, as JSON beside the file."""
    settings = _for_output(experiment, output)
    check_output(output, settings)
    mesh = trimesh.load_mesh(experiment.folder.result(), process=False)
    capture = _capture(experiment, with_photos=output.suffix.lower() in SCREEN_SUFFIXES)
    # A checkpoint has the corrected poses, but users delete checkpoints to make room.
    if (checkpoint := experiment.folder.newest()) is not None:
        capture = as_trained(capture, checkpoint.model)
    capture = with_measured_scale(capture, mesh.vertices, experiment.settings.dataset)
    report = export(mesh, capture, output, settings)
    write_report(report, output)
    return report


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
    """A cavity that training was asked for is meant for prints."""
    settings, recorded = experiment.settings.export, experiment.folder.recorded()
    if output.suffix.lower() not in SCREEN_SUFFIXES:
        return settings
    return replace(settings, hollow_mm=None) if settings.hollow_mm == recorded.get("export.hollow_mm") else settings
